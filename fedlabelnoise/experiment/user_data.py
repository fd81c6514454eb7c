"""`dataset=files`: a user's training and test samples, read by one schema."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from fedlabelnoise.arrays import TEXT, Array, Ints
from fedlabelnoise.config.keys import PRETRAINED, Is, RunConfig, keys_that
from fedlabelnoise.data.cache import Cache, file_digest, mapped
from fedlabelnoise.data.files import labels, listing, tables
from fedlabelnoise.data.files.columns import FeatureColumns
from fedlabelnoise.data.files.listed import Listing, label_columns
from fedlabelnoise.data.schema import Schema
from fedlabelnoise.data.spelling import fold_heading, look_up, shown
from fedlabelnoise.data.types import Dataset, Samples, Task
from fedlabelnoise.encoders.table import encode_table
from fedlabelnoise.errors import InputError

NO_TEST_SET = "data-dir has no test set, so there is no accuracy."
LARGE_TABLE_BYTES = 4 * 2**20
"""From this size on a table is encoded once, and every process maps the result."""

_LARGE_CLIENT = 20_000
_ARRAYS = ("x", "y", "true", "owners", "checks")
_TEXTS = ("ids", "texts")


def load(config: RunConfig, schema: Schema | None) -> Dataset:
    """Read `data-dir`. Without a schema, one is derived from the training samples."""
    train, test = paths(config)
    if not _is_large_table(train, config):
        return _read(train, test, config, schema)
    files = [(path, file_digest(path)) for path in (train, test) if path]
    layout = [config.chosen(key) for key in keys_that(Is.LAYOUT)]
    key = ("table", 2, files, schema and asdict(schema), layout)
    entry = Cache.at(config.cache_dir).entry(
        key, lambda folder: _store(folder, _read(train, test, config, schema))
    )
    return _restore(entry)


def draft_schema(config: RunConfig, base: Schema | None) -> tuple[Schema, list[str]]:
    """Derive a schema, or add this data's classes and categories to another site's."""
    train, notes = training_listing(config, base), list[str]()
    schema = _widened(base, train, config, notes) if base else _propose(train, config, notes)
    if isinstance(train.inputs, FeatureColumns):
        given = labels.column(train, config.label_column, "label-column")
        notes += train.inputs.warnings(schema, labels.encode(train, given, schema.classes))
    return schema, notes


def has_columns(config: RunConfig, names: Iterable[str]) -> set[str]:
    """Give those of `names` that the training data has. Only its header is read."""
    present = set(map(fold_heading, listing.column_names(paths(config)[0], config)))
    return {name for name in names if fold_heading(name) in present}


def training_listing(config: RunConfig, schema: Schema | None = None) -> Listing:
    return listing.read(paths(config)[0], config, schema)


def training_table(config: RunConfig) -> tables.Table | None:
    """Read the training table again, as text; None if the samples come in another form."""
    if config.dataset != "files" or not tables.is_table(path := paths(config)[0]):
        return None
    return tables.read_table(path, label_columns(config), listing.LABEL_HINT)


def original_cells(config: RunConfig, samples: Samples, rows: Ints) -> dict[str, list[str]]:
    """Give every column's cells for these training samples; nothing if they are in no table."""
    if (table := training_table(config)) is None:
        return {}
    rows = rows if samples.source_rows is None else samples.source_rows[rows]
    return {name: cells[rows].tolist() for name, cells in table.columns.items()}


