import numpy as np
import pytest

from fedlabelnoise import Evidence
from fedlabelnoise.denoisers.base import check
from fedlabelnoise.denoisers.consensus import Consensus
from fedlabelnoise.denoisers.cores import CoresSieve
from fedlabelnoise.denoisers.knn import Knn
from fedlabelnoise.denoisers.vote import Vote
from fedlabelnoise.strategies.rivals.confident import ConfidentLearning


@pytest.mark.parametrize(
    "denoiser",
    [Consensus(), Knn(), CoresSieve(), ConfidentLearning(), Vote(), Vote("weighted"), Vote("soft")],
)
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [2, 2, 2], [1]])
@pytest.mark.parametrize("dead", [False, True])
def test_absent_classes_tiny_clients_and_dead_features_give_a_valid_verdict(denoiser, labels, dead):
    """cleanlab#288"""
    rng, samples = np.random.default_rng(0), len(labels)
    probs = np.eye(3)[[0] * samples] if dead else rng.dirichlet(np.ones(3), samples)
    features = rng.random((samples, 4)) * (not dead)
    given = np.array(labels)
    evidence = Evidence(given=given, classes=3, features=features, probs=probs, voters=[probs])
    verdict, _ = denoiser(evidence, {})
    check(verdict, samples, 3)
    assert ((verdict.score >= 0) & (verdict.score <= 1)).all()
    assert given.tolist() == labels
