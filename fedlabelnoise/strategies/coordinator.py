"""What the two coordinators share: asking the planner, and accepting updates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedlabelnoise.arrays import Snapshot, State, Weights
from fedlabelnoise.clients.messages import Instruction, Plan, Update
from fedlabelnoise.config import RunConfig
from fedlabelnoise.seeds import generator
from fedlabelnoise.strategies.planners import Planner, Turn


@dataclass(frozen=True)
class Outcome:
    """What became of one round."""

    updates: Sequence[Update]
    """In client order. A rejected one has the reason as its `error`."""
    skipped: str | None
    """Why no model moved, if none did although clients were asked to train."""
    copies_sent: Mapping[int, int]
    """How many copies of its model each client sent."""
    virtual_time: float | None = None


class Coordinator(ABC):
    """Plans a round, then aggregates its updates. It sees no sample and no label."""

    model: Weights | None = None
    """The G-model; None under gossip, where the coordinator never holds weights."""

    def __init__(self, config: RunConfig, planner: Planner) -> None:
        self.config, self._planner = config, planner
        self._planner_state: State = {}
        self._state_rounds = np.zeros(config.clients, dtype=np.int64)
        self._replaced: dict[int, int] = {}  # the entries above that the last round changed

    @abstractmethod
    def plan(self, round: int) -> Plan:
        """Plan `round`. The one after the last is the closing pass."""

    def aggregate(self, plan: Plan, updates: Sequence[Update]) -> Outcome:
        """Take in a plan's updates, which may have arrived in any order."""
        training = {each.client for each in plan.instructions if each.train}
        checked = [
            replace(u, error=self._objection(u)) if u.client in training and not u.error else u
            for u in sorted(updates, key=lambda update: update.client)
        ]
        accepted = [update for update in checked if not update.error]
        self._replaced = {u.client: int(self._state_rounds[u.client]) for u in accepted}
        for update in accepted:
            self._state_rounds[update.client] = plan.round if update.saved_state else 0
        turn = replace(self._turn, instructions=plan.instructions)
        self._planner_state = self._planner.review(turn, accepted, self._planner_state)
        trained = [update for update in accepted if update.client in training]
        skipped = None
        if training and not any(update.kept for update in trained):
            skipped = "no client kept a sample" if trained else "every client failed"
        return self._absorb(plan, trained, Outcome(checked, skipped, {}))

    def snapshot(self) -> Snapshot:
        """Give all that it remembers between two rounds."""
        return {"planner": self._planner_state, "state_rounds": self._state_rounds}

    def restore(self, saved: Snapshot) -> None:
        self._planner_state, self._state_rounds = saved["planner"], saved["state_rounds"]

    def unread(self) -> set[str]:
        """Name the models in the mailboxes that a later round may read."""
        return set()

    def _objection(self, update: Update) -> str | None:
        """Say why a client's training cannot be accepted, if it cannot."""
        return None

    @abstractmethod
    def _absorb(self, plan: Plan, trained: Sequence[Update], outcome: Outcome) -> Outcome:
        """Move on with the accepted updates of the clients that trained."""

    def _instruct(
        self, round: int, available: Sequence[int], sampled: Sequence[int]
    ) -> list[Instruction]:
        self._turn = Turn(
            round=round,
            rounds=self.config.rounds,
            warmup_rounds=self.config.warmup_rounds,
            clients=self.config.clients,
            available=available,
            sampled=sampled,
            rng=generator(self.config.seed, "planner", 0, round),
        )
        return [
            replace(
                each,
                state_round=int(self._state_rounds[each.client]),
                checkpoint_round=self._replaced.get(each.client, 0),
            )
            for each in self._planner.plan(self._turn, self._planner_state)
        ]
