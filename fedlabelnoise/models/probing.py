"""Find out by trial whether a network can be stacked, and how much memory it trains in."""

import copy
import math

import torch
from torch import Tensor, nn

from fedlabelnoise.models.architectures import Shape
from fedlabelnoise.models.calling import Calling
from fedlabelnoise.models.stacking import Stack
from fedlabelnoise.models.trials import made_up

_SIZES = (5, 4)
_TOLERANCE = 1e-3


def stacking_layout(module: nn.Module, shape: Shape) -> torch.memory_format | None:
    """Give the fastest layout in which a stack equals its networks, if there is one.

    It does not if the network joins or mixes channels by itself, has weights in other layers
    than `stacking` knows, or draws random numbers outside a dropout layer. This uses torch's
    global generator.
    """
    for layout in (torch.channels_last, torch.contiguous_format):
        try:
            if _agrees(module, shape, layout):
                return layout
        except Exception:  # a network may fail on a stack's shapes in any way
            continue
    return None


@torch.no_grad()
def _agrees(module: nn.Module, shape: Shape, layout: torch.memory_format) -> bool:
    stack, members = Stack(module, layout), [copy.deepcopy(module) for _ in _SIZES]
    for parameter in (p for member in members for p in member.parameters()):
        parameter.add_(torch.randn_like(parameter), alpha=0.3 / math.sqrt(parameter[0].numel()))
    batches, seeds = [torch.randn(size, *shape) for size in _SIZES], range(len(_SIZES))
    for training in (False, True):
        models = [{k: v.numpy() for k, v in member.state_dict().items()} for member in members]
        stack.load(models, seeds if training else ())
        rng_state = torch.get_rng_state()
        together = stack(stack.pack(batches)).unbind(1)
        if not rng_state.equal(torch.get_rng_state()):
            return False
        stack.load(models, seeds if training else ())
        beside_another = stack(stack.pack([batches[0], 100 * batches[1]]))[:, 0]
        if not beside_another.equal(together[0]):  # however little, it would leak between clients
            return False
        for seed, member, batch, logits in zip(seeds, members, batches, together, strict=True):
            torch.default_generator.manual_seed(seed)
            alone = member.train(training)(batch)
            if not (logits[: len(batch)] - alone).abs().max() <= _TOLERANCE * alone.std():
                return False
    return True


def saved_bytes(module: nn.Module, shape: Shape, calling: Calling) -> int:
    """Count what autograd keeps of one sample's way through `module`, beside the weights."""

    def saved(samples: int) -> int:
        sizes: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda t: t):
            calling(module, made_up(samples, shape, calling))
        return sum(sizes.values())

    return saved(3) - saved(2)
