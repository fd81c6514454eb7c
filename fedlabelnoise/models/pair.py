"""Two networks of one architecture that train and travel as one model."""

import torch
from torch import Tensor, nn

from fedlabelnoise.arrays import Weights


class Pair(nn.Module):
    """In training it gives both networks' logits side by side; otherwise the first's alone."""

    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self._first, self._second = first, second

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self._first(x)
        return torch.cat([logits, self._second(x)], dim=1) if self.training else logits


def first_of(weights: Weights) -> Weights:
    """Give a pair's first network under its own names. Other weights pass unchanged."""
    own = {name: array for name, array in weights.items() if not name.startswith("_second.")}
    return {name.removeprefix("_first."): array for name, array in own.items()}
