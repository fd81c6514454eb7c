"""Load a function that a key names as `file.py:function` or `package.module:function`."""

import importlib
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from fedlabelnoise.errors import InputError, describe


def is_function(value: str) -> bool:
    return ":" in value


def source_file(value: str) -> Path | None:
    """Give the file, if it is named as one."""
    place = value.rpartition(":")[0]
    return Path(place) if place.endswith(".py") else None


def load(key: str, value: str) -> Callable[..., Any]:
    place, _, function = value.rpartition(":")
    try:
        if file := source_file(value):
            names = _run_file(file, file.read_bytes())
        else:
            names = vars(importlib.import_module(place))
    except Exception as error:
        raise InputError(f"Cannot load {key}={value}: {describe(error)}") from error
    if not callable(found := names.get(function)):
        raise InputError(f"Cannot load {key}={value}: {place} has no function {function!r}.")
    return found


@cache
def _run_file(file: Path, content: bytes) -> dict[str, object]:
    """Run a file once for each content that it has."""
    return runpy.run_path(str(file))
