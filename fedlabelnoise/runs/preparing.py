"""From the keys that a user gives to an experiment that is ready to start."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fedlabelnoise.config import RunConfig, parse
from fedlabelnoise.data import own
from fedlabelnoise.data.schema_file import read_schema
from fedlabelnoise.data.types import Dataset
from fedlabelnoise.errors import InputError
from fedlabelnoise.models.choice import is_timm
from fedlabelnoise.runs import folder, resuming, settings
from fedlabelnoise.runs.experiment import Experiment, check_accountant
from fedlabelnoise.runs.federation import load_dataset
from fedlabelnoise.runs.key_files import read_yaml


def prepare(given: Mapping[str, Any]) -> Experiment:
    """Do every check that can refuse a run. Only downloads and the cache are written."""
    asked = parse(given)
    given = _saved_settings(asked) if asked.resume else given
    config = settings.resolve(given)
    check_accountant(config)
    if config.tensorboard and not find_spec("tensorboardX"):
        raise InputError("tensorboard=true needs `pip install tensorboardX`.")
    out = Path(config.out) if config.resume else folder.choose(config)
    dataset = load_dataset(config)
    if config.dataset == "files":
        config, dataset = _fitted(given, dataset)
    experiment = Experiment.build(config, dataset).settled(out=str(out))
    run, schema = folder.RunFolder(out), experiment.task.schema
    if config.resume:
        resuming.check(run, config, experiment.federation, experiment.digests)
    elif schema and run.schema.exists() and read_schema(run.schema) != schema:
        raise InputError(f"{run.schema} is not this run's schema. Choose another folder for out.")
    experiment.recipe.p_model.check(experiment.task)
    if is_timm(experiment.network.name):
        experiment.initial_model()  # fetches the weights
    return experiment


def _fitted(given: Mapping[str, Any], dataset: Dataset) -> tuple[RunConfig, Dataset]:
    """Resolve the settings again, now that the kind and amount of data are known."""
    keys = parse(given).model_dump(by_alias=True, exclude_unset=True)
    if named := len(dataset.clients):
        if keys.get("clients", named) != named:
            note = f"The client column names {named} clients, so the key clients is not used."
            dataset = replace(dataset, notes=(*dataset.notes, note))
        keys["clients"] = named
    asked = parse(keys)
    each = asked.samples_per_client if asked.partition == "overlapping" and not named else None
    return settings.resolve(own.defaults(dataset, keys.get("clients"), each) | keys), dataset


def _saved_settings(asked: RunConfig) -> dict[str, Any]:
    """Lay the keys that the user gives now over those of the run that is to go on."""
    run = folder.RunFolder(Path(asked.out).expanduser())
    if not (asked.out and run.config.is_file()):
        raise InputError(f"There is no run to resume in {asked.out!r}: it has no config.yaml.")
    saved = read_yaml(run.config)
    if asked.device not in ("auto", saved.get("device")):  # they were chosen for the other one
        saved |= dict.fromkeys(("hosts", "threads", "gpus", *resuming.TRAINER_KEYS))
    return saved | asked.model_dump(by_alias=True, exclude_unset=True)
