"""Read a run's label lists back, also after a spreadsheet has sorted them and saved them anew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedlabelnoise.arrays import TEXT, Array, Floats, Ints, Mask
from fedlabelnoise.data.files import tables
from fedlabelnoise.data.files.numerals import read_columns
from fedlabelnoise.data.files.reviews import SampleFinder, labels_of
from fedlabelnoise.data.spelling import fold, shown
from fedlabelnoise.data.types import Dataset
from fedlabelnoise.errors import InputError
from fedlabelnoise.outputs.folder import RunFolder


@dataclass(frozen=True)
class Suspects:
    """What a run says of each training sample. Every array has an entry a sample."""

    client: Ints
    """-1 for a sample in no list. One that several clients hold goes where it is most suspect."""
    given: Ints
    suggested: Ints
    score: Floats
    flagged: Mask
    trusted: Mask
    """Has an entry under `reviewed`. If the run knew of that, it did not judge the sample."""

    @property
    def ranking(self) -> Ints:
        """The listed samples, most suspect first."""
        order = np.lexsort((~self.flagged, -self.score))
        return order[self.client[order] >= 0]

    def updated(self, later: "Suspects") -> "Suspects":
        """Take a later run's opinion of the samples that it judged."""
        judged = (later.client >= 0) & ~later.trusted
        return replace(
            self,
            suggested=np.where(judged, later.suggested, self.suggested),
            score=np.where(judged, later.score, self.score),
            flagged=np.where(judged, later.flagged, self.flagged),
        )


def read_suspects(folder: RunFolder, clients: Sequence[str], dataset: Dataset) -> Suspects:
    """Refuse lists whose rows are not those of `dataset`."""
    count, finder = len(dataset.train.y), SampleFinder(dataset.train)
    suspects = Suspects(
        client=np.full(count, -1),
        given=dataset.train.y.copy(),
        suggested=dataset.train.y.copy(),
        score=np.zeros(count),
        flagged=np.zeros(count, bool),
        trusted=np.zeros(count, bool),
    )
    for client, name in enumerate(clients):
        table = tables.read_table(_list_of(folder, name), ["suggested"], "")
        rows, score = _rows(table, finder), _scores(table)
        taken = (suspects.client[rows] < 0) | (score > suspects.score[rows])
        rows, classes = rows[taken], dataset.task.class_names
        suspects.client[rows] = client
        suspects.given[rows] = _labels(table, "given", classes)[taken]
        suspects.suggested[rows] = _labels(table, "suggested", classes)[taken]
        suspects.score[rows] = score[taken]
        suspects.flagged[rows] = _column(table, "flagged")[taken] == "1"
        suspects.trusted[rows] = _column(table, "reviewed")[taken] != ""
    return suspects


def _list_of(folder: RunFolder, client: str) -> Path:
    """Find a client's list, which the user may have turned into a workbook."""
    path = folder.label_list(client)
    for candidate in (path, path.with_suffix(".xlsx")):
        if candidate.is_file():
            return candidate
    raise InputError(f"{path} is missing. It holds the scores of the client {shown(client)}.")


def _column(table: tables.Table, name: str) -> Array:
    if (cells := table.get(name)) is None:
        raise InputError(f"{table.path} has lost its column {shown(name)}.")
    return cells


def _rows(table: tables.Table, finder: SampleFinder) -> Ints:
    ids, checks = _column(table, "id"), table.get("check")
    checks = np.full(len(ids), "", TEXT) if checks is None else checks
    lines = enumerate(zip(ids.tolist(), checks.tolist(), strict=True))
    where = table.where
    return np.array([finder.row(id, fold(check), where(i)) for i, (id, check) in lines])


def _scores(table: tables.Table) -> Floats:
    cells = _column(table, "score")
    decimal = "comma" if (np.strings.find(cells, ",") >= 0).any() else "point"
    scores = read_columns({"score": cells}, table.separator, decimal)["score"].numbers
    if (unread := np.isnan(scores)).any():
        raise InputError(f"{table.where(int(unread.argmax()))}: the score is not a number.")
    return scores


def _labels(table: tables.Table, name: str, classes: Sequence[str]) -> Ints:
    cells = _column(table, name)
    labels = labels_of(cells, classes)
    if (unknown := labels < 0).any():
        index = int(unknown.argmax())
        raise InputError(
            f"{table.where(index)}: {shown(cells[index])} under `{name}` is none of the classes."
        )
    return labels
