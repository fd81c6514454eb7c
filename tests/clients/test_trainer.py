from dataclasses import replace

import numpy as np
import pytest
import torch

from fedlabelnoise import Verdict
from fedlabelnoise.clients.job import Job
from fedlabelnoise.clients.losses import BatchLoss, CrossEntropy
from fedlabelnoise.clients.sgd import Sgd
from fedlabelnoise.clients.trainer import OneByOne
from fedlabelnoise.models.architectures import ARCHITECTURES
from fedlabelnoise.models.network import load_into, weights_of
from tests.support import distance, toy_client


def train(client, keep=None, labels=None, job=None, **settings):
    verdict = Verdict.keep_all(client.partition.given if labels is None else labels)
    verdict = verdict if keep is None else replace(verdict, keep=keep)
    fields = {
        "weights": client.weights,
        "inputs": client.inputs,
        "verdict": verdict,
        "criterion": CrossEntropy()(client, verdict),
        "rng": np.random.default_rng(7),
    }
    return OneByOne(Sgd(network=client.network, **settings))([Job(**fields | (job or {}))])[0]


@pytest.mark.long
@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("name", ["mlp", "mnist-cnn"])
def test_equals_a_textbook_loop_over_the_kept_samples(name, momentum):
    client, keep = toy_client(model=name, shape=(3, 16, 16)), np.arange(24) % 4 > 0
    settings = {"lr": 0.05, "momentum": momentum, "weight_decay": 0.01}
    model = load_into(ARCHITECTURES[name]((3, 16, 16), 3), client.weights)
    optimiser, rng = torch.optim.SGD(model.parameters(), **settings), np.random.default_rng(7)
    torch.manual_seed(int(rng.integers(2**63)))
    for _ in range(2):
        for batch in np.split(rng.permutation(24), [10, 20]):
            rows = batch[keep[batch]]
            optimiser.zero_grad()
            targets = torch.tensor(client.partition.given[rows])
            torch.nn.functional.cross_entropy(model(client.inputs[rows]), targets).backward()
            optimiser.step()
    trained = train(client, keep, epochs=2, batch_size=10, **settings)
    assert distance(trained.weights, weights_of(model)) < 1e-5
    assert distance(trained.weights, client.weights) > 1e-3
    assert trained.kept == 18


@pytest.mark.parametrize("epochs", [1, 4])
def test_the_loss_is_a_mean_per_sample_whatever_the_epochs(epochs):
    """flower#6333"""
    client = toy_client()
    expected = -np.log(client.view.probs[np.arange(24), client.partition.given]).mean()
    assert train(client, epochs=epochs, batch_size=7, lr=1e-12).loss == pytest.approx(expected)


def test_an_empty_clean_set_leaves_the_model_as_it_was():
    """DivideMix#49"""
    client = toy_client()
    trained = train(client, np.zeros(24, bool))
    assert (trained.kept, trained.loss, distance(trained.weights, client.weights)) == (0, None, 0)


@pytest.mark.long
def test_one_kept_sample_trains_despite_batch_norm():
    """DivideMix#49, FedML#175"""
    client = toy_client(model="resnet18")
    trained = train(client, np.arange(24) == 5)
    assert trained.kept == 1
    assert 0 < distance(trained.weights, client.weights) < np.inf


def test_one_hot_soft_targets_equal_hard_ones():
    client = toy_client()
    soft = train(client, labels=np.eye(3)[client.partition.given])
    assert distance(soft.weights, train(client).weights) < 1e-7


@pytest.mark.parametrize(("refilter", "calls"), [("round", 0), ("epoch", 2), ("batch", 8)])
def test_refilter_judges_again_and_the_last_epoch_gives_the_clean_count(refilter, calls):
    client, seen = toy_client(), []

    def rejudge(weights):
        seen.append(distance(weights, client.weights))
        return replace(Verdict.keep_all(client.partition.given), keep=np.arange(24) < 20)

    trained = train(client, job={"rejudge": rejudge}, epochs=3, batch_size=8, refilter=refilter)
    assert len(seen) == calls
    assert all(seen)
    assert trained.kept == (20 if calls else 24)


def test_a_sieving_loss_sets_the_clean_count():
    def only_class_0(batch):
        return BatchLoss(batch.logits.mean(), batch.targets == 0)

    assert train(toy_client(), job={"criterion": only_class_0}, epochs=2, batch_size=2).kept == 8
