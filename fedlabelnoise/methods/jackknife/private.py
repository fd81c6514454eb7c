"""Differential privacy for each row: one noisy release of the two sums, and nothing else.

A row's features u are cut to length 1 and joined by a constant c, so |z|^2 <= r = 1 + c^2, and a
target has a length of at most 1. Adding or removing a row thus moves the sum of z z' by at most
r, and that of z t' by at most the root of r, in Frobenius norm. Divided by its bound and by the
root of 2, each sum takes half of a joint sensitivity of 1, and both get one Gaussian mechanism.

Each client adds the whole noise, so it need trust nobody. It calibrates by its own labels alone.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedlabelnoise import Client, StepResult, Task, Verdict
from fedlabelnoise.arrays import Array, Floats, Ints, State
from fedlabelnoise.methods.jackknife import chance, findings, messages, ridge
from fedlabelnoise.methods.jackknife.calibration import Calibration
from fedlabelnoise.methods.jackknife.holdings import Holdings
from fedlabelnoise.methods.jackknife.planner import FIRST_PENALTY, JackknifePlanner, first_fit
from fedlabelnoise.methods.jackknife.scoring import verdict_of

CONSTANT = 0.5
"""c: the intercept's feature."""
CALIBRATION_STEPS = 4


@dataclass(frozen=True)
class Mechanism:
    epsilon: float
    delta: float

    def deviations(self) -> tuple[float, float]:
        """Of the noise on the diagonal of the sum of z z', and on the sum of z t'."""
        from dp_accounting import get_sigma_gaussian

        multiplier, bound = get_sigma_gaussian(self.epsilon, self.delta), 1 + CONSTANT**2
        return multiplier * bound * math.sqrt(2), multiplier * math.sqrt(bound * 2)

    def release(self, client: Client) -> StepResult:
        """Send the noisy sums, in the units of the exact ones."""
        holdings, width = _Clipped(client), messages.width_of("linear", client.task)
        holdings.join()
        targets = holdings.targets()
        units = np.append(np.full(width, client.task.width**0.5), 1 / CONSTANT)
        gram, cross = np.zeros((width + 1, width + 1)), np.zeros((width + 1, client.task.classes))
        for rows, features in holdings.pieces("linear"):
            bounded = np.column_stack([features, np.ones(len(rows))]) / units
            gram += bounded.T @ bounded
            cross += bounded.T @ targets[rows]
        on_gram, on_cross = self.deviations()
        # An entry off the diagonal stands for two, so it needs half the variance.
        gram += on_gram * np.where(np.eye(width + 1), 1, math.sqrt(0.5)) * secret_normal(gram.shape)
        cross += on_cross * secret_normal(cross.shape)
        gram *= np.outer(units, units)
        return StepResult(arrays={"gram": ridge.packed(gram), "cross": cross * units[:, None]})


def secret_normal(shape: tuple[int, ...]) -> Floats:
    """Draw from the system's entropy: the server knows the run's seed."""
    from scipy.special import ndtri

    bits = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64) >> np.uint64(12)
    return np.asarray(ndtri((bits + 0.5) / 2**52).reshape(shape))


class _Clipped(Holdings):
    def _features(self, batch: Floats, kind: str) -> Floats:
        """Cut each row to a mean square of 1, less a margin for rounding."""
        features = np.nan_to_num(super()._features(batch, kind)).astype(np.float64)
        longest = self.client.task.width**0.5 * (1 - 1e-6)
        lengths = np.linalg.norm(features, axis=1, keepdims=True)
        return np.asarray(features * (longest / np.maximum(lengths, longest)), np.float32)

    def _leverage(self, copies: Ints) -> Floats:
        """Noisy sums do not keep m h below 1."""
        return np.minimum(super()._leverage(copies), 0.9 / copies).astype(np.float32)


def judge_alone(client: Client) -> StepResult:
    """List the labels, after doing at home what the server does in an exact run."""
    given = client.given
    if not client.arrays:
        return StepResult(verdict=Verdict.keep_all(given))
    holdings = _Clipped(client)
    labels, opinions = holdings.labels, holdings.opinions()
    calibration = messages.from_arrays("calibration", Calibration, client.arrays)
    if not chance.is_beaten_locally(opinions, labels.shares()):
        return StepResult(verdict=Verdict.keep_all(given), notes=[findings.AT_CHANCE])
    for _ in range(CALIBRATION_STEPS):
        calibration = calibration.improved(calibration.measure(labels, opinions))
    posterior = calibration.posterior(labels, opinions)
    counts = findings.ClassCounts.of(given, posterior, calibration.judging.predicted(opinions))
    verdict = verdict_of(findings.spare(posterior, given, counts.unknown), given)
    notes = findings.of_client(verdict.flagged(given)) + counts.warnings(client.task.class_names)
    return StepResult(verdict=verdict, notes=notes)


@dataclass(frozen=True, kw_only=True)
class PrivatePlanner(JackknifePlanner):
    mechanism: Mechanism
    schedule: tuple[str, ...] = ("add-up",)

    def _started(self, sums: Mapping[str, Array], task: Task, senders: int) -> State:
        """Fit with a penalty that outweighs the noise, whose spectrum grows as the root of D."""
        gram, cross = ridge.unpacked(sums["gram"]), sums["cross"]
        width = messages.width_of("linear", task)
        noise = self.mechanism.deviations()[0] * math.sqrt(senders)
        gram[-1, -1] = max(gram[-1, -1], noise / CONSTANT**2, 1)
        spectrum = ridge.Spectrum.of(gram, np.full(width, task.width**-0.5))
        state = {"cross": cross} | messages.as_arrays("linear-spectrum", spectrum)
        return first_fit(state, "linear", FIRST_PENALTY + noise * math.sqrt(width))
