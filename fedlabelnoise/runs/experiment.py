"""Everything that follows from the settings, built and checked before an engine starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fedlabelnoise.arrays import Weights
from fedlabelnoise.config import RunConfig
from fedlabelnoise.data.types import Task
from fedlabelnoise.models.network import Network
from fedlabelnoise.overlay.topology import Topology
from fedlabelnoise.runs import folder, settings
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
        return found


def prepare(given: Mapping[str, Any]) -> Experiment:
    """Do every check that can refuse a run. Apart from downloads, nothing is written."""
    config = settings.resolve(given)
    out = folder.choose(config)
    experiment = Experiment.build(config).settled(out=str(out))
    experiment.recipe.p_model.check(experiment.task)
    return experiment
