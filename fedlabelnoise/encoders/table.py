"""A table's columns as inputs, by the schema: scaled numbers and one input for each category."""

import numpy as np

from fedlabelnoise.arrays import Floats
from fedlabelnoise.data import limits
from fedlabelnoise.data.files.columns import FeatureColumns
from fedlabelnoise.data.files.numerals import Values
from fedlabelnoise.data.schema import Column, Schema
from fedlabelnoise.data.spelling import look_up, shown
from fedlabelnoise.errors import InputError

CLIP = 10.0
"""Scaled numbers are held within this, so that one outlier cannot derail the training."""


def encode_table(table: FeatureColumns, schema: Schema, notes: list[str]) -> Floats:
    """Give (N, D) inputs, in the order of the schema's columns."""
    size = table.samples * schema.width
    limits.check(size, limits.ENCODED_VALUES, "inputs once encoded", table.source)
    x, start = np.zeros((table.samples, schema.width), np.float32), 0
    for name, column, values in table.used(schema.columns):
        if not column.width:
            continue
        fill = _fill_numbers if column.type == "number" else _fill_categories
        fill(table, x[:, start : start + column.width], name, column, values, notes)
        start += column.width
    return x


def _fill_numbers(
    table: FeatureColumns, out: Floats, name: str, column: Column, values: Values, notes: list[str]
) -> None:
    if values.non_numeric.any():
        row = int(values.non_numeric.argmax())
        raise InputError(
            f"{table.where(row)}: {shown(values.texts[row])} in the column {shown(name)} is "
            "not a number. Correct it, or give that column another type in the schema."
        )
    if values.ambiguous is not None:
        raise InputError(
            f"{table.where(values.ambiguous)}: {shown(values.texts[values.ambiguous])} in the "
            f"column {shown(name)} could hold decimals or thousands. Set decimal=point or "
            "decimal=comma."
        )
    scaled = (values.numbers.astype(np.float64) - column.center) / column.scale
    out[:, 0] = np.nan_to_num(scaled).clip(-CLIP, CLIP)
    out[:, 1:] = np.isnan(scaled)[:, None]
    if np.mean(np.abs(scaled) > CLIP) > 0.2:
        notes.append(
            f"In {table.source}, {shown(name)} lies far from the schema's center and scale. "
            "Is it in another unit?"
        )


def _fill_categories(
    table: FeatureColumns, out: Floats, name: str, column: Column, values: Values, notes: list[str]
) -> None:
    texts = values.texts
    codes = look_up(texts, column.values)
    out[np.flatnonzero(codes >= 0), codes[codes >= 0]] = 1
    if len(strange := np.flatnonzero((codes < 0) & (texts != ""))):
        notes.append(
            f"{table.where(strange[0])}: the schema does not list {shown(texts[strange[0]])} "
            f"for {shown(name)}. Such cells ({len(strange):,}) count as empty."
        )
