"""From the `model` key to a function that builds the network. Names are told without torch."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fedlabelnoise import user_code

if TYPE_CHECKING:
    from torch import nn

Builder = Callable[[tuple[int, ...], int], "nn.Module"]

BUILT_IN = (
    "linear",
    "mlp",
    "small-cnn",
    "mnist-cnn",
    "fashion-cnn",
    "cifar-cnn",
    "resnet18",
    "resnet50",
    "random-features",
)
"""The names of `ARCHITECTURES`."""


def is_pretrained(model: str) -> bool:
    """Tell an encoder's name. The data decides whose it is: timm's, or one for text."""
    return model not in BUILT_IN and not user_code.is_function(model)


def is_timm(network: str) -> bool:
    """Tell a timm network from the others that can be trained, which no text encoder is."""
    return is_pretrained(network)


def is_file(source: str) -> bool:
    """Tell a weights file from a timm name."""
    return Path(source).suffix in {".safetensors", ".pt", ".pth", ".bin", ".ckpt"}


def builder(model: str, weights_dir: str = "", pretrained: bool = False) -> Builder:
    """Find a built-in network, a timm network, or the user's `module:function`."""
    from fedlabelnoise.models.architectures import ARCHITECTURES
    from fedlabelnoise.models.pretrained import TimmNetwork

    if is_timm(model):
        return lambda shape, classes: TimmNetwork(model, classes, weights_dir, pretrained)
    if model in ARCHITECTURES:
        return ARCHITECTURES[model]
    return user_code.load("model", model)