def defaults(dataset: Dataset, clients: int | None, each: int | None = None) -> dict[str, Any]:
    """Choose settings that suit this kind and amount of data. A server knows only the kind."""
    samples, model = len(dataset.train.y), "mlp"
    if dataset.task.schema and (form := dataset.task.schema.images):
        model = "small-cnn" if form.from_arrays else PRETRAINED
    chosen = {"model": model, "lr": 0.02, "local-epochs": 2}
    if samples:
        clients = len(dataset.clients) or clients or min(10, max(2, samples // 100), samples)
        each = each or max(1, samples // clients)
        chosen |= {"clients": clients, "knn-k": min(30, max(10, each // 80))}
        if each < _LARGE_CLIENT:
            chosen["local-epochs"] = min(5, max(2, math.ceil(500 / each)))
        else:
            chosen |= {"local-epochs": 1, "batch-size": 256}
    return chosen


def task_of(schema: Schema) -> Task:
    if images := schema.images:
        return Task(images.shape, schema.classes, 255, images.mean, images.std, schema)
    return Task((schema.width,), schema.classes, 1, 0, 1, schema)


def sized(schema: Schema, config: RunConfig) -> Schema:
    """Let `image-size` override the schema's height and width."""
    if not (schema.images and (side := config.image_size)):
        return schema
    return replace(schema, images=replace(schema.images, height=side, width=side))


def inputs_of(found: Listing, schema: Schema, config: RunConfig, notes: list[str]) -> Samples:
    """Give a listing's samples, as yet without labels."""
    notes += found.notes
    if isinstance(found.inputs, FeatureColumns):
        x, checks = encode_table(found.inputs, schema, notes), found.inputs.checks()
        return Samples(
            x, np.full(len(x), -1), ids=found.ids, checks=checks, texts=found.inputs.texts(schema)
        )
    assert schema.images
    pictures = replace(found.inputs, form=schema.images)
    checks, unknown = pictures.checks(Cache.at(config.cache_dir)), np.full(len(pictures), -1)
    return Samples(pictures, unknown, ids=found.ids, checks=checks, picture=pictures.picture)


def paths(config: RunConfig) -> tuple[Path, Path | None]:
    """Locate the training samples and, if there are any, the test samples."""
    if not config.data_dir:
        raise InputError(f"dataset=files needs data-dir, a folder with {listing.LAYOUT}.")
    root, apart = Path(config.data_dir), Path(config.test_data) if config.test_data else None
    if apart and apart.is_dir():
        apart = listing.find(apart, "test") or apart
    if root.is_file():
        return root, apart
    if (train := listing.find(root, "train")) is None:
        raise InputError(f"data-dir {root} must be a file, or a folder with {listing.LAYOUT}.")
    return train, apart or listing.find(root, "test")


def _read(
    train_path: Path, test_path: Path | None, config: RunConfig, given: Schema | None
) -> Dataset:
    found, notes = listing.read(train_path, config, given), list[str]()
    cells = labels.column(found, config.label_column, "label-column")
    schema = sized(given or _propose(found, config, notes), config)
    y, ids = labels.encode(found, cells, schema.classes), labels.checked_ids(found)
    if len(schema.classes) < 2:
        raise InputError(f"{train_path} has one class only, {shown(schema.classes[0])}.")
    train = replace(inputs_of(found, schema, config, notes), y=y, ids=ids)
    if name := config.true_label_column:
        cells = labels.column(found, name, "true-label-column")
        train = replace(train, true=labels.encode(found, cells, schema.classes, optional=True))
    clients: tuple[str, ...] = ()
    if config.chosen("client-column") or found.get(config.client_column) is not None:
        cells = labels.column(found, config.client_column, "client-column")
        clients, owners = labels.owners(found, cells)
        train = replace(train, owners=owners)
    if isinstance(found.inputs, FeatureColumns):
        notes += found.inputs.warnings(schema, y)
    del found  # a large table's text
    test = _test(test_path, schema, config, notes)
    return Dataset(task_of(schema), train, test, clients, tuple(notes))


def _test(path: Path | None, schema: Schema, config: RunConfig, notes: list[str]) -> Samples | None:
    if path is None:
        notes.append(NO_TEST_SET)
        return None
    found, true = listing.read(path, config, schema), config.true_label_column
    name = config.test_label_column or (true if found.get(true) is not None else "")
    key = "test-label-column" if name else "label-column"
    cells = labels.column(found, name := name or config.label_column, key)
    if fold_heading(name) == fold_heading(config.label_column) != fold_heading(true):
        notes.append(
            f"Accuracy is measured against the labels given in {path.name}. If those are noisy "
            "too, it is only a rough guide."
        )
    y = labels.encode(found, cells, schema.classes)
    return replace(inputs_of(found, schema, config, notes), y=y)


def _propose(found: Listing, config: RunConfig, notes: list[str]) -> Schema:
    cells = labels.column(found, config.label_column, "label-column")
    classes = labels.propose_classes(found, cells, notes)
    if not isinstance(found.inputs, FeatureColumns):
        return sized(Schema(classes=classes, images=found.inputs.propose()), config)
    schema = Schema(classes=classes, columns=found.inputs.propose(notes, config.text_column))
    if not (schema.width or schema.text_column):
        raise InputError(f"{found.path} has no column to learn from. {' '.join(notes[:3])}".strip())
    return schema


def _widened(base: Schema, found: Listing, config: RunConfig, notes: list[str]) -> Schema:
    cells = labels.column(found, config.label_column, "label-column")
    others = np.where(look_up(cells, base.classes) < 0, cells, "")
    schema = replace(base, classes=(*base.classes, *labels.propose_classes(found, others, notes)))
    if isinstance(found.inputs, FeatureColumns):
        schema = replace(schema, columns=found.inputs.widen(base.columns))
    return schema


def _is_large_table(path: Path, config: RunConfig) -> bool:
    if not (tables.is_table(path) and path.is_file()):
        return False
    if path.stat().st_size < LARGE_TABLE_BYTES:
        return False
    header = tables.read_header(path, label_columns(config), listing.LABEL_HINT)
    return fold_heading(config.path_column) not in map(fold_heading, header)


def _store(folder: Path, dataset: Dataset) -> None:
    about = {
        "task": asdict(dataset.task),
        "clients": dataset.clients,
        "notes": dataset.notes,
    }
    (folder / "about.json").write_text(json.dumps(about))
    for part, samples in (("train", dataset.train), ("test", dataset.test)):
        for name in _ARRAYS:
            if (array := getattr(samples, name, None)) is not None:
                np.save(folder / f"{part}.{name}.npy", array)
        for name in _TEXTS:
            if (array := getattr(samples, name, None)) is not None:
                (folder / f"{part}.{name}.json").write_text(json.dumps(array.tolist()))


def _restore(folder: Path) -> Dataset:
    def arrays(part: str) -> dict[str, Array]:
        return {path.name.split(".")[1]: array(path) for path in folder.glob(f"{part}.*")}

    def array(path: Path) -> Array:
        return (
            mapped(path) if path.suffix == ".npy" else np.array(json.loads(path.read_text()), TEXT)
        )

    about, test = json.loads((folder / "about.json").read_text()), arrays("test")
    return Dataset(
        TypeAdapter(Task).validate_python(about["task"]),
        Samples(**arrays("train")),  # type: ignore[arg-type]
        Samples(**test) if test else None,  # type: ignore[arg-type]
        tuple(about["clients"]),
        tuple(about["notes"]),
    )
