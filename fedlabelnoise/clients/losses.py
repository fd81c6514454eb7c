"""Losses. Each is set up once for a client's step, and then applied batch by batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss

from fedlabelnoise.arrays import Floats, Ints
from fedlabelnoise.clients.client import Client
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.denoisers.cores import EPSILON


class Batch(NamedTuple):
    """B kept samples, passed through the model that is being trained."""

    logits: Tensor
    """(B, K)"""
    targets: Tensor
    """(B,) classes or (B, K) soft targets, from the verdict."""
    parameters: Mapping[str, Tensor]


class BatchLoss(NamedTuple):
    value: Tensor
    """The scalar to minimise: a mean over the samples that count."""
    keep: Tensor | None = None
    """(B,) marks those samples, if the loss sieves within the batch."""


Criterion = Callable[[Batch], BatchLoss]


class Loss(Protocol):
    """It may draw only from `client.rng`: torch's own generator is not seeded in a cohort."""

    def __call__(self, client: Client, verdict: Verdict) -> Criterion: ...


@dataclass(frozen=True)
class MeanOf:
    """A criterion that is a mean over samples. A cohort that shares one needs only one call."""

    each: Callable[[Tensor, Tensor], Tensor]
    """From logits and targets to (B,) losses."""
    shift: Tensor | None = field(default=None, compare=False)
    """(K,) is added to the logits first. Each client of a cohort may have its own."""

    def __call__(self, batch: Batch) -> BatchLoss:
        logits = batch.logits if self.shift is None else batch.logits + self.shift
        return BatchLoss(self.each(logits, batch.targets).mean())


_cross_entropy = MeanOf(partial(cross_entropy, reduction="none"))


@dataclass(frozen=True)
class CrossEntropy:
    """-log p_y, or its expectation under soft targets."""

    def __call__(self, client: Client, verdict: Verdict) -> Criterion:
        return _cross_entropy


@dataclass(frozen=True)
class LogitAdjusted:
    """Cross-entropy of softmax(z + log n), where n_c counts class c's kept targets + `unseen`.

    The client's mix of classes is then explained by n, and the model does not learn it.

    Paper: Menon et al., ICLR 2021, arXiv:2007.07314.
    """

    unseen: float = 1

    def __call__(self, client: Client, verdict: Verdict) -> Criterion:
        kept = verdict.labels[verdict.keep]
        counts = kept.sum(0) if kept.ndim == 2 else np.bincount(kept, minlength=client.task.classes)
        shift = client.network.tensor(np.log(counts + self.unseen).astype(np.float32))
        return MeanOf(_cross_entropy.each, shift)


@dataclass(frozen=True)
class SampleLoss:
    """A recipe's `loss`, from a function of (B, K) logits and the targets to (B,) losses.

    Each sample's loss may depend on that sample alone: one call can hold several clients' batches.
    """

    each: Callable[[Tensor, Tensor], Tensor]

    def __call__(self, client: Client, verdict: Verdict) -> Criterion:
        return MeanOf(self._checked)

    def _checked(self, logits: Tensor, targets: Tensor) -> Tensor:
        losses = self.each(logits, targets)
        if getattr(losses, "shape", None) != (len(logits),):
            raise ValueError("a SampleLoss must give one loss for each sample, not their mean")
        return losses


@dataclass(frozen=True)
class Proximal:
    """Cross-entropy + mu / 2 * |w - w_G|^2, with w_G a frozen copy of the G-model.

    Paper: Li et al., FedProx, arXiv:1812.06127.
    """

    mu: float

    def __call__(self, client: Client, verdict: Verdict) -> Criterion:
        anchor = {name: client.tensor(w) for name, w in client.weights.items()}

        def criterion(batch: Batch) -> BatchLoss:
            drift = sum((w - anchor[name]).square().sum() for name, w in batch.parameters.items())
            return BatchLoss(_cross_entropy(batch).value + self.mu / 2 * drift)

        return criterion


@dataclass(frozen=True)
class ConfidenceRegularised:
    """The loss of CORES, which rewards confidence so that wrong labels stand out.

        l_c = -log(p_c + 1e-8),   loss = (l_y - b * sum_c pi_c l_c) / (1 + b)

    pi holds the label frequencies among the kept samples. b rises linearly to `beta` over
    `ramp` rounds. With `sieve`, after the warm-up, only samples with l_y <= mean_c l_c count.

    Paper: Cheng et al., ICLR 2021, arXiv:2010.02347.
    Departures: the schedule follows the round; dividing the loss by 1 + b stands in for
    dividing the learning rate.
    """

    beta: float
    ramp: int
    sieve: bool = False

    def __call__(self, client: Client, verdict: Verdict) -> Criterion:
        beta = self.beta * min(1, client.round / max(self.ramp, 1))
        counts = np.bincount(verdict.suggested[verdict.keep], minlength=client.task.classes)
        prior = client.network.tensor((counts / max(counts.sum(), 1)).astype(np.float32))
        sieve = self.sieve and client.instruction.judge

        def criterion(batch: Batch) -> BatchLoss:
            by_class = -(batch.logits.softmax(dim=1) + EPSILON).log()
            own = nll_loss(-by_class, batch.targets, reduction="none")
            each = (own - beta * by_class @ prior) / (1 + beta)
            if not sieve:
                return BatchLoss(each.mean())
            keep = own <= by_class.mean(dim=1)
            return BatchLoss((each * keep).sum() / keep.sum().clamp(min=1), keep)

        return criterion


@dataclass(frozen=True)
class ForwardCorrection:
    """-log sum_i p_i T[i, y], with T estimated by each client from the G-model.

    Plain cross-entropy during the warm-up, when there is no model to estimate T from.

    Paper: Patrini et al., CVPR 2017, arXiv:1609.03683.
    """

    percentile: float = 97

    def __call__(self, client: Client, verdict: Verdict) -> Criterion:
        if not client.instruction.judge:
            return _cross_entropy
        estimate = estimate_transition(client.view.probs, client.partition.given, self.percentile)
        transition = client.network.tensor(estimate)

        def criterion(batch: Batch) -> BatchLoss:
            noisy = batch.logits.softmax(dim=1).clamp(min=1e-7) @ transition
            return BatchLoss(nll_loss(noisy.clamp(min=1e-7).log(), batch.targets))

        return criterion


def estimate_transition(probs: Floats, given: Ints, percentile: float) -> Floats:
    """Estimate T[i, j] = P(given j | true i) from anchor samples.

    Row i is the prediction for the sample with the largest p_i below that percentile of
    p_i, restricted to the labels that this client has. An absent class gets an identity row.
    """
    present = np.unique(given)
    transition = np.eye(probs.shape[1], dtype=np.float32)
    for label in present:
        column = probs[:, label]
        below = column < np.percentile(column, percentile, method="higher")
        anchor = probs[np.where(below, column, -1).argmax(), present] + EPSILON
        transition[label, present] = anchor / anchor.sum()
    return transition
