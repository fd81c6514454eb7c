"""The named data sets: their constants, their default settings and their loaders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fedlabelnoise.data import idx
from fedlabelnoise.data.types import Dataset, Samples, Task
from fedlabelnoise.errors import InputError, describe

_TEN = tuple(str(label) for label in range(10))
_DIGIT_SWAPS = ((1, 7), (0, 6))


@dataclass(frozen=True)
class Entry:
    """One named data set."""

    task: Task
    load: Callable[[str, bool], tuple[Samples, Samples]]
    """From `data-dir` and `download` to the training and test samples."""
    swaps: tuple[tuple[int, int], ...]
    """Pairs of similar classes that asymmetric noise exchanges (DFLMV, section 5.1)."""
    defaults: Mapping[str, Any]


@cache
def _bundled_digits() -> Any:
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


def _digits(data_dir: str, download: bool) -> tuple[Samples, Samples]:
    """Split scikit-learn's bundled digits: every fifth sample of a class is for testing."""
    flat, y = _bundled_digits()
    x = flat.astype(np.uint8).reshape(-1, 1, 8, 8)
    test = np.zeros(len(y), dtype=bool)
    for label in np.unique(y):
        test[np.flatnonzero(y == label)[::5]] = True
    return Samples(x[~test], y[~test]), Samples(x[test], y[test])


# The two sets share their file names. Their first training labels tell them apart.
_FIRST_LABELS = {
    "MNIST": [5, 0, 4, 1, 9, 2, 1, 3, 1, 4],
    "FashionMNIST": [9, 0, 0, 3, 0, 2, 7, 2, 5, 5],
}


@dataclass(frozen=True)
class _IdxLoader:
    name: str
    """torchvision's name for the set and for its folder."""

    def __call__(self, data_dir: str, download: bool) -> tuple[Samples, Samples]:
        if not data_dir:
            raise InputError(f"{self.name} needs data-dir. {self._layout('DIR')}")
        root = Path(data_dir)
        files = idx.find(root, self.name)
        if files is None and download:
            self._download(root)
            files = idx.find(root, self.name)
        if files is None:
            cause = f"does not hold {self.name}" if root.is_dir() else "is not a folder"
            raise InputError(f"data-dir {root} {cause}. {self._layout(data_dir)}")
        train, test = idx.read(*files[:2]), idx.read(*files[2:])
        for other, first in _FIRST_LABELS.items():
            if other != self.name and train.y[: len(first)].tolist() == first:
                raise InputError(
                    f"{files[0].parent} holds {other}, not {self.name}. Change dataset or data-dir."
                )
        return train, test

    def _layout(self, root: str) -> str:
        return (
            f"Expected in {root} or {Path(root, self.name, 'raw')}, plain or as .gz: "
            f"{', '.join(idx.FILES)}. Set download=true to fetch them."
        )

    def _download(self, root: Path) -> None:
        from torchvision import datasets

        try:
            getattr(datasets, self.name)(root, download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot download {self.name}: {describe(error)}") from None


DATASETS = {
    "digits": Entry(
        Task((1, 8, 8), _TEN, peak=16, mean=0.305, std=0.376),
        _digits,
        _DIGIT_SWAPS,
        {"model": "mlp", "clients": 10, "rounds": 30, "local-epochs": 2, "lr": 0.05},
    ),
    "mnist": Entry(
        Task((1, 28, 28), _TEN, peak=255, mean=0.1307, std=0.3081),
        _IdxLoader("MNIST"),
        _DIGIT_SWAPS,
        {"model": "mnist-cnn", "clients": 100},
    ),
    "fashion-mnist": Entry(
        Task((1, 28, 28), _TEN, peak=255, mean=0.2860, std=0.3530),
        _IdxLoader("FashionMNIST"),
        ((0, 6), (2, 4)),  # T-shirt and shirt; pullover and coat
        {"model": "fashion-cnn", "clients": 100},
    ),
}


def load(name: str, data_dir: str = "", download: bool = False) -> Dataset:
    """Read a named data set. Nothing is written or fetched unless `download` is set."""
    entry = DATASETS[name]
    return Dataset(entry.task, *entry.load(data_dir, download))
