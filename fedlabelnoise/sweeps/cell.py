"""Run one cell, or find that it is finished."""

import hashlib
import inspect
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedlabelnoise.config.keys import Is, keys_that
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.data.cache import file_digest
from fedlabelnoise.engines import inline
from fedlabelnoise.errors import describe
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.files import file_name
from fedlabelnoise.models.devices import keep_to_share
from fedlabelnoise.outputs.folder import RunFolder, short_name, stored_keys
from fedlabelnoise.setup.preparing import prepare
from fedlabelnoise.setup.settings import resolve
from fedlabelnoise.strategies import registry
from fedlabelnoise.sweeps.grid import Keys
from fedlabelnoise.user_code import source_file
from fedlabelnoise.version import __version__

CELLS = "cells"


@dataclass(frozen=True)
class CellOutcome:
    status: Literal["done", "failed"]
    folder: str = ""
    """Relative to the sweep's."""
    error: str = ""
    reused: bool = False


def portable(keys: Keys) -> Keys:
    """Spell the keys so that they mean the same in any process. Defaults stay unset."""
    keys = (
        {"hosts": 1, "threads": 1} | keys | {"engine": "inline", "ray-address": "", "report": False}
    )
    resolved = resolve(keys).as_keys()
    return {key: resolved[key] for key in parse(keys).given()}


def run_cell(keys: Keys, root: str, gpu_share: float = 0) -> CellOutcome:
    """Go on from wherever the cell was left. A failure is an outcome, not an error."""
    name = ""
    try:
        keep_to_share(gpu_share)
        experiment = prepare(keys)
        name = f"{CELLS}/{file_name(short_name(experiment.config.method))}-{_identity(experiment)}"
        folder = RunFolder(Path(root, name))
        if folder.summary.exists():
            return CellOutcome("done", name, reused=True)
        if folder.config.exists():
            experiment = prepare(keys | {"resume": True, "out": folder.path})
        inline.execute(experiment.with_keys({"out": str(folder.path)}), lambda line: None)
    except Exception as error:
        return CellOutcome("failed", name, describe(error))
    return CellOutcome("done", name)


def _identity(experiment: Experiment) -> str:
    """Digest all that decides the result. Where the data lie does not."""
    config = experiment.config
    keys = stored_keys(config) | dict.fromkeys(keys_that(Is.PATH, Is.RESUMABLE))
    for key in keys_that(Is.ADDED):
        if config.chosen(key) is None:
            del keys[key]
    source = [file_digest(file) for file in _plug_in_files(experiment.config.method)]
    about = [__version__, keys, experiment.digests, source]
    return hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()[:12]


def _plug_in_files(method: str) -> list[Path]:
    """List an installed plug-in's source: its module, or the whole package that this is in."""
    package = registry.find(method).__module__.partition(".")[0]
    if source_file(method) or package == __name__.partition(".")[0]:
        return []
    if folders := getattr(module := sys.modules[package], "__path__", None):
        return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    return [Path(inspect.getfile(module))]
