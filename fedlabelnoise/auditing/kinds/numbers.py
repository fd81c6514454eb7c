"""Which numbers are far from what the rest say, and why.

On the target's scale, a right label lies around the panel's opinion as Student's t does, with a
spread that depends on the size of the number. A label is either right or has one of the `CAUSES`.
Most of those can be undone, and are as likely as the undone number is. Each labeller has its own
chance of each, and may have an offset.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fedlabelnoise.auditing.kinds.scorer import (
    FEWEST_FOR_A_HABIT,
    MEASURE,
    MEND,
    RELABEL,
    Labelled,
    newton_step,
)
from fedlabelnoise.core.arrays import TEXT, Array, Floats, Mask, Weights
from fedlabelnoise.core.numbers import FARTHEST, Numbers, Scale, to_steps
from fedlabelnoise.core.protocol import ArraySpec
from fedlabelnoise.core.state import record
from fedlabelnoise.core.verdict import Verdict
from fedlabelnoise.models.other_labels import REACH, spread_terms

_ANOTHER_UNIT = "another unit"


@dataclass(frozen=True)
class Cause:
    """The given number is `factor` times the true one, plus `offset`."""

    reason: str
    chance: float
    """As it is first supposed."""
    factor: float = 1.0
    offset: float = 0.0


def _both_ways(unit: str, other: str, factor: float, offset: float = 0) -> list[Cause]:
    return [
        Cause(f"{_ANOTHER_UNIT}, such as {unit} for {other}", 2e-4, factor, offset),
        Cause(f"{_ANOTHER_UNIT}, such as {other} for {unit}", 2e-4, 1 / factor, -offset / factor),
    ]


RIGHT, TAIL, ROUGH, SWAPPED, WILD, OFFSET = range(6)
CAUSES = (
    Cause("", 0.94),
    Cause("", 0.01),
    Cause("", 0.01),
    Cause("perhaps another row's number", 0.02),
    Cause("", 0.002),
    Cause("its labeller's offset", 0),
    *(
        Cause(
            f"decimal point: {10**power:,} times too {size}", 0.003 / power, 10.0 ** (sign * power)
        )
        for power in (1, 2, 3)
        for sign, size in ((1, "large"), (-1, "small"))
    ),
    *_both_ways("pounds", "kilograms", 2.20462),
    *_both_ways("centimetres", "inches", 2.54),
    *_both_ways("feet", "metres", 3.28084),
    *_both_ways("kilometres", "miles", 1.609344),
    *_both_ways("months", "years", 12),
    *_both_ways("minutes", "hours", 60),
    *_both_ways("mg/dL", "mmol/L of glucose", 18.016),
    *_both_ways("Fahrenheit", "Celsius", 1.8, 32),
)
"""A rough label has `ROUGHNESS` times the spread, a swapped one is like any other label, and a wild
one may be anything. Those three cannot be undone. The tail is the upper half of the rough, and
is no error: real numbers often stray upwards alone."""
MANY_ZEROS = 0.1
"""From this share, whether a sample has any amount at all is much a matter of chance. A label that
is merely rough, or like any other, then counts as right. Nor is a slip undone to next to 0."""
TELLING = 5
"""A slip or a unit must move a number by so many spreads, to be told from its scatter."""
FEWEST_FOR_A_UNIT = 3.5
FREEDOM = 4
ROUGHNESS = 3
MADE_UP_ANSWERS = 30
"""How many answers everyone's chances are worth, beside a labeller's own."""
NOTICEABLE = 1.25
"""In spreads. A smaller offset is taken for a real difference between sites."""
STEPS = 8
_FIRST_CHANCES = np.array([cause.chance for cause in CAUSES])
_FACTORS, _OFFSETS = np.array([(cause.factor, cause.offset) for cause in CAUSES]).T
_UNITS = next(at for at, cause in enumerate(CAUSES) if cause.reason.startswith(_ANOTHER_UNIT))
"""From here on, the causes are pairs of units, each both ways."""
_PIECE = 2**14


@record
class NumberReading:
    line: Floats
    """The bias and the slope, from an opinion to the expected label."""
    bends: Floats
    """The weights of the `spread_terms` in the logarithm of the spread."""
    counts: Floats
    """How many of everyone's answers have each of the `CAUSES`."""

    phases: ClassVar[tuple[str, ...]] = (
        MEASURE,
        MEASURE,
        RELABEL,
        MEASURE,
        MEND,
        MEASURE,
        MEASURE,
        RELABEL,
        MEASURE,
        MEASURE,
    )
    arrays: ClassVar[tuple[ArraySpec, ...]] = (
        ArraySpec("line", (2,)),
        ArraySpec("bends", (3,)),
        ArraySpec("counts", (len(CAUSES),)),
    )
    sums: ClassVar[tuple[ArraySpec, ...]] = (
        ArraySpec("line", (3, 2)),
        ArraySpec("bends", (4, 3)),
        ArraySpec("causes", (len(CAUSES),)),
    )

    @classmethod
    def first(cls, mean: Floats, spread: float) -> "NumberReading":
        unexplained = max(1 - spread**2, 0.1)
        bends = np.array([np.log(0.7 * np.sqrt(unexplained)), 0, 0])
        return cls(np.array([mean[0], 1]), bends, np.zeros(len(CAUSES)))

    def measure(self, labelled: Labelled, opinions: Floats) -> dict[str, Array]:
        """Each of the first two sums is a gradient, above its expected curvature."""
        expected, spread = self._expected(opinions)
        noise = _Noise(labelled, expected, spread, self.counts)
        right, gaps = 1 - noise.wrong, (noise.scaled_given - expected) / spread
        weight = right * (FREEDOM + 1) / (FREEDOM + np.square(gaps))
        on_line = np.column_stack([np.ones(len(gaps)), opinions]) / spread[:, None]
        line = np.vstack([weight * gaps @ on_line, on_line.T * weight @ on_line])
        terms, sureness = spread_terms(expected), 2 * FREEDOM / (FREEDOM + 3) * right
        bends = np.vstack([(weight * np.square(gaps) - right) @ terms, terms.T * sureness @ terms])
        return {"line": line, "bends": bends, "causes": noise.counts.sum(axis=0)}

    def improved(self, sums: Mapping[str, Array]) -> "NumberReading":
        line = self.line + newton_step(sums["line"][0], sums["line"][1:] + np.eye(2), most=1)
        doubt = np.array([0.1, 10, 30])
        gradient, curvature = sums["bends"][0] - doubt * self.bends, sums["bends"][1:]
        bends = self.bends + newton_step(gradient, curvature + np.diag(doubt), most=1)
        return NumberReading(line, bends, sums["causes"].clip(0))

    def cleaned(self, labelled: Labelled, opinions: Floats) -> Floats:
        noise = _Noise(labelled, *self._expected(opinions), self.counts)
        return np.asarray(noise.cleaned.clip(-FARTHEST, FARTHEST)[:, None])

    def verdict(self, labelled: Labelled, opinions: Floats) -> Verdict:
        return _Noise(labelled, *self._expected(opinions), self.counts).verdict()

    def head(self) -> tuple[Floats, Floats, Weights]:
        return self.line[None, 1:], self.line[:1], {"link.bends": self.bends.astype(np.float32)}

    @classmethod
    def of_batch(cls, labelled: Labelled, outputs: Floats) -> Verdict:
        expected, _, high = labelled.target.scale.scaled(outputs).T
        none_seen = np.zeros(len(CAUSES))
        return _Noise(labelled, expected, (high - expected) / REACH, none_seen).verdict()

    def _expected(self, opinions: Floats) -> tuple[Floats, Floats]:
        expected = self.line[0] + self.line[1] * opinions[:, 0]
        return expected, np.exp(spread_terms(expected) @ self.bends)


