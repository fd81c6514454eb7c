"""Images as pixels, or as the features of a frozen network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch.nn.functional import layer_norm

from fedlabelnoise.arrays import Array, digest
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.data.cache import file_digest
from fedlabelnoise.data.types import Backbone, Rows, Samples, Task
from fedlabelnoise.models.frozen import Extractor, from_timm
from fedlabelnoise.models.pretrained import staged_file

DEFAULT_SIZE = 64
CACHED_PIXELS = 2**34
"""Larger sets of images are decoded from their files for every batch."""
_BLOCK_PIXELS = 2**16


@dataclass(frozen=True)
class Pixels:
    """Decodes and resizes images, for a network that trains on them."""

    task: Task

    def blocks(self, samples: Samples) -> Iterator[Array]:
        return _blocks(samples.x, math.prod(self.task.shape[1:]))

    def cache_key(self, samples: Samples) -> object | None:
        too_many = len(samples.x) * self.task.width > CACHED_PIXELS
        if isinstance(samples.x, np.ndarray) or too_many:
            return None
        return [*_pixel_key(samples, self.task), None]


def _pixel_key(samples: Samples, task: Task) -> list[object]:
    return [digest(samples.content), task.shape, task.schema and task.schema.images]


@dataclass
class BackboneFeatures:
    """Gives blocks of features. The network is loaded when first needed, and only once.

    Each image's features are standardised on their own, so no site's statistics are needed
    and one learning rate suits every backbone.
    """

    task: Task
    backbone: Backbone
    config: RunConfig

    def blocks(self, samples: Samples) -> Iterator[Array]:
        x, task = samples.x, self.task
        if not len(x):  # a server needs only their width
            yield self._load(pretrained=False)(torch.zeros(1, *task.shape))[:0]
        for block in _blocks(x, max(self.backbone.size**2, math.prod(task.shape[1:]))):
            found = torch.from_numpy(self._extract(torch.from_numpy(block / np.float32(task.peak))))
            yield layer_norm(found, found.shape[1:]).numpy()

    def cache_key(self, samples: Samples) -> object:
        file = staged_file(self.backbone.name, self.config.weights_dir)
        weights = file_digest(file) if self.config.weights_dir and file.is_file() else None
        return [*_pixel_key(samples, self.task), self.backbone, weights]

    @cached_property
    def _extract(self) -> Extractor:
        return self._load(pretrained=True)

    def _load(self, pretrained: bool) -> Extractor:
        config, backbone = self.config, self.backbone
        device = "cuda" if config.device != "cpu" and torch.cuda.is_available() else "cpu"
        return from_timm(
            backbone.name, backbone.size, self.task, device, config.weights_dir, pretrained
        )


def _blocks(x: Rows, pixels: int) -> Iterator[Array]:
    size, console = max(1, _BLOCK_PIXELS // pixels), Console(stderr=True)
    starts, hidden = range(0, len(x), size), not console.is_terminal
    for start in track(starts, "reading images", console=console, transient=True, disable=hidden):
        yield x[start : start + size]
