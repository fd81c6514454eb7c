"""What a run tells its user: a line a round, and the summary."""

import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from functools import reduce
from importlib.metadata import version
from operator import add
from statistics import fmean
from typing import Any

from fedlabelnoise.arrays import Snapshot, size_in_bytes
from fedlabelnoise.clients.messages import Plan
from fedlabelnoise.evaluation import votes
from fedlabelnoise.evaluation.accuracy import Accuracy
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.folder import FORMAT, RunFolder
from fedlabelnoise.runs.scoring import Scores
from fedlabelnoise.strategies.coordinator import Outcome
from fedlabelnoise.version import __version__

Line = dict[str, Any]


def problems(plan: Plan, outcome: Outcome) -> list[str]:
    """Word each failure, then each warning, with its client and round."""
    when = "the closing pass" if plan.closing else f"round {plan.round}"
    updates = outcome.updates
    failures = [f"Client {u.client} failed in {when}: {u.error}" for u in updates if u.error]
    return failures + [f"Client {u.client} in {when}: {note}" for u in updates for note in u.notes]


class Record:
    """Holds each round's line back until its accuracy is known.

    Under gossip that is one exchange later: peers merge a round's models at the start of
    the next, and scoring them then saves an exchange of its own.
    """

    def __init__(
        self, experiment: Experiment, folder: RunFolder, on_round: Callable[[Line], None]
    ) -> None:
        self._experiment, self._folder, self._on_round = experiment, folder, on_round
        self._model_bytes = size_in_bytes(experiment.network.template)
        self._started = self._last = time.perf_counter()
        self._pending: Line | None = None
        self._final: Accuracy | None = None
        self._written = self._failures = 0

    def snapshot(self) -> Snapshot:
        return {
            "written": self._written,
            "pending": self._pending,
            "final": self._final and astuple(self._final),
            "failures": self._failures,
            "seconds": time.perf_counter() - self._started,
        }

    def restore(self, saved: Snapshot) -> None:
        self._written, self._pending = saved["written"], saved["pending"]
        self._final = saved["final"] and Accuracy(*map(tuple, saved["final"]))
        self._failures = saved["failures"]
        self._started -= saved["seconds"]

    def add(self, plan: Plan, outcome: Outcome, scores: Sequence[Scores]) -> None:
        """Start a round's line."""
        training = {each.client for each in plan.instructions if each.train}
        trained = [u for u in outcome.updates if u.client in training and not u.error]
        weighed = [(u.loss, u.kept) for u in trained if u.loss is not None and u.kept]
        copies = sorted(outcome.copies_sent.items())
        line: Line = {
            "round": plan.round,
            "seconds": None,
            "clients": len(trained),
            "kept": sum(update.kept for update in trained),
            "loss": fmean(*zip(*weighed, strict=True)) if weighed else None,
            "kept_by_client": {str(update.client): update.kept for update in trained},
            "bytes_sent": {str(client): n * self._model_bytes for client, n in copies},
        }
        optional = {
            "virtual_time": outcome.virtual_time,
            "vote": _vote(scores),
            "skipped": outcome.skipped,
            "warnings": problems(plan, outcome),
            "values": {str(u.client): dict(u.values) for u in outcome.updates if u.values},
        }
        self._pending = line | {key: value for key, value in optional.items() if value}
        self._failures += sum(update.error is not None for update in outcome.updates)

    def complete_previous(self, scores: Sequence[Scores]) -> None:
        """Write the line that waits for the peers' scores, if one does."""
        before = [score.before_merge for score in scores if score.before_merge]
        after = [score.after_merge for score in scores if score.after_merge]
        if before and self._pending:
            self._pending["accuracy_before_merge"] = reduce(add, before).overall
        self.flush(reduce(add, after) if after else None)

    def flush(self, accuracy: Accuracy | None = None) -> None:
        """Write the pending line."""
        line, self._pending = self._pending, None
        if line is None:
            return
        if accuracy:
            line["accuracy"], self._final = accuracy.overall, accuracy
        now = time.perf_counter()
        line["seconds"], self._last = round(now - self._last, 4), now
        self._written = self._folder.append_round(line)
        self._on_round(line)

    def summarise(self, plan: Plan, outcome: Outcome, scores: Mapping[int, Scores]) -> None:
        """Write `summary.json`, from the closing pass."""
        config, names = self._experiment.config, self._experiment.task.class_names
        detections = {client: s.detection for client, s in scores.items() if s.detection}
        detection = reduce(add, detections.values())
        wanted = ("round", "accuracy", "accuracy_before_merge", "clients", "vote", "skipped")
        lines = [{key: line.get(key) for key in wanted} for line in self._folder.read_rounds()]
        held: list[Line] = [*lines, {"round": plan.round, "vote": _vote(list(scores.values()))}]
        voted = [{"round": line["round"], **line["vote"]} for line in held if line["vote"]]
        warnings = (
            self._experiment.warnings() + self._doubts(lines, voted) + problems(plan, outcome)
        )
        self._folder.write_summary(
            {
                "format": FORMAT,
                "method": config.method,
                "rounds": config.rounds,
                "seconds": round(time.perf_counter() - self._started, 3),
                "versions": _versions(),
                **self._accuracy_figures(lines),
                "skipped_rounds": sum(line["skipped"] is not None for line in lines),
                "client_failures": self._failures + sum(bool(u.error) for u in outcome.updates),
                "warnings": warnings,
                **detection.figures(),
                "flags_by_class": dict(zip(names, detection.flag_rates, strict=True)),
                "votes": voted,
                "per_client": {str(client): own.figures() for client, own in detections.items()},
            }
        )

    def _doubts(self, lines: Sequence[Line], voted: Sequence[Line]) -> list[str]:
        """Name the ways in which a run can finish without having done its work."""
        config, found = self._experiment.config, []
        if self._final and sum(map(bool, self._final.right)) <= 1:
            found.append(
                "The final model gets only one class right. Try a lower lr or more rounds."
            )
        last_step = max((line["round"] for line in lines if line["clients"]), default=0)
        if config.timing == "async" and config.rounds - last_step > config.speed_spread:
            found.append(f"No peer trained after round {last_step}. Lower wait-limit.")
        unvoted = config.clients - sum(vote["clients"] for vote in voted)
        if unvoted > 0 and "voters" in self._experiment.recipe.p_model.gives:
            found.append(f"{unvoted} of the clients had no voter, and kept their given labels.")
        return found

    def _accuracy_figures(self, lines: Sequence[Line]) -> Line:
        assert self._final is not None  # the last round is always evaluated
        final, rounds = self._final, self._experiment.config.rounds
        by_round = {
            line["round"]: line["accuracy"] for line in lines if line["accuracy"] is not None
        }
        last_10 = [by_round[round] for round in range(rounds - 9, rounds + 1) if round in by_round]
        gossip = {
            key: lines[-1][key] for key in ["accuracy_before_merge"] if self._experiment.topology
        }
        names = self._experiment.task.class_names
        return {
            "accuracy": final.overall,
            **gossip,
            "accuracy_last_10": fmean(last_10) if len(last_10) == 10 else None,
            "accuracy_best": max(by_round.values()),
            "accuracy_best_round": max(by_round, key=by_round.__getitem__),
            "accuracy_best_chosen_on": "test data",
            "balanced_accuracy": final.balanced,
            "recall_by_class": dict(zip(names, final.recall, strict=True)),
        }


def _vote(scores: Sequence[Scores]) -> dict[str, float] | None:
    """Pool the votes of one exchange, if there were any."""
    held = [score.vote for score in scores if score.vote]
    return votes.pooled(held) if held else None


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "flwr")}
    return {"fedlabelnoise": __version__, "python": platform.python_version(), **libraries}
