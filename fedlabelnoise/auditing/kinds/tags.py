"""Which tags are missing, and which should not be there.

Each tag has three logistic regressions. The first reads the panel's opinions alone, and is the
model. The second judges: it also reads the sample's other tags, so that tags that go together
inform each other. There a tag may only speak for another. If it could speak against one, a tag
that was given in place of another would excuse that one's absence. The third also reads how many
other tags there are, and counts only where it speaks against a tag that was given. With p what
is then believed,

    odds(the tag belongs)  =  odds(p)  product over its answers of  T[yes, answer] / T[no, answer]

where T holds the labeller's rates of missing and of adding that tag.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from fedlabelnoise.auditing.kinds.scorer import (
    MEASURE,
    WARM_UP,
    Labelled,
    carelessness,
    newton_step,
)
from fedlabelnoise.core.arrays import Array, Floats, Ints, Weights
from fedlabelnoise.core.protocol import ArraySpec
from fedlabelnoise.core.state import record
from fedlabelnoise.core.verdict import Verdict
from fedlabelnoise.models.other_labels import log_odds, logistic

PARTNERS = 12
"""A tag reads so many others: those whose surprises go most with its own."""
FIRST_MISSING, FIRST_ADDED = 0.05, 0.02
"""The shares of all tags that are first supposed to be missed, and to be added."""
STEPS = 5
_FITTED_ROWS = 10_000
"""Of one client, so many are enough for the regressions."""
_OWN, _TERMS = 3, 3 + 2 * PARTNERS + 1
"""A tag's terms: 1, its opinion as log-odds and as it is, its partners' opinions, its partners'
labels, and the number of other tags."""
_LABELS = slice(_OWN + PARTNERS, -1)
_IS_READ = np.arange(_TERMS) < np.array([_OWN + PARTNERS, _TERMS - 1, _TERMS])[:, None, None]
"""(3, 1, terms), by each regression."""
_START = np.eye(_TERMS)[1]
_PENALTIES = np.where(np.arange(_TERMS) < _OWN, 0.1, 2)


@record
class TagReading:
    mean: Floats
    """(K,) the share of samples with each tag."""
    partners: Ints
    """(K, `PARTNERS`). K stands for none."""
    weights: Floats
    """(3, K, terms)"""
    rates: Floats
    """(2, K): everyone's, of missing and of adding."""
    turns: Floats
    """How often it has been improved."""

    phases: ClassVar[tuple[str, ...]] = (MEASURE,) * 2 * WARM_UP
    arrays: ClassVar[tuple[ArraySpec, ...]] = (
        ArraySpec("mean", ("classes",)),
        ArraySpec("partners", ("classes", PARTNERS), "int32"),
        ArraySpec("weights", (3, "classes", _TERMS)),
        ArraySpec("rates", (2, "classes")),
        ArraySpec("turns", ()),
    )
    sums: ClassVar[tuple[ArraySpec, ...]] = (
        ArraySpec("surprises", ("classes", "classes")),
        ArraySpec("gradients", (3, "classes", _TERMS)),
        ArraySpec("curvatures", (3, "classes", _TERMS, _TERMS)),
        ArraySpec("errors", (2, "classes")),
        ArraySpec("chances", (2, "classes")),
    )

    @classmethod
    def first(cls, mean: Floats, spread: float) -> "TagReading":
        tags, mean = len(mean), mean.clip(1e-4, 1 - 1e-4)
        partners = np.full((tags, PARTNERS), tags, np.int32)
        return cls(mean, partners, np.tile(_START, (3, tags, 1)), _first_rates(mean), np.zeros(()))

    def measure(self, labelled: Labelled, opinions: Floats) -> dict[str, Array]:
        marks = _mean_marks(labelled)
        logits = self._logits(opinions, marks)
        steps = 1 if self.turns < WARM_UP else STEPS
        noise = _Noise(labelled, _judging(logits, marks), self.rates, steps)
        rows = np.arange(0, len(marks), 1 + len(marks) // _FITTED_ROWS)
        beliefs, surprises = logistic(logits[:, rows]), (marks - self.mean - opinions)[rows]
        gradients, curvatures = (
            np.zeros(self.weights.shape),
            np.zeros((*self.weights.shape, _TERMS)),
        )
        for tag, terms in enumerate(self._terms(opinions[rows], marks[rows])):
            belief = beliefs[:, :, tag]
            gradients[:, tag] = (noise.posterior[rows, tag] - belief) @ terms
            curvatures[:, tag] = [(terms.T * own * (1 - own)) @ terms for own in belief]
        sums = {"surprises": surprises.T @ surprises, "gradients": gradients}
        errors, chances = noise.errors.sum(axis=1), noise.chances.sum(axis=1)
        return sums | {"curvatures": curvatures, "errors": errors, "chances": chances}

    def improved(self, sums: Mapping[str, Array]) -> "TagReading":
        """A partner's label stays out of a step that would make its weight negative."""
        used = np.broadcast_to(_IS_READ, self.weights.shape).copy()
        used[..., _LABELS] &= ((self.weights > 0) | (sums["gradients"] > 0))[..., _LABELS]
        gradients = used * sums["gradients"] - _PENALTIES * (self.weights - _START)
        curvatures = used[..., None] * used[..., None, :] * sums["curvatures"]
        step = newton_step(gradients, curvatures + np.diag(_PENALTIES), most=3)
        weights = self.weights + step
        weights[..., _LABELS] = weights[..., _LABELS].clip(0)
        errors, chances, first = sums["errors"], sums["chances"], _first_rates(self.mean)
        usual = first * carelessness(errors.sum(axis=1), (first * chances).sum(axis=1))[:, None]
        found = (usual * carelessness(errors, usual * chances)).clip(1e-5, 0.45)
        rates = first if self.turns < WARM_UP else found
        partners = self.partners if self.turns else _partners(sums["surprises"])
        return TagReading(self.mean, partners, weights, rates, np.asarray(self.turns + 1))

    def cleaned(self, labelled: Labelled, opinions: Floats) -> Floats:
        return self._noise(labelled, opinions, _mean_marks(labelled)).posterior

    def verdict(self, labelled: Labelled, opinions: Floats) -> Verdict:
        """Of two tags that clash, both look wrong. So the worst is mended before the rest count."""
        marks = _mean_marks(labelled)
        first = self._noise(labelled, opinions, marks).posterior
        doubts = np.abs(first - marks)
        is_worst = (doubts > 0.5) & (np.arange(len(self.mean)) == doubts.argmax(axis=1)[:, None])
        noise = self._noise(labelled, opinions, np.where(is_worst, first > 0.5, marks))
        noise.posterior[is_worst] = first[is_worst]
        return noise.verdict()

    def head(self) -> tuple[Floats, Floats, Weights]:
        """The scores are the shares that the panel expects."""
        plain = self.weights[0]
        weight = np.diag(plain[:, 2]) + self._dense(plain[:, _OWN : _OWN + PARTNERS])
        link = {"weight": weight, "bias": plain[:, 0] - self.mean @ weight, "bend": plain[:, 1]}
        stored = {f"link.{name}": own.astype(np.float32, order="C") for name, own in link.items()}
        return np.eye(len(self.mean)), self.mean, stored

    @classmethod
    def of_batch(cls, labelled: Labelled, outputs: Floats) -> Verdict:
        rates = _first_rates(outputs.mean(axis=0).clip(1e-4, 1 - 1e-4))
        return _Noise(labelled, log_odds(outputs, 1e-6), rates).verdict()

    def _noise(self, labelled: Labelled, opinions: Floats, marks: Floats) -> "_Noise":
        return _Noise(labelled, _judging(self._logits(opinions, marks), marks), self.rates)

    def _terms(self, opinions: Floats, marks: Floats) -> Iterator[Floats]:
        """Give (n, terms) for each tag in turn."""
        surplus, others = marks - self.mean, self._others(marks)
        for tag in range(len(self.mean)):
            terms, partners = np.zeros((len(marks), _TERMS)), self.partners[tag]
            partners = partners[partners < len(self.mean)]
            terms[:, 0], terms[:, 2] = 1, opinions[:, tag]
            terms[:, 1] = log_odds(self.mean[tag] + opinions[:, tag])
            terms[:, _OWN + np.arange(len(partners))] = opinions[:, partners]
            terms[:, _OWN + PARTNERS + np.arange(len(partners))] = surplus[:, partners]
            terms[:, -1] = others[:, tag]
            yield terms

    def _logits(self, opinions: Floats, marks: Floats) -> Floats:
        """(3, N, K): the `_terms` times the weights, for all tags at once."""
        bent = log_odds(self.mean + opinions)
        surplus, others = marks - self.mean, self._others(marks)
        logits = np.empty((len(self.weights), *marks.shape), np.float32)
        for own, weights in zip(logits, self.weights, strict=True):
            on_opinions, on_labels = np.split(weights[:, _OWN:-1], 2, axis=1)
            own[:] = weights[:, 0] + weights[:, 1] * bent + weights[:, 2] * opinions
            own += opinions @ self._dense(on_opinions) + surplus @ self._dense(on_labels)
            own += weights[:, -1] * others
        return logits

    def _others(self, marks: Floats) -> Floats:
        """(N, K): how many more other tags a sample has than is usual."""
        surplus = marks - self.mean
        return np.asarray(surplus.sum(axis=1, keepdims=True) - surplus)

    def _dense(self, weights: Floats) -> Floats:
        """Turn (K, `PARTNERS`) weights into (K, K), from partner to tag."""
        tags = len(self.mean)
        dense = np.zeros((tags + 1, tags))
        dense[self.partners, np.arange(tags)[:, None]] = weights
        return dense[:-1]


class _Noise:
    """Each labeller's rates at one client. They are the usual ones, times its two factors."""

    def __init__(
        self, labelled: Labelled, logits: Floats, usual: Floats, steps: int = STEPS
    ) -> None:
        self._labelled, target, sample = labelled, labelled.target, labelled.answers.sample
        self._marks = marks = target.marks(labelled.answers.label)
        reviewed = target.marks(labelled.given[labelled.trusted])
        factors: Floats = np.ones((2, len(labelled.annotators)))
        for _ in range(steps):
            missing, adding = (factors[..., None] * usual[:, None]).clip(1e-6, 0.49)
            if_there, if_not = np.log((1 - missing) / adding), np.log(missing / (1 - adding))
            evidence = np.where(marks, if_there[labelled.labeller], if_not[labelled.labeller])
            self.posterior = logistic(logits + labelled.by_sample @ evidence)
            self.posterior[labelled.trusted] = reviewed
            belongs, add_up = self.posterior[sample], labelled.by_labeller
            self.errors = np.stack([add_up @ (belongs * ~marks), add_up @ ((1 - belongs) * marks)])
            self.chances = np.stack([add_up @ belongs, add_up @ (1 - belongs)])
            expected = (self.chances * usual[:, None]).sum(axis=2)
            factors = carelessness(self.errors.sum(axis=2), expected)

    def verdict(self) -> Verdict:
        labelled = self._labelled
        belongs = self.posterior[labelled.answers.sample]
        right = np.where(self._marks, belongs, 1 - belongs).prod(axis=1)
        verdict: Verdict = labelled.target.score(self.posterior, labelled.given)
        return replace(verdict, wrong_answers=1 - right)


def _judging(logits: Floats, marks: Floats) -> Floats:
    """Give the second regression's logits, or the third's where it doubts a given tag more."""
    return np.asarray(logits[1] + marks * (logits[2] - logits[1]).clip(max=0))


def _mean_marks(labelled: Labelled) -> Floats:
    """(N, K): the share of a sample's answers that have each tag, or its reviewed tags."""
    target, answers = labelled.target, labelled.answers
    means = labelled.by_sample @ target.encode(answers.label) / np.bincount(answers.sample)[:, None]
    means[labelled.trusted] = target.encode(labelled.given[labelled.trusted])
    return np.asarray(means)


def _first_rates(mean: Floats) -> Floats:
    """A common tag is added more often than a rare one, but not in proportion."""
    added = FIRST_ADDED * mean.sum() * np.sqrt(mean) / (np.sqrt(mean) @ (1 - mean))
    return np.stack([np.full(len(mean), FIRST_MISSING), added.clip(max=mean / 2).clip(max=0.2)])


def _partners(surprises: Floats) -> Ints:
    tags = len(surprises)
    likeness = surprises / np.sqrt(np.diag(surprises) + 1e-9)
    np.fill_diagonal(likeness, -np.inf)
    nearest = np.argsort(-likeness, axis=1, kind="stable")[:, : min(PARTNERS, tags - 1)]
    padding = (0, 0), (0, PARTNERS - nearest.shape[1])
    return np.pad(nearest, padding, constant_values=tags).astype(np.int32)
