"""The arrays that travel. Those that clients send are all sums."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from fedlabelnoise import ArraySpec, Task
from fedlabelnoise.arrays import Array, State
from fedlabelnoise.methods.jackknife.calibration import MOMENTS, MULTIPLES
from fedlabelnoise.methods.jackknife.logistic import STRIDES
from fedlabelnoise.methods.jackknife.ridge import PENALTIES
from fedlabelnoise.models.random_features import WAVES, linear_width

Record = TypeVar("Record")

KINDS = ("linear", "waves")
"""The two sets of features to choose from: the inputs alone, or with the Fourier features."""


def width_of(kind: str, task: Task) -> int:
    return linear_width(task.width) + (WAVES if kind == "waves" else 0)


def as_arrays(prefix: str, record: Any) -> State:
    """Name each field of a dataclass of arrays."""
    return {f"{prefix}-{field.name}": getattr(record, field.name) for field in fields(record)}


def from_arrays(prefix: str, kind: type[Record], arrays: Mapping[str, Array]) -> Record:
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: arrays[f"{prefix}-{name}"] for name in names})


def fitted_kind(arrays: Mapping[str, Array]) -> str:
    """Say which features the fit among these arrays has."""
    return next(kind for kind in KINDS if f"{kind}-fit-count" in arrays)


@dataclass(frozen=True)
class _Shape:
    """In `sides`, D is the features' width, K the classes', and D+1 includes the intercept."""

    kind: str
    sides: tuple[str | int, ...]

    def __call__(self, task: Task) -> tuple[int, ...]:
        width = width_of(self.kind, task)
        triangle = (width + 1) * (width + 2) // 2
        sizes = {"D": width, "D+1": width + 1, "triangle": triangle, "K": task.classes}
        return tuple(sizes[side] if isinstance(side, str) else side for side in self.sides)


def sums(kind: str) -> tuple[ArraySpec, ...]:
    return (
        ArraySpec("gram", _Shape(kind, ("triangle",))),
        ArraySpec("cross", _Shape(kind, ("D+1", "K"))),
    )


def _spectrum(kind: str) -> tuple[ArraySpec, ...]:
    return (
        ArraySpec(f"{kind}-spectrum-count", ()),
        ArraySpec(f"{kind}-spectrum-centre", _Shape(kind, ("D",))),
        ArraySpec(f"{kind}-spectrum-axes", _Shape(kind, ("D", "D")), "float32"),
        ArraySpec(f"{kind}-spectrum-energies", _Shape(kind, ("D",))),
    )


def _fit(kind: str) -> tuple[ArraySpec, ...]:
    return (
        ArraySpec(f"{kind}-fit-count", ()),
        ArraySpec(f"{kind}-fit-centre", _Shape(kind, ("D",))),
        ArraySpec(f"{kind}-fit-whitening", _Shape(kind, ("D", "D")), "float32"),
        ArraySpec(f"{kind}-fit-coefficients", _Shape(kind, ("D", "K"))),
        ArraySpec(f"{kind}-fit-mean", ("classes",)),
        ArraySpec(f"{kind}-fit-spread", ()),
    )


CANDIDATES = (
    *_spectrum("linear"),
    *_spectrum("waves"),
    ArraySpec("linear-rotated", _Shape("linear", ("D", "K")), "float32"),
    ArraySpec("waves-rotated", _Shape("waves", ("D", "K")), "float32"),
    ArraySpec("mean-target", ("classes",)),
)
TRIALS = (ArraySpec("trials", (len(KINDS), len(PENALTIES), 3)),)

JUDGE = (
    *_fit("linear"),
    *_fit("waves"),
    ArraySpec("fit-number", (), "int64"),
    ArraySpec("many-samples", (), "uint8"),
    ArraySpec("unknown-classes", ("classes",), "uint8"),
    ArraySpec("calibration-frequencies", ("classes",)),
    ArraySpec("calibration-slopes", (2,)),
    ArraySpec("calibration-biases", (2, "classes")),
    ArraySpec("calibration-pattern", ("classes", "classes")),
)
"""All that a client needs to judge its labels. Only one of the two fits is sent."""
MEASURES = (
    ArraySpec("confusion", ("classes", "classes")),
    ArraySpec("moments", (MOMENTS, "classes")),
    ArraySpec("likelihoods", (len(MULTIPLES),)),
)
CORRECTION = (ArraySpec("correction", _Shape("waves", ("D+1", "K"))),)
FINDINGS = (
    ArraySpec("corrected-likelihoods", (len(MULTIPLES),)),
    ArraySpec("class-labelled", ("classes",)),
    ArraySpec("class-flagged", ("classes",)),
    ArraySpec("class-recognised", ("classes",)),
)
LINES = tuple(ArraySpec(f"{kind}-line", _Shape(kind, (2, "D+1", "K")), "float32") for kind in KINDS)
"""A point and a direction, for one of the two sets of features."""
GRADIENTS = (ArraySpec("gradients", _Shape("waves", ("D+1", len(STRIDES), "K"))),)
