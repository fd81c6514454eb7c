"""`examples/plug-in`, installed and as a plain file."""

import shutil

import pytest

import fedlabelnoise
from fedlabelnoise import InputError
from tests.support import EXAMPLE, lines, products

pytestmark = pytest.mark.long

KEYS = {"rounds": 8, "warmup_rounds": 5, "batch_size": 16, "eval_every": 0}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copy(EXAMPLE / "unlikely.py", tmp_path / "My_Idea.py")


@pytest.mark.usefixtures("plug_ins")
@pytest.mark.parametrize("topology", ["star", "ring"])
def test_a_resumed_file_equals_the_installed_example(run, file, topology):
    installed = run(method="unlikely", topology=topology, **KEYS)
    assert installed.summary["f1_wrong"] > 0.8
    assert lines(installed.folder)[-1]["values"]["0"].keys() == {"hopeless"}
    stopped = run(method="My_Idea.py:unlikely", topology=topology, **KEYS | {"rounds": 6})
    resumed = fedlabelnoise.resume(stopped.folder, rounds=8, progress=False)
    assert products(resumed.folder) == products(installed.folder)


def test_a_run_cannot_go_on_with_an_edited_file(run, file):
    folder = run(method="My_Idea:unlikely", out=None).folder
    assert folder.parent.name == "runs"
    file.write_text(file.read_text().replace("0.15", "0.2"))
    with pytest.raises(InputError, match="method's file has changed"):
        fedlabelnoise.resume(folder, rounds=4)


def test_the_check_command(cli, file):
    assert cli("check", "My_Idea.py:unlikely", "--set", "options=threshold=0.3").exit_code == 0
    file.write_text(file.read_text().replace("1 - belief", "belief / belief.max()"))
    for method, cause in {
        "My_Idea.py:unlikely": "On a client with no samples",
        "My_Idea.py:other": "has no function 'other'",
        "My_Idea.py": "My_Idea.py:function",
        "fedavg": "has no denoiser",
    }.items():
        result = cli("check", method)
        assert result.exit_code == 2
        assert cause in result.stderr


def test_a_deployment_takes_installed_methods_only(run, file):
    with pytest.raises(InputError, match="Install it as a plug-in"):
        run(method="My_Idea.py:unlikely", sites="a,b", engine="flower", schema="schema.yaml")
