"""`queue.csv`, all clients' label lists as one, and `clients.csv`, a line for each client."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from fedlabelnoise.arrays import TEXT, Array
from fedlabelnoise.data.spelling import escape
from fedlabelnoise.files import csv_lines, write_csv
from fedlabelnoise.outputs.folder import RunFolder

CLIENT_COLUMNS = ["client", "samples", "flagged", "estimated_noise_rate"]
_PIECE = 2**16
"""Lines that are Python objects at one time."""


def write_queue(folder: RunFolder, clients: Iterable[str]) -> None:
    """Merge these clients' lists, most suspect first. Equal scores take turns by client."""
    header: list[str] = []
    pieces, places = [], []
    for client in clients:
        lines, place = csv_lines(folder.label_list(client)), 0
        header = ["client", *next(lines)]
        while piece := [[escape(client), *line] for line in islice(lines, _PIECE)]:
            pieces.append(np.array(piece, TEXT))
            places.append(place + np.arange(len(piece)))
            place += len(piece)
    cells = np.concatenate(pieces)
    pieces.clear()
    scores = cells[:, header.index("score")].astype(np.float64)
    unflagged = cells[:, header.index("flagged")] == "0"
    order = np.lexsort((np.concatenate(places), unflagged, -scores))
    has_reviews = bool((cells[:, header.index("reviewed")] != "").any())
    write_csv(folder.queue, chain([header], _in_order(cells, order)), durable=has_reviews)


def write_clients(folder: RunFolder, per_client: Mapping[str, Mapping[str, Any]]) -> None:
    """`per_client` is the summary's."""
    rows = []
    for client in worst_first(per_client):
        own = per_client[client]
        flagged = round(own["flagged"] * own["samples"])
        rate = own.get("estimated_noise_rate")
        rows.append(
            [escape(client), own["samples"], flagged, "" if rate is None else f"{rate:.4f}"]
        )
    write_csv(folder.clients, [CLIENT_COLUMNS, *rows])


def worst_first(per_client: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Order clients by their estimated noise or, if the method gives none, by the share flagged."""

    def noise(client: str) -> float:
        own = per_client[client]
        return float(own.get("estimated_noise_rate", own["flagged"]))

    return sorted(per_client, key=noise, reverse=True)


def is_queue_edited(folder: RunFolder, clients: Iterable[str]) -> bool:
    """Say whether it has a `reviewed` entry that these clients' lists lack, or another form."""
    if not folder.queue.exists():
        return False
    lists = (path for path in map(folder.label_list, clients) if path.exists())
    try:
        carried = {entry for path in lists for entry in _reviewed(path)}
        return not carried.issuperset(_reviewed(folder.queue))
    except (ValueError, IndexError, csv.Error):  # it was saved anew, or has lost columns
        return True


def _reviewed(path: Path) -> Iterator[tuple[str, str]]:
    lines = csv_lines(path)
    header = next(lines, [])
    id, reviewed = header.index("id"), header.index("reviewed")
    return ((line[id], line[reviewed]) for line in lines if line[reviewed])


def _in_order(cells: Array, order: Array) -> Iterator[list[str]]:
    for start in range(0, len(order), _PIECE):
        yield from cells[order[start : start + _PIECE]].tolist()
