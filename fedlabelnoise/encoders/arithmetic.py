"""Where a frozen network computes, and in which precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from fedlabelnoise.config.keys import RunConfig


@dataclass(frozen=True)
class Arithmetic:
    device: str
    bfloat16: bool

    @classmethod
    def of(cls, config: RunConfig, may_round: bool = True) -> "Arithmetic":
        """Without `may_round`, bfloat16 is used only if the user asks for it."""
        device = "cuda" if config.device != "cpu" and torch.cuda.is_available() else "cpu"
        if config.encoder_precision == "auto":
            return cls(device, may_round and has_bfloat16(device))
        return cls(device, config.encoder_precision == "bfloat16")

    def applied(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16)


def has_bfloat16(device: str) -> bool:
    """Tell whether the hardware has its instructions. Emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()
