"""Gather a round's replies from real sites, which may be slow, gone, or wrong."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from logging import WARNING

from flwr.app import Message, MessageType, RecordDict
from flwr.common import log
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.errors import RunError
from fedlabelnoise.hosts.reply import Reply

POLL_SECONDS = 0.5
FORGET_AFTER_LIMITS = 3
"""A site that has been silent for this many time limits is asked anew."""


@dataclass(frozen=True)
class Round:
    number: int
    name: str
    clients: frozenset[int]
    minimum: int
    message_for: Callable[[int], RecordDict]
    read: Callable[[int, RecordDict], Reply]
    """Gives a site's reply. One that cannot be used has an `error`."""
    known: Mapping[int, Reply] = field(default_factory=dict)


@dataclass(frozen=True)
class _Node:
    """It compares unequal once the device has restarted, and so has lost its messages."""

    id: int
    since: str


@dataclass(frozen=True)
class _Asked:
    message: str
    round: int
    node: _Node
    at: float


def _cause(code: int) -> str:
    if code == ErrorCode.CLIENT_APP_RAISED_EXCEPTION:  # only protocol 1 raises at a strange plan
        return "it runs an older fedlabelnoise than the server: upgrade that site"
    return f"its process ended without a reply (Flower's code {code})"


class ReplyCollector:
    """A site is known by the name under which its key is registered, so none can pose as another.

    A site has at most one message to answer, so a slow one builds up no backlog.
    """

    def __init__(self, grid: Grid, config: RunConfig) -> None:
        self._grid, self._config, self._names = grid, config, config.site_names
        self._busy: dict[int, _Asked] = {}
        self._starting = True

    def collect(self, round: Round) -> list[Reply]:
        """Give a reply for every client, with an error for those that gave none in time."""
        good, tries = dict(round.known), self._config.round_retries + 1
        for number in range(1, tries + 1):
            causes = self._try(round, good)
            self._starting = False
            if len(good) >= round.minimum:
                failures = [Reply.failure(c, cause) for c, cause in causes.items()]
                return [*good.values(), *failures]
            named = " ".join(f"{self._names[c]}: {cause}." for c, cause in sorted(causes.items()))
            problem = f"{len(good)} of the {round.minimum} replies that {round.name} needs"
            log(WARNING, "Try %d of %d gave %s. %s", number, tries, problem, named)
        raise RunError(f"After {tries} tries there are only {problem}. {named}")

    def _try(self, round: Round, good: dict[int, Reply]) -> dict[int, str]:
        """Add to `good` until the time limit, and say why the other sites are missing."""
        limit = self._config.round_timeout
        deadline, failed = time.monotonic() + limit, dict[int, tuple[_Node, str]]()
        while True:
            online = self._online()
            failed = {c: was for c, was in failed.items() if online.get(c, was[0]) == was[0]}
            for client in (round.clients & online.keys()) - {*good, *failed, *self._busy}:
                self._ask(round, client, online[client])
            for client, node, reply in self._answers(round):
                if reply.update.error:
                    failed[client] = node, reply.update.error
                else:
                    good[client] = reply
            missing = round.clients - good.keys()
            waits_for_all = self._starting or len(good) < round.minimum
            awaited = {c for c in missing if (c not in failed if c in online else waits_for_all)}
            if not awaited or time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        silence = {True: f"it gave no reply within {limit:g} s", False: "it is offline"}
        return {c: failed[c][1] if c in failed else silence[c in online] for c in missing}

    def _online(self) -> dict[int, _Node]:
        """Find the sites that are there, and forget the messages that will get no answer."""
        online = {
            self._names.index(node.name): _Node(node.node_id, node.last_activated_at)
            for node in self._grid.get_nodes()
            if node.name in self._names
        }
        oldest = time.monotonic() - FORGET_AFTER_LIMITS * self._config.round_timeout
        self._busy = {
            c: a for c, a in self._busy.items() if online.get(c) == a.node and a.at > oldest
        }
        return online

    def _ask(self, round: Round, client: int, node: _Node) -> None:
        message = Message(
            round.message_for(client), node.id, MessageType.TRAIN, group_id=str(round.number)
        )
        for sent in filter(None, self._grid.push_messages([message])):
            self._busy[client] = _Asked(sent, round.number, node, time.monotonic())

    def _answers(self, round: Round) -> list[tuple[int, _Node, Reply]]:
        """Read what has come in. Flower's own error replies do not name their node."""
        clients, found = {asked.message: c for c, asked in self._busy.items()}, []
        for message in self._grid.pull_messages(list(clients)) if clients else ():
            if (client := clients.pop(message.metadata.reply_to_message_id, None)) is None:
                continue
            asked = self._busy.pop(client)
            if asked.round != round.number:
                log(
                    WARNING,
                    "Discarded %s's late reply to round %d.",
                    self._names[client],
                    asked.round,
                )
            elif message.has_error():
                cause = _cause(message.error.code)
                found.append((client, asked.node, Reply.failure(client, cause)))
            else:
                found.append((client, asked.node, round.read(client, message.content)))
        return found
