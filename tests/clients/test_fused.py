"""The fused trainer against torch: its gradients exactly, and its training up to rounding."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from fedlabelnoise import LogitAdjusted, TwoTerms
from fedlabelnoise.clients.sgd import Sgd
from fedlabelnoise.models.fused.tracing import trace
from fedlabelnoise.models.network import Network
from fedlabelnoise.strategies.methods.feddual.losses import ConfidenceRegularised, Proximal
from tests import networks
from tests.clients.test_batched import assert_agree, first_class_only, jobs
from tests.support import ROOT, toy_client

pytestmark = pytest.mark.long


@pytest.fixture
def fused():
    from fedlabelnoise.clients.fused import Fused  # the first import compiles

    return Fused


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


# With whole weights, and divisions by powers of two, float32 is exact. So even ties must agree.
RATES = st.sampled_from([0.5, 0.75])
CONVOLUTION = st.builds(
    nn.LazyConv2d,
    st.integers(1, 12),
    pairs(1, 3),
    stride=pairs(1, 2),
    padding=pairs(0, 2),
    dilation=pairs(1, 2),
    bias=st.booleans(),
)
IN_PLACE = st.builds(nn.ReLU) | st.builds(nn.Dropout, RATES) | st.builds(nn.Dropout2d, RATES)
POOL = nn.MaxPool2d, pairs(2, 3), st.none() | pairs(1, 3)
ON_IMAGES = st.one_of(
    CONVOLUTION,
    st.builds(nn.LazyConv2d, st.integers(1, 3), st.just(3), padding=st.just("same")),
    st.builds(*POOL, pairs(0, 1), ceil_mode=st.booleans()),
    st.builds(nn.AvgPool2d, st.just(2), st.none() | pairs(1, 3), pairs(0, 1)),
    IN_PLACE,
)
LINEAR = st.builds(nn.LazyLinear, st.integers(1, 35), st.booleans())
SIZES = st.lists(st.integers(1, 50), min_size=2, max_size=2)
ON_ROWS = LINEAR | st.builds(nn.ReLU) | st.builds(nn.Dropout, RATES)


@settings(max_examples=120)
@given(
    st.tuples(st.integers(1, 3), st.integers(3, 10), st.integers(3, 10)),
    st.lists(ON_IMAGES, max_size=4),
    st.lists(ON_ROWS, max_size=2),
    LINEAR,
    SIZES,
)
def test_any_chain_has_the_logits_gradients_and_steps_of_torch(shape, body, head, last, sizes):
    assert_as_torch(nn.Sequential(*body, nn.Flatten(), *head, last), shape, sizes)


@settings(max_examples=80)
@given(
    st.tuples(st.integers(1, 3), st.integers(6, 12), st.integers(6, 12)),
    st.lists(CONVOLUTION, min_size=1, max_size=2),
    st.lists(IN_PLACE, max_size=2),
    st.builds(*POOL, dilation=pairs(1, 2)),
    LINEAR,
    SIZES,
)
def test_any_chain_that_skips_zero_slopes_does_too(shape, convolutions, between, pool, last, sizes):
    """On such small layers that would never pay, so here it costs nothing."""
    module = nn.Sequential(*convolutions, *between, pool, nn.ReLU(), nn.Flatten(), last)
    with patch("fedlabelnoise.models.fused.pooled._LISTING", -math.inf):
        assert_as_torch(module, shape, sizes)


def assert_as_torch(module, shape, sizes):
    from fedlabelnoise.models.fused.chain import Chain

    rng, last = np.random.default_rng(0), module[-1]

    def whole(*shape):
        return torch.tensor(rng.choice([-1, 0, 0, 1], shape), dtype=torch.float32)

    try:
        module(whole(2, *shape))
    except RuntimeError:  # the image has become smaller than a window
        assume(False)
    start = {name: whole(*weight.shape) for name, weight in module.state_dict().items()}
    chain = Chain(trace(module, shape), max(sizes))
    module.train().load_state_dict(start)
    chain.load({name: weight.numpy() for name, weight in start.items()})
    for size in sizes:  # the gradients add up, and nothing else stays of the first batch
        inputs, slopes = whole(size, *shape), whole(size, last.out_features)
        torch.manual_seed(size)
        chain.generator.manual_seed(size)
        logits = module(inputs)
        logits.backward(slopes)
        np.testing.assert_allclose(chain.forward(inputs.numpy()), logits.detach(), rtol=1e-6)
        chain.backward(slopes.numpy())
    for name, parameter in module.named_parameters():
        np.testing.assert_allclose(chain.velocity[name], parameter.grad, rtol=1e-6)
    sgd = torch.optim.SGD(module.parameters(), lr=0.25, momentum=0.5, weight_decay=0.125)
    for _ in range(2):
        sgd.step()
        sgd.zero_grad(set_to_none=False)
        chain.descend(lr=0.25, momentum=0.5, weight_decay=0.125)
    for name, weight in module.state_dict().items():
        np.testing.assert_allclose(chain.weights[name], weight, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "+avx"])
def test_it_is_as_right_on_a_cpu_with_narrower_registers(features, tmp_path):
    cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | cpu | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "any_chain"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


@pytest.mark.parametrize(
    ("options", "sgd"),
    [
        ({}, {}),
        ({"soft": (0, 1), "loss": LogitAdjusted()}, {}),
        ({"loss": Proximal(0.5)}, {}),
        ({"loss": ConfidenceRegularised(1.0, 0, sieve=True)}, {}),
        ({"loss": first_class_only}, {"batch_size": 2}),  # a sieved-out batch is no step
        ({"share": 0}, {}),
        ({"follow": True}, {"refilter": "batch"}),
        ({}, {"augment": "crop-flip", "momentum": 0}),
    ],
    ids=range(8),
)
def test_it_trains_as_torch_does_with_any_loss_targets_and_filter(fused, options, sgd):
    client = toy_client(model="tests.networks:smooth_chain", judge=True)
    assert client.network.links
    assert_agree(client, sgd, fast=fused, **options)


def test_its_formula_for_two_terms_is_torchs_derivative(fused):
    client = toy_client(model="tests.networks:smooth_chain")
    targets = np.random.default_rng(0).random((24, 6))
    assert_agree(client, fast=fused, sizes=[24], loss=LogitAdjusted(5, TwoTerms()), targets=targets)


def test_a_client_that_diverges_leaves_no_trace_in_the_next(fused):
    client = toy_client(model="tests.networks:Tutorial")
    train = fused(Sgd(network=client.network, momentum=0.9))
    [before] = train([*jobs(client, sizes=[5])])
    [job] = jobs(client, sizes=[24], share=1)
    [diverged] = train([replace(job, inputs=job.inputs * np.inf)])
    [after] = train([*jobs(client, sizes=[5])])
    assert not all(np.isfinite(array).all() for array in diverged.weights.values())
    np.testing.assert_equal(after.weights, before.weights)


@pytest.mark.parametrize("name", ["mlp", "mnist-cnn", "fashion-cnn", "tests.networks:Tutorial"])
def test_it_looks_at_samples_as_torch_does(name):
    plain, fast = (Network(name, (2, 16, 16), 3, fused=fused) for fused in (False, True))
    weights, inputs = plain.initial(np.random.default_rng(1)), torch.randn(70, 2, 16, 16)
    ours, theirs = fast.outputs(weights, inputs), plain.outputs(weights, inputs)
    assert fast.links
    np.testing.assert_allclose(ours.probs, theirs.probs, atol=1e-5)
    np.testing.assert_allclose(ours.features, theirs.features, atol=1e-5)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.relu()

    @staticmethod
    def backward(context, slopes):
        return -slopes


def around(*middle):
    return nn.Sequential(nn.Conv2d(1, 2, 3), *middle, nn.Flatten(), nn.LazyLinear(3))


NO_CHAINS = {
    "a skip": networks.Apply(lambda x: x + x.relu()),
    "a side branch": networks.Apply(lambda x: (x.relu(), functional.max_pool2d(x, 2))[1]),
    "a choice by the data": networks.Apply(lambda x: x.relu() if x.sum() > 0 else x),
    "dropout in evaluation": networks.Apply(functional.dropout),
    "its own backward": networks.Apply(Reversed.apply),
    "another activation": nn.Tanh(),
    "a norm": nn.BatchNorm2d(2),
    "groups": nn.Conv2d(2, 2, 1, groups=2),
    "reflection": nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"),
    "uneven windows": nn.AdaptiveAvgPool2d(4),
    "a frozen layer": nn.Conv2d(2, 2, 1).requires_grad_(False),
    "a layer used twice": nn.Sequential(*[nn.Conv2d(2, 2, 1)] * 2),
    "a computed weight": nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 2, 1)),
}


@pytest.mark.parametrize("what", NO_CHAINS)
def test_anything_else_is_left_to_torch(what):
    chain, other = around(nn.AdaptiveAvgPool2d(3)), around(NO_CHAINS[what])
    for module in (chain, other):
        module(torch.ones(2, 1, 8, 8))
    assert [link.kind for link in trace(chain, (1, 8, 8))] == ["convolution", "mean-pool", "linear"]
    assert trace(other, (1, 8, 8)) is None


def test_it_gives_way_for_a_network_that_is_no_chain(fused):
    assert_agree(toy_client(model="tests.networks:Residual"), tolerance=1e-30, fast=fused)
