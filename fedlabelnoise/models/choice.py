"""From the `model` key to a function that builds the network."""

import importlib
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path

from torch import nn

from fedlabelnoise.errors import InputError, describe
from fedlabelnoise.models.architectures import ARCHITECTURES, Shape
from fedlabelnoise.models.pretrained import TimmNetwork

Builder = Callable[[Shape, int], nn.Module]


def is_timm(model: str) -> bool:
    return model not in ARCHITECTURES and ":" not in model


def source_file(model: str) -> Path | None:
    """Give the file of a model that is named as `path.py:function`."""
    place = model.rpartition(":")[0]
    return Path(place) if place.endswith(".py") else None


def builder(model: str, weights_dir: str = "", pretrained: bool = False) -> Builder:
    """Find a built-in network, a timm network, or the user's `module:function`."""
    if is_timm(model):
        return lambda shape, classes: TimmNetwork(model, classes, weights_dir, pretrained)
    if model in ARCHITECTURES:
        return ARCHITECTURES[model]
    place, _, function = model.rpartition(":")
    try:
        if file := source_file(model):
            names = _run_file(file, file.read_bytes())
        else:
            names = vars(importlib.import_module(place))
    except Exception as error:
        raise InputError(f"Cannot load model={model}: {describe(error)}") from error
    if not callable(found := names.get(function)):
        raise InputError(f"Cannot load model={model}: {place} has no function {function!r}.")
    return found


@cache
def _run_file(file: Path, content: bytes) -> dict[str, object]:
    """Run a file once for each content that it has."""
    return runpy.run_path(str(file))
