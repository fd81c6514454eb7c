"""What an encoder is, and the one that changes nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from fedlabelnoise.arrays import Array
from fedlabelnoise.data.types import Samples, Task

_BLOCK_VALUES = 2**23


class Encoder(Protocol):
    """Follows from a saved model's task, so that `predict` encodes as training did."""

    def blocks(self, samples: Samples) -> Iterator[Array]:
        """Give the encoded samples in order, a few at a time."""

    def cache_key(self, samples: Samples) -> object | None:
        """Give all that decides the result; None if it is not worth keeping."""


@dataclass(frozen=True)
class AsTheyAre:
    """For arrays, and for tables, whose columns are encoded as they are read."""

    task: Task

    def blocks(self, samples: Samples) -> Iterator[Array]:
        size = max(1, _BLOCK_VALUES // math.prod(self.task.shape))
        return (samples.x[start : start + size] for start in range(0, len(samples.x), size))

    def cache_key(self, samples: Samples) -> None:
        return None
