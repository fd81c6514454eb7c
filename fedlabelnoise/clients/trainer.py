"""Trainers: from a list of jobs to their trained models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.sgd import sgd

from fedlabelnoise.arrays import Weights
from fedlabelnoise.clients.losses import Batch, Criterion
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.models.inputs import Inputs
from fedlabelnoise.models.network import Network, seeded, weights_of


@dataclass(frozen=True, kw_only=True)
class Job:
    """Train one model on one client's samples."""

    weights: Weights
    inputs: Inputs
    verdict: Verdict
    criterion: Criterion
    rng: np.random.Generator
    """Gives the order of samples, and dropout."""
    rejudge: Callable[[Weights], Verdict] | None = None
    """A new verdict from the weights so far, if the filter follows the training."""


@dataclass(frozen=True)
class Trained:
    weights: Weights
    kept: int
    """Samples trained on in the last epoch."""
    loss: float | None
    """The mean over all samples trained on, in all epochs; None if there were none."""
    peak_logit: float
    """The largest absolute logit on the way."""


class Trainer(Protocol):
    @property
    def cohort_size(self) -> int:
        """How many clients' jobs it wants at a time."""

    def __call__(self, jobs: Sequence[Job]) -> list[Trained]: ...


@dataclass(frozen=True, kw_only=True)
class OneByOne:
    """Plain SGD, a job at a time.

    As in FedDual's Algorithm 1, the whole partition is cut into batches and the verdict
    then thins each batch, so filtering does not lower the number of steps.
    """

    network: Network
    epochs: int = 1
    batch_size: int = 32
    lr: float = 0.01
    momentum: float = 0.0
    weight_decay: float = 0.0
    refilter: Literal["round", "epoch", "batch"] = "round"
    cohort_size: int = 1

    def __call__(self, jobs: Sequence[Job]) -> list[Trained]:
        return [self._train(job) for job in jobs]

    def _train(self, job: Job) -> Trained:
        module, device = self.network.learner(job.weights), self.network.device
        parameters = dict(module.named_parameters())
        norms = [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]
        velocity: dict[str, Tensor] = {}
        verdict, targets = job.verdict, self._targets(job.verdict)
        total, seen, kept, peak = torch.zeros(4, dtype=torch.float64, device=device)
        with seeded(job.rng, device):
            for epoch in range(self.epochs):
                order = job.rng.permutation(len(job.inputs))
                kept.zero_()
                for start in range(0, len(order), self.batch_size):
                    if job.rejudge and self._judges_again(epoch, start):
                        verdict = job.rejudge(weights_of(module))
                        targets = self._targets(verdict)
                    chosen = order[start : start + self.batch_size]
                    rows = torch.from_numpy(chosen[verdict.keep[chosen]]).to(device)
                    if not len(rows):
                        continue
                    for layer in norms:  # one sample has no batch statistics
                        layer.training = len(rows) > 1
                    logits = module(job.inputs[rows])
                    peak = peak.maximum(logits.detach().abs().max())
                    loss = job.criterion(Batch(logits, targets[rows], parameters))
                    count = len(rows) if loss.keep is None else int(loss.keep.sum())
                    if count:
                        self._descend(loss.value, parameters, velocity)
                        total += loss.value.detach() * count
                        seen += count
                        kept += count
        mean = float(total / seen) if seen else None
        return Trained(weights_of(module), int(kept), mean, float(peak))

    def _judges_again(self, epoch: int, start: int) -> bool:
        if self.refilter == "batch":
            return epoch > 0 or start > 0
        return self.refilter == "epoch" and epoch > 0 and start == 0

    def _targets(self, verdict: Verdict) -> Tensor:
        kind = torch.int64 if verdict.labels.ndim == 1 else torch.float32
        return torch.tensor(verdict.labels, dtype=kind, device=self.network.device)

    def _descend(
        self, loss: Tensor, parameters: dict[str, nn.Parameter], velocity: dict[str, Tensor]
    ) -> None:
        """Take one step of `torch.optim.SGD`, in its functional form.

        The class would import torch's compiler: seconds and memory in every host.
        """
        for parameter in parameters.values():
            parameter.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        grads = {name: p.grad for name, p in parameters.items() if p.grad is not None}
        if self.momentum:
            for name in grads.keys() - velocity.keys():
                velocity[name] = torch.zeros_like(parameters[name])
        with torch.no_grad():
            sgd(
                [parameters[name] for name in grads],
                list(grads.values()),
                [velocity.get(name) for name in grads],
                fused=True,
                weight_decay=self.weight_decay,
                momentum=self.momentum,
                lr=self.lr,
                dampening=0.0,
                nesterov=False,
                maximize=False,
            )
