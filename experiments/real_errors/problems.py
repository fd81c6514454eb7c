"""The scorecard's rows, and each one's samples as the product reads, encodes and deals them out."""

import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from shutil import copy
from typing import Any

import numpy as np
from sklearn import datasets

from fedlabelnoise.data.encoders.choice import ENGLISH_MODEL, SMALL_SIZE
from fedlabelnoise.data.files.reviews import ids_of
from fedlabelnoise.running import audit_defaults as auditing

DEALT = {"clients": 10}
"""For a set that names no owners."""
# An audit chooses this size and this model from the rows, which under privacy it may not do.
_CIFAR = DEALT | {"data": "cifar10n", "true-label-column": "clean", "image-size": SMALL_SIZE}
_NEWS = DEALT | {"data": "noisyag-med", "model": ENGLISH_MODEL}

REAL = {
    "labelme": {"data": "labelme"},
    "youtube": DEALT | {"data": "wrench-youtube"},
    "noisyag": _NEWS,
    "semeval": DEALT | {"data": "wrench-semeval"},
    "polarity": {"data": "sentence-polarity"},
    "cifar10n-worst": _CIFAR | {"label-column": "worst"},
    "cifar10n-aggregate": _CIFAR | {"label-column": "aggregate"},
}
OTHERS = {
    "heart": {"data": "heart-4-hospitals"},
    "heart-flipped-20": {"data": "heart-4-hospitals", "noise": "symmetric", "noise-rate": 0.2},
    "wine-symmetric-30": {"data": "wine", "clients": 4, "noise": "symmetric", "noise-rate": 0.3},
    "digits-symmetric-40": DEALT | {"data": "digits", "noise": "symmetric", "noise-rate": 0.4},
    "digits-pairflip-30": DEALT | {"data": "digits", "noise": "pairflip", "noise-rate": 0.3},
}
ANSWERS = "labelme-all-answers"
ROWS = REAL | OTHERS | {ANSWERS: {"data": "labelme", "file": "train_all_answers.csv"}}


@dataclass(frozen=True)
class Folders:
    real_noise: Path | None
    cifar10n: Path | None
    scratch: Path

    def find(self, name: str) -> Path:
        """Give a folder with `train` and `test`. Archives are unpacked on first use."""
        if name in ("wine", "digits"):
            return self._from_scikit_learn(name)
        option, given = (
            ("cifar10n", self.cifar10n) if name == "cifar10n" else ("data", self.real_noise)
        )
        if given is None:
            sys.exit(f"These rows need --{option} DIR.")
        folder = given if name == "cifar10n" else given / name
        return self._unpacked(folder) if (folder / "images.tar.gz").exists() else folder

    def _unpacked(self, folder: Path) -> Path:
        target = self.scratch / folder.name
        if not (target / "test.csv").exists():
            with tarfile.open(folder / "images.tar.gz") as archive:
                archive.extractall(target, filter="data")
            for table in sorted(folder.glob("*.csv"), reverse=True):  # test.csv marks the end
                copy(table, target)
        return target

    def _from_scikit_learn(self, name: str) -> Path:
        """Every third row is for testing."""
        folder = self.scratch / name
        if not (folder / "test.npz").exists():
            folder.mkdir(parents=True, exist_ok=True)
            x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
            test = np.arange(len(y)) % 3 == 0
            np.savez(folder / "train.npz", x=x[~test], y=y[~test])
            np.savez(folder / "test.npz", x=x[test], y=y[test])
        return folder


class Problem:
    """One row at one seed. All contenders get these features, labels and clients."""

    def __init__(self, row: str, seed: int, folders: Folders, keys: dict[str, Any]) -> None:
        own = dict(ROWS[row])
        folder = self.data = folders.find(own.pop("data"))
        if file := own.pop("file", None):
            self.data, own["test-data"] = folder / file, folder / "test.csv"
        self.seed, self.keys = seed, own | keys | {"seed": seed, "report": False}
        settings = auditing.with_defaults(self.keys | {"data-dir": self.data})
        federation = auditing.prepare_audit(settings).federation
        task, train, test = (
            federation.dataset.task,
            federation.dataset.train,
            federation.dataset.test,
        )
        self.x, self.test_x = (
            task.inputs(part.x[:]).reshape(len(part.y), -1) for part in (train, test)
        )
        self.texts, self.test_texts = train.texts, test.texts
        self.given, self.test_y = federation.given, test.y
        self.true = train.y if train.true is None else train.true
        self.ids = ids_of(train, np.arange(len(train.y)))
        self.clients, self.class_names, self.answers = (
            federation.rows,
            task.class_names,
            train.answers,
        )

    @property
    def wrong(self) -> np.ndarray:
        return self.given != self.true
