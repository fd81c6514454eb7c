"""Flag the samples that lie nearer to another class's mean. It trains nothing."""

from dataclasses import dataclass

import numpy as np

from fedlabelnoise import ArraySpec, Instruction, Phase, Planner, Recipe, StepResult, Verdict

MEANS = ArraySpec("means", ("classes", "inputs"))
TOTALS = ArraySpec("totals", ("classes", "inputs"), need="sum")
COUNTS = ArraySpec("counts", ("classes",), need="sum")


def flat_inputs(client):
    return np.concatenate([batch.reshape(len(batch), -1) for batch in client.batches()])


def judge(client):
    """Compare each sample's distance to its own class's mean with that to the nearest."""
    means, given = client.arrays["means"], client.given
    closeness = flat_inputs(client) @ means.T - np.square(means).sum(axis=1) / 2
    nearest = closeness.argmax(axis=1)
    gap = closeness.max(axis=1) - closeness[np.arange(len(given)), given]
    return StepResult(verdict=Verdict(keep=nearest == given, labels=nearest, score=gap))


def add_up(client):
    """Sum the samples of each class. Once there are means, leave out the suspects."""
    members = np.eye(client.task.classes)[client.given]
    if "means" in client.arrays:
        members[~judge(client).verdict.keep] = 0
    return StepResult(arrays={"totals": members.T @ flat_inputs(client), "counts": members.sum(0)})


@dataclass(frozen=True)
class MeansPlanner(Planner):
    passes: int = 2

    def plan(self, turn, state):
        phase = "judge" if turn.closing else "add-up"
        arrays = {"means": state["means"]} if state else {}
        return [Instruction(client=c, phase=phase, arrays=arrays) for c in turn.available]

    def review(self, turn, updates, state):
        if turn.closing:
            return state
        means = turn.sums["totals"] / np.maximum(turn.sums["counts"], 1)[:, None]
        return {"means": means, "passes": np.asarray(state.get("passes", 0) + 1)}

    def finished(self, state):
        return state.get("passes", 0) >= self.passes

    def model(self, turn, state):
        """The nearest mean is a linear classifier."""
        weight = state["means"].astype(np.float32)
        return {"1.weight": weight, "1.bias": -np.square(weight).sum(axis=1) / 2}


def class_means(config, passes: int = 2):
    """Flag the samples that lie nearer to another class's mean."""
    phases = {
        "add-up": Phase(step=add_up, receives=(MEANS,), sends=(TOTALS, COUNTS)),
        "judge": Phase(step=judge, receives=(MEANS,)),
    }
    return Recipe(phases=phases, planner=MeansPlanner(passes=passes), architecture="linear")
