"""The defaults of `audit`: those that suit a data owner with one file and no settings."""

from collections.abc import Mapping
from typing import Any

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.data.types import Dataset
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.setup.preparing import prepare

DEFAULTS: dict[str, Any] = {"method": "jackknife", "engine": "inline", "dataset": "files"}


def prepare_audit(settings: Mapping[str, Any]) -> Experiment:
    return prepare(settings, _suited_to)


def _suited_to(dataset: Dataset, config: RunConfig) -> dict[str, Any]:
    return {"clients": len(dataset.clients) or 1}
