"""What a run found, read back from its folder: the label lists, and the final model's answers.

A simulation's server and a site both measure from here, so none of it has to travel.
"""

import csv
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedlabelnoise.arrays import Array, Floats, Ints, Mask, Weights
from fedlabelnoise.data.files.reviews import ids_of
from fedlabelnoise.data.spelling import escape
from fedlabelnoise.data.types import Rows
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.experiment.federation import Federation
from fedlabelnoise.models.devices import available_device
from fedlabelnoise.models.files import read_model
from fedlabelnoise.models.inputs import standardised
from fedlabelnoise.models.network import Network
from fedlabelnoise.outputs.folder import RunFolder

_LINE = np.dtype([("row", np.int64), ("suggested", np.int64), ("score", float), ("flagged", bool)])


@dataclass(frozen=True)
class Lines:
    """The lines of the label lists, client after client, each client's most suspect first."""

    client: Ints
    row: Ints
    """In the training set."""
    suggested: Ints
    score: Floats
    flagged: Mask

    @property
    def place(self) -> Ints:
        """Within the client's list, from 0."""
        return np.arange(len(self.client)) - self.client.searchsorted(self.client)

    def of_client(self, client: int) -> slice:
        return slice(*self.client.searchsorted([client, client + 1]))


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment
    folder: RunFolder
    listed: Container[str]
    """The clients that wrote their lists in this folder."""

    @cached_property
    def lines(self) -> Lines:
        federation = self.experiment.federation
        labels = {escape(name): k for k, name in enumerate(self.experiment.task.class_names)}
        clients = [client for client, name in enumerate(federation.names) if name in self.listed]
        lists = [self._read_list(federation, client, labels) for client in clients]
        joined = np.concatenate([np.zeros(0, _LINE), *lists])
        return Lines(
            client=np.repeat(np.array(clients, np.int64), [len(own) for own in lists]),
            row=joined["row"],
            suggested=joined["suggested"],
            score=joined["score"],
            flagged=joined["flagged"],
        )

    @cached_property
    def given(self) -> Ints:
        """Each line's label, with a reviewed one in place of the original."""
        return self.experiment.federation.given[self.lines.row]

    @cached_property
    def true(self) -> Ints:
        """Each line's true label; -1 where it is not known."""
        train = self.experiment.federation.dataset.train
        return (train.y if train.true is None else train.true)[self.lines.row]

    @cached_property
    def knows_true_labels(self) -> bool:
        federation = self.experiment.federation
        true = federation.dataset.train.true
        return federation.holds_data and (true is None or bool((true >= 0).any()))

    @cached_property
    def test_probs(self) -> Floats | None:
        """The final model's probabilities. None without a test set, or if they overflow."""
        if (test := self.experiment.federation.dataset.test) is None:
            return None
        probs = self.probs(test.x)
        return probs if np.isfinite(probs).all() else None

    def probs(self, x: Rows) -> Floats:
        """Apply the final model to encoded samples."""
        network, weights = self._model
        return network.outputs(weights, standardised(x, self.experiment.task, network.device)).probs

    @cached_property
    def _model(self) -> tuple[Network, Weights]:
        config, trained = self.experiment.config, self.experiment.network
        saved = read_model(self.folder.model)
        assert saved
        device = available_device(config.device)
        if not trained.paired:
            return self.experiment.network_on(device), saved.weights
        single = Network(trained.name, trained.shape, trained.classes, device, config.weights_dir)
        return single, saved.weights

    def _read_list(self, federation: Federation, client: int, labels: dict[str, int]) -> Array:
        own = federation.rows[client]
        ids = map(escape, ids_of(federation.dataset.train, own))
        rows = dict(zip(ids, own.tolist(), strict=True))
        path = self.folder.label_list(federation.names[client])
        with path.open(encoding="utf-8-sig", newline="") as file:
            next(reader := csv.reader(file))
            lines = (
                (rows[id], labels[suggested], float(score), flagged == "1")
                for id, _, suggested, score, flagged, *_ in reader
            )
            return np.fromiter(lines, _LINE)
