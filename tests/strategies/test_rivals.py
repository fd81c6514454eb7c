import ast
from pathlib import Path

import numpy as np
import pytest
import torch

import fedlabelnoise
from fedlabelnoise import Evidence, InputError, Recipe, RunError, SampleLoss
from fedlabelnoise.strategies import registry, rivals
from fedlabelnoise.strategies.rivals import confident
from fedlabelnoise.strategies.rivals.robust_losses import generalised, symmetric

LOGITS, TARGETS = torch.tensor([[1.0, 3.0], [1.0, 3.0]]).log(), torch.tensor([0, 1])  # 1/4 and 3/4


def test_they_use_only_the_public_interface():
    files = [*Path(rivals.__file__).parent.glob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    ours = [n for n in nodes if isinstance(n, ast.ImportFrom) and "fedlabelnoise" in n.module]
    ours = [node for node in ours if not node.module.startswith(rivals.__name__)]
    assert {node.module for node in ours} == {"fedlabelnoise"}
    assert {name.name for node in ours for name in node.names} <= {*fedlabelnoise.__all__}


def test_gce_lies_between_the_absolute_error_and_cross_entropy():
    assert generalised(LOGITS, TARGETS, 0.5).tolist() == pytest.approx([1, 2 - 3**0.5], 1e-5)
    assert generalised(LOGITS, TARGETS, 1).tolist() == pytest.approx([3 / 4, 1 / 4])
    assert generalised(LOGITS, TARGETS, 1e-3).tolist() == pytest.approx(-np.log([0.25, 0.75]), 1e-2)


def test_sce_equals_the_papers_two_sums():
    p, one_hot = np.array([0.25, 0.75]), np.eye(2)
    forward, reverse = -one_hot @ np.log(p), -np.log(one_hot.clip(min=1e-4)) @ p
    assert symmetric(LOGITS, TARGETS, 2, 3).tolist() == pytest.approx(
        2 * forward + 3 * reverse, 1e-5
    )


def test_confident_learning_drops_the_samples_that_are_sure_of_another_class():
    true = np.arange(30) % 3
    given = np.where(np.arange(30) < 3, (true + 1) % 3, true)
    evidence = Evidence(given=given, classes=4, probs=0.8 * np.eye(4)[true] + 0.05)
    verdict, _ = confident.ConfidentLearning()(evidence, {})
    assert np.flatnonzero(~verdict.keep).tolist() == [0, 1, 2]
    assert verdict.labels.tolist() == true.tolist()


def test_without_cleanlab_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setattr(confident, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install cleanlab"):
        run(method="confident-learning")


def test_a_loss_that_gives_a_mean_is_named(run, monkeypatch):
    recipe = Recipe(loss=SampleLoss(torch.nn.functional.cross_entropy))
    monkeypatch.setitem(registry._BUILT_IN, "mean", lambda config: recipe)
    with pytest.raises(RunError, match="one loss for each sample"):
        run(method="mean")
