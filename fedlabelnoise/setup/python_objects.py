"""Set up a run on what a program passes as Python objects."""

import shutil
from collections.abc import Callable, Mapping
from typing import Any

from fedlabelnoise.data.files import objects
from fedlabelnoise.errors import InputError
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.outputs.folder import RunFolder, choose
from fedlabelnoise.setup.settings import resolve


def prepare_with(
    train: Any,
    test: Any,
    settings: Mapping[str, Any],
    prepare: Callable[[Mapping[str, Any]], Experiment],
) -> Experiment:
    """Save the objects where every host can read them. After a refusal they are gone again."""
    has_files = bool(settings.get("data-dir"))
    if (train is not None) == has_files or settings.get("dataset", "files") != "files":
        raise InputError("Pass train, and optionally test, in place of dataset and data_dir.")
    keys = {**settings, "dataset": "files"}
    folder = RunFolder(choose(resolve(keys)))
    if folder.data.exists():
        raise InputError(f"{folder.data} exists, and is never overwritten. Choose another out.")
    made = folder.data if folder.path.exists() else folder.path
    try:
        if train is not None:
            objects.save(train, folder.data / "train")
            keys["data-dir"] = folder.data
        if test is not None:
            saved = objects.save(test, folder.data / "test")
            if has_files:
                keys["test-data"] = saved
        return prepare(keys | {"out": folder.path})
    except BaseException:
        shutil.rmtree(made, ignore_errors=True)
        raise
