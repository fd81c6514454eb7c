"""A client's label list: every sample, most suspect first, with a column for the user."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedlabelnoise.arrays import Ints
from fedlabelnoise.data.files.reviews import check_text, ids_of
from fedlabelnoise.data.spelling import escape
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.experiment.federation import Federation
from fedlabelnoise.files import csv_lines, write_csv

COLUMNS = ["id", "given", "suggested", "score", "flagged", "reviewed"]


def ranking(verdict: Verdict, given: Ints) -> Ints:
    """Order a partition's samples, most suspect first."""
    return np.lexsort((~verdict.flagged(given), -verdict.score.astype(np.float64)))


@dataclass(frozen=True)
class LabelList:
    path: Path
    federation: Federation
    client: int

    def write(self, verdict: Verdict) -> None:
        """Write the list, unless that would replace one that the user has worked on."""
        if self.is_edited():
            raise FileExistsError(f"{self.path} has been reviewed, so it is left as it is")
        reviewed = self.federation.reviewed[self.federation.rows[self.client]]
        carries_reviews = bool((reviewed >= 0).any())
        write_csv(self.path, [self._header, *self._lines(verdict)], durable=carries_reviews)

    def is_edited(self) -> bool:
        """Say whether it has a new `reviewed` entry, or is no longer in the form that we wrote."""
        if not self.path.exists():
            return False
        rows = self.federation.rows[self.client]
        rows = rows[self.federation.reviewed[rows] >= 0]
        carried = dict(
            zip(self._ids(rows), self._labels(self.federation.reviewed, rows), strict=True)
        )
        lines, width = csv_lines(self.path), len(self._header)
        return next(lines, None) != self._header or any(
            len(line) != width or line[len(COLUMNS) - 1] != carried.get(line[0], "")
            for line in lines
        )

    @property
    def _header(self) -> list[str]:
        return COLUMNS if self.federation.dataset.train.checks is None else [*COLUMNS, "check"]

    def _lines(self, verdict: Verdict) -> Iterator[tuple[object, ...]]:
        federation, rows = self.federation, self.federation.rows[self.client]
        given, checks = federation.given[rows], federation.dataset.train.checks
        order = ranking(verdict, given)
        rows = rows[order]
        columns = [
            self._ids(rows),
            self._labels(federation.split.given, rows),
            self._labels(verdict.suggested, order),
            [f"{score:.6f}" for score in verdict.score[order].tolist()],
            verdict.flagged(given)[order].astype(int).tolist(),
            self._labels(federation.reviewed, rows),
        ]
        if checks is not None:
            columns.append(list(map(check_text, checks[rows].tolist())))
        return zip(*columns, strict=True)

    def _ids(self, rows: Ints) -> list[str]:
        return list(map(escape, ids_of(self.federation.dataset.train, rows)))

    def _labels(self, labels: Ints, rows: Ints) -> list[str]:
        names = [*map(escape, self.federation.dataset.task.class_names), ""]  # -1 is blank
        return [names[label] for label in labels[rows].tolist()]
