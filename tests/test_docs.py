import re
import runpy
import shlex
import shutil
from functools import partial

import pytest

import fedlabelnoise
from fedlabelnoise.config.key_files import read_assignments, read_yaml
from fedlabelnoise.setup.settings import resolve
from fedlabelnoise.strategies import registry
from tests.support import EXAMPLE, ROOT, lines, page

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def block(name, language, index=0):
    return re.findall(f"```{language}\n(.*?)```", page(name), re.DOTALL)[index]


def test_the_keys_page_is_current():
    assert page("keys.md") == runpy.run_path(str(ROOT / "docs/make_keys.py"))["page"]()


def test_every_method_and_option_is_documented():
    for name in registry.BUILT_IN:
        for word in (name, *registry.options_of(registry.find(name))):
            assert f"`{word}`" in page("methods.md")


@pytest.mark.long
def test_every_field_of_a_run_is_documented(run):
    result = run(method="dflmv")
    fields = {*result.summary, *(field for line in lines(result.folder) for field in line)}
    assert [field for field in fields if f"`{field}`" not in page("run-folder.md")] == []


def test_the_pages_show_the_examples_as_they_are():
    assert block("sweeps.md", "yaml") == (ROOT / "examples/sweep.yaml").read_text()
    assert block("plug-ins.md", "python") == (EXAMPLE / "unlikely.py").read_text()


@pytest.mark.long
def test_the_example_with_arrays_works(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block("python.md", "python"), {})
    assert capsys.readouterr().out == "['0', '0', '0']\n"


@pytest.mark.long
def test_the_clinics_example_trains_and_its_model_loads_in_plain_pytorch(
    cli, real_data, tmp_path, monkeypatch
):
    import timm

    folder = real_data("FEDLABELNOISE_WEIGHTS")
    runpy.run_path(str(ROOT / "examples/three_clinics.py"))["main"](tmp_path / "clinics")
    keys = {"dataset": "files", "data_dir": "clinics/east", "weights_dir": folder, "rounds": 10}
    result = fedlabelnoise.run(**keys, engine="inline", out="first", progress=False)
    assert result.summary["accuracy"] > 0.75
    image = shutil.copy("clinics/south/test/0000.png", "image.png")
    staged = {"file": f"{folder}/resnet18.a1_in1k.safetensors"}
    monkeypatch.setattr(
        timm, "create_model", partial(timm.create_model, pretrained_cfg_overlay=staged)
    )
    exec(block("using-the-model.md", "python", -1), names := {})
    ours = fedlabelnoise.predict("first", image)
    assert names["classes"][names["probs"].argmax()] == ours.labels[0]
    assert names["probs"].max().item() == pytest.approx(ours.confidences[0], abs=1e-4)


def test_the_bound_example_shows_the_real_output(cli):
    command, output = block("gossip.md", "console").split("\n", 1)
    assert cli(*command.split()[2:]).stdout == output


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_commands_use_real_keys(path):
    text = path.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / target).exists()
    for command in re.findall(r"^fedlabelnoise run .*", text, re.MULTILINE):
        read_assignments(word for word in shlex.split(command, comments=True) if "=" in word)


@pytest.mark.parametrize("name", ["quick-feddual.yaml", "quick-dflmv.yaml"])
def test_the_experiment_files_load(name):
    assert resolve(read_yaml(ROOT / "experiments" / name)).dataset == "mnist"
