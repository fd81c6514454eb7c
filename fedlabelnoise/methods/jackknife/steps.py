"""What a client does in each phase."""

import numpy as np

from fedlabelnoise import Client, StepResult, Verdict
from fedlabelnoise.arrays import Floats
from fedlabelnoise.methods.jackknife import chance, findings, logistic, messages, ridge
from fedlabelnoise.methods.jackknife.calibration import Calibration
from fedlabelnoise.methods.jackknife.findings import ClassCounts
from fedlabelnoise.methods.jackknife.holdings import Holdings
from fedlabelnoise.methods.jackknife.scoring import corrected, verdict_of

TRIAL_SAMPLES = 10_000
"""About so many samples, over all clients, are enough to choose the features and the penalty."""
POSTERIOR_SHARE = 0.7
"""The posterior's share of a new target. The given label keeps the rest."""


def add_up(client: Client) -> StepResult:
    """Send the two sums from which every ridge regression on these features follows."""
    holdings = Holdings(client)
    holdings.join()
    targets = holdings.targets()
    pieces = ((features, targets[rows]) for rows, features in holdings.pieces("waves"))
    gram, cross = ridge.add_up(pieces, messages.width_of("waves", client.task), client.task.classes)
    return StepResult(arrays={"gram": ridge.packed(gram), "cross": cross})


def try_candidates(client: Client) -> StepResult:
    """For each set of features and each penalty, compare the left-out opinions with the labels."""
    holdings, arrays = Holdings(client), client.arrays
    count, mean = float(arrays["linear-spectrum-count"]), arrays["mean-target"].astype(np.float32)
    share = min(1.0, TRIAL_SAMPLES / count)
    targets, (copies, together) = holdings.targets(), holdings.copies()
    chosen = client.rng("trial samples").random(len(targets)) < share
    trials = np.zeros((len(messages.KINDS), len(ridge.PENALTIES), 3))
    for rows, features in holdings.pieces("waves", chosen):
        own, own_copies, own_together = targets[rows], copies[rows], together[rows]
        agreement = chance.Agreement(own, mean, count, own_copies, own_together, share)
        for kind, own_trials in zip(messages.KINDS, trials, strict=True):
            spectrum = messages.from_arrays(f"{kind}-spectrum", ridge.Spectrum, arrays)
            fits = spectrum.at_each_penalty(features, arrays[f"{kind}-rotated"])
            for trial, (fitted, leverage) in zip(own_trials, fits, strict=True):
                opinions = ridge.left_out(fitted + mean, leverage, own_copies, own_together)
                trial += np.square(opinions - own).sum(dtype=np.float64), *agreement.sums(opinions)
    return StepResult(arrays={"trials": trials})


def calibrate(client: Client) -> StepResult:
    holdings = Holdings(client)
    return StepResult(arrays=_calibration(client).measure(holdings.labels, holdings.opinions()))


def relabel(client: Client) -> StepResult:
    """Move the targets towards the posterior, and send what that changes in the second sum."""
    holdings = Holdings(client)
    targets = POSTERIOR_SHARE * _posterior(holdings)
    targets += (1 - POSTERIOR_SHARE) * holdings.labels.shares()
    if client.arrays["many-samples"]:
        # One step of boosting: it moves the fit from the sure samples to the classes' borders.
        targets += targets - _calibration(client).cautious.beliefs(holdings.opinions())
    change = targets - holdings.targets()
    correction = np.zeros((messages.width_of("waves", client.task) + 1, client.task.classes))
    for rows, features in holdings.pieces(messages.fitted_kind(client.arrays)):
        correction[: features.shape[1]] += features.T @ change[rows]
    correction[-1] = change.sum(axis=0, dtype=np.float64)
    holdings.memory["targets"] = targets
    return StepResult(arrays={"correction": correction, **calibrate(client).arrays})


def take_stock(client: Client) -> StepResult:
    """Count the flags that the closing pass will give, and measure how sure the model may be."""
    holdings, calibration = Holdings(client), _calibration(client)
    opinions, posterior = holdings.opinions(), _posterior(holdings)
    targets = holdings.memory["corrected"] = corrected(posterior, client.given)
    counts = ClassCounts.of(client.given, posterior, calibration.judging.predicted(opinions))
    fit = calibration.fit_to(targets, holdings.labels, opinions)
    return StepResult(arrays={"corrected-likelihoods": fit, **messages.as_arrays("class", counts)})


def descend(client: Client) -> StepResult:
    """Send the last model's gradient at some points on a line."""
    holdings = Holdings(client)
    kind = next(kind for kind in messages.KINDS if f"{kind}-line" in client.arrays)
    start, direction = client.arrays[f"{kind}-line"]
    total = np.zeros(messages.GRADIENTS[0].shape_for(client.task))
    if "corrected" not in holdings.memory:  # it missed that round
        return StepResult(arrays={"gradients": total})
    for rows, features in holdings.pieces(kind):
        own = logistic.gradients(features, holdings.memory["corrected"][rows], start, direction)
        total[: len(own) - 1] += own[:-1]
        total[-1] += own[-1]
    return StepResult(arrays={"gradients": total})


def judge(client: Client) -> StepResult:
    """List the labels. The planner sends nothing if the model has learnt nothing."""
    if not client.arrays:
        return StepResult(verdict=Verdict.keep_all(client.given))
    posterior = _posterior(Holdings(client))
    if "unknown-classes" in client.arrays:
        posterior = findings.spare(posterior, client.given, client.arrays["unknown-classes"] > 0)
    verdict = verdict_of(posterior, client.given)
    return StepResult(verdict=verdict, notes=findings.of_client(verdict.flagged(client.given)))


def _calibration(client: Client) -> Calibration:
    return messages.from_arrays("calibration", Calibration, client.arrays)


def _posterior(holdings: Holdings) -> Floats:
    return _calibration(holdings.client).posterior(holdings.labels, holdings.opinions())
