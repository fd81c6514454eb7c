"""The `Target` of labels that are numbers, and the scale on which they are judged."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedlabelnoise.core.arrays import Array, Floats, Ints
from fedlabelnoise.core.names import factorise
from fedlabelnoise.core.verdict import Verdict

DIGITS = 12
"""A label keeps so many significant digits."""
LARGEST = 1e30
QUANTILES = (0.1, 0.5, 0.9, 0.99)
FARTHEST = 5
"""A judge sees no label beyond so many deviations, so that a slip cannot derail it."""
COVERED = 0.9
"""A range holds this share of the right labels."""
_SPARE_BITS = 11
"""A float64 holds `DIGITS` without its last so many."""
_TALLY_STEPS = 32
_STRATA = 5
_SKEWED = 1.4
_NORMAL_WIDTH = 2.563
"""From the 10% quantile of a normal distribution to the 90% one, in deviations."""
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Scale:
    """A label y is judged as (y - center) / scale.

    With a `knee`, asinh(y / knee) takes the place of y. Well above the knee that is a logarithm,
    so errors count in percent, as suits prices and doses.
    """

    center: float = 0.0
    scale: float = 1.0
    knee: float = 0.0

    @classmethod
    def of(cls, quantiles: Sequence[float]) -> "Scale":
        """Choose one from the labels' `QUANTILES`. Its figures are rounded, and so tell little.

        >>> Scale.of([10, 20, 30, 40])
        Scale(center=20.0, scale=7.8, knee=0.0)
        >>> Scale.of([100, 1_000, 10_000, 50_000]).knee
        25.0
        """
        low, middle, high, top = quantiles
        high = high if high > low else top
        knee = 0.0
        if low >= 0 and high - middle > _SKEWED * (middle - low):
            knee = float(f"{(low or middle or high) / 4:.2g}")
        low, middle, high = cls(knee=knee).scaled(np.array([low, middle, high], float)).tolist()
        scale = (high - low) / _NORMAL_WIDTH or abs(middle) or 1
        digits = 1 - math.floor(math.log10(scale))
        return cls(center=round(middle, digits) + 0.0, scale=round(scale, digits) + 0.0, knee=knee)

    def scaled(self, values: Floats) -> Floats:
        bent = np.arcsinh(values / self.knee) if self.knee else values
        return np.asarray((bent - self.center) / self.scale)

    def unscaled(self, scaled: Floats) -> Floats:
        bent = scaled.astype(np.float64) * self.scale + self.center
        return np.asarray(self.knee * np.sinh(bent.clip(-60, 60)) if self.knee else bent)

    def unit(self, values: Floats) -> Floats:
        """Give how much of the user's own unit is one step of the scale, near these values."""
        return self.scale * (np.hypot(values, self.knee) if self.knee else np.ones_like(values))


