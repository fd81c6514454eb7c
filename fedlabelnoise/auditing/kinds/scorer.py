"""The `Scorer` that fits a `Reading` by EM, with one exchange for each step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fedlabelnoise.auditing import caveats
from fedlabelnoise.auditing.noise import membership
from fedlabelnoise.auditing.panel import OwnJudge, Panel, PanelFit
from fedlabelnoise.auditing.scoring import CLOSING
from fedlabelnoise.core.arrays import Array, Floats, Ints, Mask, Weights
from fedlabelnoise.core.client import Client
from fedlabelnoise.core.judge import MENDED, Question, Sums
from fedlabelnoise.core.phases import Phase, StepResult
from fedlabelnoise.core.protocol import ArraySpec
from fedlabelnoise.core.samples import Answers, Task
from fedlabelnoise.core.state import as_arrays, from_arrays, record
from fedlabelnoise.core.verdict import Verdict

MEASURE, MEND, RELABEL = "measure", "mend", "relabel"
WARM_UP = 4
"""For so many steps the noise stays as it is first supposed. Beliefs start vague, and would
otherwise take every error for a hard sample before they have had time to sharpen."""
MADE_UP_ERRORS = 3
"""How many errors the usual rates are worth, beside a labeller's own."""
FEWEST_FOR_A_HABIT = 10
"""With fewer answers, nothing is said of a labeller."""


@dataclass(frozen=True)
class Labelled:
    """One client's labels, and who gave them. A labeller is an annotator, or else the client."""

    target: Any
    given: Ints
    """(N,), with the reviewed labels, which are `trusted`."""
    trusted: Mask
    answers: Answers
    """As they were before any review. Without annotators there is one a sample, by -1."""

    @classmethod
    def of(cls, client: Client) -> "Labelled":
        answers = client.answers or _own_answers(client.original)
        return cls(client.task.target, client.given, client.trusted, answers)

    @classmethod
    def of_batch(cls, task: Task, given: Ints) -> "Labelled":
        return cls(task.target, given, np.zeros(len(given), bool), _own_answers(given))

    @cached_property
    def annotators(self) -> Ints:
        """Of each labeller."""
        return np.unique(self.answers.annotator)

    @cached_property
    def labeller(self) -> Ints:
        """Of each answer, numbered from 0."""
        return self.annotators.searchsorted(self.answers.annotator)

    @cached_property
    def by_labeller(self) -> Any:
        """Its product with an array adds up the answers' rows by labeller."""
        return membership(self.labeller, len(self.annotators))

    @cached_property
    def by_sample(self) -> Any:
        return membership(self.answers.sample, len(self.given))


def _own_answers(labels: Ints) -> Answers:
    return Answers(np.arange(len(labels)), np.full(len(labels), -1), labels)


class Reading(Protocol):
    """A record of arrays: how to read opinions, and how labellers err, as all clients share it.

    Here an opinion is in the units of the target's `encode`. Each labeller's own rates are fitted
    at its client, and stay there.
    """

    phases: ClassVar[tuple[str, ...]]
    """In `RELABEL` the ridge regressions are refitted to the `cleaned` labels. With `MEND`, the run
    begins with a `Scout`, and the panel is fitted only after that phase, to the suggestions."""
    arrays: ClassVar[tuple[ArraySpec, ...]]
    """Declares its fields."""
    sums: ClassVar[tuple[ArraySpec, ...]]
    """Declares those of `measure`."""

    @classmethod
    def first(cls, mean: Floats, spread: float) -> Self:
        """Start from the mean encoded label, and the deviation of the opinions."""

    def measure(self, labelled: Labelled, opinions: Floats) -> dict[str, Array]:
        """At a client, add up what `improved` needs."""

    def improved(self, sums: Mapping[str, Array]) -> Self: ...

    def cleaned(self, labelled: Labelled, opinions: Floats) -> Floats:
        """At a client, give the encoded labels as they are believed to be."""

    def verdict(self, labelled: Labelled, opinions: Floats) -> Verdict: ...

    def head(self) -> tuple[Floats, Floats, Weights]:
        """Give the matrix and the bias from opinions to a model's scores, and its link."""

    @classmethod
    def of_batch(cls, labelled: Labelled, outputs: Floats) -> Verdict:
        """Score labels by the outputs of a model that has never seen their samples."""


@dataclass(frozen=True)
class Scout(Panel):
    """One ridge regression. It finds the gross errors, which would mislead a forest for good."""

    def start(self, task: Task) -> PanelFit:
        return PanelFit({self.inputs.name: self.inputs.start(task, True), OwnJudge.name: None})

    def learn(self, fit: PanelFit, sums: Sums) -> PanelFit:
        """Whether the labels beat chance is for the whole panel to say."""
        fit = super().learn(fit, sums)
        return replace(fit, stack=fit.stack and replace(fit.stack, beats_chance=True))


