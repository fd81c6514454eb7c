"""Released names of what has since been renamed. Nothing else in the package uses them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

from fedlabelnoise.arrays import State

T = TypeVar("T")

VOTE_PHASE = "vote"
"""What `Instruction(vote=True)` asks for. A released recipe has it without declaring it."""


@dataclass(frozen=True)
class Renamed:
    """A field's present name, and how its values convert."""

    name: str
    to_new: Callable[[Any], Any] = lambda value: value
    to_old: Callable[[Any], Any] = lambda value: value

    def as_property(self) -> property:
        return property(
            lambda record: self.to_old(getattr(record, self.name)),
            lambda record, value: setattr(record, self.name, self.to_new(value)),
        )


def _accepting(**released: Renamed) -> Callable[[type[T]], type[T]]:
    """Let a dataclass be made, and read, by its fields' released names too."""

    def decorate(cls: Any) -> Any:
        initialise = cls.__init__

        @wraps(initialise)
        def translating(self: Any, **fields: Any) -> None:
            for old in released.keys() & fields.keys():
                fields[released[old].name] = released[old].to_new(fields.pop(old))
            initialise(self, **fields)

        cls.__init__ = translating
        for old, new in released.items():
            setattr(cls, old, new.as_property())
        return cls

    return decorate


def instruction(cls: type[T]) -> type[T]:
    vote = Renamed("phase", lambda vote: VOTE_PHASE if vote else "train", VOTE_PHASE.__eq__)
    return _accepting(vote=vote, voters=Renamed("peer_models"))(cls)


def update(cls: type[T]) -> type[T]:
    return _accepting(voters=Renamed("peers_heard"), carrier=Renamed("pooled_into"))(cls)


def client(cls: type[T]) -> type[T]:
    return _accepting(voters=Renamed("peer_models"))(cls)


def evidence(cls: type[T]) -> type[T]:
    return _accepting(voters=Renamed("peer_probs"))(cls)


def view_names(names: Iterable[str]) -> set[str]:
    """Translate a denoiser's `needs`, or a P-model's `gives`."""
    return {"peer_probs" if name == "voters" else name for name in names}


class ReleasedPlanner:
    def may_vote(self, state: State) -> bool:
        return False

    def needs_peer_models(self, state: State) -> bool:
        """Say whether a later phase may read other clients' models, so a server must keep them."""
        return self.may_vote(state)
