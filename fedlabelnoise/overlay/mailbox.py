"""The mailbox protocol, through which peers exchange models, and its in-memory form."""

from collections.abc import Collection, Mapping
from typing import Generic, Protocol, TypeVar

from fedlabelnoise.errors import RunError

Parcel = TypeVar("Parcel")


class Mailboxes(Protocol):
    """Holds each posted model once, under its name, however many peers read it."""

    def admit(self, reads: Mapping[int, Collection[str]], keep: Collection[str]) -> None:
        """Open a round: say which peer may read what, and free all that is not in `keep`."""

    def post(self, name: str, parcel: bytes) -> None:
        """Store a peer's trained model, as the bytes of a safetensors file."""

    def read(self, reader: int, names: Collection[str]) -> dict[str, bytes]:
        """Fetch models for a peer. Raise a `RunError` for one that was not sent to it."""


class Mailbox(Generic[Parcel]):
    """The bookkeeping of `Mailboxes`. With bytes as parcels it is the inline engine's."""

    def __init__(self) -> None:
        self.parcels: dict[str, Parcel] = {}
        self._reads: Mapping[int, Collection[str]] = {}

    def admit(self, reads: Mapping[int, Collection[str]], keep: Collection[str]) -> None:
        self._reads = reads
        self.parcels = {name: parcel for name, parcel in self.parcels.items() if name in keep}

    def post(self, name: str, parcel: Parcel) -> None:
        self.parcels[name] = parcel

    def read(self, reader: int, names: Collection[str]) -> dict[str, Parcel]:
        for name in names:
            if name not in self._reads.get(reader, ()):
                raise RunError(f"Peer {reader} asked for model {name}, which was not sent to it.")
            if name not in self.parcels:
                raise RunError(f"Model {name} is missing from the mailboxes.")
        return {name: self.parcels[name] for name in names}
