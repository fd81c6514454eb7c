"""What a client does in each phase."""

import numpy as np

from fedlabelnoise import Client, StepResult, Verdict
from fedlabelnoise.arrays import Floats
from fedlabelnoise.methods.jackknife import chance, findings, messages, ridge
from fedlabelnoise.methods.jackknife.calibration import Calibration
from fedlabelnoise.methods.jackknife.holdings import Holdings
from fedlabelnoise.methods.jackknife.scoring import verdict_of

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
    change = targets - holdings.targets()
    correction = np.zeros((messages.width_of("waves", client.task) + 1, client.task.classes))
    for rows, features in holdings.pieces(messages.fitted_kind(client.arrays)):
        correction[: features.shape[1]] += features.T @ change[rows]
    correction[-1] = change.sum(axis=0, dtype=np.float64)
    holdings.memory["targets"] = targets
    return StepResult(arrays={"correction": correction})


def take_stock(client: Client) -> StepResult:
    """Count the flags that the closing pass will give, and measure how sure the model may be."""
    holdings, given, classes = Holdings(client), client.given, client.task.classes
    posterior = _posterior(holdings)
    fit = _calibration(client).fit_to_corrected(holdings.labels, holdings.opinions(), posterior)
    flagged = posterior.argmax(axis=1) != given
    return StepResult(
        arrays={
            "corrected-likelihoods": fit,
            "labelled": np.bincount(given, minlength=classes).astype(np.float64),
            "flagged": np.bincount(given[flagged], minlength=classes).astype(np.float64),
        }
    )


def judge(client: Client) -> StepResult:
    """List the labels. The planner sends nothing if the model has learnt nothing."""
    if not client.arrays:
        return StepResult(verdict=Verdict.keep_all(client.given))
    verdict = verdict_of(_posterior(Holdings(client)), client.given)
    return StepResult(verdict=verdict, notes=findings.of_client(verdict.flagged(client.given)))


def _calibration(client: Client) -> Calibration:
    return messages.from_arrays("calibration", Calibration, client.arrays)


def _posterior(holdings: Holdings) -> Floats:
    return _calibration(holdings.client).judge(holdings.labels, holdings.opinions()).posterior()
