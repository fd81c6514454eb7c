"""A run's settings while its sites are not admitted yet, or have not agreed on a schema."""

from collections.abc import Mapping
from typing import Any

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.setup import settings

STAND_IN_SITES = 3


def with_stand_ins(keys: Mapping[str, Any]) -> RunConfig:
    """Complete a run's keys as far as they go. Its `schema` stays unset if it was."""
    asked = parse(keys)
    count = max(STAND_IN_SITES, asked.min_replies)
    sites = asked.sites or ",".join(f"site{number}" for number in range(count))
    config = settings.resolve({**keys, "sites": sites, "schema": asked.schema_ or "schema.yaml"})
    return config if asked.schema_ else config.with_keys({"schema": ""})
