"""A site's own record of everything that has left it. It is also the memory of its limits."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fedlabelnoise.hosts.reply import Reply

FORMAT = 2
"""Lines of format 1 have no `arrays`, and none of the details."""

Line = dict[str, Any]


@dataclass(frozen=True)
class SentLog:
    """`sent.jsonl`: a line for each reply, on disk before the reply leaves.

    `docs/reference/site.md` explains its fields.
    """

    path: Path

    def add(self, run_id: str, round: int, reply: Reply, details: Mapping[str, Any]) -> None:
        models = reply.update.models.values()
        line = {
            "format": FORMAT,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "run": run_id,
            "round": round,
            "fields": reply.as_json(),
            "tensors": {name: list(a.shape) for model in models for name, a in model.items()},
            "arrays": {name: list(a.shape) for name, a in reply.update.arrays.items()},
            "trained": False,
            **details,
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab+") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read(1) not in (b"", b"\n"):  # a crash cut the last line short
                file.write(b"\n")
            file.write(json.dumps(line).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def releases(self, run_id: str) -> int:
        """Count a run's trained models, those that came late or were sent twice included."""
        return sum(_is_release(line) for line in self._containing(run_id))

    def having(self, detail: str) -> list[Line]:
        """Read the lines of all runs that have this detail."""
        lines = []
        for text in self._containing(f'"{detail}"'):
            try:
                lines.append(json.loads(text))
            except ValueError:  # cut short by a crash, so its reply never left
                continue
        return [line for line in lines if detail in line]

    def _containing(self, text: str) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from (line for line in file if text.encode() in line)


def _is_release(line: bytes) -> bool:
    try:
        return bool(json.loads(line)["trained"])
    except ValueError:  # cut short by a crash: count it, to be safe
        return True
