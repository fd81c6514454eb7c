import numpy as np
import pytest
import torch

from fedlabelnoise.models.architectures import ARCHITECTURES
from fedlabelnoise.models.network import Network, load_into, weights_of


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "shape", "layers"),
    [  # DFLMV, Tables 7 to 9
        ("mnist-cnn", (1, 28, 28), [260, 5020, 16050, 510]),
        ("fashion-cnn", (1, 28, 28), [320, 18496, 1383000, 72120, 1210]),
        (
            "cifar-cnn",
            (3, 32, 32),
            [1792, 110784, 663936, 884992, 590080, 4198400, 16781312, 40970],
        ),
    ],
)
def test_the_papers_networks_have_their_published_sizes(name, shape, layers):
    sizes = [sum(p.numel() for p in layer.parameters()) for layer in ARCHITECTURES[name](shape, 10)]
    assert [size for size in sizes if size] == layers


@pytest.mark.long
@pytest.mark.parametrize(("name", "width"), [("mlp", 64), ("mnist-cnn", 50), ("resnet18", 512)])
def test_features_are_what_the_last_layer_turns_into_probabilities(name, width):
    network = Network(name, (1, 16, 16), 3)
    weights = network.initial(np.random.default_rng(0))
    inputs = torch.randn(5, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    outputs = network.outputs(weights, inputs)
    matrix, bias = list(weights.values())[-2:]
    plain = load_into(ARCHITECTURES[name]((1, 16, 16), 3), weights).eval()(inputs).detach()
    assert outputs.features.shape == (5, width)
    assert outputs.features @ matrix.T + bias == pytest.approx(plain.numpy(), abs=1e-4)
    assert outputs.probs == pytest.approx(plain.softmax(dim=1).numpy(), abs=1e-5)


def test_weights_are_copies_in_c_order():
    network = Network("mnist-cnn", (3, 16, 16), 3)
    module = network.learner(network.template)
    copied = weights_of(module)
    torch.nn.init.zeros_(module[0].weight)
    assert copied["0.weight"].any()
    assert all(array.flags.c_contiguous for array in copied.values())


def test_building_a_network_leaves_the_callers_random_stream_alone():
    before = torch.get_rng_state()
    Network("mlp", (4,), 2).initial(np.random.default_rng(1))
    assert torch.equal(torch.get_rng_state(), before)
