"""A site's outlet: results stay on its own disk, and `release` is the only way out."""

from dataclasses import dataclass, replace
from pathlib import Path

from fedlabelnoise.arrays import Weights
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.evaluation.scores import Scores
from fedlabelnoise.hosts.reply import Reply
from fedlabelnoise.hosts.sent_log import SentLog
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.protocol import GLOBAL, Plan


@dataclass(frozen=True)
class SiteOutlet:
    folder: RunFolder
    is_peer: bool

    def model_file(self, client: str) -> Path:
        return self.folder.model

    def deliver(self, plan: Plan, reply: Reply, received: Weights) -> Reply:
        if plan.closing and self.is_peer:  # the server cannot read it from this disk
            return reply.updated(models={GLOBAL: received})
        return reply

    def fail(self, plan: Plan, client: int, error: Exception) -> Reply:
        """An error's text may quote the data, so the site words it anew."""
        raise error


def release(reply: Reply, plan: Plan, config: RunConfig, run_id: str, log: SentLog) -> Reply:
    """Everything that leaves a site passes through here: it is cut down, and then logged."""
    scores = reply.scores.totals()
    if config.dp_noise and not reply.update.error:
        trained = plan.instructions[0].train
        scores = Scores(releases=log.releases(run_id) + trained)
    reply = replace(reply, scores=scores)
    log.add(run_id, plan.round, reply)
    return reply
