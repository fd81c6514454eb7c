"""Put a recipe, a server rule and a topology together, or say why they do not fit."""

from fedlabelnoise.config import RunConfig
from fedlabelnoise.errors import InputError
from fedlabelnoise.models.network import Network
from fedlabelnoise.overlay import topology as topologies
from fedlabelnoise.overlay.topology import STAR, Topology
from fedlabelnoise.strategies.merges import by_clean_count, equally
from fedlabelnoise.strategies.recipe import Recipe
from fedlabelnoise.strategies.rules import FedAdam, FedAvg, Rule, TrimmedMean, WithMomentum


def rule_for(config: RunConfig, recipe: Recipe, network: Network) -> Rule:
    """Make the server rule that `config` names."""
    rule = {
        "fedavg": FedAvg(),
        "fedadam": FedAdam(config.server_lr, network.buffers),
        "median": TrimmedMean(0.5),
        "trimmed-mean": TrimmedMean(config.trim_fraction),
    }[config.server_rule]
    if config.topology != STAR and not rule.stateless:
        raise InputError(
            f"server-rule={config.server_rule} keeps its state on a server, and "
            f"topology={config.topology} has none. Use fedavg, median or trimmed-mean."
        )
    if recipe.momentum and config.topology == STAR and rule.stateless:
        return WithMomentum(rule, recipe.momentum, network.buffers)
    return rule


def topology_for(config: RunConfig, recipe: Recipe) -> Topology | None:
    """Make the overlay that `config` names; None under a server."""
    if config.topology == STAR:
        _refuse_gossip_conditions(config)
        topology = None
    else:
        whole = recipe.hears_all and config.topology == "random"
        name = "complete" if whole else config.topology
        if name == "random" and "voters" in recipe.p_model.gives:  # all peers vote for each
            topologies.limit_links(config.clients * (config.clients - 1))
        topology = topologies.build(name, config.clients, config.neighbors, config.seed)
    if recipe.counterpart and (config.topology == STAR) != (recipe.topology == STAR):
        reason = "needs a server" if topology else "is serverless"
        raise InputError(
            f"method={config.method} {reason}, so it cannot run with topology={config.topology}. "
            f"There, use method={recipe.counterpart}."
        )
    return topology


def check_private(config: RunConfig, recipe: Recipe) -> None:
    """Refuse a method that would let something of the data past the clipping and the noise."""
    if recipe.sends:
        leak = f"sends {recipe.sends[0]}"
    elif config.topology != STAR and recipe.merge not in (by_clean_count, equally):
        leak = "picks the models to merge by its own data"
    else:
        return
    raise InputError(f"dp-noise cannot cover method={config.method}, as it {leak}.")


def _refuse_gossip_conditions(config: RunConfig) -> None:
    """A server's run would ignore these, and then be mistaken for a run under them."""
    keys, defaults = config.as_keys(), RunConfig().as_keys()
    for key in ("timing", "offline-rate", "message-loss"):
        if keys[key] != defaults[key]:
            raise InputError(
                f"{key}={keys[key]} describes gossip, and method={config.method} runs here under "
                "a server (topology=star). Set topology to ring, random or complete."
            )
