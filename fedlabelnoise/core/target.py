"""`Target`: a kind of label. It parses, encodes, scores and formats.

Whatever its kind, a label is one whole number from 0 up, its *code*. Equal labels have equal codes,
at every site, and a negative number stands for no label. Only the `Target` looks inside a code.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from fedlabelnoise.core.arrays import Array, Floats, Ints
from fedlabelnoise.core.names import look_up
from fedlabelnoise.core.numbers import Numbers, Scale, towards_the_middle
from fedlabelnoise.core.tags import Tags
from fedlabelnoise.core.verdict import Verdict

Kind = Literal["class", "tags", "number", "grade"]


class Target(Protocol):
    """Judges see labels only as rows of `width` numbers, and give opinions of that width."""

    @property
    def kind(self) -> str: ...

    @property
    def about(self) -> str:
        """What the labels are, such as `6 tags`."""

    @property
    def names(self) -> tuple[str, ...]:
        """The words that labels are made of."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Every label there can be, by its code. Empty if they are too many to list."""

    @property
    def codes(self) -> int:
        """Every code is below this, and so a float64 holds it exactly."""

    def parse(self, cells: Array) -> Ints:
        """Undo `format`, as loosely as people type. A text that is no label gets -1."""

    def format(self, labels: Ints) -> list[str]:
        """Spell labels as the lists have them."""

    @property
    def refusal(self) -> str:
        """What a text is that `parse` does not take, such as `none of the classes`."""

    @property
    def width(self) -> int: ...

    def encode(self, labels: Ints) -> Floats:
        """Give the (N, width) numbers that a judge is fitted to."""

    def moved(self, labels: Ints, changes: Floats) -> Ints:
        """Give the labels that are nearest to the `encode` of these, plus the changes."""

    @property
    def tally_width(self) -> int: ...

    @property
    def tally_reach(self) -> int:
        """No entry of one label's `tally` is larger in size."""

    def tally(self, labels: Ints) -> Ints:
        """Give (N, tally_width) whole numbers, whose sums travel in few bits and stay exact."""

    def untallied(self, tallies: Floats) -> tuple[Floats, Floats]:
        """From sums of tallies, give how many labels are in each, and the sum of their `encode`."""

    def agreed(self, samples: Ints, answers: Ints) -> Ints:
        """Move each answer to what its sample's answers agree on. A vote settles what is left."""

    def strata(self, labels: Ints) -> Ints:
        """Sort labels into a few kinds, numbered from 0, for the checks that count labels."""

    def score(self, belief: Floats, given: Ints) -> Verdict:
        """Say how suspect each label is, and what it should be, from what is believed true."""

    def predicted(self, outputs: Floats) -> Ints:
        """Give the labels that a model's outputs stand for."""

    def confidence(self, outputs: Floats) -> Floats:
        """Give the chance that each `predicted` label is right or, of a number, within range."""

    def measure(self, outputs: Floats, labels: Ints) -> dict[str, float]:
        """Give the figures by which a model of this kind is known, besides any accuracy."""

    def loss(self, outputs: Floats, labels: Ints) -> float:
        """Give a smooth measure of a model's errors, of about the size of 1 for a useless one."""

    @property
    def loss_name(self) -> str: ...


@dataclass(frozen=True)
class Classes:
    """Each sample has one of K classes. A label's code is its class's place in `names`."""

    names: tuple[str, ...]
    kind = "class"
    refusal = "none of the classes"
    loss_name = "the log loss"
    tally_reach = 1

    @property
    def about(self) -> str:
        return f"{len(self.names):,} classes"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.names

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def codes(self) -> int:
        return self.width

    def parse(self, cells: Array) -> Ints:
        return look_up(cells, self.names)

    def format(self, labels: Ints) -> list[str]:
        return [self.names[label] for label in labels.tolist()]

    def encode(self, labels: Ints) -> Floats:
        return np.asarray(labels[:, None] == np.arange(self.width), np.float32)

    def moved(self, labels: Ints, changes: Floats) -> Ints:
        return self.predicted(self.encode(labels) + changes)

    @property
    def tally_width(self) -> int:
        return self.width

    def tally(self, labels: Ints) -> Ints:
        return np.asarray(labels[:, None] == np.arange(self.width), np.uint8)

    def untallied(self, tallies: Floats) -> tuple[Floats, Floats]:
        return np.einsum("...k->...", tallies), tallies

    def agreed(self, samples: Ints, answers: Ints) -> Ints:
        return answers

    def strata(self, labels: Ints) -> Ints:
        return labels

    def score(self, belief: Floats, given: Ints) -> Verdict:
        """The score is the probability of any other class. A likelier class flags the label."""
        is_other = np.arange(self.width) != given[:, None]
        others = belief.sum(axis=1, dtype=np.float64, where=is_other)
        own = belief[np.arange(len(given)), given]
        score = others / (others + own)  # in this form it keeps the odds, near 0 and near 1
        keep = np.ones(len(given), dtype=bool)
        return Verdict(keep=keep, labels=belief, score=score, is_posterior=True)

    def predicted(self, outputs: Floats) -> Ints:
        return np.asarray(outputs.argmax(axis=1))

    def confidence(self, outputs: Floats) -> Floats:
        return np.asarray(outputs.max(axis=1))

    def measure(self, outputs: Floats, labels: Ints) -> dict[str, float]:
        return {}

    def loss(self, outputs: Floats, labels: Ints) -> float:
        return log_loss(outputs, labels)


@dataclass(frozen=True)
class Grades(Classes):
    """Classes in rising order. A judge is asked which grades a sample reaches.

    >>> Grades(("mild", "moderate", "severe")).encode(np.array([0, 1])).tolist()
    [[1.0, 0.0, 0.0], [1.0, 1.0, 0.0]]
    """

    kind = "grade"
    refusal = "none of the grades"

    @property
    def about(self) -> str:
        return f"{len(self.names):,} grades"

    def encode(self, labels: Ints) -> Floats:
        return np.asarray(labels[:, None] >= np.arange(self.width), np.float32)

    def moved(self, labels: Ints, changes: Floats) -> Ints:
        steps = np.rint(changes.sum(axis=1)).astype(labels.dtype)
        return np.asarray((labels + steps).clip(0, self.width - 1))

    def untallied(self, tallies: Floats) -> tuple[Floats, Floats]:
        reached = tallies[..., ::-1].cumsum(axis=-1)[..., ::-1]
        return reached[..., 0], reached

    def agreed(self, samples: Ints, answers: Ints) -> Ints:
        return towards_the_middle(samples, answers)

    def measure(self, outputs: Floats, labels: Ints) -> dict[str, float]:
        return {"absolute_error": float(np.abs(self.predicted(outputs) - labels).mean())}


def log_loss(probs: Floats, labels: Ints) -> float:
    """Give the mean of -ln p(label). A probability that has rounded to 0 counts as 2^-52."""
    of_label = probs[np.arange(len(labels)), labels].astype(np.float64)
    return float(-np.log(of_label.clip(min=np.finfo(np.float64).eps)).mean())


def target_named(kind: Kind, names: tuple[str, ...], scale: Scale | None = None) -> Target:
    targets: dict[Kind, Target] = {
        "class": Classes(names),
        "tags": Tags(names),
        "number": Numbers(scale or Scale()),
        "grade": Grades(names),
    }
    return targets[kind]
