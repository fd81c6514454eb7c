"""What a site tells of its data, so that all sites can agree on a schema.

Names and types go as they are. Figures are sums, which secure aggregation can mask.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from fedlabelnoise.arrays import Array, Floats
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.data.files import labels
from fedlabelnoise.data.files.columns import FeatureColumns
from fedlabelnoise.data.files.listed import Listing
from fedlabelnoise.data.schema import Column, Schema
from fedlabelnoise.data.spelling import fold_heading, vocabulary
from fedlabelnoise.errors import InputError
from fedlabelnoise.experiment import user_data
from fedlabelnoise.hosts.consent import RefusalError
from fedlabelnoise.secure_aggregation.fixed_point import COUNT, WIDE, Field, Layout

DRAFT, RANKS, MOMENTS = "draft", "ranks", "moments"
"""The questions that a site answers."""

_FEW = 12
"""So many values are categories. More may be ids, unless most of them repeat."""


@dataclass(frozen=True)
class Draft:
    """A site's own schema, without the centers and scales of its columns."""

    schema: Schema
    empty: tuple[str, ...] = ()
    """The columns in which it has nothing, and so no view of their type."""

    def as_array(self) -> Array:
        return np.frombuffer(_DRAFT.dump_json(self), np.uint8)

    def as_json(self) -> Any:
        return _DRAFT.dump_python(self, mode="json", exclude_defaults=True)

    @classmethod
    def from_array(cls, array: Array) -> "Draft":
        return _DRAFT.validate_json(array.tobytes())


_DRAFT = TypeAdapter(Draft)


def draft(config: RunConfig, listing: Listing, disputed: Schema | None) -> Draft:
    """Describe the data. A `disputed` column is a category, if it holds only a few numbers."""
    own, _ = user_data.draft_schema(config, None)
    samples = len(labels.column(listing, config.label_column, "label-column"))
    if len(own.classes) > max(_FEW, samples / 2):  # the server may have named a column of ids
        raise RefusalError("it does not list its labels, as most of them occur only once")
    if not isinstance(table := listing.inputs, FeatureColumns):
        return Draft(own)
    columns = {
        name: replace(column, center=0.0, scale=1.0, mark_empty=False)
        for name, column in own.columns.items()
    }
    categories = set(map(fold_heading, disputed.columns if disputed else ()))
    for name, values in table.columns.items():
        if fold_heading(name) in categories and columns[name].type == "number":
            seen = vocabulary(values.texts[~np.isnan(values.numbers)])
            if len(seen) <= _FEW:
                columns[name] = Column(type="category", values=tuple(sorted(seen)))
    empty = tuple(
        name
        for name, values in table.columns.items()
        if np.isnan(values.numbers).all() and not values.non_numeric.any()
    )
    return Draft(replace(own, columns=columns), empty)


def layout(question: str, asked: Mapping[str, Array]) -> Layout:
    """Declare the answer: one array, with a row for each number column."""
    if question == RANKS:
        return Layout({RANKS: Field(asked["edges"].shape, COUNT)})
    return Layout({MOMENTS: Field((len(asked["frames"]), 4), WIDE)})


def figures(question: str, asked: Mapping[str, Array], listing: Listing, schema: Schema) -> Array:
    """Answer `RANKS` or `MOMENTS` for the schema's number columns."""
    if not isinstance(table := listing.inputs, FeatureColumns):
        raise InputError(f"{listing.path} is no table, but the other sites' data is.")
    measure, rows = (_ranks, asked["edges"]) if question == RANKS else (_moments, asked["frames"])
    used = [(c, values) for _, c, values in table.used(schema.columns) if c.type == "number"]
    pairs = zip(used, rows, strict=True)
    return np.array([measure(values.numbers_for(c), row) for (c, values), row in pairs], np.float64)


def places(numbers: Floats) -> Array:
    """Give each number's place among all float32 values, from 0 to 2^32 - 1."""
    bits = numbers.astype(np.float32).view(np.uint32).astype(np.int64)
    return np.where(bits < 2**31, bits + 2**31, 2**32 - 1 - bits)


def numbers_at(places: Array) -> Floats:
    bits = np.where(places < 2**31, 2**32 - 1 - places, places - 2**31)
    return bits.astype(np.uint32).view(np.float32).astype(np.float64)


def _ranks(numbers: Floats, edges: Array) -> Array:
    """Count the numbers whose place is below each edge."""
    return np.searchsorted(np.sort(places(numbers[~np.isnan(numbers)])), edges)


def _moments(numbers: Floats, frame: Array) -> list[float]:
    """Give the empty cells, and the count, sum and squares of the numbers in a range."""
    low, high, origin, unit = frame
    usual = (numbers[(low <= numbers) & (numbers <= high)] - origin) / unit
    return [np.isnan(numbers).sum(), len(usual), usual.sum(), np.square(usual).sum()]
