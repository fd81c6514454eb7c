"""Correct a finished run's scores by the reviews since, without running it again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fedlabelnoise.auditing import lesson, ridge
from fedlabelnoise.auditing.kinds import remedy
from fedlabelnoise.auditing.lesson import Cases
from fedlabelnoise.core.arrays import Floats, Ints
from fedlabelnoise.core.findings import Findings
from fedlabelnoise.core.seeds import generator
from fedlabelnoise.core.target import Classes
from fedlabelnoise.models import random_features
from fedlabelnoise.results.finished_run import FinishedRun

HELD_VALUES = 2**26
"""Beyond so many coordinates in all, each sample gets fewer."""
_AXES_SAMPLES = 10_000
_PIECE_VALUES = 2**21


class Rescorer:
    """The first call reads all features. Later ones take a fraction of a second."""

    def __init__(self, run: FinishedRun) -> None:
        self._run, self._target = run, Classes(run.classes) if run.classes else run.suspects.target

    def unreviewed(self, suspects: Findings, states: Ints) -> Findings:
        """Give new scores to the samples that have no reviewed label."""
        return suspects.updated(replace(self.everything(suspects, states), reviewed=states))

    def everything(self, suspects: Findings, states: Ints) -> Findings:
        """A reviewed sample gets the score that it would have without its own review."""
        # A score of 0 says that the run knew of the review, and so hides what it would have said.
        reviews = np.flatnonzero((states >= 0) & ~(suspects.trusted & (suspects.score == 0)))
        if not (len(reviews) and self._run.has_probabilities):
            return suspects
        taught = self._of_classes if self._run.classes else self._of_other_labels
        return taught(suspects, states, reviews)

    def _of_other_labels(self, suspects: Findings, states: Ints, reviews: Ints) -> Findings:
        target, given, before = self._target, suspects.given, suspects.suggested

        def cases(rows: Ints) -> Cases:
            return remedy.doubted(
                target, given[rows], self._coordinates[rows], suspects.score[rows]
            )

        reviewed = cases(reviews)
        learnt, hints = lesson.learn(reviewed, remedy.outcomes(given[reviews], states[reviews]))
        missed = reviews[remedy.missed(given, states, before)[reviews]]
        sums = remedy.sums(target, cases(missed).inputs, given[missed], states[missed])
        coefficients = remedy.fitted(**sums)
        score, suggested = suspects.score.copy(), before.copy()

        def take(rows: Ints, own: Cases, hints: Floats) -> None:
            score[rows], changes = learnt.taught(own, hints)[:, 1], own.inputs @ coefficients
            suggested[rows] = remedy.suggestions(
                target, given[rows], before[rows], score[rows], changes
            )

        for rows in _pieces(len(score), lesson.AXES + 8 * target.width):
            others = cases(rows)
            take(rows, others, learnt.hints(others))
        take(reviews, reviewed, hints)
        reason = remedy.reasons(given, before, suggested, suspects.reason)
        told = replace(suspects, reason=reason, range=remedy.ranges(reason, suspects.range))
        return replace(told, score=score, suggested=suggested, flagged=suggested != given)

    def _of_classes(self, suspects: Findings, states: Ints, reviews: Ints) -> Findings:
        cases = self._cases(suspects, reviews)
        learnt, hints = lesson.learn(cases, self._target.encode(states[reviews]))
        score, suggested = suspects.score.copy(), suspects.suggested.copy()

        def take(rows: Ints, belief: Floats) -> None:
            verdict = self._target.score(belief, suspects.given[rows])
            score[rows], suggested[rows] = verdict.score, verdict.suggested

        for rows in _pieces(len(score), lesson.AXES + 8 * self._target.width):
            others = self._cases(suspects, rows)
            take(rows, learnt.taught(others, learnt.hints(others)))
        take(reviews, learnt.taught(cases, hints))
        flagged, reason = suggested != suspects.given, suspects.reason.copy()
        reason[suggested != suspects.suggested] = ""
        return replace(suspects, score=score, suggested=suggested, flagged=flagged, reason=reason)

    def _cases(self, suspects: Findings, rows: Ints) -> Cases:
        """The lists keep only the chance that a label is wrong, and a suggestion. Where that is
        the label itself, the chance is shared among the other classes by their likeness."""
        coordinates, score = self._coordinates[rows], suspects.score[rows, None]
        given, suggested = map(
            self._target.encode, (suspects.given[rows], suspects.suggested[rows])
        )
        likeness = np.square((coordinates @ self._plain_fit[:-1] + self._plain_fit[-1]).clip(0.02))
        others = (1 - given) * (suggested + 1e-3 * likeness)
        belief = (1 - score) * given + score * others / others.sum(axis=1, keepdims=True)
        return Cases(coordinates, given, belief)

    @cached_property
    def _plain_fit(self) -> Floats:
        """A ridge regression on the given labels, with the bias last. The axes are orthogonal."""
        coordinates, given = self._coordinates, self._run.suspects.given
        cross = sum(
            coordinates[rows].T @ self._target.encode(given[rows])
            for rows in _pieces(len(given), lesson.AXES + self._target.width)
        )
        energies = np.einsum("ij,ij->j", coordinates, coordinates)
        shares = np.bincount(given, minlength=self._target.width) / len(given)
        return np.vstack([cross / (energies[:, None] + 1), shares], dtype=np.float32)

    @cached_property
    def _coordinates(self) -> Floats:
        """Of each sample, along the leading principal axes of the ridge judge's features."""
        task, x = self._run.encoded.task, self._run.encoded.train.x
        rng = generator(self._run.config.seed, "rescoring")
        weights = random_features.RandomFeatures(task.width, task.classes).initial(rng)
        linear = random_features.linear_width(task.width)
        width = linear + random_features.WAVES

        def features(rows: Ints) -> Floats:
            return random_features.features(weights, task.inputs(x[rows]).astype(np.float32))

        some = np.sort(rng.permutation(len(x))[:_AXES_SAMPLES])
        pieces = (features(some[part]) for part in _pieces(len(some), task.width + width))
        gram, _ = ridge.add_up(((piece, piece[:, :0]) for piece in pieces), width, 0)
        spectrum = ridge.Spectrum.of(gram, ridge.scales(gram, linear))
        axes = np.ascontiguousarray(spectrum.axes[:, -min(lesson.AXES, HELD_VALUES // len(x)) :])
        coordinates = np.empty((len(x), axes.shape[1]), np.float32)
        for rows in _pieces(len(x), task.width + width):
            coordinates[rows] = (features(rows) - spectrum.centre.astype(np.float32)) @ axes
        return coordinates


def _pieces(count: int, width: int) -> Iterator[Ints]:
    size = max(1, _PIECE_VALUES // width)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))
