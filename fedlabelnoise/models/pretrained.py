"""timm's pretrained networks, from the model hub or from a folder of staged weights."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from fedlabelnoise.errors import InputError, describe, unknown
from fedlabelnoise.models.architectures import ARCHITECTURES


class TimmNetwork(nn.Module):
    """Takes pixels from 0 to 1, grey or RGB, and scales them as the network was trained."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, classes: int, weights_dir: str = "", pretrained: bool = True
    ) -> None:
        """With no `classes` it gives features."""
        super().__init__()
        self.timm = _create(name, weights_dir, pretrained, num_classes=classes)
        about = self.timm.pretrained_cfg
        self.fixed_size = about["input_size"][1:] if about.get("fixed_input_size") else None
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(about[key]).view(-1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = resized(pixels, self.fixed_size or pixels.shape[2:])
        # Subtracting three means also turns a grey image into three channels.
        result: Tensor = self.timm((pixels - self.mean) / self.std)
        return result


def resized(pixels: Tensor, sides: tuple[int, ...]) -> Tensor:
    if tuple(sides) == pixels.shape[2:]:
        return pixels
    return interpolate(pixels, size=tuple(sides), mode="bilinear", antialias=True)


def staged_file(name: str, weights_dir: str) -> Path:
    return Path(weights_dir, f"{name}.safetensors")


def weights_for_staging(name: str, weights_dir: str) -> bytes:
    """Give the content of a network's staged file."""
    from safetensors.torch import save

    return save(_create(name, weights_dir, pretrained=True).state_dict())


def _create(name: str, weights_dir: str, pretrained: bool, **options: Any) -> Any:
    try:
        import timm
    except ImportError:
        raise InputError(
            f"{name} is none of the built-in models ({', '.join(ARCHITECTURES)}). To load it "
            "from timm, install that with `pip install timm`."
        ) from None
    if not timm.is_model(name):
        raise unknown("model", name, [*ARCHITECTURES, *timm.list_models()], listed=ARCHITECTURES)
    if pretrained and weights_dir:
        if not (file := staged_file(name, weights_dir)).is_file():
            raise InputError(f"weights-dir {weights_dir} does not hold {file.name}.")
        options["pretrained_cfg_overlay"] = {"file": str(file)}
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # timm and the hub client raise many unrelated types
        raise InputError(
            f"Cannot load {name}: {describe(error)}. Its weights are downloaded once. Without "
            f"a connection, put {name}.safetensors into a folder and set weights-dir to it."
        ) from None
