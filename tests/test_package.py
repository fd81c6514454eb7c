import subprocess
import sys

import pytest

import fedlabelnoise
from tests.support import ROOT


def python_without(modules, code):
    """Run code in a new interpreter in which importing any of `modules` fails."""
    blocked = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    done = subprocess.run([sys.executable, "-c", blocked + code], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_every_public_name_imports_and_no_other():
    for name in fedlabelnoise.__all__:
        assert getattr(fedlabelnoise, name).__name__ == {"Criterion": "Callable"}.get(name, name)
    with pytest.raises(AttributeError):
        fedlabelnoise.prepare  # noqa: B018


@pytest.mark.long
def test_the_inline_engine_needs_neither_flower_nor_ray(tmp_path):
    keys = {
        "method": "dflmv",
        "engine": "inline",
        "rounds": 2,
        "train_samples": 300,
        "out": str(tmp_path),
    }
    python_without(["flwr", "ray"], f"import fedlabelnoise; fedlabelnoise.run(**{keys!r})")
    assert (tmp_path / "summary.json").exists()


@pytest.mark.long
def test_the_training_core_needs_only_torch_and_numpy():
    others = "flwr ray pydantic scipy sklearn safetensors yaml networkx torchvision rich psutil"
    code = "from tests.clients import core_check; print(core_check.accuracy_after_training('cpu'))"
    assert float(python_without(others.split(), code)) == 1


@pytest.mark.parametrize("name", ["strategies", "clients"])
def test_top_level_folders_lead_into_the_package(name):
    assert (ROOT / name).resolve() == ROOT / "fedlabelnoise" / name
