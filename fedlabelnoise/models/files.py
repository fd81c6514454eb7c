"""`model.safetensors`: a `state_dict`, with what is needed to apply it in its metadata."""

import json
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fedlabelnoise.arrays import Weights
from fedlabelnoise.data.schema import ADDED, Column, described
from fedlabelnoise.data.types import Task
from fedlabelnoise.errors import InputError, check_format

FORMAT = 2
"""A model that format 1 can describe is saved as that, so that earlier versions open it too."""
_KEY = "fedlabelnoise"
_FIRST_COLUMN_TYPES = ("number", "category", "ignore")


@dataclass(frozen=True)
class SavedModel:
    """Weights, with their architecture's name and the task that they were trained on."""

    architecture: str
    task: Task
    weights: Weights

    def to_bytes(self) -> bytes:
        version = FORMAT if _is_newer(self.task) else 1
        about = {"format": version, "architecture": self.architecture, "task": described(self.task)}
        return save(self.weights, metadata={_KEY: json.dumps(about)})


def _is_newer(value: Any) -> bool:
    """Tell whether a task, or a part of it, uses anything that format 1 lacks."""
    if isinstance(value, dict):
        return any(map(_is_newer, value.values()))
    if isinstance(value, Column) and value.type not in _FIRST_COLUMN_TYPES:
        return True
    if not is_dataclass(value):
        return False
    parts = [(field, getattr(value, field.name)) for field in fields(value)]
    added = any(field.metadata == ADDED and part != field.default for field, part in parts)
    return added or any(_is_newer(part) for _, part in parts)


def read_model(path: Path) -> SavedModel | None:
    """Open a model that a run saved. Return None for anyone else's safetensors file."""
    try:
        with safe_open(path, framework="numpy") as file:
            if _KEY not in (metadata := file.metadata() or {}):
                return None
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read {path} as a safetensors file: {error}") from None
    about = json.loads(metadata[_KEY])
    if "architecture" not in about:
        raise InputError(f"{path} is a run's inner state, not a model. Use its model.safetensors.")
    check_format(about["format"], FORMAT, path)
    return SavedModel(
        about["architecture"], TypeAdapter(Task).validate_python(about["task"]), weights
    )
