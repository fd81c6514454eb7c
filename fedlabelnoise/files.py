"""Name files safely, and write them so that a reader sees all of one or none of it."""

import csv
import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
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


def write_atomically(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Replace `path`, creating its folder. If that fails, an earlier version stays whole.

    With `durable` that also holds after a power cut, as the content is on the disk before it
    takes the name. That can cost milliseconds, so it is for files that cannot be made again.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
        if durable:
            _sync_folder(path.parent)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None


def _sync_folder(folder: Path) -> None:
    """Put a new name on the disk, where the system can: Windows and some network drives cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    content = text.getvalue()
    # Without the byte-order mark Excel garbles accents.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def write_csv(path: Path, rows: Iterable[Iterable[object]], *, durable: bool = False) -> None:
    write_atomically(path, csv_bytes(rows), durable=durable)


def csv_lines(path: Path) -> Iterator[list[str]]:
    """Read back what `write_csv` wrote, even if a user has since saved it in another encoding."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        yield from csv.reader(file)


def remove_partial_writes(folder: Path) -> None:
    """Clear away what killed processes had half written below `folder`."""
    for partial in folder.rglob(".*.[0-9]*.partial"):
        partial.unlink()
