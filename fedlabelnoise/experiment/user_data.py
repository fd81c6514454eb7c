"""`dataset=files`: a user's training and test samples, read by one schema."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedlabelnoise.config.keys import PRETRAINED, Is, RunConfig, keys_that
from fedlabelnoise.core.arrays import Ints
from fedlabelnoise.core.errors import InputError
from fedlabelnoise.core.samples import Dataset, Samples, Task
from fedlabelnoise.core.schema import Schema
from fedlabelnoise.data.cache import Cache, file_digest
from fedlabelnoise.data.encoders.table import encode_table
from fedlabelnoise.data.files import (
    cells,
    disclosure,
    label_kinds,
    labelling,
    labels,
    layout,
    listing,
    objects,
    other_units,
    suspicions,
    tables,
)
from fedlabelnoise.data.files.columns import FeatureColumns
from fedlabelnoise.data.files.labelling import Labelling
from fedlabelnoise.data.files.layout import paths as paths
from fedlabelnoise.data.files.listed import Listing, search_for
from fedlabelnoise.data.files.objects import Held
from fedlabelnoise.data.files.raw_arrays import RawArray
from fedlabelnoise.data.spelling import as_text, fold_heading, shown
from fedlabelnoise.experiment import array_forms, own_judge, table_cache
from fedlabelnoise.experiment.screening import Screening, screened
from fedlabelnoise.models.choice import is_pretrained

NO_TEST_SET = "data-dir has no test set, so the model is not measured."
LARGE_TABLE_BYTES = 4 * 2**20
"""From this size on a table is encoded once, and every process maps the result."""

_LARGE_CLIENT = 20_000
_KEPT_BYTES = 2**26
"""A table of up to this size stays in memory, for showing its rows."""
_HELD = ContextVar[Mapping[str, Held]]("held")

Source = Path | Held


def load(config: RunConfig, schema: Schema | None) -> Dataset:
    """Read `data-dir`. Without a schema, one is derived from the training samples."""
    (train, test), held = paths(config), _HELD.get({})
    if held:
        dataset = _read(held.get("train", train), held.get("test", test), config, schema)
    else:
        dataset = _cached(train, test, config, schema) or _read(train, test, config, schema)
    unread = layout.passed_over(config, (train, test), bool(dataset.train.picture))
    return replace(dataset, notes=(*unread, *dataset.notes))


@contextmanager
def holding(held: Mapping[str, Held]) -> Iterator[None]:
    """Let `load` take `train` and `test` from memory, in place of their saved copies."""
    token = _HELD.set(held)
    try:
        yield
    finally:
        _HELD.reset(token)


def from_objects(train: Any, test: Any, config: RunConfig, schema: Schema | None = None) -> Dataset:
    """Take a frame, arrays, a dict or a data set, and likewise any `test`. No file is touched."""
    held = objects.hold(train, Path("train"), config)
    config = config.with_keys({"text-column": held.text_column or config.text_column})
    return _read(
        held, None if test is None else objects.hold(test, Path("test"), config), config, schema
    )


def samples_of(data: Any, config: RunConfig, schema: Schema) -> Samples:
    """Take the inputs of such an object as a schema says. It needs no labels."""
    found = listing.read(objects.hold(data, Path("data"), config), config, schema)
    return inputs_of(found, schema, config, [])


def draft_schema(config: RunConfig, base: Schema | None) -> tuple[Schema, list[str]]:
    """Derive a schema, or add this data's classes and categories to another site's."""
    found, notes = training_listing(config, base), list[str]()
    found, schema, *_ = _examined(
        found, config, base and _widened(base, found, config, notes), notes
    )
    if isinstance(found.inputs, FeatureColumns):
        notes += suspicions.of_cells(found.inputs, schema)
    return schema, [*found.notes, *notes]


def training_listing(config: RunConfig, schema: Schema | None = None) -> Listing:
    """List the training samples that have a label."""
    return _training(layout.training_path(config), config.with_keys({"dp-epsilon": 0}), schema)[0]


def training_table(config: RunConfig, schema: Schema | None = None) -> tables.Table | None:
    """Read the training table again; None if the samples come in another form."""
    if config.dataset != "files" or not listing.is_table(path := layout.training_path(config)):
        return None
    return tables.read(path, search_for(config, schema, training=True))


def original_cells(config: RunConfig, samples: Samples, rows: Ints) -> dict[str, list[str]]:
    """Give every column's cells for these training samples; nothing if they are in no table."""
    if (table := samples.table or training_table(config)) is None:
        return {}
    rows = rows if samples.source_rows is None else samples.source_rows[rows]
    return {name: as_text(cells.take(own, rows)).tolist() for name, own in table.stored.items()}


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
    if arrays := schema.arrays:
        return Task(arrays.shape, schema.classes, 1, 0, 1, schema)
    return Task((schema.width,), schema.classes, 1, 0, 1, schema)


