import pytest
import torch

from tests.clients.core_check import accuracy_after_training
from tests.support import distance, products, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_core_learns():
    assert accuracy_after_training("cuda") == 1


def test_a_round_agrees_with_the_cpu(run):
    cpu, gpu = (
        weights(run(device=device, rounds=1, precision="float32").folder)
        for device in ("cpu", "cuda")
    )
    assert distance(cpu, gpu) < 1e-3


@pytest.mark.parametrize("model", ["small-cnn", "resnet18"])
def test_a_batched_cohort_agrees_with_one_by_one(run, model):
    keys = {"device": "cuda", "model": model, "rounds": 1, "precision": "float32", "lr": 1e-3}
    plain, fast = (run(trainer=name, **keys).folder for name in ("one-by-one", "batched"))
    assert distance(weights(plain), weights(fast)) < 1e-2


def test_a_seed_repeats(run):
    keys = {"device": "cuda", "model": "fashion-cnn", "method": "fedtwin-knn"}
    assert products(run(**keys).folder) == products(run(**keys).folder)
