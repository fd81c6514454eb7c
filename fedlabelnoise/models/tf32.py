"""Pass a program's choice for or against TF32 on to the processes that it starts."""

import sys


def environment() -> dict[str, str]:
    """Spell torch's setting in the variables that torch and NVIDIA's libraries read.

    Unless told otherwise, torch uses TF32 in convolutions and not in matrix products. No variable
    turns it off for convolutions alone, so that choice turns it off for both.
    """
    if (torch := sys.modules.get("torch")) is None:  # then nothing has been set
        return {}
    if torch.backends.cudnn.conv.fp32_precision != "tf32":
        return {"NVIDIA_TF32_OVERRIDE": "0"}
    if torch.backends.cuda.matmul.fp32_precision == "tf32":
        return {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    return {}
