"""Frozen feature extractors: a pretrained timm network, or a model from an earlier run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fedlabelnoise.arrays import Floats
from fedlabelnoise.data.types import Task
from fedlabelnoise.errors import InputError, describe
from fedlabelnoise.models.network import Network, batches

Extractor = Callable[[Tensor], Floats]
"""From (N, C, H, W) pixels in [0, 1] to (N, D) features."""


def is_file(source: str) -> bool:
    """Tell a weights file from a timm name."""
    return Path(source).suffix in {".safetensors", ".pt", ".pth", ".bin", ".ckpt"}


def load_extractor(source: str, size: int, task: Task, device: str) -> Extractor:
    """Load `source`: a timm name, a run's model, or timm weights named after their network.

    A timm network sees images resized to `size` pixels, unless its input size is fixed.
    """
    if not is_file(source):
        return _from_timm(source, size, device)
    from fedlabelnoise.models.files import read_model

    path = Path(source)
    if path.suffix != ".safetensors":
        raise InputError(f"p-model {path} is a pickle, which could run code. Use .safetensors.")
    saved = read_model(path)
    if saved is None:
        return _from_timm(path.stem, size, device, pretrained_cfg_overlay={"file": source})
    theirs = saved.task
    if theirs.shape[0] != task.shape[0]:
        raise InputError(
            f"p-model {path} takes {theirs.shape[0]} channels; the data has {task.shape[0]}."
        )
    network = Network(saved.architecture, theirs.shape, theirs.classes, device)

    def extract(pixels: Tensor) -> Floats:
        inputs = (_resized(pixels, theirs.shape[1:]) - theirs.mean) / theirs.std
        return network.outputs(saved.weights, inputs).features

    return extract


def _from_timm(name: str, size: int, device: str, **options: Any) -> Extractor:
    try:
        import timm
    except ImportError:
        raise InputError(
            f"p-model={name} needs timm. Install it with `pip install timm`."
        ) from None
    try:
        with torch.random.fork_rng(devices=[]):
            model: Any = timm.create_model(name, pretrained=True, num_classes=0, **options)
    except Exception as error:  # timm and the hub client raise many unrelated types
        raise InputError(
            f"Cannot load p-model {name!r}: {describe(error)}. Give a timm name (its weights are "
            "downloaded once), a run's model.safetensors, or a file named after its timm "
            "network, such as resnet18.a1_in1k.safetensors."
        ) from None
    model = model.eval().to(device, memory_format=torch.channels_last)
    about = model.pretrained_cfg
    sides = about["input_size"][1:] if about.get("fixed_input_size") else (size, size)
    mean, std = (torch.tensor(about[key], device=device).view(-1, 1, 1) for key in ("mean", "std"))

    @torch.no_grad()
    def extract(pixels: Tensor) -> Floats:
        # Subtracting three means also turns a grey image into three channels.
        features = [model((_resized(batch, sides) - mean) / std) for batch in batches(pixels)]
        return torch.cat(features).cpu().numpy()

    return extract


def _resized(pixels: Tensor, sides: tuple[int, ...]) -> Tensor:
    return interpolate(pixels, size=tuple(sides), mode="bilinear", antialias=True)
