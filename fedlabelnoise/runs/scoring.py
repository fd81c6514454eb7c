"""The examiner: the one holder of test data and true labels during a run."""

from dataclasses import dataclass
from functools import cached_property

from fedlabelnoise.arrays import Floats, Weights
from fedlabelnoise.clients.messages import Update
from fedlabelnoise.config import RunConfig
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.evaluation.accuracy import Accuracy
from fedlabelnoise.evaluation.detection import Detection
from fedlabelnoise.evaluation.losses import LossScore
from fedlabelnoise.evaluation.noise_estimate import NoiseEstimate
from fedlabelnoise.evaluation.votes import VoteScore
from fedlabelnoise.models.inputs import Inputs, standardised
from fedlabelnoise.models.network import Network
from fedlabelnoise.runs.federation import Federation


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Measurements of one client. They go to the run folder, never to a part of the method."""

    before_merge: Accuracy | None = None
    after_merge: Accuracy | None = None
    vote: VoteScore | None = None
    detection: Detection | None = None
    noise: NoiseEstimate | None = None
    losses: LossScore | None = None
    releases: int = 0
    """Under privacy, the updates that a site has sent in this run, by its own log."""

    def totals(self) -> "Scores":
        """Leave out the noise estimate and the counts by class, which show a site's labels."""
        return Scores(
            before_merge=self.before_merge and self.before_merge.totals(),
            after_merge=self.after_merge and self.after_merge.totals(),
            vote=self.vote,
            detection=self.detection and self.detection.totals(),
        )


@dataclass(frozen=True)
class Reply:
    """What a host returns for one client."""

    update: Update
    scores: Scores = Scores()


def is_evaluated(round: int, config: RunConfig) -> bool:
    every = config.eval_every
    return round == config.rounds or (
        round >= config.eval_from and every > 0 and round % every == 0
    )


@dataclass(frozen=True)
class Examiner:
    federation: Federation
    network: Network

    @cached_property
    def _test_inputs(self) -> Inputs:
        dataset = self.federation.dataset
        assert dataset.test
        return standardised(dataset.test.x, dataset.task, self.network.device)

    def accuracy(self, weights: Weights) -> Accuracy | None:
        if (test := self.federation.dataset.test) is None:
            return None
        predicted = self.network.outputs(weights, self._test_inputs).probs.argmax(axis=1)
        return Accuracy.of(predicted, test.y, self.network.classes)

    def detection(self, client: int, verdict: Verdict) -> Detection:
        given = self.federation.given[self.federation.rows[client]]
        true = self.federation.true_labels(client)
        return Detection.of(verdict, given, true, self.network.classes)

    def losses(self, client: int, verdict: Verdict, probs: Floats) -> LossScore:
        given = self.federation.given[self.federation.rows[client]]
        return LossScore.of(probs, verdict, given, self.federation.true_labels(client))

    def vote(self, client: int, verdict: Verdict) -> VoteScore | None:
        if verdict.ballots is None or ((true := self.federation.true_labels(client)) < 0).any():
            return None
        return VoteScore.of(verdict.ballots, verdict.suggested, true, self.network.classes)
