"""One architecture on one device, through which any number of weight sets pass."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fedlabelnoise.arrays import Floats, Weights
from fedlabelnoise.errors import InputError, unknown
from fedlabelnoise.models.architectures import ARCHITECTURES, Shape


@dataclass(frozen=True)
class Outputs:
    """A model's view of N samples: (N, D) features and (N, K) probabilities."""

    features: Floats
    probs: Floats


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Draw torch's randomness from `rng`, and leave the caller's torch streams as they were."""
    seed = int(rng.integers(2**63))
    on_gpu = device.type == "cuda"
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if on_gpu else [], device_type="cuda"))
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
        yield


def batches(inputs: Tensor) -> tuple[Tensor, ...]:
    """Cut samples up for inference. A CPU is fastest while a batch's activations fit its cache."""
    return torch.split(inputs, 512 if inputs.is_cuda else 64)


def weights_of(module: nn.Module) -> Weights:
    """Copy a module's parameters and buffers to C-ordered arrays in main memory."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_into(module: nn.Module, weights: Weights) -> nn.Module:
    """Overwrite a module's parameters and buffers."""
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return module


class Network:
    """Builds, initialises and applies an architecture.

    Clients are only arrays in main memory. They take turns in the two modules here, one
    for training and one for looking, so an idle client holds nothing on the device.
    """

    def __init__(self, name: str, shape: Shape, classes: int, device: str = "cpu") -> None:
        if name not in ARCHITECTURES:
            raise unknown("model", name, ARCHITECTURES)
        self.name, self.shape, self.classes = name, shape, classes
        self.device = torch.device(device)
        self._viewer = self._place(self._build(np.random.default_rng(0))).eval()
        self._learner: nn.Module | None = None
        self.template = weights_of(self._viewer)
        """Weights of the right names, shapes and types, to check received ones against."""
        self.buffers = frozenset(name for name, _ in self._viewer.named_buffers())

    def initial(self, rng: np.random.Generator) -> Weights:
        """Draw fresh weights, the same on every device."""
        return weights_of(self._build(rng))

    def tensor(self, inputs: Floats) -> Tensor:
        """Move standardised samples to the device."""
        return torch.from_numpy(inputs).to(self.device)

    def learner(self, weights: Weights) -> nn.Module:
        """Lend the training module, holding `weights`, until the next call."""
        if self._learner is None:
            self._learner = self._place(self._build(np.random.default_rng(0)))
        return load_into(self._learner, weights).train()

    @torch.no_grad()
    def outputs(self, weights: Weights, inputs: Tensor) -> Outputs:
        """Get features (the last linear layer's input) and probabilities in one pass."""
        module = load_into(self._viewer, weights)
        head = [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]
        features: list[Tensor] = []
        with head.register_forward_pre_hook(lambda _, args: features.append(args[0])):
            logits = torch.cat([module(batch) for batch in batches(inputs)])
        return Outputs(torch.cat(features).cpu().numpy(), logits.softmax(dim=1).cpu().numpy())

    def _build(self, rng: np.random.Generator) -> nn.Module:
        try:
            with seeded(rng, torch.device("cpu")):
                return ARCHITECTURES[self.name](self.shape, self.classes)
        except RuntimeError as error:
            size = "x".join(map(str, self.shape))
            raise InputError(
                f"model={self.name} cannot take inputs of {size}; model=mlp can. ({error})"
            ) from None

    def _place(self, module: nn.Module) -> nn.Module:
        """Move to the device, channels last: the layout that its convolutions are fastest in."""
        placed: nn.Module = module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return placed
