"""From the keys that the user set to a resolved `RunConfig`."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedlabelnoise.config import RunConfig, choices, parse
from fedlabelnoise.data.catalog import DATASETS
from fedlabelnoise.errors import InputError
from fedlabelnoise.models.architectures import ARCHITECTURES
from fedlabelnoise.models.choice import is_timm
from fedlabelnoise.models.frozen import is_file
from fedlabelnoise.overlay import topology
from fedlabelnoise.strategies import registry
from fedlabelnoise.user_code import is_function

CLIENTS_A_ROUND = 10
GOSSIP_PEERS = 10
MAX_SITES = 1_000
_PATH_KEYS = ("data-dir", "out", "schema", "reviewed-labels", "cache-dir", "weights-dir")
_SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
_SIMULATED = (
    "timing",
    "offline-rate",
    "message-loss",
    "noise-rate",
    "train-samples",
    "partitioner",
    "true-losses",
)
_EACH_SITES_OWN = ("data-dir", "reviewed-labels")


def resolve(settings: Mapping[str, Any]) -> RunConfig:
    """Check the settings, fill in the defaults that depend on others, and make paths absolute.

    What depends on the machine (`hosts`, `threads`, `gpus`, `device`) is left to the engine.
    """
    first = parse(settings)
    given = first.model_dump(by_alias=True, exclude_unset=True)
    if first.sites:
        given = _deployed(first, given)
    if first.data_dir and "dataset" not in given:
        raise InputError(f"data-dir is set, so set dataset too: {', '.join(choices('dataset'))}.")
    registry.find(method := _function(first.method))
    given["method"] = method if is_function(method) else registry.canonical(method)
    if "model" in given:
        given["model"] = _model(first.model)
    if first.partitioner:
        given["partitioner"] = _function(first.partitioner)
    if "topology" in given:
        name = first.topology.lower()
        given["topology"] = name if name in topology.NAMES else _absolute(first.topology, True)
    if is_file(first.p_model):
        given["p-model"] = _absolute(first.p_model)
    given |= {key: _absolute(given[key]) for key in _PATH_KEYS if key in given}
    # A recipe is made from the settings, and in turn names their default topology.
    draft = _with_defaults(given)
    return _with_defaults({"topology": registry.build(draft).topology} | given)


def _with_defaults(given: dict[str, Any]) -> RunConfig:
    config = parse(given)
    gossip = config.topology != topology.STAR
    entry = DATASETS.get(config.dataset)
    known: dict[str, Any] = {**entry.defaults} if entry else {"rounds": 30}
    if config.freeze and is_timm(config.model):  # features cannot be shifted or mirrored
        known.pop("augment", None)
    if entry is None or entry.noisy:
        known["noise"] = "symmetric" if given.get("noise-rate") else "none"
    config = parse(known | ({"clients": GOSSIP_PEERS} if gossip else {}) | given)
    everyone = gossip or config.sites
    derived = {
        "clients": config.clients,
        "fraction": 1.0 if everyone else min(1.0, CLIENTS_A_ROUND / config.clients),
        "warmup-rounds": min(math.ceil(config.rounds / 6), config.rounds - 1),
        "correction-round": max(1, config.rounds // 2),
        "noise-rate": {"none": 0.0, "symmetric": 0.5}.get(config.noise, 0.3),
        "noise-support": "all" if config.noise_spread == "some-clients" else "local",
    }
    if config.sites:
        asked = config.clients if gossip else max(1, round(config.fraction * config.clients))
        derived |= {"min-replies": asked // 2 + 1, "round-timeout": 600}
    return parse(known | derived | given)


def _deployed(config: RunConfig, given: dict[str, Any]) -> dict[str, Any]:
    """Refuse what only a simulation can do. The server has no data, only the sites' names."""
    names = config.site_names
    for name in names:
        if not _SITE_NAME.fullmatch(name):
            raise InputError(f"A site's name is letters, digits, - and _; {name!r} is not.")
    if not 1 <= len({name.lower() for name in names}) == len(names) <= MAX_SITES:
        raise InputError(f"A deployment needs from 1 to {MAX_SITES:,} sites, with distinct names.")
    if is_function(config.method):
        raise InputError(
            f"Sites do not run method={config.method}. Install it as a plug-in on every machine."
        )
    if config.min_replies > len(names):
        raise InputError(f"min-replies={config.min_replies} is more than the {len(names)} sites.")
    given = {"dataset": "files", "noise": "none", "noise-rate": 0} | given
    needed = RunConfig().as_keys() | {"dataset": "files", "noise": "none", "noise-rate": 0}
    for key in ("dataset", "noise", "engine", *_SIMULATED):
        if given.get(key, needed[key]) != needed[key]:
            raise InputError(f"{key}={given[key]} is for simulations; a deployment cannot use it.")
    for key in given.keys() & _EACH_SITES_OWN:
        raise InputError(f"The server has no data. Each site sets {key} in its own settings.")
    if not config.schema_:
        raise InputError(
            "A deployment needs a schema, so that all sites agree on classes and inputs. Write "
            "one at a site with `fedlabelnoise schema`, and set the key schema to it."
        )
    return given | {"clients": len(names), "sites": ",".join(names)}


def _model(model: str) -> str:
    built_in = registry.canonical(model)
    return built_in if built_in in ARCHITECTURES else _function(model)


def _function(value: str) -> str:
    """A module in the current folder is recorded as its file."""
    place, _, function = value.rpartition(":")
    file = place if place.endswith(".py") else f"{place}.py"
    return f"{_absolute(file)}:{function}" if place == file or Path(file).is_file() else value


def _absolute(path: str, only_if_file: bool = False) -> str:
    try:
        full = Path(path).expanduser().resolve()
        return path if only_if_file and not full.is_file() else str(full)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot use the path {path!r}: {error}") from None
