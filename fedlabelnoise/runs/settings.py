"""From what the user wrote, in YAML, in `--set` or in Python, to a resolved `RunConfig`."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from fedlabelnoise.config import RunConfig, parse, spell
from fedlabelnoise.data.catalog import DATASETS
from fedlabelnoise.errors import InputError
from fedlabelnoise.models.frozen import is_file
from fedlabelnoise.overlay import topology
from fedlabelnoise.strategies import registry

MAX_YAML_BYTES = 2**20
CLIENTS_A_ROUND = 10
GOSSIP_PEERS = 10


def read_yaml(path: Path) -> dict[str, Any]:
    """Read flat `key: value` lines.

    Values stay text until `RunConfig` converts them, so YAML's guesses (`1e-3` is text,
    `010` is eight, `no` is false) never come into it.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
        if len(content) > MAX_YAML_BYTES:
            raise InputError(f"{path} is larger than the 1 MiB of a settings file.")
        root = yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise InputError(f"{path} is not valid YAML: {cause}") from None
    if root is None:
        raise InputError(f"{path} is empty. To run with the defaults, give no file.")
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold one `key: value` a line, with a space after the colon.")
    settings: dict[str, Any] = {}
    for name, node in root.value:
        try:
            key = spell(_text(name))
            if key in settings:
                raise InputError(f"{key} is set twice.")
            if key == "options" and isinstance(node, yaml.MappingNode):
                settings[key] = ",".join(f"{_text(k)}={_text(v)}" for k, v in node.value)
            else:
                settings[key] = _text(node)
        except InputError as error:
            raise InputError(f"{path}, line {name.start_mark.line + 1}: {error}") from None
    return settings


def _text(node: yaml.Node) -> str | None:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError("Expected one value, not a list or a group of keys.")
    return None if node.tag.endswith(":null") and node.value else str(node.value)


def read_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Read `KEY=VALUE` pairs. The last one wins; quotes as in `--run-config` are optional."""
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"Expected KEY=VALUE, but found {assignment!r}.")
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        settings[spell(key)] = value[1:-1] if quoted else value
    return settings


def resolve(settings: Mapping[str, Any]) -> RunConfig:
    """Check the settings, fill in the defaults that depend on others, and make paths absolute.

    What depends on the machine (`hosts`, `threads`, `gpus`, `device`) is left to the engine.
    """
    first = parse(settings)
    given = first.model_dump(by_alias=True, exclude_unset=True)
    if first.data_dir and "dataset" not in given:
        raise InputError(f"data-dir is set, so set dataset too: {', '.join(DATASETS)}.")
    given["method"] = registry.canonical(first.method)
    if "model" in given:
        given["model"] = registry.canonical(first.model)
    if "topology" in given:
        name = first.topology.lower()
        given["topology"] = name if name in topology.NAMES else _absolute(first.topology, True)
    if is_file(first.p_model):
        given["p-model"] = _absolute(first.p_model)
    given |= {key: _absolute(given[key]) for key in ("data-dir", "out") if key in given}
    # A recipe is made from the settings, and in turn names their default topology.
    draft = _with_defaults(given)
    return _with_defaults({"topology": registry.build(draft).topology} | given)


def _with_defaults(given: dict[str, Any]) -> RunConfig:
    config = parse(given)
    gossip = config.topology != topology.STAR
    known = {**DATASETS[config.dataset].defaults, **({"clients": GOSSIP_PEERS} if gossip else {})}
    config = parse(known | given)
    derived = {
        "fraction": 1.0 if gossip else min(1.0, CLIENTS_A_ROUND / config.clients),
        "warmup-rounds": min(math.ceil(config.rounds / 6), config.rounds - 1),
        "correction-round": max(1, config.rounds // 2),
        "noise-rate": {"none": 0.0, "symmetric": 0.5}.get(config.noise, 0.3),
    }
    return parse(known | derived | given)


def _absolute(path: str, only_if_file: bool = False) -> str:
    try:
        full = Path(path).expanduser().resolve()
        return path if only_if_file and not full.is_file() else str(full)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot use the path {path!r}: {error}") from None
