"""`summary.json`: a finished run's figures, from its lines and its closing pass."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib.metadata import version
from operator import add
from statistics import fmean
from typing import Any

from fedlabelnoise.evaluation.accuracy import Accuracy
from fedlabelnoise.evaluation.detection import Detection
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.folder import FORMAT, Line
from fedlabelnoise.version import __version__

_USED = ("round", "clients", "accuracy", "accuracy_before_merge", "vote", "skipped")


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What the summary needs beyond `rounds.jsonl`."""

    accuracy: Accuracy
    detections: Mapping[int, Detection]
    vote: Mapping[str, float] | None
    """A vote in the closing pass, by clients that had missed theirs."""
    problems: Sequence[str]
    failures: int
    seconds: float


def summarise(experiment: Experiment, rounds: Iterable[Line], ending: Ending) -> dict[str, Any]:
    """Build the summary. `docs/run-folder.md` explains each field."""
    config, names = experiment.config, experiment.task.class_names
    lines = [{key: line.get(key) for key in _USED} for line in rounds]
    closing: Line = {"round": config.rounds + 1, "vote": ending.vote}
    votes = [{"round": line["round"], **line["vote"]} for line in (*lines, closing) if line["vote"]]
    doubts = _doubts(experiment, lines, votes, ending.accuracy)
    detection = reduce(add, ending.detections.values())
    libraries = {name: version(name) for name in ("torch", "numpy", "flwr")}
    summary = {
        "format": FORMAT,
        "method": config.method,
        "rounds": config.rounds,
        "seconds": round(ending.seconds, 3),
        "versions": {"fedlabelnoise": __version__, "python": platform.python_version()} | libraries,
        "accuracy": ending.accuracy.overall,
        "accuracy_before_merge": lines[-1]["accuracy_before_merge"],
        **_over_rounds(lines),
        "balanced_accuracy": ending.accuracy.balanced,
        "recall_by_class": dict(zip(names, ending.accuracy.recall, strict=True)),
        "skipped_rounds": sum(line["skipped"] is not None for line in lines),
        "client_failures": ending.failures,
        "warnings": [*experiment.warnings(), *doubts, *ending.problems],
        **detection.figures(),
        "flags_by_class": dict(zip(names, detection.flag_rates, strict=True)),
        "votes": votes,
        "per_client": {str(client): own.figures() for client, own in ending.detections.items()},
    }
    if not experiment.topology:
        del summary["accuracy_before_merge"]
    return summary


def _over_rounds(lines: Sequence[Line]) -> dict[str, Any]:
    evaluated = [line for line in lines if line["accuracy"] is not None]
    best = max(evaluated, key=lambda line: line["accuracy"])
    last_10 = [line["accuracy"] for line in lines[-10:] if line["accuracy"] is not None]
    return {
        "accuracy_last_10": fmean(last_10) if len(last_10) == 10 else None,
        "accuracy_best": best["accuracy"],
        "accuracy_best_round": best["round"],
        "accuracy_best_chosen_on": "test data",
    }


def _doubts(
    experiment: Experiment, lines: Sequence[Line], votes: Sequence[Line], accuracy: Accuracy
) -> list[str]:
    """Name the ways in which a run can finish without having done its work."""
    config, found = experiment.config, []
    if sum(map(bool, accuracy.right)) <= 1:
        found.append("The final model gets only one class right. Try a lower lr or more rounds.")
    last_step = max((line["round"] for line in lines if line["clients"]), default=0)
    if config.timing == "async" and config.rounds - last_step > config.speed_spread:
        found.append(f"No peer trained after round {last_step}. Lower wait-limit.")
    unvoted = config.clients - sum(vote["clients"] for vote in votes)
    if unvoted > 0 and "voters" in experiment.recipe.p_model.gives:
        found.append(f"{unvoted} of the clients had no voter, and kept their given labels.")
    return found
