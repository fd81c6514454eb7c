"""P-models: what a client looks at its own samples through. None is ever sent."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, overload

import numpy as np

from fedlabelnoise.arrays import Floats, Weights
from fedlabelnoise.clients.client import Client
from fedlabelnoise.clients.losses import CrossEntropy, Loss
from fedlabelnoise.clients.sgd import Job
from fedlabelnoise.data.types import Task
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.errors import InputError
from fedlabelnoise.models.frozen import Extractor, load_extractor
from fedlabelnoise.models.inputs import batches
from fedlabelnoise.models.network import Network, Outputs

PRIVATE = "p-model"
"""The part of a client's state that holds its private model's weights."""

Look = dict[str, Any]
"""The fields of `Evidence` that a P-model fills in."""


def look_of(outputs: Outputs) -> Look:
    return {"features": outputs.features, "probs": outputs.probs}


class PModel:
    """Base of the P-models. Only `look` must be overridden."""

    gives: ClassVar[tuple[str, ...]] = ("features", "probs")
    follows_training: ClassVar[bool] = False
    """Whether its view changes while the G-model trains, so that `refilter` applies."""

    def check(self, task: Task) -> None:
        """Fetch what it needs, or raise an `InputError`, before any engine starts."""

    def lesson(self, client: Client, judge: Callable[[Look], Verdict]) -> Job | None:
        """Ask for its private model to be trained before it looks."""
        return None

    def look(self, client: Client) -> Look:
        raise NotImplementedError


class GlobalModel(PModel):
    """FedDual's Structure II: the G-model as received."""

    follows_training = True

    def look(self, client: Client) -> Look:
        return look_of(client.view)


@dataclass(frozen=True)
class _Private(PModel):
    """A model of the run's architecture that stays in the client's state between rounds."""

    loss: Loss = field(default_factory=CrossEntropy)

    def look(self, client: Client) -> Look:
        return look_of(client.outputs(client.state.get(PRIVATE, client.weights)))

    def _job(self, client: Client, weights: Weights, verdict: Verdict) -> Job:
        return Job(
            weights=weights,
            inputs=client.inputs,
            verdict=verdict,
            criterion=self.loss(client, verdict),
            rng=client.rng(PRIVATE),
        )


class Twin(_Private):
    """FedDual's Structure III: P trains on what G's verdict keeps, then G on what P's keeps.

    P starts as a copy of G, on the client's first round after the warm-up.
    """

    def lesson(self, client: Client, judge: Callable[[Look], Verdict]) -> Job | None:
        if not (client.instruction.train and client.instruction.judge):
            return None
        weights = client.state.get(PRIVATE, client.weights)
        return self._job(client, weights, judge(look_of(client.view)))


class LocalOnly(_Private):
    """The P-model of PKNN and PCORES: trained on the client's own data, it never sees G.

    A client that was never chosen trains one for the closing pass, as an untrained network
    would flag its labels at random.
    """

    def lesson(self, client: Client, judge: Callable[[Look], Verdict]) -> Job | None:
        weights = client.state.get(PRIVATE)
        if weights is None:
            weights = client.network.initial(client.rng("p-model weights"))
        elif not client.instruction.train:
            return None
        return self._job(client, weights, Verdict.keep_all(client.partition.given))


@dataclass(frozen=True)
class Frozen(PModel):
    """FedDual's Structure I: features of a pretrained network, computed once for a client.

    If that network is the run's frozen backbone, the inputs are its features already.
    """

    source: str
    size: int
    weights_dir: str = ""
    own_model: str = ""
    gives = ("features",)

    def check(self, task: Task) -> None:
        if task.backbone is None:
            self._load(task, "cpu")
        elif task.backbone.name != self.source:
            raise InputError(
                f"The inputs are the frozen features of {task.backbone.name}, so p-model must "
                "name that network too."
            )

    def look(self, client: Client) -> Look:
        if client.task.backbone:
            return {"features": client.partition.x[:]}
        return {"features": client.cached("frozen-features", lambda: self._features(client))}

    def _features(self, client: Client) -> Floats:
        task, network = client.task, client.network
        if network not in self._loaded:
            self._loaded[network] = self._load(task, str(network.device))
        extract = self._loaded[network]
        return np.concatenate([extract(x * task.std + task.mean) for x in batches(client.inputs)])

    def _load(self, task: Task, device: str) -> Extractor:
        where = self.weights_dir
        return load_extractor(self.source, self.size, task, device, where, self.own_model)

    @cached_property
    def _loaded(self) -> dict[Network, Extractor]:
        """One for each host, as hosts may be threads."""
        return {}


class OtherModels(PModel):
    """DFLMV's voters: the models that other clients trained, when the plan names any."""

    gives = ("voters",)

    def look(self, client: Client) -> Look:
        return {"voters": _Predictions(client)}


@dataclass(frozen=True)
class _Predictions(Sequence[Floats]):
    """Each voter's probabilities, computed when read, so that memory does not grow with them."""

    client: Client

    def __len__(self) -> int:
        return len(self.client.voters)

    def __iter__(self) -> Iterator[Floats]:
        return self.client.probabilities(self.client.voters)

    @overload
    def __getitem__(self, index: int) -> Floats: ...
    @overload
    def __getitem__(self, index: slice) -> list[Floats]: ...
    def __getitem__(self, index: int | slice) -> Floats | list[Floats]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return self.client.outputs(self.client.voters[index]).probs
