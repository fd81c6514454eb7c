"""The checkpoint file: nested dictionaries and lists of numbers, text and arrays."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fedlabelnoise.arrays import Snapshot, State
from fedlabelnoise.errors import InputError, check_format
from fedlabelnoise.files import write_atomically

FORMAT = 1
_KEY, _ARRAY = "fedlabelnoise", "$array"


def write(path: Path, snapshot: Snapshot) -> None:
    """Store the arrays as tensors, and the rest as JSON in the metadata, in one atomic step."""
    tensors: State = {}

    def set_aside(array: Any) -> dict[str, str]:
        tensors[name := str(len(tensors))] = np.asarray(array, order="C")
        return {_ARRAY: name}

    text = json.dumps({"format": FORMAT, **snapshot}, default=set_aside)
    write_atomically(path, save(tensors, {_KEY: text}))


def read(path: Path) -> Snapshot:
    try:
        with safe_open(path, framework="numpy") as file:

            def put_back(item: dict[str, Any]) -> Any:
                return file.get_tensor(item[_ARRAY]) if _ARRAY in item else item

            snapshot: Snapshot = json.loads(file.metadata()[_KEY], object_hook=put_back)
    except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The checkpoint {path} is damaged: {error}") from None
    check_format(snapshot["format"], FORMAT, path)
    return snapshot
