"""One architecture on one device, through which any number of weight sets pass."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from threading import RLock

import numpy as np
import torch
from torch import Tensor, nn

from fedlabelnoise.arrays import Array, Floats, Weights, size_in_bytes
from fedlabelnoise.data.types import Task
from fedlabelnoise.errors import InputError, describe
from fedlabelnoise.models.architectures import ARCHITECTURES, Shape
from fedlabelnoise.models.choice import builder, is_timm
from fedlabelnoise.models.inputs import Inputs, batches
from fedlabelnoise.models.pair import Pair, first_of
from fedlabelnoise.models.probing import saved_bytes, stacking_layout
from fedlabelnoise.models.stacking import Stack

_GLOBAL_GENERATOR = RLock()
"""Torch has one generator for all threads."""


@dataclass(frozen=True)
class Outputs:
    """A model's view of N samples: (N, D) features and (N, K) probabilities."""

    features: Floats
    probs: Floats


def choose_device(asked: str, has_gpu: bool) -> str:
    if asked == "cuda" and not has_gpu:
        raise InputError("device=cuda, but torch sees no GPU. Use device=auto or device=cpu.")
    return asked if asked != "auto" else "cuda" if has_gpu else "cpu"


def torch_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def repeatable(device: torch.device) -> AbstractContextManager[object]:
    """Keep cuDNN to the algorithms that give the same bits each time."""
    if device.type == "cuda":
        return torch.backends.cudnn.flags(enabled=True, deterministic=True)
    return nullcontext()


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Draw torch's randomness from `rng`, and leave the caller's torch streams as they were."""
    seed, gpus = torch_seed(rng), [device] if device.type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(gpus, device_type="cuda"), repeatable(device):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def weights_of(module: nn.Module) -> Weights:
    """Copy a module's parameters and buffers to C-ordered arrays in main memory."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_into(module: nn.Module, weights: Weights) -> nn.Module:
    """Overwrite a module's parameters and buffers."""
    writable = {name: np.require(array, requirements="W") for name, array in weights.items()}
    module.load_state_dict({name: torch.from_numpy(array) for name, array in writable.items()})
    return module


class Network:
    """Builds, initialises and applies an architecture.

    Clients are only arrays in main memory. They take turns in the modules here, for
    training and for looking, so an idle client holds nothing on the device.
    """

    def __init__(
        self,
        name: str,
        shape: Shape,
        classes: int,
        device: str = "cpu",
        weights_dir: str = "",
        paired: bool = False,
    ) -> None:
        self.name, self.shape, self.classes, self.paired = name, shape, classes, paired
        self._weights_dir = weights_dir
        self.device = torch.device(device)
        self._viewer = self._place(self._build(np.random.default_rng(0))).eval()
        self._learner: nn.Module | None = None
        self._stack: Stack | None = None
        self.template = weights_of(self._viewer)
        """Weights of the right names, shapes and types, to check received ones against."""
        self.buffers = frozenset(name for name, _ in self._viewer.named_buffers())

    def initial(self, rng: np.random.Generator) -> Weights:
        """Draw fresh weights, the same on every device. A timm network's are pretrained."""
        return weights_of(self._build(rng, pretrained=True))

    def tensor(self, array: Array) -> Tensor:
        """Copy an array to the device."""
        return torch.tensor(array, device=self.device)

    def saved(self, task: Task, weights: Weights) -> bytes:
        """Give a model's file, which holds one network."""
        from fedlabelnoise.models.files import SavedModel  # training needs only torch and NumPy

        return SavedModel(self.name, task, first_of(weights) if self.paired else weights).to_bytes()

    def learner(self, weights: Weights) -> nn.Module:
        """Lend the training module, holding `weights`, until the next call."""
        if self._learner is None:
            self._learner = self._place(self._build(np.random.default_rng(0)))
        return load_into(self._learner, weights).train()

    def stack(self) -> Stack | None:
        """Lend the stack until the next call; None if this architecture cannot be stacked."""
        if self._stack is None and (layout := self.stacking_layout):
            self._stack = Stack(self._viewer, layout)
        return self._stack

    @cached_property
    def stacking_layout(self) -> torch.memory_format | None:
        module = self._build(rng := np.random.default_rng(0))
        with seeded(rng, torch.device("cpu")):
            return None if self.paired else stacking_layout(module, self.shape)

    def training_bytes(self, batch_size: int) -> int:
        """Estimate one client's step: weights, gradients, momentum and a batch's activations."""
        module = self._build(rng := np.random.default_rng(0))
        with seeded(rng, torch.device("cpu")):
            sample = saved_bytes(module, self.shape) * (1 + self.paired)
        return 3 * size_in_bytes(self.template) + batch_size * sample

    def probabilities(
        self, models: Sequence[Weights], inputs: Inputs, together: int
    ) -> Iterator[Floats]:
        """Give many models' probabilities, applying up to `together` of them as one stack."""
        for start in range(0, len(models), together):
            group = models[start : start + together]
            if len(group) > 1 and (stack := self.stack()):
                with torch.no_grad():
                    stack.load(group)
                    logits = [stack(stack.pack([batch] * len(group))) for batch in batches(inputs)]
                yield from torch.cat(logits).transpose(0, 1).softmax(dim=2).cpu().numpy()
            else:
                yield from (self.outputs(weights, inputs).probs for weights in group)

    @torch.no_grad()
    def outputs(self, weights: Weights, inputs: Inputs) -> Outputs:
        """Get features and probabilities in one pass.

        The features are the input of the linear layer that gives the logits, else the logits.
        """
        module, features, logits = load_into(self._viewer, weights), [], []
        heads = [m for m in module.modules() if getattr(m, "out_features", 0) == self.classes]
        seen: list[Tensor] = []
        with ExitStack() as hooks:
            for head in heads:
                hooks.enter_context(head.register_forward_pre_hook(lambda _, a: seen.append(a[0])))
            for batch in batches(inputs):
                logits.append(module(batch))
                features.append((seen[-1] if seen else logits[-1]).reshape(len(batch), -1))
                seen.clear()
        probs = torch.cat(logits).softmax(dim=1)
        return Outputs(torch.cat(features).cpu().numpy(), probs.cpu().numpy())

    def _build(self, rng: np.random.Generator, pretrained: bool = False) -> nn.Module:
        """Build the network, and pass two samples through it, which also sizes lazy layers."""
        build = builder(self.name, self._weights_dir, pretrained)
        try:
            with seeded(rng, torch.device("cpu")), torch.no_grad():
                modules = [build(self.shape, self.classes) for _ in range(1 + self.paired)]
                for module in modules:
                    shape = tuple(module.eval()(torch.zeros(2, *self.shape)).shape)
        except InputError:
            raise
        except Exception as error:
            size = "x".join(map(str, self.shape))
            raise InputError(
                f"model={self.name} cannot take inputs of {size}; model=mlp can. "
                f"({describe(error)})"
            ) from error
        if shape != (2, self.classes):
            raise InputError(
                f"model={self.name} must give {self.classes} logits for each sample, but for 2 "
                f"samples it gives the shape {shape}."
            )
        return Pair(*modules).eval() if self.paired else module

    def _place(self, module: nn.Module) -> nn.Module:
        """Move to the device, channels last: the layout that its convolutions are fastest in."""
        if self.name in ARCHITECTURES or is_timm(self.name):  # a user's may need `view` to work
            module.to(memory_format=torch.channels_last)
        return module.to(self.device)
