"""Bring samples to the form that the model trains on: cached pixels, or frozen features."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch.nn.functional import layer_norm

from fedlabelnoise.arrays import Array, digest
from fedlabelnoise.config import RunConfig
from fedlabelnoise.data.cache import Cache, file_digest
from fedlabelnoise.data.types import Backbone, Dataset, Rows, Samples, Task
from fedlabelnoise.models.choice import is_timm
from fedlabelnoise.models.frozen import Extractor, from_timm
from fedlabelnoise.models.pretrained import staged_file

DEFAULT_SIZE = 64
CACHED_PIXELS = 2**34
"""Larger sets of images are decoded from their files for every batch."""
_BLOCK_PIXELS = 2**16


def prepared(dataset: Dataset, config: RunConfig) -> Dataset:
    """Read every image once. Later runs, and every process of this one, map the result."""
    task, backbone = dataset.task, None
    if is_timm(config.model):
        task = replace(task, mean=0, std=1)  # the network scales pixels itself
        if config.freeze:
            size = config.image_size or max(DEFAULT_SIZE, task.shape[-1])
            backbone = Backbone(config.model, size)
    features = Features(task, backbone, config) if backbone else None
    train = _prepared(dataset.train, task, features, config)
    test = dataset.test and _prepared(dataset.test, task, features, config)
    if backbone:
        task = Task(train.x[:1].shape[1:], task.class_names, 1, 0, 1, task.schema, backbone)
    return replace(dataset, task=task, train=train, test=test)


@dataclass
class Features:
    """Gives blocks of features. The network is loaded when first needed, and only once.

    Each image's features are standardised on their own, so no site's statistics are needed
    and one learning rate suits every backbone.
    """

    task: Task
    backbone: Backbone
    config: RunConfig

    def __call__(self, x: Rows) -> Iterator[Array]:
        task = self.task
        if not len(x):  # a server needs only their width
            yield self._load(pretrained=False)(torch.zeros(1, *task.shape))[:0]
        for block in _blocks(x, max(self.backbone.size**2, math.prod(task.shape[1:]))):
            found = torch.from_numpy(self._extract(torch.from_numpy(block / np.float32(task.peak))))
            yield layer_norm(found, found.shape[1:]).numpy()

    @cached_property
    def _extract(self) -> Extractor:
        return self._load(pretrained=True)

    def _load(self, pretrained: bool) -> Extractor:
        config, backbone = self.config, self.backbone
        device = "cuda" if config.device != "cpu" and torch.cuda.is_available() else "cpu"
        return from_timm(
            backbone.name, backbone.size, self.task, device, config.weights_dir, pretrained
        )


def _prepared(
    samples: Samples, task: Task, features: Features | None, config: RunConfig
) -> Samples:
    x, cache = samples.x, Cache.at(config.cache_dir)
    if features and not len(x):
        return replace(samples, x=next(features(x)))
    too_many = len(x) * math.prod(task.shape) > CACHED_PIXELS
    if features is None and (isinstance(x, np.ndarray) or too_many):
        return samples
    content = digest(samples.content)
    key = [content, task.shape, task.schema and task.schema.images, features and features.backbone]
    if features is None:
        pixels = math.prod(task.shape[1:])
        return replace(samples, x=cache.array(key, len(x), lambda: _blocks(x, pixels)))
    file = staged_file(features.backbone.name, config.weights_dir)
    key.append(file_digest(file) if config.weights_dir and file.is_file() else None)
    return replace(samples, x=cache.array(key, len(x), lambda: features(x)))


def _blocks(x: Rows, pixels: int) -> Iterator[Array]:
    size, console = max(1, _BLOCK_PIXELS // pixels), Console(stderr=True)
    starts, hidden = range(0, len(x), size), not console.is_terminal
    for start in track(starts, "reading images", console=console, transient=True, disable=hidden):
        yield x[start : start + size]
