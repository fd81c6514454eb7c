"""A run folder's tables as data frames. Ids, labels and names are text, as the user wrote them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from fedlabelnoise.data.files import tables
from fedlabelnoise.data.files.decisions import Journal
from fedlabelnoise.data.spelling import unescape
from fedlabelnoise.errors import InputError
from fedlabelnoise.outputs import annotators
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.queue import CLIENT_COLUMNS, worst_first

Summary = Mapping[str, Any]
_HINT = "It is not as the run wrote it."
_ANNOTATOR_TYPES = dict(zip(annotators.COLUMNS, (str, int, int, float), strict=True))


def queue_frame(folder: RunFolder, summary: Summary) -> pd.DataFrame:
    """A site's folder, and one from before there was a `queue.csv`, has only the label lists."""
    if folder.queue.exists():
        queue = _label_list(folder.queue)
    else:
        lists = [_label_list(path, client) for client, path in _lists(folder, summary).items()]
        queue = pd.concat(lists)
        queue = queue.iloc[np.lexsort((queue.index, ~queue["flagged"], -queue["score"]))]
    return _with_decisions(queue.reset_index(drop=True), folder)


def clients_frame(folder: RunFolder, summary: Summary) -> pd.DataFrame:
    is_site = "per_client" not in summary
    figures = dict.fromkeys(_lists(folder, summary), summary) if is_site else summary["per_client"]
    rows = []
    for client in worst_first(figures):
        own = figures[client]
        flagged = round(own["flagged"] * own["samples"])
        rows.append((client, own["samples"], flagged, own.get("estimated_noise_rate", np.nan)))
    return pd.DataFrame(rows, columns=CLIENT_COLUMNS)


def rounds_frame(folder: RunFolder) -> pd.DataFrame:
    lines = list(folder.read_rounds()) if folder.rounds.exists() else []
    return pd.DataFrame(lines, columns=None if lines else ["round"])


def annotators_frame(folder: RunFolder) -> pd.DataFrame:
    if not folder.annotators.exists():
        return pd.DataFrame(columns=annotators.COLUMNS).astype(_ANNOTATOR_TYPES)
    return _typed(_texts(folder.annotators, "annotator"), _ANNOTATOR_TYPES, folder.annotators)


def _lists(folder: RunFolder, summary: Summary) -> dict[str, Path]:
    named = {client: folder.label_list(client) for client in summary.get("per_client", ())}
    found = {client: path for client, path in named.items() if path.exists()}
    found = found or {unquote(path.stem): path for path in sorted(folder.labels.glob("*.csv"))}
    if not found:
        raise InputError(f"{folder.path} has no label lists. A deployment's stay at its sites.")
    return found


def _label_list(path: Path, client: str | None = None) -> pd.DataFrame:
    frame = _typed(_texts(path, "reviewed"), {"score": float, "flagged": int}, path)
    if client is not None:
        frame.insert(0, "client", client)
    return frame.astype({"flagged": bool})


def _texts(path: Path, landmark: str) -> pd.DataFrame:
    """Read it as a user's table, for a spreadsheet may have saved it anew."""
    columns = tables.read_table(path, [landmark], _HINT).columns
    plain = {name: list(map(unescape, cells.tolist())) for name, cells in columns.items()}
    return pd.DataFrame(plain, dtype=str)


def _typed(frame: pd.DataFrame, types: Mapping[str, type], path: Path) -> pd.DataFrame:
    try:
        decimals = {n: frame[n].str.replace(",", ".") for n, kind in types.items() if kind is float}
        return frame.assign(**decimals).astype(types)
    except (KeyError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. {_HINT}") from None


def _with_decisions(queue: pd.DataFrame, folder: RunFolder) -> pd.DataFrame:
    """Put in what was decided on the review page, unless the list has got another entry since."""
    decisions = {decision.id: decision for decision in Journal.read(folder.path).decisions}
    decided = queue["id"].isin(decisions)
    queue.loc[decided, "reviewed"] = [
        listed if listed and listed != decisions[id].listed else decisions[id].reviewed or ""
        for id, listed in zip(queue["id"][decided], queue["reviewed"][decided], strict=True)
    ]
    return queue