class _Noise:
    """The causes of one client's answers. A sample's label is one of them, and shares its fate."""

    def __init__(self, labelled: Labelled, expected: Floats, spread: Floats, seen: Floats) -> None:
        """`seen` counts the causes of everyone's answers."""
        self._labelled, self._seen, answers = labelled, seen, labelled.answers
        usual = np.where(
            np.arange(len(CAUSES)) == OFFSET, 0, seen + MADE_UP_ANSWERS * _FIRST_CHANCES
        )
        usual /= usual.sum()
        self._target: Numbers = labelled.target
        self._scale, self._values = self._target.scale, self._target.values(answers.label)
        self._expected, self._spread = expected[answers.sample], spread[answers.sample]
        self._has_many_zeros = bool(np.mean(self._values == 0) >= MANY_ZEROS)
        self._fit(usual)
        if len(answers.sample) > len(expected):
            self._hear_the_others()
            self._fit(usual)
        is_label = answers.label == labelled.given[answers.sample]
        by_merit = np.lexsort((self._posterior[:, RIGHT], is_label, answers.sample))
        self._chosen = by_merit[np.bincount(answers.sample).cumsum() - 1]
        self.wrong = np.where(labelled.trusted, 0, 1 - self._posterior[self._chosen, RIGHT])
        self.scaled_given = self._scale.scaled(self._target.values(labelled.given))

    @property
    def cleaned(self) -> Floats:
        """The mean of a sample's answers, each as it would be without its likely error."""
        labelled, total = self._labelled, np.zeros(len(self._values))
        for cause, chance in enumerate(self._posterior.T):
            total += chance * self._scale.scaled(self._undone(np.full(len(total), cause)))
        means = labelled.by_sample @ total / np.bincount(labelled.answers.sample)
        return np.asarray(np.where(labelled.trusted, self.scaled_given, means))

    def verdict(self) -> Verdict:
        """A cause is named if it is likelier than all others together."""
        causes = 1 + self._posterior[:, 1:].argmax(axis=1)
        is_named = self._posterior[:, 1:].max(axis=1) > self._posterior[:, 1:].sum(axis=1) / 2
        is_named &= _is_credible(np.maximum(self._seen, self.counts.sum(axis=0)))[causes]
        causes = np.where(is_named, causes, WILD)
        reach = REACH * np.array([[-1], [1]]) * self._spread
        low, high = self._scale.unscaled(self._expected + reach)
        finest = _finest_step(self._values)
        steps = np.maximum((high - low) / 30, finest)
        instead = to_steps(self._undone(causes), np.where(causes > OFFSET, finest, steps))
        chosen, given = self._chosen, self._labelled.given
        verdict = self._target.score(np.column_stack([self.wrong, instead[chosen]]), given)
        reasons = np.array([cause.reason for cause in CAUSES], TEXT)[causes[chosen]]
        ends = (self._target.of_values(to_steps(end, steps)[chosen]) for end in (low, high))
        ranges = list(map("{} to {}".format, *map(self._target.format, ends)))
        return replace(
            verdict,
            reasons=np.where(verdict.flagged(given), reasons, ""),
            ranges=np.array(ranges, TEXT),
            wrong_answers=1 - self._posterior[:, RIGHT].astype(float),
            habits=self._habits(),
        )

    def _fit(self, usual: Floats) -> None:
        labelled, answers = self._labelled, self._labelled.answers
        self._own_factors, self._own_offsets = self._offsets()
        likelihoods = self._likelihoods()
        harmless = [TAIL, *[ROUGH, SWAPPED] * self._has_many_zeros]
        is_error = ~np.isin(np.arange(len(CAUSES)), [RIGHT, *harmless])
        reviewed = np.flatnonzero(labelled.trusted[answers.sample])
        is_right = answers.label[reviewed] == labelled.given[answers.sample[reviewed]]
        likelihoods[reviewed] *= is_error != is_right[:, None]
        prior = np.tile(usual, (len(labelled.annotators), 1))
        prior[(self._own_factors != 1) | (self._own_offsets != 0), OFFSET] = 1
        chances = prior
        for _ in range(STEPS):
            self._posterior = likelihoods * chances.astype(np.float32)[labelled.labeller]
            self._posterior /= self._posterior.sum(axis=1, keepdims=True)
            self.counts = (labelled.by_labeller @ self._posterior).astype(float)
            chances = self.counts + MADE_UP_ANSWERS * usual
            chances /= chances.sum(axis=1, keepdims=True)
        self._posterior[:, RIGHT] += self._posterior[:, harmless].sum(axis=1)
        self._posterior[:, harmless] = 0

    def _likelihoods(self) -> Floats:
        """(answers, causes): the density of each answer, up to a factor of its own."""
        scale, likelihoods = self._scale, np.empty((len(self._values), len(CAUSES)), np.float32)
        amounts = np.abs(self._values[self._values != 0])
        smallest = np.quantile(amounts, 0.1) if self._has_many_zeros and len(amounts) else 0
        for start in range(0, len(likelihoods), _PIECE):
            rows = slice(start, start + _PIECE)
            values, labeller = self._values[rows], self._labelled.labeller[rows]
            factors, offsets = (np.tile(own, (len(values), 1)) for own in (_FACTORS, _OFFSETS))
            factors[:, OFFSET], offsets[:, OFFSET] = (
                own[labeller] for own in (self._own_factors, self._own_offsets)
            )
            undone = (values[:, None] - offsets) / factors
            expected, spread = self._expected[rows, None], self._spread[rows, None]
            scaled, stretch = scale.scaled(undone), scale.unit(values)[:, None] / scale.unit(undone)
            own = _student(scaled - expected, spread) * stretch / factors
            own[:, ROUGH] = _student(scaled[:, 0] - expected[:, 0], ROUGHNESS * spread[:, 0])
            own[:, TAIL] = 2 * own[:, ROUGH] * (scaled[:, 0] > expected[:, 0])
            is_telling = np.abs(scaled - scaled[:, :1]) > TELLING * spread
            own[:, OFFSET + 1 :] *= (is_telling & (np.abs(undone) >= smallest))[:, OFFSET + 1 :]
            own[:, SWAPPED] = _student(scaled[:, 0], 0.9)
            own[:, WILD] = FARTHEST / np.pi / (FARTHEST**2 + np.square(scaled[:, 0]))
            likelihoods[rows] = (own / own.max(axis=1, keepdims=True)).clip(1e-20)
        return likelihoods

    def _offsets(self) -> tuple[Floats, Floats]:
        """Give each labeller the factor or the offset that fits its answers, if they need one."""
        labeller, scale = self._labelled.labeller, self._scale
        factors, offsets = np.ones(labeller.max() + 1), np.zeros(labeller.max() + 1)
        order, ends = np.argsort(labeller, kind="stable"), np.bincount(labeller).cumsum()
        for own, rows in enumerate(np.split(order, ends[:-1])):
            values, expected, spread = self._values[rows], self._expected[rows], self._spread[rows]
            if len(rows) < FEWEST_FOR_A_HABIT:
                continue
            gap = np.median((scale.scaled(values) - expected) / spread)
            if abs(gap) > NOTICEABLE + 3 / np.sqrt(len(rows)):
                factors[own], offsets[own] = _best_shift(scale, values, expected, spread)
        return factors, offsets

    def _hear_the_others(self) -> None:
        """Expect of each answer the weighted mean of the opinion and its sample's other answers."""
        sample, scaled = self._labelled.answers.sample, self._scale.scaled(self._values)
        steps = (np.diff(scaled) / self._spread[1:])[np.diff(sample) == 0]
        of_answers = np.clip(np.quantile(np.abs(steps), 0.75) ** 2 / 3.6, 0.01, 4)
        of_opinion = max(1 - of_answers * (sample[-1] + 1) / len(sample), 0.2)
        weights = self._posterior[:, RIGHT] / of_answers
        others, total = (
            np.bincount(sample, own)[sample] - own for own in (weights, weights * scaled)
        )
        precision = 1 / of_opinion + others
        self._expected = (self._expected / of_opinion + total) / precision
        self._spread = self._spread * np.sqrt(of_answers + 1 / precision)

    def _undone(self, causes: Array) -> Floats:
        """Give each answer's true value, if this is its cause."""
        labeller, is_own = self._labelled.labeller, causes == OFFSET
        factors = np.where(is_own, self._own_factors[labeller], _FACTORS[causes])
        offsets = np.where(is_own, self._own_offsets[labeller], _OFFSETS[causes])
        is_lost = np.isin(causes, (ROUGH, SWAPPED, WILD))
        expected = self._scale.unscaled(self._expected)
        return np.asarray(np.where(is_lost, expected, (self._values - offsets) / factors))

    def _habits(self) -> dict[int, str]:
        habits = {}
        for own in np.flatnonzero(self.counts[:, OFFSET] > self.counts.sum(axis=1) / 2):
            factor, offset = self._own_factors[own], self._own_offsets[own]
            size = f"{float(f'{abs(offset) or factor:.3g}'):,g}"
            how = f"{size} {'above' if offset > 0 else 'below'}" if offset else f"{size} times"
            habits[int(self._labelled.annotators[own])] = (
                f"gives numbers that are about {how} those of the others on such samples. That "
                "may be another unit or instrument, or a real difference"
            )
        return habits


