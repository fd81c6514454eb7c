"""The shapes that data takes: a task, a whole data set, and one client's partition."""

from dataclasses import dataclass, replace

import numpy as np

from fedlabelnoise.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class Task:
    """What every client agrees on: the input's shape and scale, and the classes."""

    shape: tuple[int, ...]
    class_names: tuple[str, ...]
    peak: float
    """The raw value of a fully lit pixel."""
    mean: float
    std: float

    @property
    def classes(self) -> int:
        return len(self.class_names)

    def inputs(self, raw: Array) -> Floats:
        """Standardise raw samples for a network: (raw / peak - mean) / std."""
        scaled = raw.astype(np.float32)
        scaled -= self.mean * self.peak
        scaled /= self.std * self.peak
        return scaled


@dataclass(frozen=True)
class Samples:
    """Raw inputs, (N, *shape), with their (N,) labels."""

    x: Array
    y: Ints


@dataclass(frozen=True)
class Dataset:
    """A benchmark set. Its labels are the true ones, so methods never receive it."""

    task: Task
    train: Samples
    test: Samples

    def first(self, count: int) -> "Dataset":
        """Keep at most `count` training samples. Their row numbers stay as they were."""
        return replace(self, train=Samples(self.train.x[:count], self.train.y[:count]))


@dataclass(frozen=True)
class Partition:
    """All that a client knows about its data."""

    ids: Array
    x: Array
    given: Ints

    def __len__(self) -> int:
        return len(self.given)
