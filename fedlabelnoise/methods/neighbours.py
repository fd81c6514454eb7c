"""The labels of each sample's nearest neighbours, by the cosine of their features."""

import numpy as np

from fedlabelnoise.arrays import Floats, Ints

BLOCK_CELLS = 2**18
"""Similarities held at once: they fit a core's cache, and memory does not grow with N squared."""
_LEAST_ROWS = 32


def votes(
    features: Floats, labels: Ints, classes: int, k: int, own: bool = True, weighted: bool = True
) -> Floats:
    """Give (N, K) sums of similarity over each sample's k nearest, with or without its `own`.

    Unless `weighted`, each neighbour counts as one, however far away it is.
    """
    floor = 1e-12 if weighted else -1.5
    samples = len(features)
    k = min(k, samples)
    tally = np.zeros((samples, classes))
    unit = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    columns = np.ascontiguousarray(unit.T)
    step = max(_LEAST_ROWS, BLOCK_CELLS // max(samples, 1))
    for start in range(0, samples, step):
        similarity = unit[start : start + step] @ columns
        np.fill_diagonal(similarity[:, start:], 2 if own else -2)  # 2: ahead of its duplicates
        # Partitioning values is four times as fast as partitioning indices.
        least = np.partition(similarity, -k, axis=1)[:, -k, None].clip(min=floor)
        near = np.flatnonzero(similarity >= least)
        rows, others = np.divmod(near, samples)
        weights = similarity.ravel()[near].clip(max=1) if weighted else None
        cells = rows * classes + labels[others]
        sums = np.bincount(cells, weights, minlength=len(similarity) * classes)
        tally[start : start + step] = sums.reshape(-1, classes)
    return tally
