"""The warnings that say how far a label list can be trusted."""

from collections.abc import Sequence

import numpy as np

from fedlabelnoise.arrays import Array, Mask

AT_CHANCE = (
    "The labels are at chance level: from the other samples, the model predicts them no better "
    "than by guessing. It cannot know which are wrong, so nothing is flagged and the order of the "
    "list means nothing. Check the label column, or add samples or columns that bear on it."
)
_NAMED = 10


def of_client(flagged: Mask) -> list[str]:
    if not is_most(int(flagged.sum()), len(flagged)):
        return []
    return [
        f"most of its labels are flagged ({flagged.sum()} of {len(flagged)}). It may code the "
        "classes differently from the others, or its samples may be unlike theirs"
    ]


def of_classes(flagged: Array, labelled: Array, names: Sequence[str]) -> list[str]:
    most = [
        f"{names[label]!r} ({flagged[label]:.0f} of {labelled[label]:.0f})"
        for label in np.argsort(-flagged, kind="stable")
        if is_most(round(flagged[label]), round(labelled[label]))
    ]
    if not most:
        return []
    listed = ", ".join(most[:_NAMED]) + (f" and {len(most) - _NAMED} more" if most[_NAMED:] else "")
    return [
        f"Most samples are flagged in the {'classes' if most[1:] else 'class'} {listed}. The model "
        "may be unable to tell such a class from another: review a few before you accept any."
    ]


def is_most(flagged: int, samples: int) -> bool:
    return flagged > max(1, samples / 2)
