"""Run an experiment from Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from fedlabelnoise.config import spell
from fedlabelnoise.engines import inline
from fedlabelnoise.engines.flower import launcher
from fedlabelnoise.errors import InputError
from fedlabelnoise.runs.experiment import prepare
from fedlabelnoise.runs.folder import RunFolder
from fedlabelnoise.runs.progress import progress_bar
from fedlabelnoise.runs.settings import read_yaml


@dataclass(frozen=True)
class RunResult:
    """A finished run."""

    folder: Path
    summary: Mapping[str, Any] = field(repr=False)
    """The content of `summary.json`."""


def run(
    file: str | PathLike[str] | None = None, /, *, progress: bool = True, **keys: Any
) -> RunResult:
    """Train a federation, and return its run folder and summary.

    `keys` are those of `docs/keys.md`, with underscores for hyphens. They override the
    YAML `file`. With `progress=False` nothing is printed.

    Raises `InputError` if the settings or data are refused, before any engine starts,
    and `RunError` if the run fails.
    """
    if not isinstance(file, str | PathLike | None):
        raise InputError("The first argument is a YAML file's path. Pass a dict as run(**keys).")
    settings = {} if file is None else read_yaml(Path(file))
    experiment = prepare(settings | {spell(key): value for key, value in keys.items()})
    engine = inline if experiment.config.engine == "inline" else launcher
    if not experiment.is_finished:
        with progress_bar(experiment, quiet=not progress) as on_round:
            engine.execute(experiment, on_round)
    folder = RunFolder(Path(experiment.config.out))
    return RunResult(folder.path, folder.read_summary())


def resume(folder: str | PathLike[str], /, *, progress: bool = True, **keys: Any) -> RunResult:
    """Go on with the run in `folder` from its last whole round.

    The result equals that of an unbroken run. `rounds=` extends a run, finished or not.
    Other `keys` may only move it: to another engine, device, `data-dir` or number of hosts.
    """
    return run(progress=progress, **keys | {"resume": True, "out": folder})
