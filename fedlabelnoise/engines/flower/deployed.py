"""The transport of a deployment, in which every node is a site and any of them may fail."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import safetensors.numpy
from flwr.app import RecordDict
from flwr.serverapp import Grid

from fedlabelnoise.arrays import Weights
from fedlabelnoise.engines.flower import records
from fedlabelnoise.engines.flower.reply_collector import ReplyCollector, Round
from fedlabelnoise.files import write_atomically
from fedlabelnoise.hosts.reply import Reply
from fedlabelnoise.outputs.summary import Ending, site_figures
from fedlabelnoise.protocol import INITIAL, Plan, posted_name
from fedlabelnoise.server import checkpoint
from fedlabelnoise.server.loop import Run
from fedlabelnoise.server.reply_checks import objection
from fedlabelnoise.server.transport import Transport


class ToSites(Transport):
    """Sends each site its own message, and goes on once enough of them have answered."""

    def __init__(self, run: Run, grid: Grid) -> None:
        self._run = run
        self._run_info = records.RunInfo(run.id, run.config, "", 0, run.experiment.task.schema)
        self._collector = ReplyCollector(grid, run.config)

    def exchange(self, plan: Plan) -> Iterator[Reply]:
        """It sends only once it is read, so the last round is committed first."""
        for reply in self._collect(self._with_relayed_models(plan)):
            yield self._relay(plan, reply)

    def figures(self, ending: Ending) -> dict[str, Any]:
        return site_figures(ending, self._run.folder.read_rounds(), self._run.config.site_names)

    def _collect(self, plan: Plan) -> list[Reply]:
        instructions = {each.client: each for each in plan.instructions}

        def message_for(client: int) -> RecordDict:
            return records.pack_plan(self._run_info, plan.share([instructions[client]]))

        def read(client: int, content: RecordDict) -> Reply:
            try:
                (reply,) = records.unpack_replies(content)
                problem = objection(reply, instructions[client], plan, self._run.experiment)
            except Exception:  # whatever a site sends must not end the run
                problem = "content that cannot be read"
            if problem is None:
                return reply
            return Reply.failure(client, f"its reply was rejected for {problem}")

        asking = Round(
            number=plan.round,
            name="the closing pass" if plan.closing else f"round {plan.round}",
            clients=frozenset(instructions),
            minimum=1 if plan.closing else min(self._run.config.min_replies, len(instructions)),
            message_for=message_for,
            read=read,
            known=self._recall(plan) if plan.closing else {},
        )
        replies = self._collector.collect(asking)
        if plan.closing:
            self._remember(plan, [reply for reply in replies if not reply.update.error])
        return replies

    def _with_relayed_models(self, plan: Plan) -> Plan:
        """Sites cannot reach the mailboxes, so under gossip the plan carries their models."""
        if (mailboxes := self._run.mailboxes) is None:
            return plan
        models: dict[str, Weights] = {}
        for each in plan.instructions:
            if INITIAL in each.reads - models.keys():
                models[INITIAL] = self._run.experiment.initial_model()
            payloads = mailboxes.read(each.client, each.reads - models.keys())
            models |= {name: safetensors.numpy.load(data) for name, data in payloads.items()}
        return replace(plan, models=models)

    def _relay(self, plan: Plan, reply: Reply) -> Reply:
        """Under gossip, put a site's model where a simulated peer would put it itself."""
        run, update = self._run, reply.update
        if run.mailboxes is None or update.error or not update.models:
            return reply
        if plan.closing:
            path = run.folder.peer_model(run.config.site_names[update.client])
            write_atomically(path, run.experiment.network.saved(run.experiment.task, update.model))
        else:
            name = posted_name(update.client, plan.round)
            run.mailboxes.post(name, safetensors.numpy.save(update.model))
        return reply.updated(models={})

    def _remember(self, plan: Plan, replies: Sequence[Reply]) -> None:
        """Keep the closing replies, so that a later start asks only the sites that missed it."""
        kept = [(reply.as_json(), dict(reply.update.models)) for reply in replies]
        checkpoint.write(self._run.folder.closing, {"round": plan.round, "replies": kept})

    def _recall(self, plan: Plan) -> dict[int, Reply]:
        path, known = self._run.folder.closing, {}
        if path.exists() and (saved := checkpoint.read(path))["round"] == plan.round:
            for body, models in saved["replies"]:
                reply = Reply.from_json(body)
                known[reply.update.client] = reply.updated(models=models)
        return known
