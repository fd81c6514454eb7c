"""Run an experiment, and apply its model, from Python."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.config.parsing import spell
from fedlabelnoise.data.files import objects
from fedlabelnoise.engines import inline
from fedlabelnoise.engines.flower.launch import launcher
from fedlabelnoise.errors import InputError
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.outputs import prediction
from fedlabelnoise.outputs.folder import RunFolder, choose
from fedlabelnoise.outputs.prediction import Predictions
from fedlabelnoise.outputs.progress import progress_bar
from fedlabelnoise.setup.preparing import prepare
from fedlabelnoise.setup.resuming import is_finished
from fedlabelnoise.setup.settings import resolve


@dataclass(frozen=True)
class RunResult:
    """A finished run."""

    folder: Path
    summary: Mapping[str, Any] = field(repr=False)
    """The content of `summary.json`."""


def run(
    file: str | PathLike[str] | None = None,
    /,
    *,
    train: Any = None,
    test: Any = None,
    progress: bool = True,
    **keys: Any,
) -> RunResult:
    """Train a federation, and return its run folder and summary.

    `keys` are those of `docs/keys.md`, with underscores for hyphens. They override the
    YAML `file`. With `progress=False` nothing is printed.

    `train` and `test` stand in for `dataset="files"`. Each is a pair `(x, y)`, a dict with
    `x`, `y` and optionally `id` and `client`, a data frame, or a torch `Dataset`. They are
    saved in the run folder, under `data/`.

    Raises `InputError` if the settings or data are refused, before any engine starts,
    and `RunError` if the run fails.
    """
    if not isinstance(file, str | PathLike | None):
        raise InputError("The first argument is a YAML file's path. Pass a dict as run(**keys).")
    settings = {} if file is None else read_yaml(Path(file))
    settings |= {spell(key): value for key, value in keys.items()}
    if train is None and test is None:
        experiment = prepare(settings)
    else:
        experiment = _prepare_with(train, test, settings)
    if not experiment.federation.holds_data:
        raise InputError("This is a deployment. Start it with `fedlabelnoise deploy server`.")
    engine = inline if experiment.config.engine == "inline" else launcher
    if not is_finished(experiment.config):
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


def predict(folder: str | PathLike[str], data: Any, /, **keys: Any) -> Predictions:
    """Apply the model of the finished run in `folder`, with the preprocessing of its training.

    `data` is a path or an object, in any form that `run` takes, and needs no labels. `keys`
    may name its columns, and set `decimal`, `weights_dir`, `cache_dir`, `device` and `model`.
    """
    if isinstance(data, str | PathLike):
        return prediction.predict(RunFolder(Path(folder)), Path(data), keys)
    with tempfile.TemporaryDirectory() as scratch:
        source = objects.save(data, Path(scratch, "data"))
        return prediction.predict(RunFolder(Path(folder)), source, keys)


def _prepare_with(train: Any, test: Any, settings: dict[str, Any]) -> Experiment:
    """Save the objects where every host can read them. After a refusal they are gone again."""
    if train is None or settings.get("data-dir") or settings.get("dataset", "files") != "files":
        raise InputError("Pass train, and optionally test, in place of dataset and data_dir.")
    settings |= {"dataset": "files"}
    folder = RunFolder(choose(resolve(settings)))
    if folder.data.exists():
        raise InputError(f"{folder.data} exists, and is never overwritten. Choose another out.")
    made = folder.data if folder.path.exists() else folder.path
    try:
        for name, data in (("train", train), ("test", test)):
            if data is not None:
                objects.save(data, folder.data / name)
        return prepare(settings | {"data-dir": folder.data, "out": folder.path})
    except BaseException:
        shutil.rmtree(made, ignore_errors=True)
        raise
