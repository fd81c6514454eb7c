"""From a posterior to scores and flags, and the same for a new batch that a model has not seen."""

import numpy as np

from fedlabelnoise import Verdict
from fedlabelnoise.arrays import Floats, Ints, Mask
from fedlabelnoise.methods.jackknife.noise import (
    Head,
    Labels,
    NoiseModel,
    first_pattern,
    pooled_pattern,
)

_PASSES = 3


def verdict_of(posterior: Floats, given: Ints) -> Verdict:
    """The score is the probability of any other class. A likelier class flags the label."""
    is_other = np.arange(posterior.shape[1]) != given[:, None]
    score = posterior.sum(axis=1, dtype=np.float64, where=is_other)  # 1 - q would round to 0
    keep = np.ones(len(given), dtype=bool)
    return Verdict(keep=keep, labels=posterior, score=score.clip(0, 1), is_posterior=True)


def corrected(posterior: Floats, given: Ints) -> Floats:
    """(N, K): each label, moved to the likeliest class by as much as that is the likelier.

    The posterior itself would make a model too sure, as it is partly the model's own belief.
    """
    rows, suggested = np.arange(len(given)), posterior.argmax(axis=1)
    moved = posterior[rows, suggested] - posterior[rows, given]
    targets = np.zeros_like(posterior)
    targets[rows, suggested] = moved
    targets[rows, given] += 1 - moved
    return targets


def check_labels(probabilities: Floats, given: Ints) -> tuple[Floats, Mask]:
    """Score and flag (N,) labels by a model's (N, K) probabilities for samples new to it.

    The batch is taken as one more client, with a noise matrix and a class mix of its own.
    """
    count, classes = probabilities.shape
    if not count:
        return np.zeros(0), np.zeros(0, dtype=bool)
    labels = Labels(given, np.zeros(count, dtype=bool), classes)
    opinions = np.log(probabilities.astype(np.float32).clip(1e-12))
    pattern = first_pattern((np.bincount(given, minlength=classes) + 1) / (count + classes))
    for _ in range(_PASSES):
        model = NoiseModel(labels, opinions, Head(1, np.zeros(classes)), pattern)
        pattern = pooled_pattern(model.confusion())
    verdict = verdict_of(model.posterior(), given)
    return verdict.score, verdict.flagged(given)
