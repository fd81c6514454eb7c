"""Decide whether a run can go on from its checkpoint, and wind its folder back to it."""

import os
from collections.abc import Mapping

from fedlabelnoise.arrays import Snapshot
from fedlabelnoise.config import RunConfig
from fedlabelnoise.errors import InputError
from fedlabelnoise.files import remove_partial_writes
from fedlabelnoise.runs import checkpoint
from fedlabelnoise.runs.federation import Federation
from fedlabelnoise.runs.folder import RunFolder, stored_keys
from fedlabelnoise.runs.label_lists import LabelList
from fedlabelnoise.strategies import registry
from fedlabelnoise.strategies.merges import Merge

MACHINE_KEYS = ("engine", "hosts", "threads", "gpus", "device", "ray-address", "round-timeout")
TRAINER_KEYS = ("trainer", "cohort-size", "precision")
PLACE_KEYS = ("data-dir", "schema", "reviewed-labels", "cache-dir", "weights-dir")
CHANGEABLE = (
    "rounds",
    *PLACE_KEYS,
    *MACHINE_KEYS,
    *TRAINER_KEYS,
    "min-replies",
    "round-retries",
    "report",
    "tensorboard",
)


def last_checkpoint(folder: RunFolder) -> Snapshot | None:
    """Read it; None if the run stopped before it wrote its first."""
    if folder.checkpoint.exists():
        return checkpoint.read(folder.checkpoint)
    if folder.rounds.exists():
        raise InputError(f"Cannot resume {folder.path}: {folder.checkpoint} is missing.")
    return None


def check(
    folder: RunFolder, config: RunConfig, federation: Federation, digests: Mapping[str, str]
) -> None:
    """Refuse to go on if the result would not be that of one unbroken run."""
    if (saved := last_checkpoint(folder)) is None:
        return
    keys = stored_keys(config)
    for key, value in saved["config"].items():
        if key not in CHANGEABLE and keys[key] != value:
            raise InputError(
                f"The run was started with {key}={value} and cannot go on with {keys[key]}. "
                f"Only these may change: {', '.join(CHANGEABLE)}."
            )
    if config.rounds < saved["config"]["rounds"]:
        raise InputError(f"rounds may only grow: this run has {saved['config']['rounds']}.")
    if _stages(config) != _stages(config.model_copy(update={"rounds": saved["config"]["rounds"]})):
        raise InputError(
            f"method={config.method} has fitted its stages to {saved['config']['rounds']} rounds, "
            "so this run cannot be extended. Start a longer one."
        )
    for what, digest in saved["digests"].items():
        if digests.get(what) != digest:
            raise InputError(f"The {what} has changed since {folder.path} was started.")
    written = folder.rounds.stat().st_size if folder.rounds.exists() else 0
    if written < saved["record"]["written"]:
        raise InputError(f"Cannot resume {folder.path}: {folder.rounds.name} has lost lines.")
    for client, name in enumerate(() if is_finished(folder, config) else federation.names):
        if LabelList(path := folder.label_list(name), federation, client).is_edited():
            raise InputError(
                f"{path} has been reviewed, and going on would replace it. Move it elsewhere first."
            )


def _stages(config: RunConfig) -> tuple[str, Merge]:
    recipe = registry.build(config)
    return repr(recipe.planner), recipe.merge


def is_finished(folder: RunFolder, config: RunConfig) -> bool:
    """Say whether the folder already holds the result of all rounds, and every site has it too."""
    summary = folder.read_summary() if folder.summary.exists() else {}
    return summary.get("rounds", 0) >= config.rounds and not summary.get("sites_missed_end")


def rewind(folder: RunFolder, config: RunConfig) -> Snapshot | None:
    """Undo what was recorded after the checkpoint. The caller must hold the folder's lock."""
    saved = last_checkpoint(folder)
    remove_partial_writes(folder.path)
    folder.replace_config(config)
    for ending in (folder.summary, folder.report, folder.error):
        ending.unlink(missing_ok=True)
    if saved and folder.rounds.exists():
        os.truncate(folder.rounds, saved["record"]["written"])
    return saved
