"""Gather what a report shows of one simulation's data, once its label lists are written."""

import csv
import heapq
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from fedlabelnoise.arrays import Ints
from fedlabelnoise.data.files.reviews import ids_of
from fedlabelnoise.data.spelling import escape, unescape
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.experiment.federation import Federation
from fedlabelnoise.outputs.contact_sheets import thumbnail
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.report.content import Counts, Details, Suspect

CLASSES = 100
"""The commonest are shown."""
CLIENTS = 100
"""The first are shown, and only their samples are counted."""
SUSPECTS = 24


def gather(experiment: Experiment, folder: RunFolder, listed: Container[str]) -> Details:
    """`listed` names the clients that wrote their lists."""
    federation, names = experiment.federation, experiment.task.class_names
    clients, given = federation.names[:CLIENTS], federation.split.given
    sizes = np.bincount(given, minlength=len(names))
    shown: Ints = np.sort(np.argsort(-sizes, kind="stable")[:CLASSES])
    true, estimated, mix, worst = Counter[tuple[int, int]](), Counter[tuple[int, int]](), [], []
    label = {escape(name): number for number, name in enumerate(names)}
    for client, name in enumerate(clients):
        own = given[federation.rows[client]]
        mix.append(np.bincount(own, minlength=len(names))[shown].tolist())
        true.update(zip(federation.true_labels(client).tolist(), own.tolist(), strict=True))
        lines = _lines(folder.label_list(name)) if name in listed else ()
        for place, (id, was, now, score, flagged, *_) in enumerate(lines):
            estimated[label[now], label[was]] += 1
            if place < SUSPECTS and flagged == "1":
                worst.append((place, -float(score), client, unescape(id), label[was], label[now]))

    def table(counts: Counter[tuple[int, int]]) -> Counts:
        return [[counts[row, column] for column in shown.tolist()] for row in shown.tolist()]

    topology, peers = experiment.topology, range(len(clients))
    return Details(
        classes=[names[number] for number in shown],
        clients=[*clients],
        class_mix=mix,
        true_noise=table(true),
        estimated_noise=table(estimated),
        links=[(a, b) for b in peers if topology for a in topology.partners(1, b) if a in peers],
        suspects=[
            Suspect(clients[c], id, names[was], names[now], -score, _picture(federation, c, id))
            for _, score, c, id, was, now in heapq.nsmallest(SUSPECTS, worst)
        ],
    )


def _lines(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        next(lines := csv.reader(file))
        yield from lines


def _picture(federation: Federation, client: int, id: str) -> str:
    train, task, rows = federation.dataset.train, federation.dataset.task, federation.rows[client]
    if not train.picture and len(task.shape) != 3:
        return ""
    row = int(rows[ids_of(train, rows).index(id)])
    if train.picture:
        return thumbnail(train.picture(row))
    pixels = (train.x[row : row + 1][0] * (255 / task.peak)).astype(np.uint8)
    return thumbnail(Image.fromarray(pixels.transpose(1, 2, 0).squeeze()))
