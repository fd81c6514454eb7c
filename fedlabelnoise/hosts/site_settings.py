"""A device's node config: where its data lies, and what it agrees to."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, TypeAdapter, ValidationError

from fedlabelnoise.config.keys import Is, keys_that
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.errors import InputError, unknown

POLICY_KEYS = ("allow-methods", "refuse-methods", "min-dp-noise", "max-epsilon")
FLOWER_KEYS = ("partition-id", "num-partitions")


def spell_site_key(key: object) -> str:
    spelled = str(key).strip().lower().replace("_", "-")
    if spelled not in (*keys_that(Is.SITES_OWN), *POLICY_KEYS, *FLOWER_KEYS):
        raise unknown("site key", key, (*keys_that(Is.SITES_OWN), *POLICY_KEYS))
    return spelled


@dataclass(frozen=True)
class SiteSettings:
    keys: Mapping[str, Any]
    """Those of the run's keys that this site sets for itself."""
    allow_methods: tuple[str, ...]
    refuse_methods: tuple[str, ...]
    min_dp_noise: float | None
    max_epsilon: float | None

    @classmethod
    def of(cls, node_config: Mapping[str, Any]) -> "SiteSettings":
        given = {spell_site_key(k): v for k, v in node_config.items() if v not in (None, "")}
        for key in ("data-dir", "out"):
            if key not in given:
                raise InputError(f"The site's settings need {key}.")
        keys = {key: given[key] for key in keys_that(Is.SITES_OWN) if key in given}
        keys.setdefault("cache-dir", str(Path(keys["out"], "cache")))
        parse(keys)
        return cls(
            keys,
            allow_methods=_methods(given.get("allow-methods", "")),
            refuse_methods=_methods(given.get("refuse-methods", "")),
            min_dp_noise=_number("min-dp-noise", given.get("min-dp-noise")),
            max_epsilon=_number("max-epsilon", given.get("max-epsilon")),
        )

    @property
    def out(self) -> Path:
        return Path(self.keys["out"])

    @property
    def log(self) -> Path:
        return self.out / "site.log"

    @property
    def threads(self) -> int:
        from joblib import cpu_count

        return int(self.keys.get("threads") or cpu_count())


def _methods(text: object) -> tuple[str, ...]:
    return tuple(str(text).lower().replace("_", "-").replace(",", " ").replace(";", " ").split())


def _number(key: str, value: object) -> float | None:
    try:
        return None if value is None else TypeAdapter(NonNegativeFloat).validate_python(value)
    except ValidationError:
        raise InputError(f"{key}={value} is refused: it should be a number from 0 up.") from None
