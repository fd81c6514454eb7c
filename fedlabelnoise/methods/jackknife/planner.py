"""The server's side: which phase comes next, and what it makes of each phase's sums."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedlabelnoise import Instruction, Planner, Task, Turn, Update
from fedlabelnoise.arrays import Array, Floats, State, Weights
from fedlabelnoise.methods.jackknife import chance, findings, logistic, messages, ridge
from fedlabelnoise.methods.jackknife.calibration import Calibration, best_multiple
from fedlabelnoise.methods.jackknife.logistic import Descent
from fedlabelnoise.methods.jackknife.messages import KINDS, as_arrays, from_arrays
from fedlabelnoise.methods.jackknife.ridge import Ridge, Spectrum
from fedlabelnoise.models.random_features import with_head

SCHEDULE = (
    *("add-up", "choose"),
    *("calibrate", "relabel", "calibrate", "relabel", "calibrate"),
    *("take-stock", "descend", "descend"),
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
        arrays = _arrays_for(phase, state)
        asked = state["members"].tolist() if state and not turn.closing else turn.available
        return [Instruction(client=client, phase=phase, arrays=arrays) for client in asked]

    def review(self, turn: Turn, updates: Sequence[Update], state: State) -> State:
        if turn.closing:
            return state
        assert turn.task
        done, sums = int(state.get("done", 0)), turn.sums
        match self.schedule[done]:
            case "add-up":
                state = self._started(sums, turn.task, len(updates))
                state["members"] = np.array([update.client for update in updates])
            case "choose":
                state = _chosen(state, sums["trials"])
            case "calibrate":
                state = _calibrated(state, sums)
            case "relabel":
                state = _refitted(_calibrated(state, sums), sums["correction"])
            case "take-stock":
                state = _with_findings(state, sums, turn.task)
            case "descend":
                state = _descended(state, sums["gradients"])
        return state | {"done": np.asarray(done + 1)}

    def finished(self, state: State) -> bool:
        return bool(state.get("done", 0) >= len(self.schedule) or state.get("enough", False))

    def model(self, turn: Turn, state: State) -> Weights:
        assert turn.model
        weights = _model(state)
        return with_head(turn.model, weights[:-1], weights[-1])

    def warnings(self, state: State) -> list[str]:
        if state.get("at-chance"):
            return [findings.AT_CHANCE]
        found: list[str] = json.loads(state["warnings"].tobytes()) if "warnings" in state else []
        if not self.finished(state):
            found.append(findings.cut_short(int(state.get("done", 0))))
        return found

    def _started(self, sums: Mapping[str, Array], task: Task, senders: int) -> State:
        gram, cross = ridge.unpacked(sums["gram"]), sums["cross"]
        scale = ridge.scales(gram, messages.width_of("linear", task))
        state = {"cross": cross, "mean-target": cross[-1] / gram[-1, -1]}
        for kind in KINDS:
            spectrum = Spectrum.of(gram, scale[: messages.width_of(kind, task)])
            state |= as_arrays(f"{kind}-spectrum", spectrum)
            state[f"{kind}-rotated"] = spectrum.rotated(cross).astype(np.float32)
        return first_fit(state, "linear", FIRST_PENALTY)


def first_fit(state: State, kind: str, penalty: float) -> State:
    fit = Ridge.of(from_arrays(f"{kind}-spectrum", Spectrum, state), state["cross"], penalty)
    calibration = Calibration.first(state["cross"][-1], float(fit.spread))
    own = {"penalty": np.asarray(penalty), "fit-number": np.asarray(0, np.int64)}
    return state | own | as_arrays(f"{kind}-fit", fit) | as_arrays("calibration", calibration)


def _arrays_for(phase: str, state: State) -> State:
    if not state or state.get("at-chance"):
        return {}
    if phase == "descend":
        line = [_model(state), logistic.on_features(_descent(state).direction, _spectrum(state))]
        return {f"{messages.fitted_kind(state)}-line": np.array(line, np.float32)}
    declared = messages.CANDIDATES if phase == "choose" else messages.JUDGE
    return {spec.name: state[spec.name] for spec in declared if spec.name in state}


def _chosen(state: State, trials: Floats) -> State:
    """Keep the candidate with the least left-out error, and forget the other features."""
    errors = trials[..., 0]
    kind, penalty = np.unravel_index(errors.argmin(), errors.shape)
    kept = {name: array for name, array in state.items() if not name.startswith(KINDS[1 - kind])}
    state = first_fit(kept, KINDS[kind], float(ridge.PENALTIES[penalty]))
    state["many-samples"] = np.array(
        logistic.pays(_spectrum(state), float(state["penalty"])), np.uint8
    )
    if chance.is_beaten(*trials[kind, penalty, 1:]):
        return state
    return state | {"at-chance": np.array(True), "enough": np.array(True)}


def _calibrated(state: State, sums: Mapping[str, Array]) -> State:
    return state | as_arrays("calibration", _calibration(state).improved(sums))


def _refitted(state: State, correction: Floats) -> State:
    cross, number = state["cross"] + correction, np.asarray(state["fit-number"] + 1)
    fit = Ridge.of(_spectrum(state), cross, float(state["penalty"]))
    renewed = as_arrays(f"{messages.fitted_kind(state)}-fit", fit)
    return state | renewed | {"cross": cross, "fit-number": number}


def _with_findings(state: State, sums: Mapping[str, Array], task: Task) -> State:
    counts = from_arrays("class", findings.ClassCounts, sums)
    return state | {
        "unknown-classes": counts.unknown.astype(np.uint8),
        "warnings": np.frombuffer(json.dumps(counts.warnings(task.class_names)).encode(), np.uint8),
        "boldness": np.asarray(best_multiple(sums["corrected-likelihoods"])),
        "enough": np.asarray(not state["many-samples"]),
    }


def _descended(state: State, gradients: Floats) -> State:
    descent = _descent(state).stepped(gradients, _spectrum(state), float(state["penalty"]))
    return state | as_arrays("descent", descent)


def _model(state: State) -> Floats:
    """Fold the fit, the head and the descent into one linear layer, with the bias last."""
    calibration, spread = _calibration(state), state[f"{messages.fitted_kind(state)}-fit-spread"]
    head = calibration.scaled(calibration.judging, float(state.get("boldness", 1)))
    solution = _spectrum(state).solution(state["cross"], float(state["penalty"]))
    along_axes = np.vstack([head.slope / spread * solution, head.bias]) + _descent(state).moved
    return logistic.on_features(along_axes, _spectrum(state))


def _descent(state: State) -> Descent:
    if "descent-moved" in state:
        return from_arrays("descent", Descent, state)
    return Descent(*np.zeros((3, len(_spectrum(state).centre) + 1, state["cross"].shape[1])))


def _spectrum(state: State) -> Spectrum:
    return from_arrays(f"{messages.fitted_kind(state)}-spectrum", Spectrum, state)


def _calibration(state: State) -> Calibration:
    return from_arrays("calibration", Calibration, state)
