"""A recipe names the parts that make one method."""

from dataclasses import dataclass, field

from fedlabelnoise.clients.step import ClientParts
from fedlabelnoise.strategies.merges import Merge, by_clean_count
from fedlabelnoise.strategies.planners import Planner


@dataclass(frozen=True, kw_only=True)
class Recipe(ClientParts):
    """With no arguments this is FedAvg; `Recipe(denoiser=...)` is FedDual's Structure II."""

    planner: Planner = field(default_factory=Planner)
    momentum: float = 0.0
    """The server's momentum. Gossip has no server, and `fedadam` has its own."""
    paired: bool = False
    """Train two networks as one model. A loss then gets both's logits, (B, 2K)."""
    merge: Merge = by_clean_count
    topology: str = "star"
    """The default topology."""
    hears_all: bool = False
    """Whether a peer receives from all of its neighbours, not only from `neighbors` of them."""
    counterpart: str | None = None
    """Set if the method exists only under a server or only under gossip, as its default
    topology does: the method to use in the other case."""
