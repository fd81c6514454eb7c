"""The exchanges in which clients fit a lesson and its `remedy` to everyone's reviews.

They come last, and only if some client has a review.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedlabelnoise.auditing import teaching
from fedlabelnoise.auditing.kinds import remedy
from fedlabelnoise.auditing.kinds.scorer import MEASURE, MEND, ReadingScorer, Rounds
from fedlabelnoise.auditing.lesson import Cases, Lesson
from fedlabelnoise.auditing.panel import PanelFit
from fedlabelnoise.auditing.scoring import CLOSING
from fedlabelnoise.auditing.teaching import NAME, STUDY, TEACH, WEIGH
from fedlabelnoise.core.arrays import Floats, Ints, Weights
from fedlabelnoise.core.client import Client
from fedlabelnoise.core.judge import Holdings, Question, Sums, named, under
from fedlabelnoise.core.phases import Phase, StepResult
from fedlabelnoise.core.protocol import ArraySpec
from fedlabelnoise.core.samples import Task
from fedlabelnoise.core.state import as_arrays, from_arrays, record
from fedlabelnoise.core.verdict import Verdict

REMEDY = "remedy"
FEWEST_MISSED = 5
"""With fewer, a site adds nothing to the remedy's sums, which would show those samples."""
_TAUGHT = (
    *teaching.AXES,
    *teaching.declared_lesson(2),
    ArraySpec(REMEDY, (None, "classes"), "float32"),
)
_STUDIED = (
    *teaching.declared_sums(NAME, 2),
    teaching.REACH,
    *teaching.declared_sums(REMEDY, "classes"),
)
_CHANGE = ArraySpec("lesson-change", ("lesson-axes", "classes"))


@record
class TaughtRounds(Rounds):
    lesson: Lesson | None = None
    remedy: Floats | None = None
    shift: Floats | None = None
    """(D + 1, width): a layer that gives what the lesson adds to an opinion."""


