"""A site's `site.yaml`: how it is first written, and how it becomes the node config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.config.keys import Is, keys_that
from fedlabelnoise.deployment.bundle import Bundle, as_yaml, write_new
from fedlabelnoise.hosts.site_settings import PATH_KEYS, spell_site_key

_HEAD = "# This site's own settings. Relative paths start at this folder.\n"
_EXAMPLES = {
    "label-column": "label",
    "reviewed-labels": "reviewed.csv",
    "refuse-methods": "cflmv, dflmv",
    "allow-code": "my_network:build, my-plug-in",
    "share-statistics": "true",
    "require-secure-aggregation": "true",
    "allow-plain-sums": "true",
    "row-epsilon-budget": "8",
    "min-dp-noise": "1.0",
}


def first_settings(data: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Give what a new `site.yaml` holds. The paths given here start at the current folder."""
    given = {**keys, **({"data-dir": data} if data else {})}
    defaults = {"data-dir": "data", "out": "runs", "weights-dir": "weights"}
    return defaults | _from_folder(Path.cwd(), given)


def write_settings(bundle: Bundle, settings: Mapping[str, Any]) -> None:
    examples = "".join(
        f"# {key}: {text}\n" for key, text in _EXAMPLES.items() if key not in settings
    )
    write_new(bundle.site_settings, _HEAD.encode() + as_yaml(settings) + examples.encode())


def node_config(bundle: Bundle, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Read `site.yaml`, whose paths start at the bundle. Those in `overrides` start here."""
    config: dict[str, Any] = {"allow-code": "any"} if bundle.format() == 1 else {}
    config |= _from_folder(bundle.path, read_yaml(bundle.site_settings, spell_site_key))
    config |= _from_folder(Path.cwd(), overrides)
    config["site-key"] = str(bundle.key("site"))
    if bundle.admitted.is_dir() and not config.get("partner-keys"):
        config["partner-keys"] = str(bundle.admitted)
    return {key: value for key, value in config.items() if value}


def _from_folder(base: Path, keys: Mapping[str, Any]) -> dict[str, Any]:
    paths = {*keys_that(Is.PATH), *PATH_KEYS}
    return {
        key: str(base / Path(value).expanduser()) if value and key in paths else value
        for key, value in keys.items()
    }
