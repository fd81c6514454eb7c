"""The exchanges in which clients fit a `Lesson` to everyone's reviews, and apply it at home.

They come just before the flags are counted, and only if some client has a review.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedlabelnoise.auditing import anchors, lesson, ridge
from fedlabelnoise.auditing.lesson import Cases, Lesson
from fedlabelnoise.auditing.noise import Labels
from fedlabelnoise.auditing.panel import PanelFit
from fedlabelnoise.auditing.ridge_judge import InputsJudge, RidgeFit
from fedlabelnoise.auditing.scoring import CLOSING, ClassScorer, Scoring
from fedlabelnoise.core.arrays import Floats, Ints, Weights
from fedlabelnoise.core.client import Client
from fedlabelnoise.core.judge import Holdings, Question, Sums, named, under
from fedlabelnoise.core.phases import Phase, StepResult
from fedlabelnoise.core.protocol import ArraySpec
from fedlabelnoise.core.samples import Task
from fedlabelnoise.core.state import as_arrays, from_arrays, record

NAME, _STUDIED = "lesson", "studied"
STUDY, WEIGH, TEACH = "study-reviews", "weigh-lesson", "teach"
PHASES = (STUDY, *[WEIGH] * lesson.STEPS, TEACH)
REVIEWS_AN_AXIS = 3
"""A site describes each reviewed sample by fewer numbers than it has reviews, or the sum of their
products would show which samples they are."""
OVERTURNED = 0.03
"""A lesson that gives this share of the samples another class has overturned the audit."""

AXES = (
    ArraySpec("lesson-centre", (None,), "float32"),
    ArraySpec("lesson-axes", (None, None), "float32"),
)
REVIEWS = ArraySpec("reviews", ())
REACH = ArraySpec("lesson-reach", (len(lesson.SCORES),))
SLOPES = ArraySpec("lesson-slopes", (4, 3))
_CHANGES = (
    ArraySpec("lesson-change", ("lesson-terms", "classes")),
    ArraySpec("lesson-turned", ()),
)


@record
class TaughtScoring(Scoring):
    lesson: Lesson | None = None
    shift: Floats | None = None
    """(D + 1, K): a layer that gives what the lesson adds to the chance of each class."""


@dataclass(frozen=True)
class TaughtScorer(ClassScorer):
    """The lesson corrects the beliefs, and the model follows in one of two ways. Ridge regressions
    are refitted to those beliefs. A forest cannot be, so an anchored model gets a `shift`."""

    is_site: bool = False

    @property
    def phases(self) -> dict[str, Phase]:
        phases = super().phases
        for name in ("calibrate", "relabel", "anchor"):
            phases[name] = replace(phases[name], sends=(*phases[name].sends, REVIEWS))
        briefing, learnt = (*phases[CLOSING].receives, *AXES), declared_lesson("classes")
        studied = *declared_sums(NAME, "classes"), REACH
        changes = *self.panel.corrections, *_CHANGES
        return phases | {
            STUDY: Phase(step=self.study, receives=briefing, sends=studied),
            WEIGH: Phase(step=weigh, receives=learnt, sends=(SLOPES,)),
            TEACH: Phase(step=self.teach, receives=(*briefing, *learnt), sends=changes),
        }

    # At the server

    def start(self, fit: PanelFit, task: Task) -> Scoring:
        return TaughtScoring(**vars(super().start(fit, task)))

    def ask(self, state: Scoring, fit: PanelFit) -> tuple[str, Question] | None:
        assert isinstance(state, TaughtScoring)
        if not state.phases or (phase := state.phases[0]) not in PHASES:
            return super().ask(state, fit)
        learnt = as_arrays(NAME, state.lesson) if state.lesson else {}
        if phase == WEIGH:
            return phase, Question(learnt)
        briefed, axes = self.closing(state, fit), with_axes(fit)
        arrays = {**briefed.arrays, **axes.arrays, **learnt}
        return phase, Question(arrays, {**briefed.values, **axes.values})

    def learn(self, state: Scoring, fit: PanelFit, sums: Sums) -> tuple[Scoring, PanelFit]:
        phase, own = state.phases[0], under(NAME, sums.arrays)
        state, fit = super().learn(state, fit, sums)
        assert isinstance(state, TaughtScoring)
        if sums.arrays.get("reviews", 0) > 0.5 and STUDY not in state.phases:
            at = state.phases.index("take-stock")
            state = replace(state, phases=(*state.phases[:at], *PHASES, *state.phases[at:]))
        elif phase == STUDY:
            state = replace(state, lesson=Lesson.of(**unpacked(own)))
        elif phase == WEIGH and state.lesson:
            state = replace(state, lesson=state.lesson.stepped(own["slopes"]))
        elif phase == TEACH and state.is_anchored:
            state = replace(state, shift=ridge_of(own["change"], fit.inputs))
        elif phase == TEACH and ("descend" not in state.phases or _is_overturned(fit, sums)):
            state, fit = replace(state, phases=("take-stock",)), self.panel.refitted(fit, sums)
        return state, fit

    def model(self, state: Scoring, fit: PanelFit, initial: Weights) -> Weights:
        assert isinstance(state, TaughtScoring)
        weights = super().model(state, fit, initial)
        if state.shift is not None:
            add_layer(weights, state.shift / anchors.SOFTNESS)
        return weights

    # At a client

    def posterior(self, client: Client, labels: Labels | None = None) -> Floats:
        taught = client.state.get(NAME, {}).get("taught")
        return super().posterior(client, labels) if taught is None else taught.copy()

    def calibrate(self, client: Client) -> StepResult:
        reviews = np.array(client.trusted.sum(), float)
        return StepResult(arrays={**super().calibrate(client).arrays, "reviews": reviews})

    def study(self, client: Client) -> StepResult:
        """Each half of the reviews is set against what is believed with only the other half."""
        holdings, rows = Holdings(client, NAME), np.flatnonzero(client.trusted)
        belief = np.zeros((len(rows), holdings.target.width), np.float32)
        for half, unaware in halves(client, rows):
            belief[half] = self.posterior(client, Labels.of(unaware))[rows[half]]
        given, true = map(holdings.target.encode, (client.original[rows], client.given[rows]))
        cases = kept(client, Cases(coordinates(holdings, rows), given, belief), true, self.is_site)
        return StepResult(arrays=named(NAME, packed(cases.sums(true))))

    def teach(self, client: Client) -> StepResult:
        """Correct the beliefs, and send what the model needs to follow them."""
        holdings, learnt = Holdings(client, NAME), from_arrays(NAME, Lesson, client.arrays)
        before, given = self.posterior(client), holdings.target.encode(client.given)
        taught, change = before.copy(), np.zeros(learnt.coefficients.shape)
        for rows in holdings.pieces(np.flatnonzero(~client.trusted)):
            cases = Cases(coordinates(holdings, rows), given[rows], before[rows])
            taught[rows] = learnt.taught(cases, learnt.hints(cases))
            change += cases.inputs.T @ (taught[rows] - before[rows])
        holdings.memory["taught"] = taught
        if "anchors-pattern" in client.arrays:
            return StepResult(arrays={"lesson-change": change})
        turned = np.sum(taught.argmax(axis=1) != before.argmax(axis=1), dtype=float)
        return StepResult(arrays={**self.panel.retarget(client, taught), "lesson-turned": turned})


def _is_overturned(fit: PanelFit, sums: Sums) -> bool:
    """A descent would then pull the model back to the given labels. Otherwise it does better."""
    return bool(sums["lesson-turned"] > OVERTURNED * fit.inputs.spectrum.count)


def _leading(along_axes: Floats) -> Floats:
    return np.ascontiguousarray(along_axes[..., ::-1][..., : lesson.AXES])


def ridge_of(change: Floats, fit: RidgeFit) -> Floats:
    """Fit a layer to the change, given its sum and then that of the coordinates times it."""
    spectrum = fit.spectrum
    along_axes = change[1:] / (_leading(spectrum.energies) + fit.penalty)[:, None]
    weights = _leading(spectrum.axes) @ along_axes
    return np.vstack([weights, change[0] / spectrum.count - spectrum.centre @ weights])


def add_layer(weights: Weights, layer: Floats) -> None:
    """Add a (D + 1, K) layer, with its bias last, to a model's head."""
    weights["head.weight"][:, : len(layer) - 1] += layer[:-1].T
    weights["head.bias"] += layer[-1]