def _is_credible(counts: Floats) -> Mask:
    """Mark the `CAUSES` that may be named.

    Some unit or other fits nearly any outlier. But a column has one quantity, so a real mix-up of
    units recurs, and one pair of them explains more than all the others.
    """
    pairs = counts[_UNITS:].reshape(-1, 2).sum(axis=1)
    recurs = (pairs >= FEWEST_FOR_A_UNIT) & (pairs > pairs.sum() / 2)
    return np.append(np.ones(_UNITS, bool), recurs.repeat(2))


def _student(gaps: Floats, spread: Floats | float) -> Floats:
    """The density of Student's t with four degrees of freedom."""
    rest = 1 / (1 + np.square(gaps / spread) / FREEDOM)
    return np.asarray(3 / 8 / spread * rest * rest * np.sqrt(rest))


def _best_shift(
    scale: Scale, values: Floats, expected: Floats, spread: Floats
) -> tuple[float, float]:
    """Try the median difference, the median ratio, and the `CAUSES`, which win a near tie."""
    usual = scale.unscaled(expected)
    ratio = float(np.median(values / np.where(usual, usual, 1)))
    own = [(1.0, float(np.median(values - usual))), *[(ratio, 0.0)] * (ratio > 0)]
    known = [(cause.factor, cause.offset) for cause in CAUSES[OFFSET + 1 :]]

    def fit(shift: tuple[float, float]) -> float:
        undone = (values - shift[1]) / shift[0]
        density = _student(scale.scaled(undone) - expected, spread) / scale.unit(undone) / shift[0]
        return float(np.log(density + 1e-300).mean()) + 0.05 * (shift in known)

    return max([*own, *known], key=fit)


def _finest_step(values: Floats) -> Floats:
    """Give the last decimal place that the labels use, as a power of ten up to 1."""
    for digits in range(12):
        units = values * 10.0**digits
        if np.mean(np.abs(units - np.rint(units)) < 1e-9 * np.abs(units) + 1e-30) >= 0.9:
            break
    return np.full(len(values), 10.0**-digits)
