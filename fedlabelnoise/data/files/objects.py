"""Save arrays, a data frame or a torch `Dataset` in a form that `dataset=files` reads."""

import csv
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fedlabelnoise.arrays import Array
from fedlabelnoise.data import limits
from fedlabelnoise.errors import InputError, describe

_FORMS = "a pair (x, y), a dict with x and y, a data frame, or a torch Dataset of such pairs"


def save(data: Any, stem: Path) -> Path:
    """Write `data` as `stem` with a fitting suffix, and return that path."""
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        return _save(data, stem)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write to {stem.parent}: {describe(error)}") from None
    except (TypeError, ValueError, LookupError) as error:
        raise InputError(f"{stem.name} must be {_FORMS}. ({describe(error)})") from error


def _save(data: Any, stem: Path) -> Path:
    if isinstance(data, tuple | list) and len(data) == 2 and not isinstance(data[0], tuple):
        data = {"x": data[0], "y": data[1]}
    elif hasattr(data, "__array__") and not hasattr(data, "to_csv"):
        data = {"x": data}
    if isinstance(data, Mapping) and hasattr(data["x"], "to_csv"):
        rest = {"label" if k == "y" else k: np.asarray(v) for k, v in data.items() if k != "x"}
        data = data["x"].assign(**rest)
    if hasattr(data, "to_csv"):
        data.to_csv(stem.with_suffix(".csv"), index=False)
        return stem.with_suffix(".csv")
    if not isinstance(data, Mapping):
        items = _items(data)
        first = list(islice(items, 1))
        if isinstance(first[0][0], Image.Image):
            return _save_images(chain(first, items), stem)
        data = _stacked(chain(first, items), stem.name)
    arrays: dict[str, Any] = {str(name): _array(value) for name, value in data.items()}
    np.savez(stem.with_suffix(".npz"), **arrays)
    return stem.with_suffix(".npz")


def _items(dataset: Any) -> Any:
    from torch.utils.data import IterableDataset

    if isinstance(dataset, str | Path):
        raise TypeError("for files, set dataset=files and data-dir")
    indexed = not isinstance(dataset, IterableDataset) and hasattr(dataset, "__len__")
    items = (dataset[index] for index in range(len(dataset))) if indexed else iter(dataset)
    return (item if isinstance(item, tuple | list) else (item,) for item in items)


def _stacked(items: Iterable[Any], name: str) -> dict[str, Any]:
    x, y = [], []
    for item in items:
        x.append(_array(item[0]))
        y += [_array(label) for label in item[1:2]]
        limits.check(len(x), limits.SAMPLES, "samples", name)
        limits.check(len(x) * x[0].nbytes, limits.ARRAY_BYTES, "bytes", name, "Use PIL images.")
    return {"x": np.stack(x)} | ({"y": np.stack(y)} if y else {})


def _save_images(items: Iterable[Any], stem: Path) -> Path:
    """Write one image at a time, so that they may differ in size and exceed the memory."""
    stem.mkdir()
    with stem.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "path", "label"])
        for index, (image, *label) in enumerate(items):
            limits.check(index + 1, limits.SAMPLES, "samples", stem.name)
            path = f"{stem.name}/{index}.tif"  # the format that holds every mode
            image.save(stem.parent / path)
            writer.writerow([index, path, _array(label[0]).item() if label else ""])
    return stem.with_suffix(".csv")


def _array(value: Any) -> Array:
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if array.dtype.kind in "OT" and array.ndim < 2:
        return np.array(["" if v is None else str(v) for v in array.flat]).reshape(array.shape)
    return array.astype(np.float64) if array.dtype.kind == "O" else array