def halves(client: Client, reviews: Ints) -> Iterator[tuple[slice, Client]]:
    """Give each half of the reviews, and the client as it would be without that half."""
    for half in (slice(0, None, 2), slice(1, None, 2))[: len(reviews)]:
        yield half, _without_reviews(client, reviews[half])


def _without_reviews(client: Client, rows: Ints) -> Client:
    given, trusted = client.given, client.trusted
    given[rows], trusted[rows] = client.original[rows], False
    partition = replace(client.partition, given=given, trusted=trusted, original=client.original)
    return replace(client, partition=partition)


def coordinates(holdings: Holdings, rows: Ints) -> Floats:
    centre, axes = holdings.arrays["centre"], holdings.arrays["axes"]
    pieces = (InputsJudge().features(holdings, own, len(centre)) for own in holdings.pieces(rows))
    none = np.zeros((0, axes.shape[1]), np.float32)
    return np.vstack([none, *((piece[:, : len(centre)] - centre) @ axes for piece in pieces)])


def kept(client: Client, cases: Cases, true: Floats, is_site: bool) -> Cases:
    """Remember the reviewed samples for `weigh`, and give them as they may go into sums."""
    if is_site:
        cases.coordinates[:, len(true) // REVIEWS_AN_AXIS :] = 0
    client.state[_STUDIED] = {**vars(cases), "true": true}
    return cases


def weigh(client: Client) -> StepResult:
    learnt, studied = from_arrays(NAME, Lesson, client.arrays), dict(client.state.get(_STUDIED, {}))
    slopes: Floats = np.zeros((4, 3))
    if studied:  # otherwise it missed that round
        true, cases = studied.pop("true"), Cases(**studied)
        slopes = learnt.slopes(cases, learnt.hints_without(cases, true), true)
    return StepResult(arrays={"lesson-slopes": slopes})


def packed(sums: Mapping[str, Floats]) -> dict[str, Floats]:
    return {**sums, "gram": ridge.packed(sums["gram"])}


def unpacked(sums: Mapping[str, Floats]) -> dict[str, Floats]:
    return {**sums, "gram": ridge.unpacked(sums["gram"])}


def with_axes(fit: PanelFit, further_terms: int = 0) -> Question:
    """Give what `coordinates` needs, and the sides of the sums."""
    spectrum = fit.inputs.spectrum
    axes = {"centre": spectrum.centre.astype(np.float32), "axes": _leading(spectrum.axes)}
    terms = 1 + further_terms + axes["axes"].shape[1]
    sides = {"terms": terms, "triangle": terms * (terms + 1) // 2}
    return Question(named(NAME, axes), named(NAME, sides))


def declared_sums(name: str, width: int | str) -> tuple[ArraySpec, ...]:
    return (
        ArraySpec(f"{name}-gram", ("lesson-triangle",)),
        ArraySpec(f"{name}-cross", ("lesson-terms", width)),
        ArraySpec(f"{name}-squares", ()),
    )


def declared_lesson(width: int | str) -> tuple[ArraySpec, ...]:
    return (
        ArraySpec("lesson-coefficients", (None, width), "float32"),
        ArraySpec("lesson-whitening", (None, None), "float32"),
        ArraySpec("lesson-weights", (3,)),
        ArraySpec("lesson-trust", (len(lesson.SCORES),)),
    )
