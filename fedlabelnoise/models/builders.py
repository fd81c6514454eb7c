"""From what the user names as `model` to a function of the shape and the classes."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from torch import nn

from fedlabelnoise.models.architectures import Shape


def as_builder(given: Callable[..., Any]) -> Callable[[Shape, int], Any]:
    """It may also be a network that is built already, or take no arguments."""
    if isinstance(given, nn.Module):
        return lambda shape, classes: copy.deepcopy(given)
    if _accepts(given, 0) and not _accepts(given, 2):
        return lambda shape, classes: given()
    return given


def _accepts(function: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except (TypeError, ValueError):
        return False
    return True
