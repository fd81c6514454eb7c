"""A network of compiled layers, with room for one batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from fedlabelnoise.core.arrays import Floats, Weights
from fedlabelnoise.models.fused import kernels, layers, pooled
from fedlabelnoise.models.fused.layers import Activation, Calls, Convolution, Layer
from fedlabelnoise.models.fused.tracing import Link

_LAYERS: dict[str, Callable[[Link, Activation], Layer]] = {
    "convolution": Convolution,
    "linear": layers.Linear,
    "max-pool": layers.MaxPool,
    "mean-pool": layers.MeanPool,
    "relu": layers.Relu,
}
_SIZES_KEPT = 64
"""A filter gives batches of many sizes, and each size has its own lists of calls."""


class Chain:
    """Call `load`, and then for each batch `forward`, `backward` and `descend`."""

    def __init__(self, links: Sequence[Link], capacity: int) -> None:
        """A batch may have up to `capacity` samples."""
        self.capacity, self._samples = capacity, 0
        self._layers = list(self._built(links, Activation(links[0].before, capacity)))
        self._weighted = [layer for layer in self._layers if isinstance(layer, Convolution)]
        self._calls = lru_cache(_SIZES_KEPT)(lambda way, samples: list(way(samples)))
        self.generator = torch.Generator()
        """The source of dropout."""
        self.weights: Weights = {}
        """Views of the weights as they are now."""
        self.velocity: Weights = {}
        """Views of SGD's next step, to which `backward` adds the gradient."""
        for layer in self._weighted:
            self.weights |= layer.named(layer.weights)
            self.velocity |= layer.named(layer.velocity)

    def load(self, weights: Weights) -> None:
        """Take a model in, at rest."""
        for layer in self._weighted:
            layer.velocity[0].fill(0)
        for name, view in self.weights.items():
            view[...] = weights[name]

    def forward(self, batch: Floats) -> Floats:
        """Give the (N, K) logits."""
        inputs = self._layers[0].x
        inputs.put(batch, inputs.values)
        self._samples = len(batch)
        for call in self._calls(self._forward, self._samples):
            call()
        return self._layers[-1].y.table(self._samples)

    def features(self) -> Floats:
        """Give the last layer's input in the latest `forward`."""
        return self._layers[-1].x.table(self._samples)

    def backward(self, slopes: Floats) -> None:
        """Add the gradient to `velocity`, given the derivatives by the latest logits."""
        logits = self._layers[-1].y
        logits.put(slopes, logits.slopes)
        for call in self._calls(self._backward, self._samples):
            call()

    def descend(self, lr: float, momentum: float, weight_decay: float) -> None:
        """Take a step of `torch.optim.SGD`."""
        for layer in self._weighted:
            kernels.descend(layer.weights[0], layer.velocity[0], lr, momentum, weight_decay)

    def _forward(self, samples: int) -> Calls:
        for layer in self._layers:
            yield from layer.forward(samples)

    def _backward(self, samples: int) -> Calls:
        for layer in reversed(self._layers):
            if isinstance(layer, Convolution):
                yield from layer.gradient(samples)
            if layer is self._weighted[0]:
                return
            yield from layer.backward(samples)

    def _built(self, links: Sequence[Link], x: Activation) -> Iterator[Layer]:
        waiting = _pools_first(links)
        while waiting:
            link = waiting.pop(0)
            if (padded := _padded(link)) != link.before:
                yield (padding := layers.Padding(replace(link, after=padded), x))
                link, x = replace(link, before=padded), padding.y
            if link.kind == "dropout":
                yield layers.Dropout(link, x, self._dropout_factors)
            elif link.kind == "convolution" and _is_pooled(link, waiting[0]):
                yield (both := pooled.PooledConvolution(link, x, waiting.pop(0)))
                x = both.pool.y
            else:
                yield (layer := _LAYERS[link.kind](link, x))
                x = layer.y

    def _dropout_factors(self, samples: int, link: Link) -> Floats:
        """Draw the masks that torch would."""
        mask, kept = torch.empty(samples, link.draws, dtype=torch.float32), 1 - link.rate
        return mask.bernoulli_(kept, generator=self.generator).div_(kept).numpy()


def _pools_first(links: Sequence[Link]) -> list[Link]:
    """Move each max-pool before the ReLUs and dropouts of channels. The result is the same."""
    moved: list[Link] = []
    for link in links:
        after: list[Link] = []
        while link.kind == "max-pool" and moved and _keeps_winners(moved[-1], link):
            after.insert(0, replace(moved.pop(), before=link.after, after=link.after))
        moved += [link, *after]
    return moved


def _keeps_winners(link: Link, pooling: Link) -> bool:
    is_by_channel = link.kind == "dropout" and link.draws == link.before[0]
    return link.before == pooling.before and (link.kind == "relu" or is_by_channel)


def _is_pooled(link: Link, following: Link) -> bool:
    is_pool = following.kind == "max-pool" and link.after == following.before == _padded(following)
    return is_pool and pooled.pays(link, following)


def _padded(link: Link) -> tuple[int, ...]:
    """Give the shape of an input with the least border that holds all of the link's windows."""
    if len(link.before) != 3:
        return link.before
    reach = (np.array(link.after[1:]) - 1) * link.stride
    reach += (np.array(link.window) - 1) * link.dilation + 1
    return link.before[0], *np.maximum(reach, np.add(link.before[1:], link.padding)).tolist()
