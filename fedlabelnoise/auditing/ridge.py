"""Ridge regression from sums, and what it would say of a sample that it had not been given.

With features z (centred and scaled, and then a 1), targets t and the penalties P,

    A = (sum z z' + P)^-1        f_i = z_i' A sum z t'        H_ij = z_i' A z_j

A refit without a group of samples would say of them

    s = t - (I - H)^-1 (t - f)

For a group of one this is the identity behind Allen's PRESS statistic, Technometrics 1974.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedlabelnoise.core.arrays import Floats
from fedlabelnoise.core.state import record

PENALTIES = np.logspace(-2, 3, 11)
VARIANCE_FLOOR = 0.1
"""The share of the mean variance that is added to each input's before it is scaled. Otherwise a
rare category, or a pixel that is nearly always dark, would outweigh all the others."""
_MANY_FEATURES = 1_024
_TINY = 1e-12
_REST = 1e-4
"""Keeps I - H invertible where a group holds all that is known of some direction."""


def add_up(
    pieces: Iterable[tuple[Floats, Floats]], width: int, classes: int
) -> tuple[Floats, Floats]:
    """Sum z z' and z t' over pieces of features and targets, where z = [features, 1]."""
    scatter, cross = np.zeros((width + 1, width + 1)), np.zeros((width + 1, classes))
    means = [np.zeros(width + 1)]
    for features, targets in pieces:
        # Single precision is twice as fast, and loses nothing that matters once centred.
        count, centre = len(features), features.mean(axis=0)
        centred = features - centre
        rest = centred.sum(axis=0, dtype=np.float64)
        means.append(np.sqrt(count) * np.append(centre + rest / count, 1))
        scatter[:width, :width] += _products(centred)
        totals = targets.sum(axis=0, dtype=np.float64)
        cross[:width] += centred.T @ targets + np.outer(centre, totals)
        cross[width] += totals
    scatter += _products(np.array(means))
    return scatter, cross


def _products(rows: Floats) -> Floats:
    """With few rows it is quicker to compute both triangles than to mirror one."""
    return rows.T @ (rows.copy() if len(rows) < 256 else rows)


def packed(symmetric: Floats) -> Floats:
    """Keep the lower triangle, row by row."""
    return np.asarray(symmetric[np.tri(len(symmetric), dtype=bool)])


def unpacked(triangle: Floats) -> Floats:
    side = int(np.sqrt(2 * len(triangle)))
    lower = np.zeros((side, side))
    lower[np.tri(side, dtype=bool)] = triangle
    return lower + np.tril(lower, -1).T


def scales(gram: Floats, linear: int) -> Floats:
    """Give each feature's factor. The first `linear` get equal variances that add up to about 1.

    The others are cosines, and get the factor with which they approximate their kernel.
    """
    count = max(gram[-1, -1], 1)
    mean_square = np.diag(gram)[:linear] / count
    variance = (mean_square - np.square(gram[-1, :linear] / count)).clip(0)
    floored = (
        variance + VARIANCE_FLOOR * variance.sum() / max(linear, 1) + _TINY * (1 + mean_square)
    )
    waves = len(gram) - 1 - linear
    return np.append(1 / np.sqrt(floored * linear), np.full(waves, np.sqrt(2 / max(waves, 1))))


@record
class Spectrum:
    """The principal axes of the scaled features. One decomposition serves every penalty."""

    count: Floats
    centre: Floats
    """(D,) the mean features."""
    axes: Floats
    """(D, D), from centred features to coordinates. It includes the scaling."""
    energies: Floats
    """(D,) the sum of squares along each axis."""

    @classmethod
    def of(cls, gram: Floats, scale: Floats) -> "Spectrum":
        """Use as many of the first features as `scale` has factors."""
        width, count = len(scale), max(gram[-1, -1], 1.0)
        centre = gram[-1, :width] / count
        scatter = gram[:width, :width] - count * np.outer(centre, centre)
        energies, vectors = _principal_axes(scatter * np.outer(scale, scale))
        axes = (scale[:, None] * vectors).astype(np.float32)
        return cls(np.asarray(count), centre, axes, energies.clip(0))

    def rotated(self, cross: Floats) -> Floats:
        """Turn the sum of z t' into that of the coordinates times t'."""
        centred = cross[: len(self.centre)] - np.outer(self.centre, cross[-1])
        return np.asarray(self.axes.T @ centred.astype(np.float32), float)

    def solution(self, cross: Floats, penalty: float) -> Floats:
        """(D, K): ridge's weights of the coordinates."""
        return self.rotated(cross) / (self.energies + penalty)[:, None]