def sized(schema: Schema, config: RunConfig) -> Schema:
    """Let `image-size` override the schema's height and width."""
    if not (schema.images and (side := config.image_size)):
        return schema
    return replace(schema, images=replace(schema.images, height=side, width=side))


def inputs_of(found: Listing, schema: Schema, config: RunConfig, notes: list[str]) -> Samples:
    """Give a listing's samples, as yet without labels."""
    notes += found.notes
    inputs, unknown = found.inputs, np.full(len(found), -1)
    if isinstance(inputs, FeatureColumns):
        x = encode_table(inputs, schema, notes)
        has_cells = bool(inputs.columns)  # if not, no row is a copy of another
        checks = inputs.checks() if has_cells else np.arange(len(found), dtype=np.uint64)
        samples = Samples(x, unknown, checks=checks, texts=inputs.texts(schema))
    elif isinstance(inputs, RawArray):
        samples = Samples(inputs, unknown, checks=inputs.checks())
    else:
        assert schema.images
        pictures = replace(inputs, form=schema.images)
        checks = pictures.checks(Cache.at(config.cache_dir))
        samples = Samples(pictures, unknown, checks=checks, picture=pictures.picture)
    is_small = found.table and sum(c.nbytes for c in found.table.stored.values()) <= _KEPT_BYTES
    return replace(
        samples, ids=found.ids, source_rows=found.rows, table=found.table if is_small else None
    )


def _cached(
    train: Path, test: Path | None, config: RunConfig, schema: Schema | None
) -> Dataset | None:
    """Give a large table by way of the cache, and None for anything else."""
    if not (tables.is_table(train) and train.is_file() and _may_be_large(train)):
        return None
    if (test and not test.is_file()) or not Cache.at(config.cache_dir).folder:
        return None

    fresh = list[Dataset]()

    def fill(folder: Path) -> None:
        fresh.append(dataset := _read(train, test, config, schema))
        if dataset.task.schema and dataset.task.schema.columns:  # images have a cache of their own
            table_cache.store(folder, dataset)

    files = [(path, file_digest(path)) for path in (train, test) if path]
    keys = [config.chosen(key) for key in keys_that(Is.LAYOUT)]
    keys += [bool(config.dp_epsilon), bool(config.sites), _reads_text(config)]
    keys.append(label_kinds.needs_classes(config))
    key = ("table", files, schema and asdict(schema), keys)
    cached = table_cache.restore(Cache.at(config.cache_dir).entry(key, fill))
    if cached and fresh:
        return replace(cached, train=replace(cached.train, table=fresh[0].train.table))
    return cached or next(iter(fresh), None)


def _may_be_large(table: Path) -> bool:
    is_plain_text = table.suffix.lower() in tables.TEXT_SUFFIXES
    return table.stat().st_size * (1 if is_plain_text else 4) >= LARGE_TABLE_BYTES


def _read(
    train_source: Source, test_source: Source | None, config: RunConfig, given: Schema | None
) -> Dataset:
    notes = list[str]()
    if config.dp_epsilon and not given:  # a simulation: it reads the rows as a site would
        given = _examined(_training(train_source, config, None)[0], config, None, notes)[1]
    found, rest = _training(train_source, config, given)
    found, schema, labelled, screening = _examined(found, config, given, notes)
    if schema.classes and len(schema.classes) < 2:
        raise InputError(f"{found.path} has one class only, {shown(schema.classes[0])}.")
    rows = screening.applied(found, inputs_of(found, schema, config, notes), schema)
    train = labelled.on(replace(rows, probabilities=found.probabilities), schema)
    clients = labelled.clients
    annotators = labelled.grouping.annotators if labelled.grouping else ()
    unlabelled = _unlabelled("train", rest, schema, config, notes)
    del found, labelled, rest, rows  # a large table's text
    test = None
    if test_source:
        test, rest = _test(test_source, schema, config, clients, screening, notes)
        unlabelled |= _unlabelled("test", rest, schema, config, notes)
    notes += [] if test else [NO_TEST_SET]
    task = replace(task_of(schema), annotators=len(annotators))
    warnings = tuple(dict.fromkeys(notes))
    dataset = Dataset(task, train, test, clients, warnings, annotators, unlabelled=unlabelled)
    return replace(dataset, group_column=screening.grouping, column_problems=screening.kinds)


