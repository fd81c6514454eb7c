"""What reviews teach of labels that are no classes: which are wrong, and how they are mended.

Whether a label is right or wrong is a question with two classes, which a `Lesson` answers from the
label and its sample. The *remedy* serves where the audit has no suggestion. It is a ridge
regression on those of such labels that reviews have changed, from the same inputs to that change.
"""

import numpy as np

from fedlabelnoise.auditing.lesson import Cases, bayesian_ridge
from fedlabelnoise.core.arrays import Array, Floats, Ints, Mask
from fedlabelnoise.core.target import Target

REASON = "like labels that reviews have changed"


def doubted(target: Target, given: Ints, coordinates: Floats, score: Floats) -> Cases:
    """Every label is given as right, and its score is the belief that it is wrong."""
    inputs, belief = np.hstack([target.encode(given), coordinates]), np.stack([1 - score, score], 1)
    return Cases(inputs, outcomes(given, given), belief)


def outcomes(given: Ints, reviewed: Ints) -> Floats:
    """(N, 2): whether each label has proved right, or wrong."""
    return np.stack([given == reviewed, given != reviewed], axis=1, dtype=np.float32)


def missed(given: Ints, reviewed: Ints, suggested: Ints) -> Mask:
    """Mark the labels that the audit would have let stand, and that a review has changed."""
    return np.asarray((given == suggested) & (given != reviewed))


def sums(target: Target, inputs: Floats, given: Ints, reviewed: Ints) -> dict[str, Floats]:
    """Add up what `fitted` needs, over the cases that the audit has `missed`."""
    inputs, changes = inputs.astype(np.float64), target.encode(reviewed) - target.encode(given)
    squares = np.square(changes).sum(dtype=np.float64)
    return {"gram": inputs.T @ inputs, "cross": inputs.T @ changes, "squares": squares}


def fitted(gram: Floats, cross: Floats, squares: Floats) -> Floats:
    """(W, width), from the inputs of some cases to the changes that their labels need."""
    return bayesian_ridge(gram, cross, squares, count=gram[0, 0])[0]


def suggestions(
    target: Target, given: Ints, suggested: Ints, score: Floats, changes: Floats
) -> Ints:
    """A label that is likely wrong keeps the audit's suggestion, or else gets its remedy."""
    mended = np.where(score > 0.5, suggested, given)
    lacking = (score > 0.5) & (suggested == given)
    mended[lacking] = target.moved(given[lacking], changes[lacking])
    return mended


def reasons(given: Ints, before: Ints, after: Ints, earlier: Array) -> Array:
    """Give the audit's `earlier` reasons, but where the lesson has changed the suggestion."""
    return np.where(after == before, earlier, np.where(after == given, "", REASON))


def ranges(reasons: Array, earlier: Array) -> Array:
    """The audit's range does not hold for a number that the lesson has mended."""
    return np.where(reasons == REASON, "", earlier)
