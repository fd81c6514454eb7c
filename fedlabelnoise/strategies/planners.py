"""Planners: which clients step in a round, and what each is told to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fedlabelnoise.arrays import State
from fedlabelnoise.clients.messages import Instruction, Update


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What a planner is shown of a round."""

    round: int
    rounds: int
    warmup_rounds: int
    clients: int
    available: Sequence[int]
    """The clients that can step: all under a server; under gossip, those online and free."""
    sampled: Sequence[int]
    """The `fraction` of them that the seed drew; under gossip, all of them."""
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    """The only randomness that a planner may use."""
    instructions: Sequence[Instruction] = ()
    """In `review`, what it had planned."""

    @property
    def closing(self) -> bool:
        return self.round > self.rounds


@dataclass(frozen=True)
class Planner:
    """Train the sampled clients, and let them judge their labels once the warm-up is over.

    In the closing pass every client judges and none trains. Subclasses change either.
    """

    warms_up: bool = True

    def plan(self, turn: Turn, state: State) -> list[Instruction]:
        if turn.closing:
            return [Instruction(client=c, train=False, judge=True) for c in turn.available]
        judge = not self.warms_up or turn.round > turn.warmup_rounds
        return [Instruction(client=client, judge=judge) for client in turn.sampled]

    def review(self, turn: Turn, updates: Sequence[Update], state: State) -> State:
        """Return its next state, from the round's accepted updates."""
        return state

    def weigh(self, updates: Sequence[Update], state: State) -> list[float]:
        """Under a server, give the trained models' positive weights. It may read the models."""
        return [update.kept for update in updates]

    @property
    def reads_models(self) -> bool:
        return type(self).weigh is not Planner.weigh

    def may_vote(self, state: State) -> bool:
        """Say whether it may still ask for voters, so that a server must keep local models."""
        return False


@dataclass(frozen=True, kw_only=True)
class VoteOnce(Planner):
    """DFLMV's three stages: train, have each client's labels voted on once, train on.

    A client's vote falls in the first round from `round` on in which it is available and
    has voters, whether or not it was sampled to train. With "auto" it falls once the
    client's loss has not dropped by `tolerance` (a share of its best) for `patience` of
    its steps. That is never in the first third of the run, as a loss on very noisy labels is
    flat from the start, and at three quarters at the latest, to leave time for stage 3.
    """

    round: int | Literal["auto"]
    patience: int = 3
    tolerance: float = 0.01
    warms_up: bool = False

    def plan(self, turn: Turn, state: State) -> list[Instruction]:
        state = state or self._blank(turn.clients)
        earliest, latest = (
            (turn.rounds / 3, turn.rounds * 3 / 4) if self.round == "auto" else (self.round,) * 2
        )
        due = ~state["voted"] & (turn.round >= earliest)
        if turn.round < latest:
            due &= state["stalled"] >= self.patience
        training = set() if turn.closing else set(turn.sampled)
        return [
            Instruction(client=c, train=c in training, judge=True, vote=bool(due[c]))
            for c in turn.available
            if turn.closing or c in training or due[c]
        ]

    def review(self, turn: Turn, updates: Sequence[Update], state: State) -> State:
        state = {name: a.copy() for name, a in (state or self._blank(turn.clients)).items()}
        for update in updates:
            client = update.client
            state["voted"][client] |= update.voters > 0
            if update.loss is not None:
                state["stalled"][client] += 1
                if update.loss < state["best"][client] * (1 - self.tolerance):
                    state["best"][client], state["stalled"][client] = update.loss, 0
        return state

    def may_vote(self, state: State) -> bool:
        return not (state and state["voted"].all())

    @staticmethod
    def _blank(clients: int) -> State:
        return {
            "voted": np.zeros(clients, dtype=bool),
            "best": np.full(clients, np.inf),
            "stalled": np.zeros(clients, dtype=np.int64),
        }
