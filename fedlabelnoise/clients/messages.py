"""What travels between the coordinator and clients: plans one way, updates the other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fedlabelnoise.arrays import Weights

GLOBAL = "global"
"""The name of the G-model in a plan, and of its trained copy in an update."""

INITIAL = "initial"
"""The name of the first model, which every host derives from the seed."""


def posted_name(client: int, round: int) -> str:
    """Name the model that `client` trained in `round`."""
    return f"{client}@{round}"


@dataclass(frozen=True)
class Source:
    """A model to read, from the plan if it carries that name, else from the mailboxes."""

    name: str
    client: int | None = None
    """Who trained it."""
    count: int = 0
    """That client's clean count."""


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """What one client is to do. A planner says what; the coordinator adds with which models."""

    client: int
    train: bool = True
    judge: bool = False
    """Run the denoiser. Otherwise every given label is kept."""
    vote: bool = False
    """Ask the coordinator for voters."""
    report: bool = False
    """Call the recipe's `report` on the model that it has trained."""
    values: Mapping[str, float] = field(default_factory=dict)
    start: Source = Source(GLOBAL)
    merge: tuple[Source, ...] = ()
    voters: tuple[Source, ...] = ()
    state_round: int = 0
    """The round of the client's last accepted state; 0 for none."""
    checkpoint_round: int = 0
    """The same as of a round earlier. That round's checkpoint may still be the last whole one."""
    cohort: int = 0
    """Clients with the same number are served together, by one host."""

    @property
    def reads(self) -> set[str]:
        """The names of all models that this client may read."""
        return {source.name for source in (self.start, *self.merge, *self.voters)}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One exchange. The closing pass is the one after the last round."""

    round: int
    instructions: tuple[Instruction, ...]
    models: Mapping[str, Weights] = field(default_factory=dict)
    closing: bool = False
    pooled: bool = False
    """Whether a host may send a cohort's weighted mean in place of its models."""

    def share(self, instructions: Iterable[Instruction]) -> "Plan":
        """Cut out the part for one host: these instructions and the models that they read."""
        chosen = tuple(instructions)
        names = {name for instruction in chosen for name in instruction.reads}
        models = {name: model for name, model in self.models.items() if name in names}
        return replace(self, instructions=chosen, models=models)


@dataclass(frozen=True, kw_only=True)
class Update:
    """One client's answer. Under gossip its model goes to a mailbox instead."""

    client: int
    kept: int = 0
    """The clean count: samples trained on in the last local epoch."""
    samples: int = 0
    """How many it holds."""
    loss: float | None = None
    """The mean loss per sample trained on."""
    models: Mapping[str, Weights] = field(default_factory=dict)
    carrier: int | None = None
    """If its cohort's models were pooled, the client whose update holds their mean."""
    values: Mapping[str, float] = field(default_factory=dict)
    voters: int = 0
    """How many models voted on this client's labels just now."""
    saved_state: bool = False
    """Whether its host stored a state for it in this round."""
    notes: tuple[str, ...] = ()
    """Warnings for the user."""
    error: str | None = None
    """Why the step failed. If set, its model and state do not count."""

    @property
    def model(self) -> Weights:
        return self.models[GLOBAL]
