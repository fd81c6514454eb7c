"""List the samples in an `.npz` file."""

import zipfile
from pathlib import Path

import numpy as np

from fedlabelnoise.arrays import TEXT, Array
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.data import limits
from fedlabelnoise.data.files.columns import FeatureColumns
from fedlabelnoise.data.files.images import ImageArray, Pictures
from fedlabelnoise.data.files.listed import Listing, role_columns
from fedlabelnoise.data.files.numerals import Values
from fedlabelnoise.data.schema import Schema
from fedlabelnoise.data.spelling import fold_heading
from fedlabelnoise.errors import InputError, describe


def names(path: Path) -> list[str]:
    """List the file's arrays without reading them. `read` says what is wrong with a bad file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    except (OSError, zipfile.BadZipFile):
        return []


def read(path: Path, config: RunConfig, schema: Schema | None) -> Listing:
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

    roles = {
        fold_heading(name): cells
        for name in role_columns(config)
        if (cells := text(name)) is not None
    }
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
