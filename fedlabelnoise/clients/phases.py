"""Phases: what a client does in a round, and which arrays travel for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fedlabelnoise.arrays import Array
from fedlabelnoise.clients.client import Client
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.protocol import ArraySpec


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What a phase's own step gives."""

    arrays: Mapping[str, Array] = field(default_factory=dict)
    """For the coordinator."""
    verdict: Verdict | None = None
    """In the closing pass it makes the label list. Without one, the G-model ranks the labels."""
    notes: Sequence[str] = ()
    """Warnings for the data's owner. They never leave a site."""


@dataclass(frozen=True, kw_only=True)
class Phase:
    """What a client does in a round.

    With no arguments this is training: judge the labels, then train on those kept.
    """

    step: Callable[[Client], StepResult] | None = None
    """What the client does instead. It remembers things in `client.state`."""
    receives: tuple[ArraySpec, ...] = ()
    sends: tuple[ArraySpec, ...] = ()
    reads_peer_models: bool = False
    """Whether the client also gets the models that others have just trained."""
