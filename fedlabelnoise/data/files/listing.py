"""List the samples in a user's file or folder, whichever form it has."""

import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedlabelnoise.arrays import TEXT, Array
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.data import limits
from fedlabelnoise.data.files import images, tables
from fedlabelnoise.data.files.columns import FeatureColumns
from fedlabelnoise.data.files.images import ImageArray, ImageFiles, Pictures
from fedlabelnoise.data.files.numerals import Values, read_columns
from fedlabelnoise.data.schema import Schema
from fedlabelnoise.data.spelling import fold, fold_heading, shown
from fedlabelnoise.errors import InputError, describe

LAYOUT = "train.csv, train.xlsx, train.npz, or a folder train with a folder for each class"
LABEL_HINT = "Set label-column."
_STRAY = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


@dataclass(frozen=True, kw_only=True)
class Listing:
    """A file's samples as the user wrote them, before any schema is applied."""

    path: Path
    inputs: FeatureColumns | Pictures
    ids: Array | None = None
    roles: dict[str, Array]
    """The text of its label and client columns, by their folded names."""
    where: Callable[[int], str]
    notes: tuple[str, ...] = ()

    def get(self, column: str) -> Array | None:
        return self.roles.get(fold_heading(column))


def find(root: Path, part: str) -> Path | None:
    """Find `train` or `test` in `root`. A table goes before the folder that it lists."""
    try:
        entries = sorted(root.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read data-dir {root}: {error.strerror}.") from None
    names = {f"{part}{suffix}" for suffix in (*tables.SUFFIXES, ".npz")}
    found = [path for path in entries if path.name.lower() in names]
    found = found or [path for path in entries if path.name.lower() == part and path.is_dir()]
    if len(found) > 1:
        raise InputError(f"{root} holds both {found[0].name} and {found[1].name}. Keep only one.")
    return found[0] if found else None


def label_columns(config: RunConfig) -> list[str]:
    names = (config.label_column, config.true_label_column, config.test_label_column)
    return [name for name in names if name]


def read(path: Path, config: RunConfig, schema: Schema | None, labelled: bool = True) -> Listing:
    """Read any of the forms. Without `labelled`, as for `predict`, no label is needed."""
    suffix = path.suffix.lower()
    if path.is_dir():
        listing = _folder(path, config, labelled)
    elif suffix == ".npz":
        listing = _arrays(path, config)
    elif suffix in images.SUFFIXES:
        listing = _images(path, [path], [path.name], {})
    elif suffix in tables.SUFFIXES or not path.exists():
        listing = _table(path, config, schema, labelled)
    else:
        raise InputError(f"{path} is not a .csv, .tsv, .xlsx or .npz file, an image or a folder.")
    if schema and isinstance(listing.inputs, Pictures) != bool(schema.images):
        kinds = ("a table", "images") if schema.images else ("images", "a table")
        raise InputError(f"{path} holds {kinds[0]}, but the schema describes {kinds[1]}.")
    return listing


def _table(path: Path, config: RunConfig, schema: Schema | None, labelled: bool) -> Listing:
    if labelled or schema is None:
        table = tables.read_table(path, label_columns(config), LABEL_HINT)
    else:
        used = [name for name, column in schema.columns.items() if column.width]
        table = tables.read_table(path, used or [config.path_column])
    for key in ("id-column", "path-column"):
        if (
            (name := config.chosen(key))
            and table.get(name) is None
            and path.stem.lower() == "train"
        ):
            raise InputError(f"{path} has no column {shown(name)}, which {key} names.")
    names = (*label_columns(config), config.client_column)
    roles = {fold_heading(n): cells for n in names if (cells := table.get(n)) is not None}
    ids, paths = table.get(config.id_column), table.get(config.path_column)
    inputs: FeatureColumns | Pictures
    if paths is not None and not (schema and schema.columns):
        if (empty := paths == "").any():
            raise InputError(f"{table.where(int(empty.argmax()))}: the path is empty.")
        inputs = ImageFiles(paths=_located(path, paths.tolist()), where=table.where)
        ids = paths if ids is None else ids
    else:
        taken = {*roles, fold_heading(config.id_column)}
        rest = {n: cells for n, cells in table.columns.items() if fold_heading(n) not in taken}
        _refuse_image_names(path, rest, schema)
        values = read_columns(rest, table.separator, config.decimal)
        inputs = FeatureColumns(str(path), values, len(table.rows), table.where)
    return Listing(path=path, inputs=inputs, ids=ids, roles=roles, where=table.where)


def _refuse_image_names(path: Path, columns: dict[str, Array], schema: Schema | None) -> None:
    for name, cells in columns.items():
        if os.path.splitext(cells[0])[1].lower() in images.SUFFIXES and not (
            schema and schema.columns
        ):
            raise InputError(
                f"The column {shown(name)} of {path} names images. To train on them, set "
                "path-column to it."
            )


def _located(table: Path, paths: list[str]) -> list[Path]:
    """Paths start at the table's folder, or at the folder beside it that has its name."""
    relative, base = [path.replace("\\", "/") for path in paths], table.parent
    if not any(os.path.exists(base / path) for path in relative[:20]):
        namesakes = (p for p in base.iterdir() if fold(p.name) == fold(table.stem) and p.is_dir())
        base = next(namesakes, base)
    return [base / path for path in relative]


def _folder(root: Path, config: RunConfig, labelled: bool) -> Listing:
    paths, others = list[Path](), list[Path]()
    for path in walk(root):
        (paths if path.suffix.lower() in images.SUFFIXES else others).append(path)
        limits.check(len(paths) + len(others), limits.SAMPLES, "files", root)
    if not paths:
        raise InputError(f"{root} holds no image ({', '.join(sorted(images.SUFFIXES))}).")
    parts = [path.relative_to(root).parts for path in paths]
    if labelled and (loose := [each[0] for each in parts if len(each) == 1]):
        raise InputError(
            f"{root / loose[0]} is in no class folder. Move it into one, or list the images "
            f"with their labels in {root.name}.csv."
        )
    ids = ["/".join((root.name, *each)) for each in parts]
    roles = {fold_heading(config.label_column): np.array([p[0].strip() for p in parts], TEXT)}
    notes = [f"{len(others):,} files are not images, and are left out: {o}" for o in others[:1]]
    return _images(root, paths, ids, roles, *notes)


def walk(root: Path) -> Iterator[Path]:
    """List the files below `root` in order, without those that systems leave lying about."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    def wanted(names: list[str]) -> list[str]:
        return sorted(n for n in names if not n.startswith(".") and n.lower() not in _STRAY)

    seen: set[str] = set()
    for folder, below, files in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            raise InputError(f"{folder} is a link to a folder that is listed already.")
        seen.add(real)
        below[:] = wanted(below)
        for path in (Path(folder, name) for name in wanted(files)):
            if str(path) != str(path).encode(errors="ignore").decode():
                raise InputError(f"The name {str(path)!a} is not UTF-8. Rename it.")
            yield path


def _images(
    source: Path, paths: list[Path], ids: list[str], roles: dict[str, Array], *notes: str
) -> Listing:
    inputs = ImageFiles(paths=paths, where=lambda row: str(source))
    return Listing(
        path=source,
        inputs=inputs,
        ids=np.array(ids, TEXT),
        roles=roles,
        where=lambda row: str(paths[row]),
        notes=notes,
    )


def _arrays(path: Path, config: RunConfig) -> Listing:
    arrays = _load(path)
    if (x := arrays.get("x")) is None:
        raise InputError(f"{path} needs the arrays x and y, and holds {', '.join(arrays)}.")
    if x.dtype.kind not in "buif" or not 2 <= x.ndim <= 4 or not x.size:
        raise InputError(f"In {path}, x must be rows of numbers or images: {x.shape} {x.dtype}.")
    limits.check(samples := len(x), limits.SAMPLES, "samples", path)

    def text(name: str) -> Array | None:
        if (array := arrays.get(fold_heading(name))) is None:
            return None
        if array.shape not in ((samples,), (samples, 1)):
            raise InputError(
                f"In {path}, {name} has the shape {array.shape}; expected one value for each of "
                f"the {samples:,} samples."
            )
        cells = np.strings.strip(array.ravel().astype(TEXT))
        if array.dtype.kind == "f":
            cells = np.array([c.removesuffix(".0").replace("nan", "") for c in cells], TEXT)
        return cells

    def where(row: int) -> str:
        return f"{path}, sample {row}"

    names = (*label_columns(config), config.client_column)
    roles = {fold_heading(name): cells for name in names if (cells := text(name)) is not None}
    if (y := text("y")) is not None:
        roles.setdefault(fold_heading(config.label_column), y)
    inputs: FeatureColumns | Pictures
    if x.ndim == 2:
        limits.check(x.shape[1], limits.COLUMNS, "columns", path)
        x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
        columns = {f"x{index}": Values.of_numbers(values) for index, values in enumerate(x.T)}
        inputs = FeatureColumns(str(path), columns, len(x), where)
    else:
        inputs = ImageArray.of(x, str(path))
    return Listing(path=path, inputs=inputs, ids=text(config.id_column), roles=roles, where=where)


def _load(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check(size, limits.ARRAY_BYTES, "bytes unpacked", path, "Use image files.")
        with np.load(path, allow_pickle=False) as file:
            return {fold_heading(name): np.asarray(file[name]) for name in file}
    except InputError:
        raise
    except Exception as error:  # zip, zlib and NumPy raise many unrelated types
        advice = " Save text with .astype(str)." if isinstance(error, ValueError) else ""
        raise InputError(f"Cannot read {path}: {describe(error)}.{advice}") from None
