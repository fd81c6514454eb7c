PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= $(VENV)-lowest
INSTALL ?= $(BIN)/python -m pip install
# On Linux without a GPU, `make setup TORCH=cpu` leaves out torch's 4 GB of CUDA libraries.
TORCH ?=
# One thread for each worker, and idle ones sleep: by default they spin, on the other's core.
# Plug-ins are named, as pytest would spend seconds on rewriting the assertions of those it finds.
PYTEST = OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest \
	--disable-plugin-autoload -p xdist -p hypothesispytest --numprocesses 2 --dist worksteal
# Or each process of the tests would compile the package and the tests again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick test-slow test-lowest lint docs setup

run: setup ## FedAvg and the default method side by side, on digits with half of the labels wrong
	$(BIN)/python examples/side_by_side.py

test: setup ## All tests but the slow ones
	$(PYTEST)

test-quick: setup ## The tests of single parts, in under a minute
	$(PYTEST) -m "not (long or flower or slow)"

test-slow: setup ## Deployments with faults, a Ray cluster, and the longest runs
	$(PYTEST) -m slow

test-lowest: BIN := $(LOWEST)/bin
test-lowest: ## `make test`, in an environment with the oldest release that each dependency may have
	test -x $(BIN)/uv || { $(PYTHON) -m venv $(LOWEST) && $(BIN)/pip install uv; }
	$(BIN)/uv pip install --python $(LOWEST) --resolution lowest-direct --upgrade \
		$(if $(TORCH),--torch-backend $(TORCH)) --editable '.[test]'
	$(BIN)/python tests/check_lowest.py
	$(PYTEST)

lint: setup ## Style, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: setup ## The manual as a site, in build/manual
	$(BIN)/mkdocs build --strict

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(if $(TORCH),$(INSTALL) --index-url https://download.pytorch.org/whl/$(TORCH) torch torchvision)
	$(INSTALL) --editable '.[test,lint,docs]'
	touch $@
