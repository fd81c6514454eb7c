"""Print the results as the tables of `docs/results.md`. A figure is the mean over its seeds."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from figures import SCORE_EDGES
from problems import ANSWERS, OTHERS, REAL

COMPARED = ["jackknife", "cleanlab", "regression", "consensus", "alone", "true-labels"]
OF_ANSWERS = ["jackknife", "majority", "dawid-skene", "crowdlab"]
PRIVATE = "jackknife-epsilon-8"


class Scorecard:
    def __init__(self, lines: list[dict[str, str]]) -> None:
        self._lines = lines
        measured = {line["row"] for line in lines}
        self.rows = [row for row in REAL | OTHERS if row in measured]
        self.real = [row for row in REAL if row in measured]

    def figure(self, row: str, contender: str, name: str) -> float:
        values = [float(value) for value in self._column(row, contender, name)]
        return float(np.mean(values)) if values else np.nan

    def real_mean(self, contender: str, name: str) -> float:
        return float(np.mean([self.figure(row, contender, name) for row in self.real]))

    def tables(self) -> Iterator[str]:
        yield self._by_row("Accuracy / AUC / F1", COMPARED, ["accuracy", "auc", "f1"])
        names = ["calibration_error", "top_5", "flagged"]
        yield self._by_row("Calibration error / top 5% / flagged", COMPARED[:5], names)
        yield self._by_row("Accuracy / AUC", ["jackknife", PRIVATE], ["accuracy", "auc"])
        names = ["right_labels", "accuracy"]
        cells = [self._cell(ANSWERS, contender, names) for contender in OF_ANSWERS]
        yield _table(["Right labels / accuracy", *OF_ANSWERS], [[ANSWERS, *cells]])
        yield self._reliability()

    def _column(self, row: str, contender: str, name: str) -> list[str]:
        own = (line for line in self._lines if (line["row"], line["contender"]) == (row, contender))
        return [line[name] for line in own if line[name]]

    def _cell(self, row: str, contender: str, names: Sequence[str]) -> str:
        return _joined([self.figure(row, contender, name) for name in names])

    def _by_row(self, title: str, contenders: Sequence[str], names: Sequence[str]) -> str:
        rows = [row for row in self.rows if self._column(row, contenders[1], "accuracy")]
        body = [[row, *(self._cell(row, each, names) for each in contenders)] for row in rows]
        if self.real and set(self.real) <= set(rows):
            means = ([self.real_mean(each, name) for name in names] for each in contenders)
            body.append(["mean on real errors", *map(_joined, means)])
        return _table([title, *contenders], body)

    def _reliability(self) -> str:
        bands = [f"{low:g} to {high:g}" for low, high in pairwise([0, *SCORE_EDGES, 1])]
        body = []
        for row in self.real:
            if seeds := self._column(row, "jackknife", "reliability"):
                samples, _, errors = np.mean([json.loads(each) for each in seeds], axis=0)
                cells = zip(errors, samples, strict=True)
                body.append([row, *(f"{e / n:.2f} of {n:.0f}" if n >= 1 else "" for e, n in cells)])
        return _table(["Share wrong, by score", *bands], body)


def _joined(figures: Sequence[float]) -> str:
    return " / ".join("-" if np.isnan(each) else f"{each:.1f}" for each in figures).rstrip(" /-")


def _table(header: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))
