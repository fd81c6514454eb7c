PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One thread for each worker, and idle ones sleep: by default they spin, on the other's core.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

.PHONY: run test test-quick test-slow lint docs setup

run: setup ## FedAvg and the default method side by side, on digits with half of the labels wrong
	$(BIN)/python examples/side_by_side.py

test: setup ## All tests but the slow ones
	$(PYTEST)

test-quick: setup ## The tests of single parts, in under a minute
	$(PYTEST) -m "not (long or flower or slow)"

test-slow: setup ## Deployments with faults, a Ray cluster, and the longest runs
	$(PYTEST) -m slow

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
	$(BIN)/python -m pip install --editable '.[test,lint,docs]'
	touch $@