@record
class Rounds:
    phases: tuple[str, ...]
    """Those that are still to come."""
    reading: Any
    successor: PanelFit | None = None
    """The panel that follows a `Scout`, while it is being fitted."""
    is_mended: bool = False
    """Whether that has taken over."""


@dataclass(frozen=True)
class ReadingScorer:
    panel: Panel
    kind: type[Reading]

    @property
    def first_panel(self) -> Panel:
        return Scout(self.panel.seed) if MEND in self.kind.phases else self.panel

    @property
    def phases(self) -> dict[str, Phase]:
        own = (replace(spec, name=f"reading-{spec.name}") for spec in self.kind.arrays)
        receives = *self.panel.briefing, ArraySpec("unit", ()), *own
        phases = {
            MEASURE: Phase(step=self.measure, receives=receives, sends=self.kind.sums),
            MEND: Phase(step=self.mend, receives=receives, sends=self.kind.sums),
            RELABEL: Phase(step=self.relabel, receives=receives, sends=self.panel.corrections),
            CLOSING: Phase(step=self.list_labels, receives=receives),
        }
        return {name: phases[name] for name in (*self.kind.phases, CLOSING)}

    # At the server

    def start(self, fit: PanelFit, task: Task) -> Rounds:
        assert fit.mean is not None
        return Rounds(self.kind.phases, self.kind.first(fit.mean, fit.weighing.spread))

    def ask(self, state: Rounds, fit: PanelFit) -> tuple[str, Question] | None:
        if state.successor and (step := self.panel.ask(state.successor)):
            phase, question = step
            return phase, Question(question.arrays, {**question.values, MENDED: 1})
        return (state.phases[0], self.closing(state, fit)) if state.phases else None

    def learn(self, state: Rounds, fit: PanelFit, sums: Sums) -> tuple[Rounds, PanelFit]:
        if state.successor:
            if (successor := self.panel.learn(state.successor, sums)).stack:
                return replace(state, successor=None, is_mended=True), successor
            return replace(state, successor=successor), fit
        phase, state = state.phases[0], replace(state, phases=state.phases[1:])
        if phase == RELABEL:
            return state, self.panel.refitted(fit, sums)
        if phase == MEND:
            state = replace(state, successor=self.panel.start(sums.task))
        return replace(state, reading=state.reading.improved(sums.arrays)), fit

    def closing(self, state: Rounds, fit: PanelFit) -> Question:
        briefed, own = self.panel.brief(fit), as_arrays("reading", state.reading)
        arrays = {**briefed.arrays, **own, "unit": np.array(fit.weighing.spread)}
        return Question(arrays, {**briefed.values, **({MENDED: 1} if state.is_mended else {})})

    def model(self, state: Rounds, fit: PanelFit, initial: Weights) -> Weights:
        reading: Reading = state.reading
        mixing, bias, link = reading.head()
        return self.panel.model(fit, initial, fit.weighing.spread * mixing, bias) | link

    def warnings(self, state: Rounds) -> list[str]:
        return []

    # At a client

    def measure(self, client: Client) -> StepResult:
        return StepResult(arrays=self._reading(client).measure(*self._evidence(client)))

    def mend(self, client: Client) -> StepResult:
        client.state[MENDED] = {"labels": self.verdict(client).suggested}
        return self.measure(client)

    def relabel(self, client: Client) -> StepResult:
        cleaned = self._reading(client).cleaned(*self._evidence(client))
        return StepResult(arrays=self.panel.retarget(client, cleaned.astype(np.float32)))

    def list_labels(self, client: Client) -> StepResult:
        """The planner sends nothing if the panel has learnt nothing."""
        if not client.arrays:
            return StepResult(verdict=Verdict.keep_all(client.given))
        verdict = self.verdict(client)
        notes = [] if -1 in verdict.habits else caveats.of_client(verdict.flagged(client.given))
        return StepResult(verdict=verdict, notes=notes)

    def verdict(self, client: Client) -> Verdict:
        return self._reading(client).verdict(*self._evidence(client))

    def _reading(self, client: Client) -> Reading:
        return from_arrays("reading", self.kind, client.arrays)

    def _evidence(self, client: Client) -> tuple[Labelled, Floats]:
        return Labelled.of(client), self.panel.opinions(client) * client.arrays["unit"]


def carelessness(errors: Floats, expected: Floats) -> Floats:
    """Give the factor on a usual rate, from the errors that were found and that it expects."""
    return np.asarray((errors + MADE_UP_ERRORS) / (expected + MADE_UP_ERRORS))


def newton_step(gradient: Floats, curvature: Floats, most: float) -> Floats:
    """Solve each (D,) by its (D, D), and shorten a step that moves any weight by over `most`."""
    step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
    return np.asarray(step / (np.abs(step).max(axis=-1, keepdims=True) / most).clip(1))
