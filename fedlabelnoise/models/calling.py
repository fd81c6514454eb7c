"""Call any classifier in one way: samples in, float32 logits out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase


@dataclass(frozen=True)
class Calling:
    """What a network needs of its caller. `Network` finds this out by trial."""

    classes: int
    input_type: torch.dtype = field(default_factory=torch.get_default_dtype)
    keeps_integers: bool = False
    """Only the user's own network gets integers as they are."""
    takes_one: bool = True
    """It may not: BatchNorm can have no running statistics, and `squeeze()` drops the batch."""

    def __call__(self, module: nn.Module, inputs: Tensor) -> Tensor:
        if len(inputs) == 1 and not self.takes_one:
            return self(module, torch.cat([inputs, inputs]))[:1]
        may_cast = inputs.is_floating_point() or not self.keeps_integers
        if may_cast and self.input_type.is_floating_point:
            inputs = inputs.to(self.input_type)
        return logits_in(module(inputs), len(inputs), self.classes)


def logits_in(output: object, samples: int, classes: int) -> Tensor:
    """Take the part that is named `logits`, or else the first that has their shape."""
    tensors = list(_tensors(output))
    if not tensors:
        raise TypeError(f"it gives a {type(output).__name__}, which holds no logits")
    logits = next((t for t in tensors if t.shape == (samples, classes)), tensors[0])
    return logits.to(torch.get_default_dtype())


def _tensors(output: object) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif hasattr(output, "logits"):
        yield from _tensors(output.logits)
    elif isinstance(output, Mapping):
        yield from _tensors(output["logits"] if "logits" in output else list(output.values()))
    elif isinstance(output, tuple | list):
        for part in output:
            yield from _tensors(part)


def running_norms(module: nn.Module) -> list[nn.Module]:
    """List the layers that are now learning running statistics, as BatchNorm does."""
    norms = (layer for layer in module.modules() if isinstance(layer, _NormBase))
    return [layer for layer in norms if layer.training and layer.track_running_stats]
