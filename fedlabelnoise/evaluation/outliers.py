"""Find the samples that lie far from all others."""

from dataclasses import dataclass

import numpy as np

from fedlabelnoise.arrays import Floats, Ints
from fedlabelnoise.evaluation.points import Points, at_most

NEIGHBOURS = 5
LEAST_SAMPLES = 20
CANDIDATES = 2_000
_REFERENCES = 8_000
_SCREENING_REFERENCES = 128
_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Outliers:
    """A sample is an outlier if its fifth nearest neighbour is farther away than both of:

    - Tukey's far fence of those distances, the upper quartile plus 3 interquartile ranges;
    - the root mean square distance of the samples from their centre.

    So that time stays linear, a large set is first screened against a few random samples. The
    `CANDIDATES` that are farthest from those are then measured against many.
    """

    rows: Ints
    """The candidates, the most remote first."""
    neighbours: Ints
    """Each one's nearest."""
    count: int
    """How many of the first `rows` are outliers."""
    examined: int

    @classmethod
    def of(cls, points: Points, rng: np.random.Generator) -> "Outliers | None":
        pool = at_most(points.readable, np.arange(len(points)), rng)
        if len(pool) < LEAST_SAMPLES:
            return None
        references = _References(points, at_most(_REFERENCES, pool, rng))
        if len(pool) <= CANDIDATES:
            candidates, (distances, nearest) = pool, references.nearest(pool)
            usual = distances
        else:
            few = _References(points, at_most(_SCREENING_REFERENCES, pool, rng))
            candidates = pool[np.argsort(few.distances(pool))[-CANDIDATES:]]
            distances, nearest = references.nearest(candidates)
            usual = references.distances(at_most(CANDIDATES, pool, rng))
        lower, upper = np.quantile(usual, [0.25, 0.75])
        fence = max(upper + 3 * (upper - lower), references.radius)
        order = np.argsort(-distances, kind="stable")
        return cls(candidates[order], nearest[order], int((distances > fence).sum()), len(pool))


class _References:
    """The samples that others are measured against. None is its own neighbour."""

    def __init__(self, points: Points, rows: Ints) -> None:
        self._points, self._rows = points, rows
        self._vectors = points.vectors(rows)
        self._centre = self._vectors.mean(axis=0)
        self._vectors -= self._centre
        self._squares = np.square(self._vectors).sum(axis=1)
        self.radius = float(np.sqrt(self._squares.mean()))

    def distances(self, rows: Ints) -> Floats:
        """Give each sample's distance from the last of its `NEIGHBOURS`."""
        last = NEIGHBOURS - 1
        pieces = (np.partition(self._squared(own), last)[:, last] for own in self._pieces(rows))
        return np.concatenate([np.sqrt(piece) for piece in pieces])

    def nearest(self, rows: Ints) -> tuple[Floats, Ints]:
        """Give the `distances`, and the neighbours themselves."""
        distances, neighbours = [], []
        for own in self._pieces(rows):
            squared = self._squared(own)
            places = np.argpartition(squared, NEIGHBOURS - 1)[:, :NEIGHBOURS]
            distances.append(np.sqrt(np.take_along_axis(squared, places, axis=1).max(axis=1)))
            neighbours.append(self._rows[places])
        return np.concatenate(distances), np.concatenate(neighbours)

    def _pieces(self, rows: Ints) -> list[Ints]:
        step = _BLOCK_CELLS // max(len(self._rows), self._points.width)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def _squared(self, rows: Ints) -> Floats:
        vectors = self._points.vectors(rows) - self._centre
        squared: Floats = (-2 * vectors) @ self._vectors.T
        squared += self._squares
        squared += np.square(vectors).sum(axis=1, keepdims=True)
        places = self._rows.searchsorted(rows).clip(max=len(self._rows) - 1)
        is_reference = self._rows[places] == rows
        squared[is_reference, places[is_reference]] = np.inf
        return squared.clip(min=0, out=squared)
