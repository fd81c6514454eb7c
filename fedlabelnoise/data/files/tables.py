"""Read a user's table, from a text file or a workbook, as columns of text."""

import csv
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fedlabelnoise.arrays import TEXT, Array, Ints
from fedlabelnoise.data import limits
from fedlabelnoise.data.spelling import fold_heading, shown
from fedlabelnoise.errors import InputError, describe

SUFFIXES = (".csv", ".tsv", ".xlsx")
SEPARATORS = ",;\t|"
TITLE_ROWS = 50
"""How far down the header may stand."""
_CHUNK_CELLS = 500_000

Rows = Iterator[tuple[int, list[str]]]
"""Each row's number in its file, from 1, and its cells."""


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, Array]
    """Cells without the spaces around them, under the header's own spelling."""
    rows: Ints
    separator: str
    """Empty for a workbook."""

    def name(self, wanted: str) -> str | None:
        """Find the header's spelling of a column."""
        wanted = fold_heading(wanted)
        return next((name for name in self.columns if fold_heading(name) == wanted), None)

    def get(self, wanted: str) -> Array | None:
        return None if (name := self.name(wanted)) is None else self.columns[name]

    def where(self, index: int) -> str:
        return f"{self.path}, row {self.rows[index]}"


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_table(path: Path, landmarks: Collection[str], hint: str = "") -> Table:
    """Read the rows below the header, which is the first row that names one of `landmarks`.

    Titles above it, empty rows, empty unnamed columns and repeats of the header are passed
    over. `hint` tells the user what to do if there is no such header.
    """
    with _opened(path, landmarks, hint) as (header, rows, separator):
        if separator:
            _refuse_early(path, len(header))
        return _collect(path, header, rows, separator)


def read_header(path: Path, landmarks: Collection[str], hint: str = "") -> list[str]:
    with _opened(path, landmarks, hint) as (header, _, _):
        return header


@contextmanager
def _opened(
    path: Path, landmarks: Collection[str], hint: str
) -> Iterator[tuple[list[str], Rows, str]]:
    try:
        limits.check(path.stat().st_size, limits.TABLE_BYTES, "bytes", path)
        opener = _workbook if path.suffix.lower() == ".xlsx" else _text_file
        with opener(path, landmarks, hint) as opened:
            yield opened
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or .xlsx.') from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def _text_file(
    path: Path, landmarks: Collection[str], hint: str
) -> Iterator[tuple[list[str], Rows, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = [file.readline(csv.field_size_limit()) for _ in range(TITLE_ROWS)]
        if "\0" in top[0]:
            raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or .xlsx.')
        readings: dict[str, list[list[str]]] = {
            s: [next(_reader([line], s), []) for line in top] for s in SEPARATORS
        }
        found = [
            (start, -len(rows[start]), SEPARATORS.index(separator), separator)
            for separator, rows in readings.items()
            if (start := _header_row(rows, landmarks)) is not None
        ]
        if not found:
            raise _no_header(path, landmarks, hint, readings.values())
        start, *_, separator = min(found)
        file.seek(0)
        rows = _text_rows(path, islice(file, start, None), separator, start)
        yield [cell.strip() for cell in next(rows)[1]], rows, separator


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _text_rows(path: Path, lines: Iterable[str], separator: str, skipped: int) -> Rows:
    reader, number = _reader(lines, separator, strict=True), skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {number}: {error}. Check its quotation marks.") from None


@contextmanager
def _workbook(
    path: Path, landmarks: Collection[str], hint: str
) -> Iterator[tuple[list[str], Rows, str]]:
    from openpyxl import load_workbook

    with _workbook_errors(path), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check(size, limits.WORKBOOK_BYTES, "bytes unpacked", path, "Save it as CSV.")
    with _workbook_errors(path), warnings.catch_warnings(action="ignore"):  # about styles
        book = load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        tops = {s: [row for _, row in islice(_sheet_rows(path, s), TITLE_ROWS)] for s in sheets}
        found = {s: at for s in sheets if (at := _header_row(tops[s], landmarks)) is not None}
        if not found:
            raise _no_header(path, landmarks, hint, tops.values())
        if len(found) > 1:
            titles = " and ".join(shown(sheet.title) for sheet in found)
            raise InputError(f"{path} has such a table on the sheets {titles}. Keep only one.")
        ((sheet, start),) = found.items()
        rows = islice(_sheet_rows(path, sheet), start + 1, None)
        yield [cell.strip() for cell in tops[sheet][start]], rows, ""


@contextmanager
def _workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zip, XML and openpyxl raise many unrelated types
        raise InputError(f"Cannot read {path} as a workbook: {describe(error)}") from None


def _sheet_rows(path: Path, sheet: Any) -> Rows:
    with _workbook_errors(path):
        sheet.reset_dimensions()  # the size that a sheet declares is often wrong
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield number, [_cell_text(cell) for cell in cells]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if not isinstance(value, int | float) or isinstance(value, bool):
        return "" if value is None else str(value)
    if value == int(value):
        digits = cell.number_format  # "000" shows 7 as 007
        return str(int(value)).zfill(0 if digits.strip("0") else len(digits))
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))  # 1.234 could pass for a thousand


