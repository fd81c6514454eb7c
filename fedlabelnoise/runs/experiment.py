"""Everything that follows from the settings, built and checked before an engine starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fedlabelnoise.arrays import Weights, digest
from fedlabelnoise.config import RunConfig, parse
from fedlabelnoise.data.types import Task
from fedlabelnoise.errors import InputError
from fedlabelnoise.models.frozen import is_file
from fedlabelnoise.models.network import Network
from fedlabelnoise.overlay.topology import Topology
from fedlabelnoise.runs import folder, resuming, settings
from fedlabelnoise.runs.federation import Federation
from fedlabelnoise.seeds import generator
from fedlabelnoise.strategies import assembly, registry
from fedlabelnoise.strategies.coordinator import Coordinator
from fedlabelnoise.strategies.gossip import Gossip
from fedlabelnoise.strategies.recipe import Recipe
from fedlabelnoise.strategies.rules import Rule
from fedlabelnoise.strategies.star import Star, sample_size


@dataclass(frozen=True)
class Experiment:
    """The same on the coordinator and on every host."""

    config: RunConfig
    recipe: Recipe
    rule: Rule
    topology: Topology | None
    """None under a server."""
    federation: Federation
    network: Network
    """On the CPU. Hosts make their own for their device."""

    @classmethod
    def build(cls, config: RunConfig) -> "Experiment":
        """Follow a resolved config, or raise an `InputError`."""
        recipe = registry.build(config)
        topology = assembly.topology_for(config, recipe)
        federation = Federation.simulate(config)
        task = federation.dataset.task
        network = Network(config.model, task.shape, task.classes)
        rule = assembly.rule_for(config, network)
        return cls(config, recipe, rule, topology, federation, network)

    @property
    def task(self) -> Task:
        return self.federation.dataset.task

    @property
    def clients_a_round(self) -> int:
        return self.config.clients if self.topology else sample_size(self.config)

    @property
    def is_finished(self) -> bool:
        """Whether this resumes a run that has nothing left to do."""
        return resuming.is_finished(folder.RunFolder(Path(self.config.out)), self.config)

    @cached_property
    def digests(self) -> dict[str, str]:
        """Fingerprints of all that the run reads from the user's files."""
        test, p_model = self.federation.dataset.test, Path(self.config.p_model)
        found = {"training data": self.federation.fingerprint, "test data": digest(test.x, test.y)}
        if self.topology and self.topology.links:
            found["topology"] = digest(*(np.array([*own, -1]) for own in self.topology.links))
        if is_file(self.config.p_model) and p_model.is_file():
            found["p-model"] = digest(np.fromfile(p_model, np.uint8))
        return found

    def initial_model(self) -> Weights:
        return self.network.initial(generator(self.config.seed, "initial model"))

    def network_on(self, device: str) -> Network:
        if device == "cpu":
            return self.network
        return Network(self.config.model, self.task.shape, self.task.classes, device)

    def coordinator(self) -> Coordinator:
        if self.topology:
            return Gossip(self.config, self.recipe, self.topology)
        return Star(self.config, self.recipe.planner, self.rule, self.initial_model())

    def settled(self, **choices: Any) -> "Experiment":
        """Record what was chosen for this machine, so that `config.yaml` repeats it."""
        return replace(self, config=self.config.model_copy(update=choices))

    def warnings(self) -> list[str]:
        """Say what may surprise the user about these settings."""
        config, found = self.config, self.topology.warnings() if self.topology else []
        if config.noise_rate and config.noise != "none":
            federation = self.federation
            if (federation.split.given == federation.dataset.train.y).all():
                found.append(f"noise={config.noise} changed no label with these settings.")
        waits = self.recipe.denoiser and self.recipe.planner.warms_up
        if waits and config.warmup_rounds >= config.rounds:
            found.append(
                f"warmup-rounds={config.warmup_rounds} covers the whole run, so no sample is "
                "filtered in training."
            )
        return found


def prepare(given: Mapping[str, Any]) -> Experiment:
    """Do every check that can refuse a run. Apart from downloads, nothing is written."""
    asked = parse(given)
    config = settings.resolve(_saved_settings(asked) if asked.resume else given)
    out = Path(config.out) if config.resume else folder.choose(config)
    experiment = Experiment.build(config).settled(out=str(out))
    if config.resume:
        resuming.check(folder.RunFolder(out), config, experiment.digests)
    experiment.recipe.p_model.check(experiment.task)
    return experiment


def _saved_settings(asked: RunConfig) -> dict[str, Any]:
    """Lay the keys that the user gives now over those of the run that is to go on."""
    saved = folder.RunFolder(Path(asked.out).expanduser()).config
    if not (asked.out and saved.is_file()):
        raise InputError(f"There is no run to resume in {asked.out!r}: it has no {saved.name}.")
    return settings.read_yaml(saved) | asked.model_dump(by_alias=True, exclude_unset=True)
