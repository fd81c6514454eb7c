"""A finished run, as Python sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class RunResult:
    """A finished run."""

    folder: Path
    summary: Mapping[str, Any] = field(repr=False)
    """The content of `summary.json`."""