def _header_row(rows: list[list[str]], landmarks: Collection[str]) -> int | None:
    """Find it. A title that is just a landmark's name gives way to a fuller row below."""
    wanted = set(map(fold_heading, landmarks))
    named = [i for i, row in enumerate(rows) if wanted & set(map(fold_heading, row))]
    return min(named, key=lambda i: sum(map(bool, rows[i])) < 2, default=None)


def _no_header(
    path: Path, landmarks: Collection[str], hint: str, readings: Iterable[list[list[str]]]
) -> InputError:
    rows = [[cell.strip() for cell in row if cell.strip()] for each in readings for row in each]
    if not (widest := max(rows, key=len, default=[])):
        return InputError(f"{path} is empty.")
    seen = ", ".join(map(shown, widest[:12])) + (" and more" if len(widest) > 12 else "")
    missing = shown(next(iter(landmarks)))
    return InputError(f"{path} has no column {missing}; its header reads {seen}. {hint}".strip())


def _refuse_early(path: Path, width: int) -> None:
    """Count line ends, which is a hundred times quicker than reading the cells."""
    with path.open("rb") as file:
        rows = sum(block.count(b"\n") for block in iter(lambda: file.read(2**22), b""))
    limits.check_table(rows - 1, width, path)


def _collect(path: Path, header: list[str], rows: Rows, separator: str) -> Table:
    width, numbers, chunks = len(header), [], []
    filled = _filled(path, header, rows, strict=bool(separator))
    while chunk := list(islice(filled, _CHUNK_CELLS // width + 1)):
        numbers += [number for number, _ in chunk]
        limits.check_table(len(numbers), width, path)
        by_column = zip(*(cells for _, cells in chunk), strict=True)
        chunks.append([np.array(list(map(str.strip, cells)), TEXT) for cells in by_column])
    if not numbers:
        raise InputError(f"{path} has no rows below its header.")
    columns, seen = {}, set()
    for index, name in enumerate(header):
        cells = np.concatenate([chunk.pop(0) for chunk in chunks])
        if name or (cells != "").any():
            name = name or f"unnamed {index + 1}"
            if (folded := fold_heading(name)) in seen:
                raise InputError(f"{path} has two columns named {shown(name)}. Rename one.")
            columns[name] = cells
            seen.add(folded)
    return Table(path, columns, np.array(numbers), separator)


def _filled(path: Path, header: list[str], rows: Rows, strict: bool) -> Rows:
    """Give the rows that hold something, each as wide as the header."""
    width = len(header)
    named = max(index for index, name in enumerate(header) if name) + 1
    for number, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        if cells[0].strip("\ufeff ") == header[0] and list(map(str.strip, cells[1:])) == header[1:]:
            continue
        if len(cells) != width:
            if any(map(str.strip, cells[width:])) or (strict and len(cells) < named):
                raise InputError(
                    f"{path}, row {number}: it has {len(cells)} cells, but the header has {width}. "
                    "Put quotation marks around a cell that holds the separator, and delete "
                    "any notes."
                )
            cells = [*cells, *[""] * width][:width]
        yield number, cells
