"""What a file says about its samples beside their inputs: labels, ids, clients and annotators."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.core.arrays import Array, Ints
from fedlabelnoise.core.errors import InputError
from fedlabelnoise.core.samples import Answers, Samples
from fedlabelnoise.core.schema import Schema
from fedlabelnoise.core.target import Target
from fedlabelnoise.data.files import isolation, labels
from fedlabelnoise.data.files.columns import FeatureColumns
from fedlabelnoise.data.files.listed import Listing, column_name, is_isolated
from fedlabelnoise.data.spelling import factorise, fold_heading, listed, look_up, shown


@dataclass(frozen=True)
class Grouping:
    """Rows that share an id are answers on one sample. Samples are in their first rows' order."""

    listing: Listing
    sample: Ints
    first: Ints
    """Each sample's first row."""
    annotator: Ints
    annotators: tuple[str, ...]

    @classmethod
    def of(cls, listing: Listing, annotator_cells: Array) -> "Grouping":
        names, annotator = labels.numbered(listing, annotator_cells, "annotator")
        if listing.ids is None:
            rows = np.arange(len(annotator))
            return cls(listing, rows, rows, annotator, names)
        labels.refuse_empty(listing, listing.ids, "id")
        sample = factorise(listing.ids)[1]
        pairs = sample * len(names) + annotator
        _, firsts, pair = np.unique(pairs, return_index=True, return_inverse=True)
        if len(repeats := np.flatnonzero(firsts[pair] != np.arange(len(pair)))):
            row = repeats[0]
            raise InputError(
                f"{listing.where(row)}: {shown(names[annotator[row]])} has labelled the id "
                f"{shown(listing.ids[row])} before, in {listing.where(firsts[pair[row]])}. "
                "Keep one of the two answers."
            )
        return cls(listing, sample, np.unique(sample, return_index=True)[1], annotator, names)

    def shared(self, values: Array, what: str, advice: str = "") -> Array:
        """Give each sample's value, which all of its rows must have."""
        expected = values[self.first][self.sample]
        both_nan = (values != values) & (expected != expected)
        if len(rows := np.flatnonzero((values != expected) & ~both_nan)):
            assert self.listing.ids is not None
            row, where = rows[0], self.listing.where
            raise InputError(
                f"{where(row)}: the id {shown(self.listing.ids[row])} has another {what} than in "
                f"{where(self.first[self.sample[row]])}. Rows with one id are answers on one "
                f"sample. {advice}".strip()
            )
        return values[self.first]

    def known(self, true: Ints) -> Ints:
        """Give each sample's true label, which may stand in only some of its rows."""
        highest = np.full(len(self.first), -1)
        np.maximum.at(highest, self.sample, true)
        return self.shared(np.where(true < 0, highest[self.sample], true), "true label")

    def answers(self, given: Ints) -> Answers:
        order = np.lexsort((self.annotator, self.sample))
        return Answers(self.sample[order], self.annotator[order], given[order])

    def majority(self, given: Ints, target: Target) -> Ints:
        """Break ties by a hash of id and label, which favours no label, annotator or row order."""
        distinct, given = np.unique(target.agreed(self.sample, given), return_inverse=True)
        classes = target.format(distinct)
        pairs, votes = np.unique(self.sample * len(classes) + given, return_counts=True)
        sample, label = np.divmod(pairs, len(classes))
        most = np.zeros(len(self.first), np.int64)
        np.maximum.at(most, sample, votes)
        sample, label = sample[votes == most[sample]], label[votes == most[sample]]
        lots = np.zeros(len(sample), np.uint64)
        for index in np.flatnonzero(np.bincount(sample)[sample] > 1).tolist():
            assert self.listing.ids is not None
            name = f"{self.listing.ids[self.first[sample[index]]]}\n{classes[label[index]]}"
            lots[index] = int(hashlib.sha256(name.encode()).hexdigest()[:15], 16)
        order = np.lexsort((lots, sample))
        return np.asarray(distinct[label[order][np.unique(sample[order], return_index=True)[1]]])


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """Its arrays have an entry a sample. With annotators that is less than one a row."""

    y: Ints
    true: Ints | None = None
    owners: Ints | None = None
    clients: tuple[str, ...] = ()
    grouping: Grouping | None = None
    answers: Answers | None = None

    def on(self, rows: Samples, schema: Schema) -> Samples:
        """Label the encoded rows of the file."""
        samples = rows
        if grouping := self.grouping:
            _refuse_differing_inputs(grouping, rows, schema)
            samples = rows.at(grouping.first)
        return replace(samples, y=self.y, true=self.true, owners=self.owners, answers=self.answers)

    def collapsed(self, grouping: Grouping, target: Target) -> "Labelling":
        return replace(
            self,
            y=grouping.majority(self.y, target),
            true=None if self.true is None else grouping.known(self.true),
            owners=None if self.owners is None else grouping.shared(self.owners, "client"),
            grouping=grouping,
            answers=grouping.answers(self.y),
        )


