"""Name files safely, and write them so that a reader sees all of one or none of it."""

import csv
import hashlib
import io
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fedlabelnoise.errors import RunError

_UNSAFE = re.compile(r"[^\w .-]|^[. -]|[. ]$|^(?i:(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))).")
_LONGEST_NAME = 120


def file_name(text: str) -> str:
    """Turn any name into that of one file on any system: `A/B` becomes `A%2FB`."""
    name = _UNSAFE.sub(lambda match: "".join(f"%{b:02X}" for b in match[0].encode()), text)
    if len(name.encode()) > _LONGEST_NAME:
        return f"{name[:24]}~{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return name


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


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    content = text.getvalue()
    # Without the byte-order mark Excel garbles accents.
    write_atomically(path, content.encode("ascii" if content.isascii() else "utf-8-sig"))


def remove_partial_writes(folder: Path) -> None:
    """Clear away what killed processes had half written below `folder`."""
    for partial in folder.rglob(".*.[0-9]*.partial"):
        partial.unlink()
