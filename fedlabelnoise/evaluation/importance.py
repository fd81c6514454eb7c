"""Which of a table's columns a model relies on: shuffle one, and see what is lost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedlabelnoise.core.arrays import Array, Floats, Ints
from fedlabelnoise.core.predictor import with_texts
from fedlabelnoise.core.target import Target

COLUMNS = 60
"""Of more, those are tried whose means differ most between the labels."""
_PREDICTIONS = 3_000
"""For each column. Fewer samples are shuffled several times."""
_VALUES = 2**26


@dataclass(frozen=True)
class Importance:
    column: str
    loss: float
    """How much the loss rises."""
    changed: float
    """The share of predicted classes that change."""


def samples_wanted(columns: int, width: int, classes: int) -> int:
    affordable = _VALUES // (min(columns, COLUMNS) * max(width, classes))
    return max(100, min(_PREDICTIONS, affordable))


def importances(
    probs_of: Callable[[Any], Floats],
    x: Floats,
    labels: Ints,
    target: Target,
    columns: Mapping[str, slice],
    rng: np.random.Generator,
    texts: Array | None = None,
    text_column: str | None = None,
) -> list[Importance]:
    """Rank the columns, each of which is a run of inputs, by permutation importance.

    A model may also read the `texts` themselves, so they are shuffled with their column.
    """
    probs = probs_of(with_texts(x, texts))
    repeats = max(1, samples_wanted(len(columns), x.shape[1], probs.shape[1]) // len(x))
    tiled, tiled_labels = np.tile(x, (repeats, 1)), np.tile(labels, repeats)
    loss, predicted = target.loss(probs, labels), np.tile(probs.argmax(axis=1), repeats)
    donors, found = rng.permutation(len(tiled)), []
    for name in _most_telling(x, target.strata(labels), columns):
        shuffled = tiled.copy()
        shuffled[:, columns[name]] = tiled[donors, columns[name]]
        writers = (donors if name == text_column else np.arange(len(tiled))) % len(x)
        probs = probs_of(with_texts(shuffled, None if texts is None else texts[writers]))
        changed = float(np.mean(probs.argmax(axis=1) != predicted))
        found.append(Importance(name, target.loss(probs, tiled_labels) - loss, changed))
    return sorted(found, key=lambda each: -each.loss)


def _most_telling(x: Floats, labels: Ints, columns: Mapping[str, slice]) -> list[str]:
    centred = x - x.mean(axis=0)
    between = np.zeros(x.shape[1])
    for k in np.unique(labels):
        between += np.square(centred[labels == k].sum(axis=0)) / (labels == k).sum()
    return sorted(columns, key=lambda name: -between[columns[name]].sum())[:COLUMNS]
