"""What a client believes about its own noise. No true label enters."""

from dataclasses import dataclass

import numpy as np

from fedlabelnoise.arrays import Floats, Ints

CONFUSIONS = 5


@dataclass(frozen=True)
class NoiseEstimate:
    rate: float
    """The expected share of wrong labels."""
    confusions: tuple[tuple[int, int, float], ...]
    """The commonest mistakes: true class, given label, and expected samples, if at least one."""

    @classmethod
    def of(cls, posterior: Floats, given: Ints) -> "NoiseEstimate":
        labels, columns = np.unique(given, return_inverse=True)
        wrong = np.zeros((len(labels), posterior.shape[1]))
        np.add.at(wrong, columns, posterior)
        wrong[np.arange(len(labels)), labels] = 0
        most = np.unravel_index(np.argsort(-wrong, None, "stable")[:CONFUSIONS], wrong.shape)
        confusions = [
            (int(true), int(labels[column]), round(float(wrong[column, true]), 1))
            for column, true in zip(*most, strict=True)
            if wrong[column, true] >= 1
        ]
        return cls(float(wrong.sum() / len(given)), tuple(confusions))
