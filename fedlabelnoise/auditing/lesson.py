"""The judge that learns from reviews where the labeller errs, and corrects every other belief.

A ridge regression on the reviewed samples alone predicts the true class from a sample's leading
principal coordinates. That *hint* is weighed against the audit's belief p and the given label g:

    logits = a log p + b g + c hint

The weights start at (1, 0, 0), which changes nothing, and move only as far as the reviews bear
out hints that were made without them. So few reviews change little.

Reviews from the top of the queue alone would teach that every label is wrong. So a sample takes
only the share n / (n + 2) of the change, where n counts the reviews that were as little suspect.

All of it needs only sums over the reviews.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedlabelnoise.core.arrays import Floats
from fedlabelnoise.core.state import record

AXES = 256
"""So many principal coordinates describe a sample."""
STEPS = 5
"""Of Newton's method, for the three weights."""
SCORES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5])
"""The reviews are counted up to each of these scores, and for the last one all of them."""
_PENALTIES = np.logspace(-1, 3, 9)
_UNTAUGHT = np.array([1.0, 0.0, 0.0])
_DOUBT = np.array([0.5, 1.5, 3.0])
"""The prior deviation of each weight."""
_LEAST_BELIEF = 1e-3
"""So that reviews can overturn any belief, and none of them outweighs all others."""
_TINY = 1e-9


@dataclass(frozen=True)
class Cases:
    """N samples as the audit saw them. A reviewed one's belief does not know of its review."""

    coordinates: Floats
    given: Floats
    """(N, K), as the target encodes it."""
    belief: Floats
    """(N, K)"""

    @property
    def inputs(self) -> Floats:
        return np.hstack([np.ones((len(self.given), 1)), self.coordinates], dtype=np.float32)

    @property
    def score(self) -> Floats:
        return np.asarray(1 - (self.given * self.belief).sum(axis=1))

    def sums(self, true: Floats) -> dict[str, Floats]:
        """Add up what `Lesson.of` needs, given these samples' (N, K) reviewed labels."""
        inputs, targets = self.inputs.astype(np.float64), _centred(true)
        return {
            "gram": inputs.T @ inputs,
            "cross": inputs.T @ targets,
            "squares": np.square(targets).sum(dtype=np.float64),
            "reach": np.append((self.score[:, None] <= SCORES[:-1]).sum(axis=0), len(true)) * 1.0,
        }


@record
class Lesson:
    coefficients: Floats
    """(W, K), from the inputs to the hints."""
    whitening: Floats
    """(W, W), whose product with its transpose is the inverse of the penalised Gram matrix."""
    weights: Floats
    """(3,) a, b and c."""
    trust: Floats
    """The share of the change that a sample takes, at each of `SCORES`."""

    @classmethod
    def of(cls, gram: Floats, cross: Floats, squares: Floats, reach: Floats) -> "Lesson":
        coefficients, whitening = bayesian_ridge(gram, cross, squares, reach[-1])
        trust = reach.clip(0) / (reach.clip(0) + 2)
        return cls(coefficients, whitening, _UNTAUGHT, trust)

    def hints(self, cases: Cases) -> Floats:
        return cases.inputs @ self.coefficients

    def hints_without(self, cases: Cases, true: Floats) -> Floats:
        """For samples that are in the sums: give the hints of a fit without each."""
        leverage = np.square(cases.inputs @ self.whitening).sum(axis=1, keepdims=True)
        return np.asarray(
            (self.hints(cases) - leverage * _centred(true)) / (1 - leverage).clip(1e-4)
        )

    def taught(self, cases: Cases, hints: Floats) -> Floats:
        """(N, K): the corrected beliefs."""
        logits = np.tensordot(self.weights, _terms(cases, hints), 1)
        trust = np.interp(cases.score, SCORES, self.trust)[:, None]
        return _softmax(trust * logits + (1 - trust) * np.log(cases.belief + _TINY))

    def slopes(self, cases: Cases, hints: Floats, true: Floats) -> Floats:
        """(4, 3): the gradient of the reviews' log-loss in the weights, and then its curvature.

        That is taken a little towards the truth, or a sure mistake would have none.
        """
        terms = _terms(cases, hints)
        belief = _softmax(np.tensordot(self.weights, terms, 1))
        gradient, between = np.einsum("ink,nk->i", terms, belief - true), 0.7 * belief + 0.3 * true
        centred = terms - (terms * between).sum(axis=2, keepdims=True)
        return np.vstack([gradient, np.einsum("ink,jnk->ij", centred * between, centred)])

    def stepped(self, slopes: Floats) -> "Lesson":
        """Move on, given the sum of `slopes`. No step is longer than a prior deviation."""
        gradient = slopes[0] + (self.weights - _UNTAUGHT) / _DOUBT**2
        step = -np.linalg.solve(slopes[1:] + np.diag(_DOUBT**-2), gradient)
        return replace(self, weights=self.weights + step / max(1, np.abs(step / _DOUBT).max()))


def learn(reviewed: Cases, true: Floats) -> tuple[Lesson, Floats]:
    """Fit both stages where all reviews are at hand. Also give the reviewed samples' hints."""
    lesson = Lesson.of(**reviewed.sums(true))
    hints = lesson.hints_without(reviewed, true)
    for _ in range(STEPS):
        lesson = lesson.stepped(lesson.slopes(reviewed, hints, true))
    return lesson, hints


def bayesian_ridge(
    gram: Floats, cross: Floats, squares: Floats, count: float
) -> tuple[Floats, Floats]:
    """Give coefficients and whitening, at the penalty under which the targets are likeliest."""
    energies, axes = np.linalg.eigh(gram)
    energies, rotated = energies.clip(0), axes.T @ cross
    explained = (np.square(rotated).sum(axis=1) / (energies + _PENALTIES[:, None])).sum(axis=1)
    complexity = np.log1p(energies / _PENALTIES[:, None]).sum(axis=1)
    surprise = count * np.log((squares - explained).clip(1e-9)) + complexity
    shrink = 1 / (energies + _PENALTIES[surprise.argmin()])
    coefficients, whitening = axes @ (shrink[:, None] * rotated), axes * np.sqrt(shrink)
    return coefficients.astype(np.float32), whitening.astype(np.float32)


def _terms(cases: Cases, hints: Floats) -> Floats:
    return np.stack([np.log(cases.belief + _LEAST_BELIEF), cases.given, hints], dtype=np.float64)


def _centred(true: Floats) -> Floats:
    return true - np.float32(1 / true.shape[1])


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
