"""Score probabilities and rankings against labels. N counts samples, K classes."""

from dataclasses import dataclass

import numpy as np

from fedlabelnoise.core.arrays import Floats, Ints, Mask

BINS = 10
FEW_MISSES = 0.1


def auc(scores: Floats, positive: Mask) -> float | None:
    """Give the chance that a positive sample scores above a negative one. A tie counts half.

    None unless there are samples of both kinds.
    """
    if positive.all() or not positive.any():
        return None
    return float(share_below(scores[positive], scores[~positive]).mean())


def share_below(scores: Floats, others: Floats) -> Floats:
    """For each score, give the share of `others` that lie below it. A tie counts half."""
    others = np.sort(others)
    below, not_above = others.searchsorted(scores, "left"), others.searchsorted(scores, "right")
    return (below + not_above) / (2 * len(others))


def ranked_classes(labels: Ints, classes: int) -> list[int]:
    """List the classes that have an AUC against the rest. Of two, the second stands for both."""
    present = np.unique(labels).tolist()
    if len(present) < 2:
        return []
    return [1] if classes == 2 else present


def class_auc(probs: Floats, labels: Ints) -> float | None:
    """Average each class's AUC against the rest, over the classes that occur in `labels`."""
    each = [auc(probs[:, k], labels == k) for k in ranked_classes(labels, probs.shape[1])]
    return float(np.mean(np.array(each))) if each else None


@dataclass(frozen=True)
class Reliability:
    """Predictions in `BINS` bins of equal width by their confidence. Empty bins are left out."""

    samples: Ints
    confidence: Floats
    """The mean probability of the predicted class."""
    accuracy: Floats

    @classmethod
    def of(cls, probs: Floats, labels: Ints) -> "Reliability":
        confidence, right = probs.max(axis=1), probs.argmax(axis=1) == labels
        inner_edges = np.linspace(0, 1, BINS + 1)[1:-1]
        bins = np.unique(inner_edges.searchsorted(confidence), return_inverse=True)[1]
        samples = np.bincount(bins)
        return cls(
            samples, np.bincount(bins, confidence) / samples, np.bincount(bins, right) / samples
        )


def calibration_error(probs: Floats, labels: Ints) -> float:
    """Give the expected calibration error: sum over bins of n / N |accuracy - confidence|."""
    bins = Reliability.of(probs, labels)
    return float(np.average(np.abs(bins.accuracy - bins.confidence), weights=bins.samples))


def tell_of_noise(probs: Floats, labels: Ints) -> bool:
    """Say whether a model's confident misses on new samples are better blamed on the labels.

    They are if it misses few. Otherwise it may just be too sure, as where outcomes are a matter of
    chance. Then even noise must explain the labels twenty times as well as any temperature alone.
    """
    if np.mean(probs.argmax(axis=1) != labels) <= FEW_MISSES:
        return True
    rates, likelihoods = np.linspace(0, 0.45, 46)[:, None], []
    for power in np.geomspace(0.2, 3, 20):
        tempered = probs.clip(min=1e-6) ** power
        right = tempered[np.arange(len(labels)), labels] / tempered.sum(axis=1)
        noisy = (1 - rates) * right + rates * (1 - right) / (probs.shape[1] - 1)
        likelihoods.append(np.log(noisy).sum(axis=1))
    by_rate = np.max(likelihoods, axis=0)
    return bool(by_rate.max() - by_rate[0] > np.log(20))
