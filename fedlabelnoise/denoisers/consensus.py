"""Our own denoiser: the probability of each true class, given all that a client can see."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedlabelnoise.arrays import Floats, Ints, Mask, State
from fedlabelnoise.denoisers.base import Evidence, Verdict
from fedlabelnoise.denoisers.knn import votes

SEARCHED = 4_000
"""Neighbours are sought in random groups of at most this size, so that time is linear."""
_TINY = 1e-12


@dataclass(frozen=True)
class Consensus:
    nearest: int = 20
    anchors: float = 0.5
    sure: float = 0.5
    balanced: bool = True
    model_weight: float = 0.5
    power: float = 2
    passes: int = 2
    strength: float = 10
    repair: bool = True
    needs: ClassVar = ("features", "probs")

    def __call__(self, evidence: Evidence, state: State) -> tuple[Verdict, State]:
        given = evidence.given
        unchecked = np.ones(len(given), bool) if evidence.trusted is None else ~evidence.trusted
        near = self._neighbours(evidence)
        sizes = np.bincount(given, minlength=evidence.classes).astype(float)
        for _ in range(self.passes):
            model = _shares(evidence.probs * (sizes + 0.1 if self.balanced else 1))
            belief = _shares(
                (self.model_weight * model + (1 - self.model_weight) * near) ** self.power
            )
            anchors = surest(belief, self.anchors) & unchecked
            posterior = _shares(
                belief
                * likelihood(belief.argmax(axis=1), given, anchors, evidence.classes, self.strength)
            )
            sizes = posterior.sum(axis=0)
        right = posterior[np.arange(len(given)), given]
        keep = (posterior.max(axis=1) if self.repair else right) > self.sure
        return Verdict(keep=keep, labels=posterior, score=1 - right, is_posterior=True), state

    def _neighbours(self, evidence: Evidence) -> Floats:
        given, tally = evidence.given, np.zeros((len(evidence.given), evidence.classes))
        groups = np.array_split(
            evidence.rng.permutation(len(given)), math.ceil(len(given) / SEARCHED)
        )
        for rows in groups:
            tally[rows] = votes(
                evidence.features[rows], given[rows], evidence.classes, self.nearest, own=False
            )
        return _shares(tally)


def surest(belief: Floats, share: float) -> Mask:
    """Mark, for each class, that share of the samples believed to have it with most certainty."""
    believed = belief.argmax(axis=1)
    order = np.lexsort((-belief.max(axis=1), believed))
    sizes = np.bincount(believed)
    rank = np.argsort(order) - (sizes.cumsum() - sizes)[believed]
    return np.asarray(rank < share * sizes[believed])


def likelihood(believed: Ints, given: Ints, anchors: Mask, classes: int, strength: float) -> Floats:
    labels, column = np.unique(given, return_inverse=True)
    counts = np.zeros((classes, len(labels)))
    np.add.at(counts, (believed[anchors], column[anchors]), 1)
    rate = (np.sum(believed[anchors] != given[anchors]) + 0.1) / (anchors.sum() + 0.2)
    even = np.where(np.arange(classes)[:, None] == labels, 1 - rate, rate / max(len(labels) - 1, 1))
    return _shares(counts + strength * even).T[column]


def _shares(weights: Floats) -> Floats:
    weights = weights + _TINY
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