@dataclass(frozen=True)
class Ridge:
    """The fits at P penalties, as a client works with them. It treats the 1 as a last axis."""

    spectrum: Spectrum
    rotated: Floats
    """(D + 1, K): the sum of the coordinates times t'."""
    penalties: Floats
    most: float = np.inf
    """Bounds H, if the sums are too noisy to keep it below 1."""

    @cached_property
    def curvatures(self) -> Floats:
        """(P, D + 1): the diagonal of the inverse of A."""
        energies, count = self.spectrum.energies, self.spectrum.count
        return np.array([np.append(energies + p, count) for p in self.penalties], np.float32)

    @cached_property
    def solutions(self) -> Floats:
        """(P, D + 1, K)"""
        return self.rotated / self.curvatures[:, :, None]

    def coordinates(self, features: Floats) -> Floats:
        """(n, D + 1). This is the costly step."""
        coordinates = np.ones((len(features), len(self.rotated)), np.float32)
        np.matmul(self._centred(features), self.spectrum.axes, out=coordinates[:, :-1])
        return coordinates

    def fitted(self, features: Floats) -> Floats:
        """(P, n, K): f."""
        return self._centred(features) @ self._coefficients + self.solutions[:, -1:]

    def influence(self, coordinates: Floats) -> Floats:
        """(P, G, m, m): H, from the (G, m, D + 1) coordinates of G groups of m samples."""
        if coordinates.shape[1] == 1:
            return (1 / self.curvatures @ np.square(coordinates[:, 0]).T)[:, :, None, None]
        return np.array([coordinates / c @ coordinates.swapaxes(1, 2) for c in self.curvatures])

    def left_out(self, fitted: Floats, influence: Floats, targets: Floats) -> Floats:
        """(P, G, m, K): s, from f of that shape and the (G, m, K) targets."""
        if np.isfinite(self.most):
            norms = np.linalg.norm(influence, axis=(2, 3), keepdims=True)
            influence = influence / (norms / self.most).clip(1)
        if (size := influence.shape[-1]) == 1:
            return np.asarray(targets - (targets - fitted) / (1 - influence).clip(_REST))
        rest = (1 + _REST) * np.eye(size) - influence
        return np.asarray(targets - np.linalg.solve(rest, targets - fitted))

    def without(self, pieces: Iterable[tuple[Floats, Floats]]) -> Floats:
        """(P, D + 1, K): the solutions without one large group, given its coordinates and targets.

        Where a group has more samples than there are features, that is the cheaper way to s.
        """
        gram, rest = np.zeros((len(self.rotated),) * 2), self.rotated.astype(np.float64)
        for coordinates, targets in pieces:
            gram += coordinates.T @ coordinates
            rest -= coordinates.T @ targets
        curvatures = (1 + _REST) * self.curvatures
        return np.array([np.linalg.solve(np.diag(c) - gram, rest) for c in curvatures], np.float32)

    @cached_property
    def _coefficients(self) -> Floats:
        return self.spectrum.axes @ self.solutions[:, :-1]

    def _centred(self, features: Floats) -> Floats:
        centre = self.spectrum.centre
        return features[:, : len(centre)] - centre.astype(np.float32)


def _principal_axes(scatter: Floats) -> tuple[Floats, Floats]:
    """Do as `eigh`, but leave out the features that never vary, such as words that no text has.

    They cost cubic time, and much more where their zeros decay into subnormal numbers. Many
    features are taken in single precision, as `add_up` took their products, in half the time.
    """
    from scipy.linalg import eigh

    varies = np.diag(scatter) != 0
    constant = len(scatter) - int(varies.sum())
    energies, vectors = np.zeros(len(scatter)), np.zeros_like(scatter)
    vectors[~varies, np.arange(constant)] = 1
    varying = scatter[np.ix_(varies, varies)]
    precision = np.float32 if len(varying) > _MANY_FEATURES else np.float64
    energies[constant:], vectors[varies, constant:] = eigh(
        varying.T.astype(precision), driver="evd"
    )
    return energies, vectors
