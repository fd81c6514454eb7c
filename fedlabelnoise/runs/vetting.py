"""What a deployment's server checks in a site's reply before any of it counts."""

import math

from fedlabelnoise.arrays import defect
from fedlabelnoise.clients.messages import GLOBAL, Instruction, Plan
from fedlabelnoise.data import limits
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.scoring import Reply, Scores

MAX_TEXT = 2_000


def objection(
    reply: Reply, instruction: Instruction, plan: Plan, experiment: Experiment
) -> str | None:
    """Say what is wrong with a reply to `instruction`, or return None."""
    update = reply.update
    if update.client != instruction.client or update.carrier is not None:
        return "another site's number"
    texts = [update.error or "", *update.notes]
    if sum(map(len, texts)) + len(texts) > MAX_TEXT or not all(map(str.isprintable, texts)):
        return "a message that is too long or not printable"
    if update.error:
        return None
    if instruction.train or (plan.closing and experiment.topology):
        if problem := defect(update.models.get(GLOBAL, {}), experiment.network.template):
            return problem
    elif update.models:
        return "a model that was not asked for"
    if experiment.privacy:
        possible = (update.kept, update.samples) == (instruction.train, 0)
    else:
        possible = 0 <= update.kept <= update.samples <= limits.SAMPLES and update.samples > 0
    if not possible or not 0 <= update.voters <= len(instruction.voters):
        return f"an impossible count: {update.kept} of {update.samples} samples kept"
    numbers = [update.loss or 0, *update.values.values()]
    undeclared = experiment.recipe.undeclared(update.values, experiment.task.classes)
    if undeclared or not all(map(math.isfinite, numbers)):
        return "non-finite or undeclared values"
    return None if _is_possible(reply.scores) else "impossible scores"


def _is_possible(scores: Scores) -> bool:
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
    return 0 <= scores.releases <= 10**9
