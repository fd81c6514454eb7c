"""`summary.json`: a finished run's figures, from its lines and its closing pass."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from importlib.metadata import PackageNotFoundError, version
from operator import add
from statistics import fmean
from typing import Any

from fedlabelnoise.core.target import log_loss
from fedlabelnoise.evaluation import probabilities
from fedlabelnoise.evaluation.scores import (
    LOSS_FIGURES,
    Accuracy,
    Detection,
    NoiseEstimate,
    Scores,
    verdict_figures,
)
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.results.folder import FORMAT, Line
from fedlabelnoise.results.outcome import Outcome
from fedlabelnoise.version import __version__

_USED = (
    "round",
    "clients",
    "accuracy",
    "accuracy_before_merge",
    "vote",
    "skipped",
    *LOSS_FIGURES,
)
_NO_DETECTION = Detection(0, 0, 0, 0, 0, (0,), (0,))


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What the summary needs beyond `rounds.jsonl`."""

    rounds: int
    accuracy: Accuracy | None
    scores: Mapping[str, Scores]
    """Each client's, from the closing pass."""
    absent: Sequence[str]
    """The clients that failed in it."""
    problems: Sequence[str]
    failures: int
    releases: int
    """Under privacy, the most updates that one client has sent."""
    seconds: float


def summarise(outcome: Outcome, ending: Ending) -> dict[str, Any]:
    """Build the summary. `docs/reference/run-folder.md` explains each field."""
    experiment, rounds = outcome.experiment, outcome.folder.read_rounds()
    config, names, privacy = experiment.config, experiment.task.target.classes, experiment.privacy
    lines = [{key: line.get(key) for key in _USED} for line in rounds]
    closing: Line = {"round": ending.rounds + 1} | verdict_figures(ending.scores.values())
    voted = [line for line in (*lines, closing) if line.get("vote")]
    votes = [{"round": line["round"], **line["vote"]} for line in voted]
    detections = [own.detection for own in ending.scores.values() if own.detection]
    summary = {
        "format": FORMAT,
        "method": config.method,
        "label_kind": experiment.task.target.kind,
        "rounds": ending.rounds,
        "seconds": round(ending.seconds, 3),
        "versions": _versions(),
        **accuracy_figures(ending.accuracy, names),
        **model_figures(outcome),
        **_over_rounds(lines),
        "accuracy_best_chosen_on": "validation data" if config.validation else "test data",
        "skipped_rounds": sum(line["skipped"] is not None for line in lines),
        "client_failures": ending.failures,
        "warnings": [
            *experiment.warnings(),
            *_result_warnings(experiment, lines, ending),
            *ending.problems,
        ],
        **detection_figures(detections, names),
        **ranking_figures(outcome),
        "votes": votes,
        "per_client": _per_client(outcome, ending),
    }
    if experiment.topology:
        summary["accuracy_before_merge"] = lines[-1]["accuracy_before_merge"]
    if config.true_losses:
        summary |= {figure: lines[-1][figure] for figure in LOSS_FIGURES}
    if privacy:
        summary |= {"epsilon": privacy.epsilon(ending.releases), "delta": privacy.delta}
    if config.dp_epsilon:
        summary |= {"epsilon": config.dp_epsilon, "delta": config.dp_delta}
    if ending.rounds < config.rounds:
        summary["ended_early"] = True
    return summary


def site_figures(ending: Ending, rounds: Iterable[Line], sites: Sequence[str]) -> dict[str, Any]:
    """Give what only a deployment's summary has."""
    contributed = {site for line in rounds for site in line["kept_by_client"]}
    scored = {site: own.after_merge for site, own in ending.scores.items()}
    return {
        "accuracy_by_site": {site: own and own.overall for site, own in scored.items()},
        "sites_never_contributed": [site for site in sites if site not in contributed],
        "sites_missed_end": list(ending.absent),
    }