def _training(
    source: Source, config: RunConfig, schema: Schema | None
) -> tuple[Listing, Listing | None]:
    """List the samples with a label, and those without."""
    if not _reads_text(config):
        config = config.with_keys({"text-column": "none"})
    found = array_forms.read(source, config, schema)
    labels.column(found, config.label_column, "label-column")
    labelled, rest = labelling.by_label(found, config, schema, config.label_column)
    if not labelled:
        advice = "Give each class a folder." if found.path.is_dir() else "Check label-column."
        raise InputError(f"No sample in {found.path} has a label. {advice}")
    return labelled, rest


def _reads_text(config: RunConfig) -> bool:
    """A column that is merely called `text` is no reason to refuse a model that cannot read."""
    return bool(config.text_column or "model" not in config.given() or is_pretrained(config.model))


def _unlabelled(
    part: str, found: Listing | None, schema: Schema, config: RunConfig, notes: list[str]
) -> dict[str, Samples]:
    """Nothing about these samples is a reason to refuse the others."""
    if found is None:
        return {}
    said = f"Samples without a label ({len(found):,}) in {found.path.name} are left out"
    try:
        samples = inputs_of(found, schema, config, [])
    except InputError as error:
        notes.append(f"{said}, and get no predictions: {error}")
        return {}
    name = "predictions.csv" if part == "train" else "test-predictions.csv"
    notes += [*found.notes, f"{said}, and get predictions in {name}."]
    return {part: replace(samples, table=None)}


def _examined(
    found: Listing, config: RunConfig, given: Schema | None, notes: list[str]
) -> tuple[Listing, Schema, Labelling, Screening]:
    """Label the training samples, derive their schema unless one is given, and warn."""
    found, schema, labelled = _labelled(found, config, given, notes)
    schema, screening, warnings = screened(found, labelled, schema, config, is_derived=not given)
    notes += warnings
    return found, schema, labelled, screening


def _labelled(
    found: Listing, config: RunConfig, given: Schema | None, notes: list[str]
) -> tuple[Listing, Schema, Labelling]:
    texts = labels.column(found, config.label_column, "label-column")
    schema = given or label_kinds.proposed(found, texts, notes)
    if config.probability_columns:
        found = own_judge.taken_from_columns(found, config.probability_columns, schema.classes)
    labelled = labelling.of_training(found, config, schema.target, notes)
    if isinstance(found.inputs, RawArray):
        return found, given or replace(schema, arrays=found.inputs.form), labelled
    if not isinstance(found.inputs, FeatureColumns):
        schema = given or replace(schema, images=found.inputs.propose())
        return found, sized(schema, config), labelled
    table = found.inputs.at(labelled.grouping.first) if labelled.grouping else found.inputs
    odd: dict[str, list[int]] = {}
    if (owners := labelled.owners) is not None:
        odd = other_units.find(table, owners, schema.target.strata(labelled.y))
        table = replace(table, in_other_units={name: np.isin(owners, odd[name]) for name in odd})
    schema = given or replace(
        schema, columns=disclosure.without_names(table.propose(notes), table, notes)
    )
    if not (schema.width or schema.text_column or own_judge.is_given(config)):
        raise InputError(f"{found.path} has no column to learn from. {' '.join(notes[:3])}".strip())
    numbers = {fold_heading(name) for name, c in schema.columns.items() if c.type == "number"}
    used = {name: clients for name, clients in odd.items() if fold_heading(name) in numbers}
    notes += other_units.notes_on(used, labelled.clients)
    notes += suspicions.of_columns(table, schema)
    return (found if labelled.grouping else replace(found, inputs=table)), schema, labelled


def _test(
    source: Source,
    schema: Schema,
    config: RunConfig,
    clients: tuple[str, ...],
    screening: Screening,
    notes: list[str],
) -> tuple[Samples | None, Listing | None]:
    """Give the test samples with a label, and list those without."""
    if isinstance(source, Path) and (sheet := tables.find_test_sheet(source)):
        config = config.with_keys({"sheet": sheet})
    whole = listing.read(source, config, schema)
    if config.test_label_column:
        labels.column(whole, config.test_label_column, "test-label-column")
    label = labelling.test_label_column(whole, config)
    found, rest = labelling.by_label(whole, config, schema, label)
    if found is None:
        return None, rest
    labelled = labelling.of_test(found, config, schema.target, clients, notes)
    rows = screening.applied(found, inputs_of(found, schema, config, notes), schema)
    return labelled.on(rows, schema), rest


def _widened(base: Schema, found: Listing, config: RunConfig, notes: list[str]) -> Schema:
    texts = labels.column(found, config.label_column, "label-column")
    schema = replace(base, classes=label_kinds.widened(base, found, texts, notes))
    if isinstance(found.inputs, FeatureColumns):
        schema = replace(schema, columns=found.inputs.widen(base.columns))
    return schema
