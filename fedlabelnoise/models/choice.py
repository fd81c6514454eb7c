"""From the `model` key to a function that builds the network."""

from collections.abc import Callable

from torch import nn

from fedlabelnoise import user_code
from fedlabelnoise.models.architectures import ARCHITECTURES, Shape
from fedlabelnoise.models.pretrained import TimmNetwork

Builder = Callable[[Shape, int], nn.Module]


def is_pretrained(model: str) -> bool:
    """Tell an encoder's name. The data decides whose it is: timm's, or one for text."""
    return model not in ARCHITECTURES and not user_code.is_function(model)


def is_timm(network: str) -> bool:
    """Tell a timm network from the others that can be trained, which no text encoder is."""
    return is_pretrained(network)


def builder(model: str, weights_dir: str = "", pretrained: bool = False) -> Builder:
    """Find a built-in network, a timm network, or the user's `module:function`."""
    if is_timm(model):
        return lambda shape, classes: TimmNetwork(model, classes, weights_dir, pretrained)
    if model in ARCHITECTURES:
        return ARCHITECTURES[model]
    return user_code.load("model", model)
