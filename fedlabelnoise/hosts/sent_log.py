"""A site's own record of everything that has left it."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fedlabelnoise.hosts.reply import Reply

FORMAT = 2
"""Lines of format 1 have no `arrays`."""


@dataclass(frozen=True)
class SentLog:
    """`sent.jsonl`: a line for each reply, on disk before the reply leaves."""

    path: Path

    def add(self, run_id: str, round: int, reply: Reply) -> None:
        models = reply.update.models.values()
        line = {
            "format": FORMAT,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "run": run_id,
            "round": round,
            "fields": reply.as_json(),
            "tensors": {name: list(a.shape) for model in models for name, a in model.items()},
            "arrays": {name: list(a.shape) for name, a in reply.update.arrays.items()},
            "trained": bool(reply.update.models and reply.update.kept),
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def releases(self, run_id: str) -> int:
        """Count a run's trained models, those that came late or were sent twice included."""
        if not self.path.exists():
            return 0
        with self.path.open("rb") as file:
            return sum(_is_release(line) for line in file if run_id.encode() in line)


def _is_release(line: bytes) -> bool:
    try:
        return bool(json.loads(line)["trained"])
    except ValueError:  # cut short by a crash: count it, to be safe
        return True
