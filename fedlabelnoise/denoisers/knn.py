"""The kNN filter of FedDual."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedlabelnoise.arrays import Floats, Ints, State
from fedlabelnoise.denoisers.base import Evidence, Verdict
from fedlabelnoise.denoisers.tally import decide

BLOCK_CELLS = 2**23
"""Similarities held at once, so that memory grows with N and not with its square."""


@dataclass(frozen=True)
class Knn:
    """Drop a sample whose nearest neighbours favour another label.

        s_c = sum of max(cos(x, x_j), 0) over the k nearest x_j labelled c

    The sample counts among its own k nearest, and is kept when no class beats its label.

    Papers: FedDual, section 4.2; Zhu et al., SimiFeat, arXiv:2110.06283.
    Departures: the search covers the client's whole partition, not one batch; there is
    one pass, without augmentation; k is capped at the number of samples.
    """

    k: int = 10
    needs: ClassVar = ("features",)

    def __call__(self, evidence: Evidence, state: State) -> tuple[Verdict, State]:
        given = evidence.given
        tally = np.zeros((len(given), evidence.classes))
        for rows, nearest, similarity in neighbours(evidence.features, self.k):
            np.add.at(tally, (rows[:, None], given[nearest]), similarity.clip(min=0))
        labels, score = decide(tally, given)
        return Verdict(keep=labels == given, labels=labels, score=score), state


def neighbours(features: Floats, k: int) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield blocks of rows, with each row's k nearest rows and their cosine similarities."""
    samples = len(features)
    k = min(k, samples)
    unit = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    step = max(1, BLOCK_CELLS // max(samples, 1))
    for start in range(0, samples, step):
        rows = np.arange(start, min(start + step, samples))
        similarity = unit[rows] @ unit.T
        similarity[rows - start, rows] = 2  # ahead of its duplicates; capped again below
        nearest = np.argpartition(similarity, -k, axis=1)[:, -k:]
        yield rows, nearest, np.take_along_axis(similarity, nearest, axis=1).clip(max=1)
