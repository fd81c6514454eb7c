"""A client's label list: every sample, most suspect first, with a column for the user."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedlabelnoise.data.types import Partition
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.files import write_atomically

COLUMNS = ["id", "given", "suggested", "score", "flagged", "reviewed"]


def write_list(path: Path, partition: Partition, verdict: Verdict, names: Sequence[str]) -> None:
    """Write the list, unless that would replace one that the user has worked on."""
    if is_edited(path):
        raise FileExistsError(f"{path} has been reviewed, so it is left as it is")
    given, suggested, score = partition.given, verdict.suggested, verdict.score
    flagged = verdict.flagged(given).astype(int)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for i in np.lexsort((-flagged, -score.astype(np.float64))):
        labels = names[given[i]], names[suggested[i]]
        writer.writerow((partition.ids[i], *labels, f"{score[i]:.6f}", flagged[i], ""))
    write_atomically(path, text.getvalue().encode())


def is_edited(path: Path) -> bool:
    """Say whether a list has a `reviewed` entry, or is no longer in the form that we wrote."""
    if not path.exists():
        return False
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.reader(file)
        return next(rows, None) != COLUMNS or any(row[len(COLUMNS) - 1 :] != [""] for row in rows)