@dataclass(frozen=True)
class TaughtReadingScorer(ReadingScorer):
    is_site: bool = False

    @property
    def phases(self) -> dict[str, Phase]:
        phases = super().phases
        briefing = *phases[CLOSING].receives, *_TAUGHT
        for name in phases.keys() & {MEASURE, MEND}:
            phases[name] = replace(phases[name], sends=(*self.kind.sums, teaching.REVIEWS))
        return phases | {
            STUDY: Phase(step=self.study, receives=briefing, sends=_STUDIED),
            WEIGH: Phase(step=teaching.weigh, receives=_TAUGHT, sends=(teaching.SLOPES,)),
            TEACH: Phase(step=self.teach, receives=briefing, sends=(_CHANGE,)),
            CLOSING: replace(phases[CLOSING], receives=briefing),
        }

    # At the server

    def start(self, fit: PanelFit, task: Task) -> Rounds:
        return TaughtRounds(**vars(super().start(fit, task)))

    def ask(self, state: Rounds, fit: PanelFit) -> tuple[str, Question] | None:
        assert isinstance(state, TaughtRounds)
        if not state.phases or (phase := state.phases[0]) not in teaching.PHASES:
            return super().ask(state, fit)
        if phase == WEIGH:
            return phase, Question(as_arrays(NAME, state.lesson))
        return phase, self._with_lesson(state, fit)

    def learn(self, state: Rounds, fit: PanelFit, sums: Sums) -> tuple[Rounds, PanelFit]:
        assert isinstance(state, TaughtRounds)
        if (phase := state.phases[0]) not in teaching.PHASES:
            state, fit = super().learn(state, fit, sums)
            is_due = not state.phases and sums["reviews"] > 0.5
            return replace(state, phases=teaching.PHASES) if is_due else state, fit
        state = replace(state, phases=state.phases[1:])
        if phase == STUDY:
            own, changes = (teaching.unpacked(under(name, sums.arrays)) for name in (NAME, REMEDY))
            return replace(state, lesson=Lesson.of(**own), remedy=remedy.fitted(**changes)), fit
        if phase == WEIGH and state.lesson:
            return replace(state, lesson=state.lesson.stepped(sums["lesson-slopes"])), fit
        return replace(state, shift=teaching.ridge_of(sums["lesson-change"], fit.inputs)), fit

    def closing(self, state: Rounds, fit: PanelFit) -> Question:
        assert isinstance(state, TaughtRounds)
        return self._with_lesson(state, fit) if state.lesson else super().closing(state, fit)

    def model(self, state: Rounds, fit: PanelFit, initial: Weights) -> Weights:
        assert isinstance(state, TaughtRounds)
        weights = super().model(state, fit, initial)
        if state.shift is not None:
            teaching.add_layer(weights, state.shift @ state.reading.head()[0])
        return weights

    def _with_lesson(self, state: TaughtRounds, fit: PanelFit) -> Question:
        assert fit.mean is not None
        briefed, axes = super().closing(state, fit), teaching.with_axes(fit, len(fit.mean))
        arrays = {**briefed.arrays, **axes.arrays}
        if state.remedy is not None:
            arrays |= {**as_arrays(NAME, state.lesson), REMEDY: state.remedy}
        leading = 1 + arrays["lesson-axes"].shape[1]
        return Question(arrays, {**briefed.values, **axes.values, "lesson-axes": leading})

    # At a client

    def measure(self, client: Client) -> StepResult:
        reviews = np.array(client.trusted.sum(), float)
        return StepResult(arrays={**super().measure(client).arrays, "reviews": reviews})

    def study(self, client: Client) -> StepResult:
        """Each half of the reviews is set against what is believed with only the other half."""
        rows, target = np.flatnonzero(client.trusted), client.task.target
        given, reviewed = client.original[rows], client.given[rows]
        score, suggested = np.zeros(len(rows)), given.copy()
        for half, unaware in teaching.halves(client, rows):
            verdict = super().verdict(unaware)
            score[half], suggested[half] = verdict.score[rows[half]], verdict.suggested[rows[half]]
        coordinates = teaching.coordinates(Holdings(client, NAME), rows)
        true = remedy.outcomes(given, reviewed)
        cases = remedy.doubted(target, given, coordinates, score)
        cases = teaching.kept(client, cases, true, self.is_site)
        missed = remedy.missed(given, reviewed, suggested)
        if self.is_site and missed.sum() < FEWEST_MISSED:
            missed[:] = False
        inputs = cases.inputs[missed]
        if self.is_site:
            inputs[:, 1 + len(inputs) // teaching.REVIEWS_AN_AXIS :] = 0
        changes = remedy.sums(target, inputs, given[missed], reviewed[missed])
        arrays = named(NAME, teaching.packed(cases.sums(true)))
        return StepResult(arrays=arrays | named(REMEDY, teaching.packed(changes)))

    def teach(self, client: Client) -> StepResult:
        """Send what the model needs to follow the lesson: the changes that it has made likelier."""
        holdings, before = Holdings(client, NAME), super().verdict(client).score
        total = np.zeros((int(holdings.values["axes"]), holdings.target.width))
        for rows in holdings.pieces(np.flatnonzero(~client.trusted)):
            cases, score, changes = _taught(holdings, rows, before[rows])
            along_axes = np.delete(cases.inputs, np.s_[1 : 1 + holdings.target.width], axis=1)
            total += along_axes.T @ ((score - before[rows])[:, None] * changes)
        return StepResult(arrays={"lesson-change": total})

    def verdict(self, client: Client) -> Verdict:
        verdict = super().verdict(client)
        if REMEDY not in client.arrays:
            return verdict
        holdings, given, before = Holdings(client, NAME), client.given, verdict.suggested
        score, labels = verdict.score.copy(), before.copy()
        for rows in holdings.pieces(np.flatnonzero(~client.trusted)):
            _, score[rows], changes = _taught(holdings, rows, score[rows])
            labels[rows] = remedy.suggestions(
                holdings.target, given[rows], before[rows], score[rows], changes
            )
        assert verdict.reasons is not None
        reasons = remedy.reasons(given, before, labels, verdict.reasons)
        wrong_answers = score if client.answers is None else verdict.wrong_answers
        return replace(
            verdict,
            labels=labels,
            score=score,
            reasons=reasons,
            ranges=None if verdict.ranges is None else remedy.ranges(reasons, verdict.ranges),
            is_posterior=False,
            wrong_answers=wrong_answers,
        )


def _taught(holdings: Holdings, rows: Ints, score: Floats) -> tuple[Cases, Floats, Floats]:
    """Give some samples as the lesson sees them, their new scores, and their remedies."""
    client, coordinates = holdings.client, teaching.coordinates(holdings, rows)
    cases = remedy.doubted(holdings.target, client.given[rows], coordinates, score)
    learnt = from_arrays(NAME, Lesson, client.arrays)
    wrong = learnt.taught(cases, learnt.hints(cases))[:, 1]
    return cases, wrong, cases.inputs @ client.arrays[REMEDY]
