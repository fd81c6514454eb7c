"""Score a verdict against the true labels."""

from dataclasses import astuple, dataclass

import numpy as np

from fedlabelnoise.arrays import Ints
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.evaluation.accuracy import ratio


@dataclass(frozen=True)
class Detection:
    """Counts of samples. Adding clients' counts pools them."""

    wrong: int
    caught: int
    """Wrong and flagged."""
    suggested_right: int
    given_by_class: tuple[int, ...]
    flagged_by_class: tuple[int, ...]

    @classmethod
    def of(cls, verdict: Verdict, given: Ints, true: Ints, classes: int) -> "Detection":
        flagged, wrong = verdict.flagged(given), given != true
        return cls(
            wrong=int(wrong.sum()),
            caught=int((wrong & flagged).sum()),
            suggested_right=int((verdict.suggested == true).sum()),
            given_by_class=tuple(np.bincount(given, minlength=classes).tolist()),
            flagged_by_class=tuple(np.bincount(given[flagged], minlength=classes).tolist()),
        )

    def __add__(self, other: "Detection") -> "Detection":
        sums = [np.add(a, b).tolist() for a, b in zip(astuple(self), astuple(other), strict=True)]
        return Detection(sums[0], sums[1], sums[2], tuple(sums[3]), tuple(sums[4]))

    def figures(self) -> dict[str, float | None]:
        """Give the summary's figures. One with nothing to measure is None.

        FedDual's printed F1 scores the clean samples and its text the wrong ones: both are here.
        """
        samples, flagged = sum(self.given_by_class), sum(self.flagged_by_class)
        passed = samples - self.wrong - flagged + self.caught  # clean and not flagged
        return {
            "samples": samples,
            "flagged": ratio(flagged, samples),
            "noise_rate": ratio(self.wrong, samples),
            "precision_wrong": ratio(self.caught, flagged),
            "recall_wrong": ratio(self.caught, self.wrong),
            "f1_wrong": ratio(2 * self.caught, flagged + self.wrong),
            "f1_clean": ratio(2 * passed, 2 * samples - flagged - self.wrong),
            "label_accuracy": ratio(self.suggested_right, samples),
        }

    @property
    def flag_rates(self) -> list[float | None]:
        """The share flagged among the samples given each label."""
        return list(map(ratio, self.flagged_by_class, self.given_by_class))
