"""The kNN filter of FedDual."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedlabelnoise.arrays import Floats, Ints, State
from fedlabelnoise.denoisers.base import Evidence, Verdict
from fedlabelnoise.denoisers.tally import decide

BLOCK_CELLS = 2**18
"""Similarities held at once: they fit a core's cache, and memory does not grow with N squared."""
_LEAST_ROWS = 32


@dataclass(frozen=True)
class Knn:
    """Drop a sample whose nearest neighbours favour another label.

        s_c = sum of max(cos(x, x_j), 0) over the k nearest x_j labelled c

    The sample counts among its own k nearest, and is kept when no class beats its label.

    Papers: FedDual, section 4.2; Zhu et al., SimiFeat, arXiv:2110.06283.
    Departures: the search covers the client's whole partition, not one batch; there is
    one pass, without augmentation; all samples that tie for the k-th place vote.
    """

    k: int = 10
    needs: ClassVar = ("features",)
    max_samples: ClassVar = 250_000
    """In one client, as it compares every sample with every other."""

    def __call__(self, evidence: Evidence, state: State) -> tuple[Verdict, State]:
        given = evidence.given
        labels, score = decide(votes(evidence.features, given, evidence.classes, self.k), given)
        return Verdict(keep=labels == given, labels=labels, score=score), state


def votes(features: Floats, labels: Ints, classes: int, k: int, own: bool = True) -> Floats:
    """Give (N, K) sums of similarity over each sample's k nearest, with or without its `own`."""
    samples = len(features)
    k, tally = min(k, samples), np.zeros((samples, classes))
    unit = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    columns, step = np.ascontiguousarray(unit.T), max(_LEAST_ROWS, BLOCK_CELLS // max(samples, 1))
    for start in range(0, samples, step):
        similarity = unit[start : start + step] @ columns
        np.fill_diagonal(similarity[:, start:], 2 if own else 0)  # 2: ahead of its duplicates
        # Partitioning values is four times as fast as partitioning indices.
        least = np.partition(similarity, -k, axis=1)[:, -k, None].clip(min=1e-12)
        near = np.flatnonzero(similarity >= least)
        rows, others = np.divmod(near, samples)
        weights, block = similarity.ravel()[near].clip(max=1), tally[start : start + step]
        block += np.bincount(rows * classes + labels[others], weights, block.size).reshape(
            block.shape
        )
    return tally
