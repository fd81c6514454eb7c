"""Where bfloat16 is used without being asked for."""

import math

import torch

from fedlabelnoise.models.architectures import Shape

_WIDE_NETWORKS = ("resnet18", "resnet50")
_LEAST_PIXELS = 16 * 32 * 32
"""In a batch. With fewer, converting the weights in each step weighs too much."""


def has_bfloat16(device: str) -> bool:
    """Tell whether the hardware has its instructions. Emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def cpu_trains_in_bfloat16(network: str, shape: Shape, batch_size: int) -> bool:
    """Take it only for ResNets, whose steps are nearly all wide convolutions.

    For those Intel reports faster training at the same accuracy. A small network's step is mostly
    overhead, to which the conversions add. We have not timed this rule on such a CPU.
    """
    is_heavy = network in _WIDE_NETWORKS and batch_size * math.prod(shape[1:]) >= _LEAST_PIXELS
    return is_heavy and has_bfloat16("cpu")
