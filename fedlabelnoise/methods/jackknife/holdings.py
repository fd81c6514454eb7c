"""One client's samples as the method sees them: features in pieces, copies, targets, opinions."""

from collections.abc import Iterator

import numpy as np

from fedlabelnoise import Client
from fedlabelnoise.arrays import Floats, Ints, Mask
from fedlabelnoise.methods.jackknife import messages
from fedlabelnoise.methods.jackknife.noise import Labels, membership
from fedlabelnoise.methods.jackknife.ridge import Ridge, left_out
from fedlabelnoise.models.random_features import features

PART = "jackknife"
_PIECE_CELLS = 2**23


class Holdings:
    """What it remembers is saved only if the step's reply is accepted. So the targets in its
    memory are always the ones that the server's sums hold, whichever rounds the client missed."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.memory = client.state.setdefault(PART, {})
        answers = client.answers
        listed = None if answers is None else (answers.sample, answers.annotator, answers.label)
        classes = client.task.classes
        self.labels = Labels(client.given, client.trusted, classes, listed, client.original)

    def join(self) -> None:
        """Note that its samples are in the sums, and which of them are copies of each other."""
        self.memory["groups"] = np.unique(self.client.checks, return_inverse=True)[1]

    @property
    def has_joined(self) -> bool:
        return "groups" in self.memory

    def targets(self) -> Floats:
        return self.memory["targets"] if "targets" in self.memory else self.labels.shares()

    def copies(self) -> tuple[Ints, Floats]:
        """Count each sample's copies, itself included, and add up their targets."""
        groups, targets = self.memory["groups"], self.targets()
        sizes = np.bincount(groups)
        if len(sizes) < len(groups):
            targets = (membership(groups, len(sizes)) @ targets)[groups]
        return sizes[groups], targets

    def pieces(self, kind: str, chosen: Mask | None = None) -> Iterator[tuple[Ints, Floats]]:
        """Give some samples' places and features at a time: of all, or of those `chosen`."""
        client = self.client
        size = min(4_096, max(64, _PIECE_CELLS // max(client.task.width, client.task.classes)))
        for number, batch in enumerate(client.batches(size)):
            rows = number * size + np.arange(len(batch))
            if chosen is not None:
                rows, batch = rows[chosen[rows]], batch[chosen[rows]]
            if len(rows):
                yield rows, self._features(batch, kind)

    def opinions(self) -> Floats:
        """(N, K): what the fit that was sent would say of each sample, had it not seen it.

        They are centred, and in units of the fit's spread.
        """
        arrays = self.client.arrays
        if self.memory.get("fit-number") != arrays["fit-number"]:
            kind = messages.fitted_kind(arrays)
            fit = messages.from_arrays(f"{kind}-fit", Ridge, arrays)
            opinions = self.left_out(kind, fit)
            opinions -= fit.mean
            opinions /= fit.spread
            self.memory |= {"opinions": opinions, "fit-number": arrays["fit-number"].copy()}
        return self.memory["opinions"]

    def left_out(self, kind: str, fit: Ridge) -> Floats:
        """A client that is not in the sums has nothing to leave out."""
        count = len(self.labels.given)
        fitted = np.empty((count, self.labels.classes), np.float32)
        lacks_leverage = self.has_joined and "leverage" not in self.memory
        if lacks_leverage:  # it is the costly part, and the same for all targets
            self.memory["leverage"] = np.empty(count, np.float32)
        for rows, piece in self.pieces(kind):
            centred = fit.centred(piece)
            fitted[rows] = fit.fitted(centred)
            if lacks_leverage:
                self.memory["leverage"][rows] = fit.leverage(centred)
        if not self.has_joined:
            return fitted
        copies, targets = self.copies()
        return left_out(fitted, self._leverage(copies), copies, targets)

    def _features(self, batch: Floats, kind: str) -> Floats:
        return features(self.client.weights, batch, with_waves=kind == "waves")

    def _leverage(self, copies: Ints) -> Floats:
        return self.memory["leverage"]
