"""Mailboxes as Ray actors. Models lie in Ray's object store, and never reach the ServerApp."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from fedlabelnoise.core.errors import RunError
from fedlabelnoise.strategies.overlay.mailbox import Mailbox

TIMEOUT = 300
"""Seconds to wait for a mailbox that is alive but does not answer."""


class MailboxActor(Mailbox):
    """Hands out references. It puts each model itself, because an object dies with its owner."""

    def held_for(self, readers: Collection[int]) -> dict[tuple[int, str], Any]:
        """Give all of its models that were sent to these peers, by reader and name."""
        sent = ((reader, name) for reader in readers for name in self._reads.get(reader, ()))
        return {
            (reader, name): self.payloads[name] for reader, name in sent if name in self.payloads
        }

    def _wrap(self, payload: bytes) -> Any:
        return ray.put(payload)

    def _unwrap(self, stored: Any) -> bytes:
        return bytes(ray.get(stored))


@dataclass(frozen=True)
class RayMailboxes:
    """A few actors share all peers' models by name; one a peer would be one process a peer."""

    actors: Sequence[Any]
    _held: dict[tuple[int, str], Any] = field(default_factory=dict)
    _posting: list[Any] = field(default_factory=list)

    @classmethod
    def create(cls, count: int) -> "RayMailboxes":
        """Start the actors. Call this in the ServerApp, as they last as long as their creator."""
        actor: Any = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(MailboxActor)
        return cls([actor.options(name=_name(index)).remote() for index in range(count)])

    @classmethod
    def join(cls, count: int) -> "RayMailboxes":
        """Find the actors from a ClientApp, which shares the ServerApp's Ray namespace."""
        try:
            return cls([ray.get_actor(_name(index)) for index in range(count)])
        except ValueError as error:
            raise RunError(f"A mailbox has died: {error}") from None

    def admit(self, reads: Mapping[int, Collection[str]], keep: Collection[str]) -> None:
        _get([actor.admit.remote(reads, keep) for actor in self.actors])

    @contextmanager
    def serving(self, peers: Collection[int]) -> Iterator[None]:
        """Enclose a host's round. It asks each actor once, and waits for its posts at the end."""
        try:
            for held in _get([actor.held_for.remote(peers) for actor in self.actors]):
                self._held.update(held)
            yield
            _get(self._posting)
        finally:
            self._held.clear()
            self._posting.clear()

    def post(self, name: str, payload: bytes) -> None:
        self._posting.append(self.actors[self._index(name)].post.remote(name, payload))

    def read(self, reader: int, names: Collection[str]) -> dict[str, bytes]:
        references = {
            name: self._held[reader, name] for name in names if (reader, name) in self._held
        }
        others = self._by_actor([name for name in names if name not in references])
        for answer in _get([actor.read.remote(reader, own) for actor, own in others]):
            references |= answer
        return dict(zip(references, _get(list(references.values())), strict=True))

    def save(self, folder: Path, names: Collection[str]) -> None:
        _get([actor.save.remote(folder, own) for actor, own in self._by_actor(names)])

    def load(self, folder: Path, names: Collection[str]) -> None:
        _get([actor.load.remote(folder, own) for actor, own in self._by_actor(names)])

    def _by_actor(self, names: Collection[str]) -> list[tuple[Any, list[str]]]:
        groups: dict[int, list[str]] = {}
        for name in names:
            groups.setdefault(self._index(name), []).append(name)
        return [(self.actors[index], own) for index, own in groups.items()]

    def _index(self, name: str) -> int:
        return zlib.crc32(name.encode()) % len(self.actors)


def _name(index: int) -> str:
    return f"fedlabelnoise-mailbox-{index}"


def _get(references: list[Any]) -> list[Any]:
    try:
        return list(ray.get(references, timeout=TIMEOUT))
    except RayTaskError as error:
        raise RunError(str(error.cause)) from None
    except RayError as error:
        raise RunError(f"A mailbox has died or hangs: {' '.join(str(error).split())}") from None
