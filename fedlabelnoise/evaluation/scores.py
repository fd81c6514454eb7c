"""All that is measured of one client in one exchange."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fedlabelnoise.data import limits
from fedlabelnoise.evaluation import losses, votes
from fedlabelnoise.evaluation.accuracy import Accuracy
from fedlabelnoise.evaluation.detection import Detection
from fedlabelnoise.evaluation.losses import LossScore
from fedlabelnoise.evaluation.noise_estimate import NoiseEstimate
from fedlabelnoise.evaluation.votes import VoteScore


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
    notes: tuple[str, ...] = ()
    """The method's warnings about this client's data."""

    def totals(self) -> "Scores":
        """Leave out the noise estimate and the counts by class, which show a site's labels."""
        return Scores(
            before_merge=self.before_merge and self.before_merge.totals(),
            after_merge=self.after_merge and self.after_merge.totals(),
            vote=self.vote,
            detection=self.detection and self.detection.totals(),
        )


def verdict_figures(scores: Collection[Scores], true_losses: bool = False) -> dict[str, Any]:
    """Pool what one exchange's verdicts showed, for a line of `rounds.jsonl`."""
    held = [own.vote for own in scores if own.vote]
    figures: dict[str, Any] = {"vote": votes.pooled(held)} if held else {}
    if true_losses:
        figures |= losses.pooled([own.losses for own in scores if own.losses])
    return figures


def is_possible(scores: Scores) -> bool:
    """Say whether an honest site could have sent these."""
    accuracies = [each for each in (scores.before_merge, scores.after_merge) if each]
    if not all(
        len(a.right) == len(a.total) == 1 and 0 <= a.right[0] <= a.total[0] <= limits.SAMPLES
        for a in accuracies
    ) or any(a.total == (0,) for a in accuracies):
        return False
    if found := scores.detection:
        if not len(found.given_by_class) == len(found.flagged_by_class) == 1:
            return False
        counts = (
            found.wrong,
            found.caught,
            found.suggested_right,
            found.known,
            found.flagged_known,
        )
        samples = found.given_by_class[0]
        if not all(0 <= n <= samples <= limits.SAMPLES for n in (*counts, *found.flagged_by_class)):
            return False
    if vote := scores.vote:
        shares = (vote.voter_accuracy, vote.error, vote.bound)
        counted = all(0 < count <= limits.SAMPLES for count in (vote.samples, vote.voters))
        if not counted or not all(0 <= share <= 1 for share in shares):
            return False
    return not (scores.notes or scores.noise) and 0 <= scores.releases <= 10**9
