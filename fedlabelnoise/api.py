"""Run an experiment, and apply its model, from Python.

What needs torch is imported where it is used, so that a refusal need not wait for it.
"""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.config.parsing import spell
from fedlabelnoise.errors import InputError
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.outputs.apply import corrections
from fedlabelnoise.outputs.apply.corrections import Applied
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.predictions import Predictions
from fedlabelnoise.outputs.results import RunResult
from fedlabelnoise.setup import auditing, python_objects
from fedlabelnoise.setup.preparing import prepare
from fedlabelnoise.setup.resuming import is_finished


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

    `keys` are those of `docs/reference/keys.md`, with underscores for hyphens. They override the
    YAML `file`. With `progress=False` nothing is printed.

    `train` and `test` stand in for `dataset="files"`. Each is a pair `(x, y)`, a dict with
    `x`, `y` and optionally `id` and `client`, a data frame, or a data set of pairs or dicts.
    They are saved in the run folder, under `data/`. `model` may be a function, a class or a
    network. See `docs/how-to/python.md`.

    Raises `InputError` if the settings or data are refused, before any engine starts,
    and `RunError` if the run fails.
    """
    if not isinstance(file, str | PathLike | None):
        raise InputError("The first argument is a YAML file's path. Pass a dict as run(**keys).")
    settings = {} if file is None else read_yaml(Path(file))
    settings |= {spell(key): value for key, value in keys.items()}
    return _run(train, test, settings, prepare, progress)


def audit(train: Any, test: Any = None, *, progress: bool = True, **keys: Any) -> RunResult:
    """Find the labels that look wrong, and train a model that allows for them.

    `train` and `test` are each a file, a folder, or an object that `run` takes. This is `run`
    with the defaults that suit a data owner: `method="jackknife"`, `engine="inline"`, the best
    encoder, and one client unless the data names them. It takes all of `run`'s keys.
    """
    settings = auditing.with_defaults({spell(key): value for key, value in keys.items()})
    if isinstance(test, str | PathLike):
        settings["test-data"], test = test, None
    if isinstance(train, str | PathLike):
        settings["data-dir"], train = train, None
    return _run(train, test, settings, auditing.prepare_audit, progress)


def resume(folder: str | PathLike[str], /, *, progress: bool = True, **keys: Any) -> RunResult:
    """Go on with the run in `folder` from its last whole round.

    The result equals that of an unbroken run. `rounds=` extends a run, finished or not.
    Other `keys` may only move it: to another engine, device, `data-dir` or number of hosts.
    """
    return run(progress=progress, **keys | {"resume": True, "out": folder})


def predict(
    folder: str | PathLike[str], data: Any, /, *, check_labels: bool = False, **keys: Any
) -> Predictions:
    """Apply the model of the finished run in `folder`, with the preprocessing of its training.

    `data` is a path or an object, in any form that `run` takes, and needs no labels. `keys`
    may name its columns, and set `decimal`, `weights_dir`, `cache_dir`, `device` and `model`.
    With `check_labels` it does need labels, and scores them as an audit does.
    """
    from fedlabelnoise.outputs import prediction

    run_folder = RunFolder(Path(folder))
    with (
        python_objects.naming_code(keys) as named,
        python_objects.as_file(data, run_folder, named) as source,
    ):
        return prediction.predict(run_folder, source, named, check_labels)


def export(folder: str | PathLike[str], /, out: str | PathLike[str], **keys: Any) -> Path:
    """Write the model of the finished run in `folder` to `out`, a new ONNX file.

    Its preprocessing is inside. `keys` may set `weights_dir` and `model`, as for `predict`.
    """
    from fedlabelnoise.outputs.export.writing import write_onnx

    with python_objects.naming_code(keys) as named:
        return write_onnx(RunFolder(Path(folder)), Path(out), named)


def apply(
    folder: str | PathLike[str], out: str | PathLike[str], accept: float | None = None, **keys: Any
) -> Applied:
    """Write a copy of the run's training table with its reviewed labels, and a log of the changes.

    `accept` also takes the suggestions from that score up. `keys` may say where the data has
    moved, as `data_dir`. Nothing is overwritten. See `docs/how-to/review.md`.
    """
    return corrections.apply(Path(folder), Path(out), accept, keys)


def _run(
    train: Any,
    test: Any,
    settings: Mapping[str, Any],
    prepare: Callable[[Mapping[str, Any]], Experiment],
    progress: bool,
) -> RunResult:
    with python_objects.naming_code(settings) as named:
        if train is None and test is None:
            experiment = prepare(named)
        else:
            experiment = python_objects.prepare_with(train, test, named, prepare)
        with python_objects.code_for_hosts(experiment.config):
            return _execute(experiment, progress)


def _execute(experiment: Experiment, progress: bool) -> RunResult:
    from fedlabelnoise.outputs.progress import progress_bar

    if not experiment.federation.holds_data:
        raise InputError("This is a deployment. Start it with `fedlabelnoise deploy server`.")
    if experiment.config.engine == "inline":
        from fedlabelnoise.engines.inline import execute
    else:
        from fedlabelnoise.engines.flower.launch.launcher import execute
    if not is_finished(experiment.config):
        with progress_bar(experiment, quiet=not progress) as on_round:
            execute(experiment, on_round)
    folder = RunFolder(Path(experiment.config.out))
    return RunResult(folder.path, folder.read_summary())
