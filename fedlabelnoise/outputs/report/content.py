"""What a report is made from. `Details` is also the format of `details.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

FORMAT = 1
CURVES = ("accuracy", "loss_right", "loss_wrong")
Counts = list[list[int]]


@dataclass(frozen=True)
class Suspect:
    client: str
    id: str
    given: str
    suggested: str
    score: float
    jpeg: str = ""
    """In base64, if the sample is an image."""


@dataclass(frozen=True, kw_only=True)
class Details:
    """What only a simulation knows. The classes and clients may be a selection."""

    format: int = FORMAT
    classes: list[str]
    clients: list[str]
    class_mix: Counts
    """By client and given label."""
    true_noise: Counts
    """By true and given label, where the true one is known."""
    estimated_noise: Counts
    """By suggested and given label."""
    links: list[tuple[int, int]] = field(default_factory=list)
    """From sender to receiver, in the first round."""
    suspects: list[Suspect] = field(default_factory=list)


@dataclass(frozen=True)
class Finished:
    summary: Mapping[str, Any]
    curves: Mapping[str, Mapping[int, float]]
    """Each of `CURVES`, by the rounds in which it was measured."""
    details: Details | None = None


Groups = Mapping[str, Sequence[Finished]]
"""Runs that differ only in their seed, under a title."""
