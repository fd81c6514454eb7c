"""A run as a Flower `Strategy`: a thin adapter over the coordinator."""

from collections.abc import Iterable, Sequence
from logging import INFO
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fedlabelnoise.engines.flower import records
from fedlabelnoise.engines.flower.exchange import exchange
from fedlabelnoise.runs import cohorts
from fedlabelnoise.runs.loop import Run


class CleanCountStrategy(Strategy):
    """Sends each host one message a round for all of its clients, and weights by clean count.

    The coordinator holds the G-model, so the `arrays` that Flower passes around go unused.
    """

    def __init__(self, run: Run, nodes: Sequence[int], briefing: records.Briefing) -> None:
        self._run, self._nodes, self._briefing = run, nodes, briefing

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._plan = self._run.plan(server_round)
        sizes = self._run.experiment.federation.sizes
        shares = cohorts.deal(self._plan.instructions, sizes, len(self._nodes))
        return [
            Message(
                records.pack_plan(self._briefing, self._plan.share(instructions)),
                dst_node_id=node,
                message_type=MessageType.TRAIN,
                group_id=str(server_round),
                ttl=2 * self._run.config.round_timeout + 60,
            )
            for node, instructions in zip(self._nodes, shares, strict=True)
            if instructions
        ]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        answers = [each for reply in replies for each in records.unpack_replies(reply.content)]
        self._run.complete(self._plan, answers)
        return None, None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Evaluation rides on the training exchange, so there is nothing to send."""
        return []

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return None

    def summary(self) -> None:
        config, hosts = self._run.config, len(self._nodes)
        log(INFO, "%d clients on %d hosts; results in %s", config.clients, hosts, config.out)

    def start(self, grid: Grid, *args: Any, **kwargs: Any) -> Result:
        """Drive the run to its end. Its own settings stand in for Flower's other arguments.

        Flower's loop has no closing pass, and waits for every reply even after a failure.
        """
        self.summary()
        for round in self._run.exchanges:
            self._play(round, grid)
        return Result(records.to_record(self._run.coordinator.model or {}))

    def _play(self, round: int, grid: Grid) -> None:
        messages = self.configure_train(round, ArrayRecord(), ConfigRecord(), grid)
        when = "in the closing pass" if self._plan.closing else f"in round {round}"
        replies = exchange(grid, messages, when, self._run.config.round_timeout)
        self._run.catch_up()
        self.aggregate_train(round, replies)
