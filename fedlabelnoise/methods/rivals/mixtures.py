"""The split into a low and a high group that FedCorr and FedNoRo share."""

import warnings
from threading import Lock

import numpy as np
from numpy.typing import NDArray

_WARNINGS = Lock()
"""All threads have one warnings filter."""


def is_high(points: NDArray[np.floating], seed: int = 0) -> NDArray[np.bool_]:
    """Mark the (N,) or (N, D) points in the higher of two fitted Gaussians; none if all agree."""
    from sklearn.mixture import GaussianMixture

    if len(np.unique(points, axis=0)) < 2:
        return np.zeros(len(points), dtype=bool)
    mixture = GaussianMixture(2, random_state=seed)
    with _WARNINGS, warnings.catch_warnings(action="ignore"):  # about convergence
        groups = mixture.fit_predict(points.reshape(len(points), -1).astype(np.float64))
    return np.asarray(groups == mixture.means_.sum(axis=1).argmax())
