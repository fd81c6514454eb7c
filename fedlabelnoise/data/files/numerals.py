"""Read columns of text as numbers, with a decimal point or a decimal comma."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fedlabelnoise.arrays import TEXT, Array, Floats, Mask
from fedlabelnoise.data.spelling import factorise

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "?", "-", "."})
_LARGEST = 1e30
_EVIDENCE_CELLS = 5_000
_DECORATED = re.compile(r"[<>≤≥~(]?=?\s*[-+]?[$€£]?\s*[\d.,' ]*\d\s*[%$€£)]?-?|#[A-Z/0]+[!?]")
_SPACES = "'\u2019 \u00a0\u202f"
_GRAMMAR = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+(?:[{mark}]\d+)?"
        rf"|(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?)"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Values:
    """One column of a table or an array."""

    numbers: Floats
    """NaN where a cell is empty or is no number."""
    non_numeric: Mask
    """The cells that are neither empty nor a number."""
    cells: Array | None = None
    ambiguous: int | None = None
    """A cell, such as 1,234, whose decimal mark nothing in the file settles."""

    @classmethod
    def of_numbers(cls, numbers: Floats) -> "Values":
        non_numeric = np.abs(numbers) > _LARGEST
        return cls(
            np.where(non_numeric, np.nan, numbers) if non_numeric.any() else numbers, non_numeric
        )

    @property
    def texts(self) -> Array:
        if self.cells is not None:
            return self.cells
        return np.where(np.isnan(self.numbers) & ~self.non_numeric, "", self.numbers.astype(TEXT))


def read_columns(columns: dict[str, Array], separator: str, decimal: str) -> dict[str, Values]:
    """Read every column, by the mark that `decimal` names or else by the one that it shows.

    A column that shows none follows the others. If they show none either, a point is a
    decimal point in a workbook and between commas; anything else is left in doubt.
    """
    evidence = {name: _evidence(cells) for name, cells in columns.items()}
    shown = {mark for mark, _ in evidence.values() if mark}
    asked, found = {"point": ".", "comma": ","}.get(decimal), {}
    for name, cells in columns.items():
        mark, ambiguous = evidence[name]
        mark = asked or mark or (min(shown) if len(shown) == 1 else None)
        if mark or (ambiguous is not None and separator in "," and "," not in cells[ambiguous]):
            ambiguous = None
        values = Values.of_numbers(_read(cells, mark or "."))
        found[name] = Values(values.numbers, values.non_numeric, cells, ambiguous)
    return found


def looks_numeric(text: str) -> bool:
    """Say whether a cell that is no number was meant as one: `12%`, `>100`, `#DIV/0!`."""
    return len(text) < 40 and bool(_DECORATED.fullmatch(text))


def _number(text: str, mark: str) -> float:
    """Give the value; NaN for an empty cell; infinity for anything else."""
    if text.casefold() in MISSING:
        return np.nan
    if len(text) > 400 or not _GRAMMAR[mark].fullmatch(text := text.replace("\u2212", "-")):
        return np.inf
    return float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", "."))


def _evidence(cells: Array) -> tuple[str | None, int | None]:
    """Return the mark that a cell proves, or else a cell that could have either."""
    ambiguous = None
    for index in np.flatnonzero(_holds(cells, ".") | _holds(cells, ","))[:_EVIDENCE_CELLS]:
        fits = [mark for mark in ".," if np.isfinite(_number(cells[index], mark))]
        if len(fits) == 1:
            return fits[0], None
        if fits and ambiguous is None:
            ambiguous = int(index)
    return None, ambiguous


def _read(cells: Array, mark: str) -> Floats:
    if not (_holds(cells, "_") | _holds(cells, "," if mark == "." else ".")).any():
        plain = cells if mark == "." else np.strings.replace(cells, ",", ".")
        with suppress(ValueError):  # the common case, at C's speed
            return np.where(plain == "", "nan", plain).astype(np.float64)
    texts, codes = factorise(cells)
    return np.array([_number(text, mark) for text in texts])[codes]


def _holds(cells: Array, character: str) -> Mask:
    return np.strings.find(cells, character) >= 0
