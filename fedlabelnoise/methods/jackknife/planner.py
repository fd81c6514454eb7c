"""The server's side: which phase comes next, and what it makes of each phase's sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedlabelnoise import Instruction, Planner, Task, Turn, Update
from fedlabelnoise.arrays import Array, Floats, State, Weights
from fedlabelnoise.methods.jackknife import chance, findings, messages, ridge
from fedlabelnoise.methods.jackknife.calibration import Calibration, best_multiple
from fedlabelnoise.methods.jackknife.messages import KINDS, as_arrays, from_arrays
from fedlabelnoise.methods.jackknife.noise import Head
from fedlabelnoise.methods.jackknife.ridge import Ridge, Spectrum
from fedlabelnoise.models.random_features import with_head

SCHEDULE = (
    "add-up",
    "choose",
    "calibrate",
    "calibrate",
    "relabel",
    "calibrate",
    "calibrate",
    "take-stock",
)
CLOSING = "judge"
FIRST_PENALTY = 1.0
"""It serves a run that ends before a penalty is chosen."""


@dataclass(frozen=True)
class JackknifePlanner(Planner):
    """After every round its state holds a fit and a calibration, so the run may close at any time.

    Only the clients in the first sums are asked for more. The others are judged at the end, by a
    fit that has never seen them.
    """

    schedule: tuple[str, ...] = SCHEDULE

    def plan(self, turn: Turn, state: State) -> list[Instruction]:
        phase = CLOSING if turn.closing else self.schedule[int(state.get("done", 0))]
        declared = messages.CANDIDATES if phase == "choose" else messages.JUDGE
        arrays = {spec.name: state[spec.name] for spec in declared if spec.name in state}
        if state.get("at-chance"):
            arrays = {}
        asked = state["members"].tolist() if state and not turn.closing else turn.available
        return [Instruction(client=client, phase=phase, arrays=arrays) for client in asked]

    def review(self, turn: Turn, updates: Sequence[Update], state: State) -> State:
        if turn.closing:
            return state
        assert turn.task
        done = int(state.get("done", 0))
        match self.schedule[done]:
            case "add-up":
                state = self._started(turn.sums, turn.task, len(updates))
                state["members"] = np.array([update.client for update in updates])
            case "choose":
                state = _chosen(state, turn.sums["trials"])
            case "calibrate":
                state = state | as_arrays("calibration", _calibration(state).improved(turn.sums))
            case "relabel":
                state = refitted(state | {"cross": state["cross"] + turn.sums["correction"]})
            case "take-stock":
                names = turn.task.class_names
                found = findings.of_classes(turn.sums["flagged"], turn.sums["labelled"], names)
                state = state | {
                    "boldness": np.asarray(best_multiple(turn.sums["corrected-likelihoods"])),
                    "warning": np.frombuffer("".join(found).encode(), np.uint8),
                }
        return state | {"done": np.asarray(done + 1)}

    def finished(self, state: State) -> bool:
        return bool(state.get("done", 0) >= len(self.schedule) or state.get("at-chance", False))

    def model(self, turn: Turn, state: State) -> Weights:
        """Fold the fit and the head into one linear layer."""
        assert turn.model
        fit, head = _fit(state), self._head(state)
        coefficients = head.slope / fit.spread * fit.coefficients
        return with_head(turn.model, coefficients, head.bias - fit.centre @ coefficients)

    def warnings(self, state: State) -> list[str]:
        if state.get("at-chance"):
            return [findings.AT_CHANCE]
        if not self.finished(state):
            return [
                f"The run ended after {state.get('done', 0)} of jackknife's {len(self.schedule)} "
                "rounds, so its scores and its model are rougher than they could be."
            ]
        warning = state.get("warning", np.zeros(0)).tobytes().decode()
        return [warning] if warning else []

    def _started(self, sums: Mapping[str, Array], task: Task, senders: int) -> State:
        gram, cross = ridge.unpacked(sums["gram"]), sums["cross"]
        scale = ridge.scales(gram, messages.width_of("linear", task))
        state = {"cross": cross, "mean-target": cross[-1] / gram[-1, -1]}
        for kind in KINDS:
            spectrum = Spectrum.of(gram, scale[: messages.width_of(kind, task)])
            state |= as_arrays(f"{kind}-spectrum", spectrum)
            state[f"{kind}-rotated"] = spectrum.rotated(cross).astype(np.float32)
        return first_fit(state, "linear", FIRST_PENALTY)

    def _head(self, state: State) -> Head:
        calibration = _calibration(state)
        boldness = 0 if state.get("at-chance") else state.get("boldness", 1)
        return calibration.scaled(calibration.judging, float(boldness))


def first_fit(state: State, kind: str, penalty: float) -> State:
    fit = Ridge.of(from_arrays(f"{kind}-spectrum", Spectrum, state), state["cross"], penalty)
    calibration = Calibration.first(state["cross"][-1])
    own = {"penalty": np.asarray(penalty), "fit-number": np.asarray(0, np.int64)}
    return state | own | as_arrays(f"{kind}-fit", fit) | as_arrays("calibration", calibration)


def refitted(state: State) -> State:
    kind = messages.fitted_kind(state)
    spectrum = from_arrays(f"{kind}-spectrum", Spectrum, state)
    fit = Ridge.of(spectrum, state["cross"], float(state["penalty"]))
    number = np.asarray(state["fit-number"] + 1)
    return state | as_arrays(f"{kind}-fit", fit) | {"fit-number": number}


def _chosen(state: State, trials: Floats) -> State:
    """Keep the candidate with the least left-out error, and forget the other features."""
    errors = trials[..., 0]
    kind, penalty = np.unravel_index(errors.argmin(), errors.shape)
    kept = {name: array for name, array in state.items() if not name.startswith(KINDS[1 - kind])}
    at_chance = not chance.is_beaten(*trials[kind, penalty, 1:])
    state = first_fit(kept, KINDS[kind], float(ridge.PENALTIES[penalty]))
    return state | {"at-chance": np.asarray(at_chance)}


def _fit(state: State) -> Ridge:
    return from_arrays(f"{messages.fitted_kind(state)}-fit", Ridge, state)


def _calibration(state: State) -> Calibration:
    return from_arrays("calibration", Calibration, state)
