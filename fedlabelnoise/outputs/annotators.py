"""`annotators.csv`: how often each annotator's answers look wrong, worst first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fedlabelnoise.data.spelling import escape
from fedlabelnoise.evaluation.noise_estimate import NoiseEstimate
from fedlabelnoise.files import write_csv
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.outcome import Outcome

COLUMNS = ["annotator", "answers", "disagreed", "estimated_error_rate"]


@dataclass(frozen=True)
class Annotator:
    name: str
    answers: int
    disagreed: int
    """The answers that are not the suggested label."""
    wrong: float
    """How many the method expects to be wrong. Without a posterior, those that `disagreed`."""

    @property
    def error_rate(self) -> float:
        return self.wrong / self.answers


def rank_annotators(outcome: Outcome, noise: Sequence[NoiseEstimate | None]) -> list[Annotator]:
    """`noise` has the estimate of each client that has a label list."""
    dataset = outcome.experiment.federation.dataset
    if dataset.train.answers is None:
        return []
    names, answers = dataset.annotators, dataset.train.answers.at(outcome.lines.row)
    differs = answers.label != outcome.lines.suggested[answers.sample]
    counts = np.bincount(answers.annotator, minlength=len(names)).tolist()
    disagreed = np.bincount(answers.annotator[differs], minlength=len(names)).tolist()
    wrong = _expected_wrong(noise, len(names)) if all(noise) else disagreed
    everyone = map(Annotator, names, counts, disagreed, wrong)
    found = [each for each in everyone if each.answers]
    return sorted(found, key=lambda each: (-each.error_rate, -each.answers))


def write_annotators(folder: RunFolder, ranked: Iterable[Annotator]) -> None:
    rows = [[escape(a.name), a.answers, a.disagreed, f"{a.error_rate:.4f}"] for a in ranked]
    if rows:
        write_csv(folder.annotators, [COLUMNS, *rows])


def _expected_wrong(noise: Sequence[NoiseEstimate | None], annotators: int) -> list[float]:
    wrong = [0.0] * annotators
    for own in filter(None, noise):
        for annotator, expected in own.wrong_answers:
            wrong[annotator] += expected
    return wrong