def accuracy_figures(accuracy: Accuracy | None, names: Sequence[str]) -> dict[str, Any]:
    """There are none without a test set, and none by class from a deployment's sites."""
    by_class = accuracy if accuracy and len(accuracy.total) == len(names) else None
    return {
        "accuracy": accuracy and accuracy.overall,
        "balanced_accuracy": by_class and by_class.balanced,
        "recall_by_class": by_class and dict(zip(names, by_class.recall, strict=True)),
    }


def model_figures(outcome: Outcome) -> dict[str, float | None]:
    """Score the final model's probabilities. A deployment's server has no test set for that."""
    test, probs = outcome.experiment.federation.dataset.test, outcome.test_probs
    measures = {
        "auc": probabilities.class_auc,
        "log_loss": log_loss,
        "calibration_error": probabilities.calibration_error,
    }
    figures, target = dict.fromkeys(measures), outcome.experiment.task.target
    if test is None or probs is None:
        return figures
    if target.classes:
        figures = {name: measure(probs, test.y) for name, measure in measures.items()}
    return figures | target.measure(probs, test.y)


def ranking_figures(outcome: Outcome, client: int | None = None) -> dict[str, float | None]:
    """Say how well the scores put wrong labels first, in one client's list or in all together."""
    findings = outcome.findings
    own = slice(None) if client is None else findings.entries_of(client)
    score, given, true = findings.score[own], findings.label[own], outcome.true[own]
    known = true >= 0
    return {"auc_wrong": probabilities.auc(score[known], (given != true)[known])}


def detection_figures(detections: Sequence[Detection], names: Sequence[str]) -> dict[str, Any]:
    pooled = reduce(add, detections or [_NO_DETECTION])
    rates = pooled.flag_rates
    by_class = dict(zip(names, rates, strict=True)) if len(rates) == len(names) else None
    return {**pooled.figures(), "flags_by_class": by_class}


def noise_figures(noise: NoiseEstimate | None, names: Sequence[str]) -> dict[str, Any]:
    """There are none unless the method gives a posterior."""
    if noise is None:
        return {}
    confused = [{"true": names[i], "given": names[j], "samples": n} for i, j, n in noise.confusions]
    return {"estimated_noise_rate": noise.rate, "most_confused": confused}


def _versions() -> dict[str, str]:
    found = {"fedlabelnoise": __version__, "python": platform.python_version()}
    for library in ("torch", "numpy", "flwr"):
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def _per_client(outcome: Outcome, ending: Ending) -> dict[str, dict[str, Any]]:
    experiment, figures = outcome.experiment, {}
    numbers = {name: client for client, name in enumerate(experiment.federation.names)}
    for name, own in ending.scores.items():
        if own.detection:
            ranking = ranking_figures(outcome, numbers.get(name))
            noise = noise_figures(own.noise, experiment.task.class_names)
            figures[name] = own.detection.figures() | ranking | noise
    return figures


def _over_rounds(lines: Sequence[Line]) -> dict[str, Any]:
    evaluated = [line for line in lines if line["accuracy"] is not None]
    best = max(evaluated, key=lambda line: line["accuracy"], default={})
    last_10 = [line["accuracy"] for line in lines[-10:] if line["accuracy"] is not None]
    return {
        "accuracy_last_10": fmean(last_10) if len(last_10) == 10 else None,
        "accuracy_best": best.get("accuracy"),
        "accuracy_best_round": best.get("round"),
    }


def _result_warnings(experiment: Experiment, lines: Sequence[Line], ending: Ending) -> list[str]:
    """Name the ways in which a run can finish without having done its work."""
    config, accuracy, found = experiment.config, ending.accuracy, []
    if accuracy and sum(map(bool, accuracy.right)) <= 1 < sum(map(bool, accuracy.total)):
        advice = " Try a lower lr or more rounds." if experiment.recipe.trains else ""
        found.append(f"The final model gets only one class right.{advice}")
    last_step = max((line["round"] for line in lines if line["clients"]), default=0)
    if config.timing == "async" and config.rounds - last_step > config.speed_spread:
        found.append(f"No peer trained after round {last_step}. Lower wait-limit.")
    return found
