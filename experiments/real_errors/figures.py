"""A cell's figures, and the file that keeps them."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from contenders import Outcome
from problems import Problem

from fedlabelnoise.evaluation.probabilities import auc

KEY = ["row", "contender", "seed"]
FIGURES = ["accuracy", "calibration_error", "auc", "top_5", "f1", "flagged", "right_labels"]
"""In percent. `top_5` is the share of errors among the 5% of labels with the highest scores."""
SCORE_EDGES = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]


def figures_of(problem: Problem, outcome: Outcome) -> dict[str, str]:
    wrong, score, flagged = problem.wrong, outcome.score, outcome.flagged
    shares = {"accuracy": outcome.accuracy, "calibration_error": outcome.calibration_error}
    if flagged is not None:
        shares["flagged"] = flagged.mean()
    if score is not None and wrong.any():
        ties = np.random.default_rng(0).random(len(score))
        top = np.lexsort((ties, -score))[: round(0.05 * len(score))]
        f1 = 2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum())
        shares |= {"auc": auc(score, wrong), "top_5": wrong[top].mean(), "f1": f1}
    if outcome.suggested is not None:
        shares["right_labels"] = np.mean(outcome.suggested == problem.true)
    return {name: f"{100 * share:.2f}" for name, share in shares.items()}


def reliability(problem: Problem, outcome: Outcome) -> str:
    """For each band of scores, give its samples, the sum of their scores, and their errors."""
    bands, count = np.digitize(outcome.score, SCORE_EDGES), len(SCORE_EDGES) + 1
    sums = [np.bincount(bands, weights, count) for weights in (None, outcome.score, problem.wrong)]
    return json.dumps(np.round(sums, 1).tolist(), separators=(",", ":"))


@dataclass(frozen=True)
class Results:
    path: Path

    def read(self) -> list[dict[str, str]]:
        if not self.path.exists():
            return []
        with self.path.open(newline="") as file:
            return list(csv.DictReader(file))

    def has(self, row: str, contender: str, seed: int) -> bool:
        return any([line[k] for k in KEY] == [row, contender, str(seed)] for line in self.read())

    def add(self, row: str, contender: str, seed: int, figures: dict[str, str]) -> None:
        with self.path.open("a", newline="") as file:
            writer = csv.DictWriter(file, [*KEY, *FIGURES, "reliability"], lineterminator="\n")
            if file.tell() == 0:
                writer.writeheader()
            writer.writerow({"row": row, "contender": contender, "seed": seed} | figures)
