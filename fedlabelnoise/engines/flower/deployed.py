"""The strategy of a deployment, in which every node is a site and any of them may fail."""

from collections.abc import Sequence
from dataclasses import replace

from flwr.app import RecordDict
from flwr.serverapp import Grid

from fedlabelnoise.clients.messages import Plan, Update
from fedlabelnoise.engines.flower import records
from fedlabelnoise.engines.flower.roll_call import RollCall, Round
from fedlabelnoise.engines.flower.strategy import CleanCountStrategy
from fedlabelnoise.runs import checkpoint
from fedlabelnoise.runs.loop import Run
from fedlabelnoise.runs.scoring import Reply
from fedlabelnoise.runs.vetting import objection


class DeployedStrategy(CleanCountStrategy):
    """Sends each site its own message, and goes on once enough of them have answered."""

    def __init__(self, run: Run, grid: Grid) -> None:
        briefing = records.Briefing(run.id, run.config, "", 0, run.experiment.task.schema)
        super().__init__(run, range(run.config.clients), briefing)
        self._roll_call = RollCall(grid, run.config)

    def _play(self, round: int, grid: Grid) -> None:
        plan = self._run.plan(round)
        instructions = {each.client: each for each in plan.instructions}

        def letter(client: int) -> RecordDict:
            return records.pack_plan(self._briefing, plan.share([instructions[client]]))

        def read(client: int, content: RecordDict) -> Reply:
            try:
                (reply,) = records.unpack_replies(content)
                problem = objection(reply, instructions[client], plan, self._run.experiment)
            except Exception:  # whatever a site sends must not end the run
                problem = "content that cannot be read"
            if problem is None:
                return reply
            return Reply(Update(client=client, error=f"its reply was rejected for {problem}"))

        asking = Round(
            number=round,
            name="the closing pass" if plan.closing else f"round {round}",
            clients=frozenset(instructions),
            minimum=1 if plan.closing else min(self._run.config.min_replies, len(instructions)),
            letter=letter,
            read=read,
            known=self._recall(plan) if plan.closing else {},
        )
        replies = self._roll_call.collect(asking)
        if plan.closing:
            self._remember(plan, [reply for reply in replies if not reply.update.error])
        self._run.complete(plan, replies)
        self._run.catch_up()  # at once: a site's round is too dear to repeat

    def _remember(self, plan: Plan, replies: Sequence[Reply]) -> None:
        """Keep the closing replies, so that a later start asks only the sites that missed it."""
        kept = [(records.reply_as_json(reply), dict(reply.update.models)) for reply in replies]
        checkpoint.write(self._run.folder.closing, {"round": plan.round, "replies": kept})

    def _recall(self, plan: Plan) -> dict[int, Reply]:
        path, known = self._run.folder.closing, {}
        if path.exists() and (saved := checkpoint.read(path))["round"] == plan.round:
            for body, models in saved["replies"]:
                reply = records.reply_from_json(body)
                update = replace(reply.update, models=models)
                known[update.client] = replace(reply, update=update)
        return known
