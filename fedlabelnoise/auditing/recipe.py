"""The method, put together: a panel of judges, the scorer that follows it, and their planner."""

from collections.abc import Sequence
from typing import Any

from fedlabelnoise.auditing import forest
from fedlabelnoise.auditing.kinds.choice import READINGS
from fedlabelnoise.auditing.kinds.teaching import TaughtReadingScorer
from fedlabelnoise.auditing.panel import Panel
from fedlabelnoise.auditing.planner import JackknifePlanner, Scorer
from fedlabelnoise.auditing.private import PrivateJudge, PrivatePanel, PrivateScorer
from fedlabelnoise.auditing.teaching import TaughtScorer
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.core.loop import InMemory
from fedlabelnoise.core.samples import Partition, Task
from fedlabelnoise.models.choice import predictor_named
from fedlabelnoise.models.panel import NAME
from fedlabelnoise.strategies.recipe import Recipe
from fedlabelnoise.strategies.rules import FedAvg
from fedlabelnoise.strategies.star import Star

ROUNDS = 45
"""It ends by itself after at most 40, unless some rounds fail."""


def jackknife(config: RunConfig) -> Recipe:
    """Judge each label by a model fitted to everyone's other samples. Only sums travel.

    `docs/explanation/jackknife.md` gives the method, its sources and its limits.
    """
    if config.dp_epsilon:
        panel: Panel = PrivatePanel(inputs=PrivateJudge(config.dp_epsilon, config.dp_delta))
        scorer: Scorer[Any] = PrivateScorer(panel)
    else:
        least_node = forest.LEAST_NODE_IN_A_STUDY if config.sites else forest.LEAST_NODE
        panel = Panel(config.seed, least_node)
        scorer = TaughtScorer(panel, is_site=bool(config.sites))
        if reading := READINGS.get(config.label_kind):
            scorer = own = TaughtReadingScorer(panel, reading, is_site=bool(config.sites))
            panel = own.first_panel
    planner, phases = (
        JackknifePlanner(panel=panel, scorer=scorer),
        {**panel.phases, **scorer.phases},
    )
    return Recipe(phases=phases, planner=planner, architecture=NAME, rounds=ROUNDS, is_quick=True)


def in_memory(
    config: RunConfig, task: Task, partitions: Sequence[Partition]
) -> tuple[Star, InMemory]:
    """Set the method up on these clients: its server, and the transport that reaches them."""
    config = config.with_keys({"label-kind": task.target.kind})
    recipe, predictor = jackknife(config), predictor_named(NAME, task)
    config = config.with_keys({"clients": len(partitions), "rounds": recipe.rounds})
    server = Star(config, recipe, task, FedAvg(), predictor)
    return server, InMemory(recipe.phases, task, partitions, predictor, config.seed)
