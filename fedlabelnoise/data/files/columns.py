"""A table's features: propose how to use each column, and warn of suspicious ones."""

import math
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedlabelnoise.arrays import Array, Ints
from fedlabelnoise.data.files.numerals import Values, looks_numeric
from fedlabelnoise.data.schema import Column, Schema
from fedlabelnoise.data.spelling import (
    factorise,
    fold,
    fold_heading,
    in_order,
    look_up,
    shown,
    vocabulary,
)
from fedlabelnoise.errors import InputError

MAX_CATEGORIES = 200
_FEW = 12
_ID_NAME = re.compile(r"(^|_)(id|no|nr|index|uuid|key)$|^unnamed")
_ADVICE = "If so, give it the type `ignore` in the schema."


@dataclass(frozen=True)
class FeatureColumns:
    """The columns of one file that are not labels, ids or clients."""

    source: str
    columns: Mapping[str, Values]
    samples: int
    where: Callable[[int], str]

    def propose(self, notes: list[str], text_column: str = "") -> dict[str, Column]:
        """Choose each column's type and scale. The figures are rounded, so they tell little."""
        text = fold_heading(text_column)
        if text and text not in map(fold_heading, self.columns):
            raise InputError(
                f"{self.source} has no column {shown(text_column)}, which text-column names."
            )
        return {
            name: Column(type="text")
            if fold_heading(name) == text
            else _propose(name, values, notes)
            for name, values in self.columns.items()
        }

    def texts(self, schema: Schema) -> Array | None:
        """Give the cells of the schema's text column."""
        used = self.used(schema.columns)
        return next((values.texts for _, column, values in used if column.type == "text"), None)

    def widen(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """Add this file's categories and empty cells to another site's columns."""
        widened = dict(columns)
        for name, column, values in self.used(columns):
            if column.type == "number":
                empty = column.mark_empty or bool(np.isnan(values.numbers).any())
                widened[name] = replace(column, mark_empty=empty)
            elif column.type == "category":
                new = _categories(values.texts[look_up(values.texts, column.values) < 0])
                widened[name] = replace(column, values=(*column.values, *new))
        return widened

    def warnings(self, schema: Schema, labels: Ints) -> list[str]:
        """Warn of columns that would let a model cheat, and of those that the schema lacks."""
        found = []
        for name, column, values in self.used(schema.columns):
            if column.type == "text":
                continue
            if _is_id(name, values):
                found.append(f"The column {shown(name)} looks like an id. {_ADVICE}")
            elif _copies(values, labels, schema.classes):
                found.append(f"The column {shown(name)} looks like a copy of the label. {_ADVICE}")
        known = set(map(fold_heading, schema.columns))
        if extra := [shown(name) for name in self.columns if fold_heading(name) not in known]:
            found.append(f"The schema does not list {', '.join(extra[:10])}: not used.")
        return found

    def checks(self) -> Array:
        """Fingerprint each row, whatever the file's separator, spelling or column order."""
        total = np.zeros(self.samples, np.uint64)
        for name, values in self.columns.items():
            numbers = np.nan_to_num(values.numbers.astype(np.float32) + 0, nan=np.inf)
            cells = numbers.view(np.uint32).astype(np.uint64)
            if values.non_numeric.any():
                texts, codes = factorise(values.texts[values.non_numeric])
                cells[values.non_numeric] = np.array([_crc(fold(text)) for text in texts])[codes]
            cells = (cells + np.uint64(_crc(fold_heading(name)) << 32)) * np.uint64(2**64 // 7 | 1)
            total += (cells ^ cells >> np.uint64(29)) * np.uint64(2**64 // 11 | 1)
        return total ^ total >> np.uint64(32)

    def used(self, columns: Mapping[str, Column]) -> list[tuple[str, Column, Values]]:
        own = {fold_heading(name): values for name, values in self.columns.items()}
        used = {name: column for name, column in columns.items() if column.type != "ignore"}
        if missing := [name for name in used if fold_heading(name) not in own]:
            raise InputError(f"{self.source} has no column {shown(missing[0])}; the schema has.")
        return [(name, column, own[fold_heading(name)]) for name, column in used.items()]


def _propose(name: str, values: Values, notes: list[str]) -> Column:
    numbers = values.numbers[~np.isnan(values.numbers)].astype(np.float64)
    if name.startswith("unnamed "):
        notes.append(f"Column {name.split()[1]} has no name, so it is not used.")
        return Column(type="ignore")
    if values.non_numeric.any():
        counts, words = vocabulary(values.texts), values.texts[values.non_numeric]
        meant = np.mean([looks_numeric(text) for text in words[:1000].tolist()]) * len(words)
        numeric = len(numbers) + meant >= (len(numbers) + len(words)) / 2
        if not numeric and len(counts) > max(_FEW, counts.total() / 2):
            notes.append(
                f"The column {shown(name)} looks like an id, a date or free text, so it is not "
                "used. The schema can change that."
            )
            return Column(type="ignore")
        if numeric and len(counts) <= _FEW:
            notes.append(f"The column {shown(name)} holds {shown(words[0])}, so it is a category.")
        if not numeric or len(counts) <= _FEW:
            return Column(type="category", values=_categories(values.texts))
    elif not len(numbers):
        notes.append(f"The column {shown(name)} is empty, so it is not used.")
        return Column(type="ignore")
    center, scale = (numbers.mean(), numbers.std()) if len(numbers) else (0, 0)
    scale = scale if scale > 1e-12 * abs(center) else 1
    digits = 1 - math.floor(math.log10(scale))
    return Column(
        type="number",
        center=round(float(center), digits) + 0.0,
        scale=round(float(scale), digits),
        mark_empty=len(numbers) < len(values.numbers),
    )


def _categories(texts: Array) -> tuple[str, ...]:
    return in_order(value for value, _ in vocabulary(texts).most_common(MAX_CATEGORIES))


def _is_id(name: str, values: Values) -> bool:
    """Whole numbers that are named like an id, or never repeat and count up or lie close."""
    numbers = values.numbers
    if len(numbers) < 20 or not (numbers == np.rint(numbers)).all():
        return False
    distinct = len(np.unique(numbers))
    if _ID_NAME.search(fold_heading(re.sub("(?<=[a-z])I[Dd]$", " id", name))):
        return distinct > _FEW
    counts_up = (np.diff(numbers) > 0).all() or np.ptp(numbers) < 2 * len(numbers)
    return bool(distinct == len(numbers) and counts_up)


def _copies(values: Values, labels: Ints, classes: tuple[str, ...]) -> bool:
    """A few values that give the label away, or the classes' own names, mostly the same."""
    if values.non_numeric.any():
        same = look_up(values.texts, classes)
        if np.mean(same >= 0) > 0.9 and _beats_guessing(np.mean(same == labels), labels, 0.3):
            return True
        codes = factorise(values.texts)[1]
    elif len(np.unique(values.numbers[:10_000])) > 2 * len(classes):
        return False
    else:
        codes = np.unique(values.numbers, return_inverse=True)[1]
    if codes.max() >= min(2 * len(classes), len(labels) / 4):
        return False
    counts = np.zeros((codes.max() + 1, len(classes)))
    np.add.at(counts, (codes, labels), 1)
    return _beats_guessing(counts.max(axis=1).sum() / len(labels), labels, 0.9)


def _beats_guessing(right: float | np.floating, labels: Ints, by: float) -> bool:
    guess = np.bincount(labels).max() / len(labels)
    return bool(guess < 1 and right - guess >= by * (1 - guess))


def _crc(text: str) -> int:
    return zlib.crc32(text.encode())
