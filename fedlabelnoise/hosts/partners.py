"""Whose parts a site's own has been added to. Two sums that differ by a site expose that site."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fedlabelnoise.hosts.consent import RefusalError
from fedlabelnoise.hosts.sent_log import SentLog

logger = logging.getLogger(__name__)

SUM = "sum"
"""The detail in `sent.jsonl` that marks a sum which the site has helped to unmask."""

WARNING = "warning"


@dataclass(frozen=True)
class Series:
    """Sums that may be compared, so that within a run all must be over the same sites."""

    log: SentLog
    run_id: str
    name: str

    def agree_to(self, sites: Collection[str]) -> dict[str, Any]:
        """Refuse other sites than before. Give the details that bind the site once logged."""
        details: dict[str, Any] = {SUM: {"of": self.name, "sites": sorted(sites)}}
        earlier = [line for line in self.log.having(SUM) if line[SUM]["of"] == self.name]
        others = [line for line in earlier if set(line[SUM]["sites"]) != set(sites)]
        for line in others:
            if line["run"] == self.run_id:
                raise RefusalError(
                    f"it has given this run such a sum with {', '.join(line[SUM]['sites'])}, and "
                    "one with other sites would expose the difference"
                )
        if others and not warnings(self.log, self.run_id):
            nearest = min(others, key=lambda line: len(set(line[SUM]["sites"]) ^ set(sites)))
            odd = ", ".join(sorted(set(nearest[SUM]["sites"]) ^ set(sites)))
            details[WARNING] = (
                f"The run {nearest['run'][:8]} took the same sums ({self.name}) over other sites. "
                f"If the data is the same, their difference shows the server the part of {odd}."
            )
            logger.warning("%s", details[WARNING])
        return details


def warnings(log: SentLog, run_id: str) -> list[str]:
    """Say what the server can work out by comparing this run with earlier ones."""
    return [line[WARNING] for line in log.having(WARNING) if line["run"] == run_id]
