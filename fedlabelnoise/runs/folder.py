"""The run folder: where each file goes, and how it is written. See `docs/run-folder.md`."""

import csv
import io
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fedlabelnoise.config import RunConfig
from fedlabelnoise.data.types import Partition
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.errors import InputError, RunError
from fedlabelnoise.files import write_atomically

FORMAT = 1
LABEL_COLUMNS = ("id", "given", "suggested", "score", "flagged", "reviewed")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def rounds(self) -> Path:
        return self.path / "rounds.jsonl"

    @property
    def summary(self) -> Path:
        """Written last: a run is finished exactly when this exists."""
        return self.path / "summary.json"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def labels(self) -> Path:
        return self.path / "labels"

    @property
    def peers(self) -> Path:
        return self.path / "peers"

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def log(self) -> Path:
        return self.path / "engine.log"

    @property
    def error(self) -> Path:
        return self.path / "error.txt"

    def peer_model(self, peer: int) -> Path:
        return self.peers / f"{peer}.safetensors"

    def check_free(self) -> None:
        """Refuse a folder in which a run would replace anything."""
        ours = (self.config, self.rounds, self.summary, self.model, self.labels, self.peers)
        try:
            taken = [path for path in (*ours, self.state, self.error) if path.exists()]
            nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        except OSError as error:
            raise self._unusable(error) from None
        if taken:
            raise InputError(
                f"{self.path} already holds a run ({taken[0].name} is there), and a run is never "
                "overwritten. Choose another folder."
            )
        if not nearest.is_dir():
            raise InputError(f"Cannot use {self.path} as the run folder: {nearest} is a file.")

    def make(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unusable(error) from None

    def claim(self, config: RunConfig) -> None:
        """Write `config.yaml`. Of two runs that race for one folder, only one succeeds."""
        self.make()
        keys = config.as_keys() | {"out": ""}  # so that running this file makes a new folder
        try:
            with self.config.open("x", encoding="utf-8") as file:
                yaml.safe_dump(keys, file, sort_keys=False, allow_unicode=True)
        except OSError as error:
            self.check_free()
            raise self._unusable(error) from None

    def append_round(self, line: Mapping[str, Any]) -> None:
        try:
            with self.rounds.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line, allow_nan=False) + "\n")
        except OSError as error:
            raise RunError(f"Cannot write {self.rounds}: {error.strerror}.") from None

    def write_labels(
        self, client: int, partition: Partition, verdict: Verdict, names: Sequence[str]
    ) -> None:
        """Write a client's label list, most suspect first."""
        given, suggested, score = partition.given, verdict.suggested, verdict.score
        flagged = verdict.flagged(given).astype(int)
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(LABEL_COLUMNS)
        for i in np.lexsort((-flagged, -score.astype(np.float64))):
            labels = names[given[i]], names[suggested[i]]
            writer.writerow((partition.ids[i], *labels, f"{score[i]:.6f}", flagged[i], ""))
        write_atomically(self.labels / f"{client}.csv", text.getvalue().encode())

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomically(self.summary, json.dumps(summary, indent=2, allow_nan=False).encode())

    def read_summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = json.loads(self.summary.read_bytes())
        return summary

    def _unusable(self, error: OSError) -> InputError:
        return InputError(f"Cannot use {self.path} as the run folder: {error.strerror}.")


def choose(config: RunConfig) -> Path:
    """Return the free folder that `out` names or, if it is unset, a new one under `runs/`."""
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{config.method}-{secrets.token_hex(2)}"
    path = Path(config.out) if config.out else Path("runs", name).resolve()
    RunFolder(path).check_free()
    return path