def by_label(
    found: Listing, config: RunConfig, schema: Schema | None, label: str
) -> tuple[Listing | None, Listing | None]:
    """Part the rows with a label from the samples that have none, not even in another row."""
    if schema and is_isolated(config, schema):
        found = isolation.settled(found, config, schema, label)
    if (texts := found.get(label)) is None:
        return None, found
    has_label = labels.are_given(texts, (schema.classes or None) if schema else None)
    rest: Ints = np.flatnonzero(~has_label)
    if len(rest) and found.ids is not None:
        rest = _first_of_new(found.ids, rest, has_label)
    if names := sorted(set(texts[~has_label].tolist()) - {""}):
        advice = " To make it a class, list it in a schema." * (found.label_kind != "number")
        note = f"{listed(names)} counts as no label.{advice}"
        found = replace(found, notes=(*found.notes, note))
    labelled = found.at(np.flatnonzero(has_label)) if has_label.any() else None
    return labelled, found.at(rest) if len(rest) else None


def of_training(found: Listing, config: RunConfig, target: Target, notes: list[str]) -> Labelling:
    result = Labelling(
        y=labels.encode(found, labels.column(found, config.label_column, "label-column"), target)
    )
    if (cells := _optional(found, config, "true-label-column")) is not None:
        result = replace(result, true=labels.encode(found, cells, target))
    if (cells := _optional(found, config, "client-column")) is not None:
        clients, owners = labels.numbered(found, cells, "client")
        notes += labels.respelled(cells, clients, "client", "rename one")
        result = replace(result, clients=clients, owners=owners)
    if (cells := _optional(found, config, "annotator-column")) is None:
        labels.check_ids(found)
        return result
    grouping = Grouping.of(found, cells)
    notes += labels.respelled(cells, grouping.annotators, "annotator", "rename one")
    return result.collapsed(grouping, target)


def test_label_column(found: Listing, config: RunConfig) -> str:
    true = column_name(config, "true-label-column")
    has_true = (cells := found.get(true)) is not None and (cells != "").any()
    return config.test_label_column or (true if has_true else config.label_column)


def of_test(
    found: Listing,
    config: RunConfig,
    target: Target,
    clients: tuple[str, ...],
    notes: list[str],
) -> Labelling:
    """A test sample of no known client has the owner -1."""
    name, true = test_label_column(found, config), config.true_label_column
    cells = labels.column(found, name, "test-label-column")
    if fold_heading(name) == fold_heading(config.label_column) != fold_heading(true):
        notes.append(
            f"The model is measured against the labels given in {found.path.name}. If those are "
            "noisy too, it is only a rough guide."
        )
    result = Labelling(y=labels.encode(found, cells, target))
    if clients and (client_cells := found.get(config.client_column)) is not None:
        result = replace(result, owners=look_up(client_cells, clients))
    annotators = found.get(column_name(config, "annotator-column"))
    if annotators is None or (annotators == "").all():
        return result
    return result.collapsed(Grouping.of(found, annotators), target)


def _first_of_new(ids: Array, rows: Ints, has_label: Array) -> Ints:
    """Of `rows`, keep the first of each id that has no label anywhere."""
    done = set(ids[has_label].tolist())
    first = {ids[row] or row: row for row in reversed(rows.tolist()) if ids[row] not in done}
    return np.array(sorted(first.values()), np.int64)


def _optional(found: Listing, config: RunConfig, key: str) -> Array | None:
    """A column must be there only if its key is set."""
    if not (name := column_name(config, key)):
        return None
    is_needed = config.chosen(key) and not config.dp_epsilon
    return labels.column(found, name, key) if is_needed else found.get(name)


def _refuse_differing_inputs(grouping: Grouping, rows: Samples, schema: Schema) -> None:
    table = grouping.listing.inputs
    if not isinstance(table, FeatureColumns):
        grouping.shared(rows.content, "image" if schema.images else "input")
        return
    advice = "If that column is about the answer, give it the type `ignore` in the schema."
    for name, cells in table.as_compared(schema):
        grouping.shared(cells, shown(name), advice)
