"""Our own denoiser: the probability of each true class, given all that a client can see."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedlabelnoise import Evidence, Verdict
from fedlabelnoise.arrays import Floats, Ints, Mask, State
from fedlabelnoise.methods.neighbours import votes

SEARCHED = 4_000
"""Neighbours are sought within random groups of at most this size, so that time is linear."""
SMOOTHINGS = (10, 30, 100, 1_000)
HALF_LIFE = 4
"""Passes over a sample that halve the trust in the model."""
_ESTIMATES = 2
"""The second takes the client's mix of classes from the first's posterior, not from its labels."""
_TINY = 1e-12


@dataclass(frozen=True, kw_only=True)
class Consensus:
    """Weigh a belief that does not read a sample's label against how often labels are wrong.

        b_c ~ (m_c / 2 + s_c / 2) ^ (1 + e),      q_c ~ (t m_c + (1 - t) b_c) T[c, given]

    m is the shared model's opinion, s the share of the neighbours' labels, e the evenness of
    the client's labels, t the trust in a model that has seldom seen these samples, and T the
    noise matrix that the surest beliefs show. `docs/consensus.md` gives the reasons, and measures
    what each of these fields is worth.
    """

    balanced: bool = True
    """Whether the model was trained to ignore how common a class is."""
    passes: float | None = None
    """How often training passes over a sample in a mean round. If that is not known, t is 0."""
    warmup: int = 0
    """The rounds in which the model learns the given labels."""
    nearest: int = 20
    model_weight: float = 0.5
    power: float | None = None
    anchors: float = 0.5
    smoothing: float | None = None
    sure: float = 0.3
    needs: ClassVar = ("features", "probs")

    def __call__(self, evidence: Evidence, state: State) -> tuple[Verdict, State]:
        given, classes = evidence.given, evidence.classes
        if not len(given):
            return Verdict.keep_all(given), state
        unreviewed = True if evidence.trusted is None else ~evidence.trusted
        near, sizes = self._neighbours(evidence), np.bincount(given, minlength=classes)
        power = self.power or 1 + evenness(sizes)
        trust = self.trust(evidence.round)
        for _ in range(_ESTIMATES):
            model = _shares(evidence.probs * (sizes + 0.1 if self.balanced else 1))
            blend = self.model_weight * model + (1 - self.model_weight) * near
            belief = _shares(blend**power)
            anchors = surest(belief, self.anchors) & unreviewed
            prior = trust * model + (1 - trust) * belief
            posterior = _shares(prior * likelihood(belief, given, anchors, self.smoothing))
            sizes = posterior.sum(axis=0)
        right = posterior[np.arange(len(given)), given]
        keep = (right > 0.5) | (posterior.max(axis=1) > self.sure)
        return Verdict(keep=keep, labels=posterior, score=1 - right, is_posterior=True), state

    def trust(self, round: int) -> float:
        """It rises while the model unlearns the warm-up, and falls as it may recall labels."""
        if self.passes is None:
            return 0
        unlearned = min(1, max(0, round - 1 - self.warmup) / max(self.warmup, 1))
        return unlearned * math.pow(0.5, max(1, self.passes * (round - 1) / HALF_LIFE))

    def _neighbours(self, evidence: Evidence) -> Floats:
        given, classes = evidence.given, evidence.classes
        order, tally = evidence.rng.permutation(len(given)), np.zeros((len(given), classes))
        half_a_class = math.ceil(len(given) / len(np.unique(given)) / 2)
        nearest = min(self.nearest, half_a_class)
        for rows in np.array_split(order, math.ceil(len(given) / SEARCHED)):
            tally[rows] = votes(evidence.features[rows], given[rows], classes, nearest, own=False)
        return _shares(tally)


def evenness(sizes: Ints) -> float:
    """Give the entropy of the labels that occur, as a share of the most that it could be."""
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-shares @ np.log(shares) / np.log(max(len(shares), 2)))


def surest(belief: Floats, share: float) -> Mask:
    """Of the samples that are believed to be of a class, mark that share with the most belief."""
    believed = belief.argmax(axis=1)
    order, sizes = np.lexsort((-belief.max(axis=1), believed)), np.bincount(believed)
    rank = np.argsort(order) - (sizes.cumsum() - sizes)[believed]
    return np.asarray(rank < share * sizes[believed])


def likelihood(belief: Floats, given: Ints, anchors: Mask, smoothing: float | None) -> Floats:
    """Give (N, K): how often a sample of each class gets the label that this one has.

    It counts the anchors' labels by believed class. Each class also gets `smoothing` made-up
    anchors, which are wrong as often as all real ones are, evenly over the client's labels.
    With None, it is as many as explain the counts best: few where the noise has a pattern.
    """
    believed, classes = belief.argmax(axis=1)[anchors], belief.shape[1]
    labels, column = np.unique(given, return_inverse=True)
    counts = np.zeros((classes, len(labels)))
    np.add.at(counts, (believed, column[anchors]), 1)
    rate = (np.sum(believed != given[anchors]) + 0.1) / (len(believed) + 0.2)
    even = np.where(np.arange(classes)[:, None] == labels, 1 - rate, rate / max(len(labels) - 1, 1))
    if smoothing is None:
        smoothing = max(SMOOTHINGS, key=lambda many: log_chance(counts, many * _shares(even)))
    return _shares(counts + smoothing * even).T[column]


def log_chance(counts: Floats, made_up: Floats) -> float:
    """Give the Dirichlet-multinomial log-likelihood of the rows, but for a constant."""
    from scipy.special import gammaln  # slow to import

    cells = gammaln(counts + made_up) - gammaln(made_up)
    rows = gammaln((counts + made_up).sum(axis=1)) - gammaln(made_up.sum(axis=1))
    return float(cells.sum() - rows.sum())


def _shares(weights: Floats) -> Floats:
    weights = weights + _TINY
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
