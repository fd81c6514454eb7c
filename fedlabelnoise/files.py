"""Write a file so that a reader sees either all of it or none of it."""

import os
from contextlib import suppress
from pathlib import Path

from fedlabelnoise.errors import RunError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, creating its folder. If that fails, an earlier version stays whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None


def remove_partial_writes(folder: Path) -> None:
    """Clear away what killed processes had half written below `folder`."""
    for partial in folder.rglob(".*.[0-9]*.partial"):
        partial.unlink()