@dataclass(frozen=True)
class Numbers:
    """A label's code is its float64, without the last bits.

    A model's outputs are a value, and the two ends of its range.

    >>> prices = Numbers(Scale())
    >>> prices.format(prices.parse(np.array(["19.90", "-3", "1e6"])))
    ['19.9', '-3', '1000000']
    """

    scale: Scale
    kind = "number"
    about = "a number each"
    refusal = "no number"
    loss_name = "the mean absolute error, in deviations of the labels"
    names = classes = ()
    codes = 2 ** (64 - _SPARE_BITS)
    width = 1
    tally_width = 2
    tally_reach = FARTHEST * _TALLY_STEPS

    def parse(self, cells: Array) -> Ints:
        texts, places = factorise(cells)
        plain = [float(text) if _PLAIN.fullmatch(text.strip()) else math.nan for text in texts]
        return self.of_values(np.array(plain))[places]

    def format(self, labels: Ints) -> list[str]:
        return [f"{value:.{DIGITS}g}" for value in _floats(labels).tolist()]

    def of_values(self, values: Floats) -> Ints:
        """Give the codes; -1 for what is no number."""
        bits = _to_digits(values).view(np.uint64) + np.uint64(2 ** (_SPARE_BITS - 1))
        codes = (bits >> np.uint64(_SPARE_BITS)).astype(np.int64)
        return np.where(np.abs(values) <= LARGEST, codes, -1)

    def values(self, labels: Ints) -> Floats:
        """Undo `of_values`, to `DIGITS` digits."""
        return _floats(labels)

    def encode(self, labels: Ints) -> Floats:
        scaled = self.scale.scaled(self.values(labels))
        return scaled.clip(-FARTHEST, FARTHEST).astype(np.float32)[:, None]

    def moved(self, labels: Ints, changes: Floats) -> Ints:
        """A change gets two digits."""
        before = self.values(labels)
        after = self.scale.unscaled(self.scale.scaled(before) + changes[:, 0])
        change = to_steps(after - before, np.abs(after - before) / 10)
        return self.of_values((before + change).clip(-LARGEST, LARGEST))

    def tally(self, labels: Ints) -> Ints:
        steps = np.rint(_TALLY_STEPS * self.encode(labels))
        return np.hstack([np.ones_like(steps), steps]).astype(np.int16)

    def untallied(self, tallies: Floats) -> tuple[Floats, Floats]:
        return tallies[..., 0], tallies[..., 1:] / _TALLY_STEPS

    def agreed(self, samples: Ints, answers: Ints) -> Ints:
        return self.of_values(towards_the_middle(samples, self.values(answers)))

    def strata(self, labels: Ints) -> Ints:
        values = self.values(labels)
        edges = np.quantile(values, np.arange(1, _STRATA) / _STRATA)
        return np.unique(edges.searchsorted(values), return_inverse=True)[1]

    def score(self, belief: Floats, given: Ints) -> Verdict:
        """`belief` holds the chance that a label is wrong, and the value that is then likeliest."""
        wrong, instead = belief.T
        labels = np.where(wrong > 0.5, self.of_values(instead.clip(-LARGEST, LARGEST)), given)
        return Verdict(keep=np.ones(len(given), bool), labels=labels, score=wrong)

    def predicted(self, outputs: Floats) -> Ints:
        """A value gets as many digits as a thousandth of its range calls for."""
        value, low, high = outputs.T
        return self.of_values(to_steps(value, (high - low) / 1_000).clip(-LARGEST, LARGEST))

    def confidence(self, outputs: Floats) -> Floats:
        return np.full(len(outputs), COVERED)

    def measure(self, outputs: Floats, labels: Ints) -> dict[str, float]:
        (value, low, high), true = outputs.T, self.values(labels)
        return {
            "absolute_error": float(np.abs(value - true).mean()),
            "within_range": float(np.mean((low <= true) & (true <= high))),
        }

    def loss(self, outputs: Floats, labels: Ints) -> float:
        return float(np.abs(self.scale.scaled(outputs[:, 0]) - self.encode(labels)[:, 0]).mean())


def to_steps(values: Floats, steps: Floats) -> Floats:
    """Round each value to the largest power of ten that is at most its step.

    >>> to_steps(np.array([1234.5, 0.678]), np.array([30, 0.1])).round(6).tolist()
    [1230.0, 0.7]
    """
    powers = 10.0 ** np.floor(np.log10(steps.clip(1e-30)) + 1e-9)
    return np.asarray(np.rint(values / powers) * powers)


def towards_the_middle(samples: Ints, values: Array) -> Array:
    """Move each value to its sample's median or, of two middle values, to the nearer.

    >>> towards_the_middle(np.array([0, 0, 0, 1, 1]), np.array([9, 1, 2, 5, 7])).tolist()
    [2, 2, 2, 5, 7]
    """
    ordered, counts = values[np.lexsort((values, samples))], np.bincount(samples)
    starts = counts.cumsum() - counts
    low, high = ordered[starts + (counts - 1) // 2], ordered[starts + counts // 2]
    return np.asarray(values.clip(low[samples], high[samples]))


def _floats(labels: Ints) -> Floats:
    return (labels.astype(np.uint64) << np.uint64(_SPARE_BITS)).view(np.float64)


def _to_digits(values: Floats) -> Floats:
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.{DIGITS}g}") + 0.0 for value in distinct.tolist()])[places]
