"""Who holds which samples, with which labels: in a simulation, on a site, or on a server."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fedlabelnoise.config.keys import MAX_CLIENTS, RunConfig
from fedlabelnoise.core.arrays import Ints, digest
from fedlabelnoise.core.errors import InputError
from fedlabelnoise.core.samples import Dataset, Partition, Samples, Selection
from fedlabelnoise.core.schema import Schema, described
from fedlabelnoise.core.seeds import generator
from fedlabelnoise.data import limits
from fedlabelnoise.data.cache import Cache
from fedlabelnoise.data.encoders.encoding import encoded
from fedlabelnoise.data.files.reviews import SampleFinder, ids_of, read_reviews
from fedlabelnoise.data.schema_file import read_schema
from fedlabelnoise.evaluation.copies import Copies
from fedlabelnoise.experiment import own_judge, user_data
from fedlabelnoise.research.datasets import catalog
from fedlabelnoise.research.noise.instance import affinities
from fedlabelnoise.research.noise.split import Split, split
from fedlabelnoise.research.partition import Overlapping, rows_by_client
from fedlabelnoise.research.partitioner import partitioned


def load_dataset(config: RunConfig, schema: Schema | None = None) -> Dataset:
    """Read the samples. Images stay on disk."""
    if config.schema_ and config.dataset == "files":
        schema = read_schema(Path(config.schema_))
    if config.dataset == "files":
        dataset = user_data.load(config, schema)
    else:
        dataset = catalog.load(
            config.dataset,
            config.data_dir,
            download=config.download,
            label_set=config.label_set,
            count=config.train_samples,
            cache_dir=config.cache_dir,
        )
    if config.train_samples or config.validation or config.partitioner:
        dataset = replace(dataset, whole=dataset.train)
    if count := config.train_samples:
        dataset = replace(dataset, train=dataset.train.first(count))
    if config.validation:
        dataset = _held_out(dataset, config.validation, _seeks_groups(config))
    dataset = own_judge.joined(dataset, config)
    if config.partitioner:
        test = dataset.test and replace(dataset.test, owners=None)
        return partitioned(replace(dataset, test=test), config)
    return _without_absent_clients(dataset)


def _without_absent_clients(dataset: Dataset) -> Dataset:
    train, test = dataset.train, dataset.test
    if train.owners is None:
        return dataset
    present = np.unique(train.owners)
    limits.check(len(present), MAX_CLIENTS, "clients", "The client column")
    renumbered = np.full(len(dataset.clients) + 1, -1)  # the last is for a test sample's -1
    renumbered[present] = np.arange(len(present))
    if test and test.owners is not None:
        test = replace(test, owners=renumbered[test.owners])
    train = replace(train, owners=renumbered[train.owners])
    clients = tuple(dataset.clients[index] for index in present)
    return replace(dataset, train=train, test=test, clients=clients)


def without_samples(config: RunConfig) -> Dataset:
    """Give what a deployment's server knows of the data: the task that the schema describes."""
    task = user_data.task_of(user_data.sized(read_schema(Path(config.schema_)), config))
    return Dataset(task, Samples(np.zeros((0, *task.shape)), np.zeros(0, np.int64)), None)


def _seeks_groups(config: RunConfig) -> bool:
    return config.dataset == "files" and config.group_column.lower() != "none"


def _held_out(dataset: Dataset, share: float, by_groups: bool) -> Dataset:
    """Put training samples in the test set's place. Every seed holds out the same ones."""
    whole, total = dataset.train, len(dataset.train.y)
    groups: Ints = np.arange(total)
    if by_groups:  # texts and images are not encoded yet, so only their exact copies are known
        near = whole.texts is None and not (dataset.task.schema and dataset.task.schema.images)
        groups = Copies.of(dataset.task, whole, near=near).groups(whole.groups)
    turn = np.argsort(generator(0, "validation").permutation(total))[groups]
    is_held = turn < np.sort(turn)[min(round(share * total), total - 1)]
    if not (count := int(is_held.sum())) or round(share * total) == total:
        raise InputError(f"validation={share} of {total} samples leaves one side empty.")
    test, train = whole.at(np.flatnonzero(is_held)), whole.at(np.flatnonzero(~is_held))
    note = f"The model is measured on {count:,} held-out training samples, not on a test set."
    notes = [old for old in dataset.notes if old != user_data.NO_TEST_SET]
    return replace(dataset, train=train, test=test, notes=(*notes, note))


def _reviewed(config: RunConfig, dataset: Dataset, given: Ints) -> tuple[Dataset, Ints]:
    """Read the reviews. Those of held-out samples correct the labels that score the run."""
    path, target = Path(config.reviewed_labels), dataset.task.target
    if (whole := dataset.whole) is None:
        return dataset, read_reviews(path, dataset.train, given, target, config.encoding)
    row_of = SampleFinder(whole).rows

    def rows_of(part: Samples) -> Ints:
        return np.array([row_of[id] for id in ids_of(part, np.arange(len(part.y)))])

    rows, all_given = rows_of(dataset.train), whole.y.copy()
    all_given[rows] = given
    reviewed = read_reviews(path, whole, all_given, target, config.encoding)
    if config.validation and (test := dataset.test):
        held_out = reviewed[rows_of(test)]
        dataset = replace(dataset, test=replace(test, y=np.where(held_out < 0, test.y, held_out)))
    if others := int((reviewed >= 0).sum() - (reviewed[rows] >= 0).sum()):
        note = (
            f"Reviewed samples that this run does not train on ({others:,}) are missing from its "
            f"lists, so keep {path}."
        )
        dataset = replace(dataset, notes=(*dataset.notes, note))
    return dataset, reviewed[rows]


@dataclass(frozen=True)
class Federation:
    """In a simulation every host rebuilds the same one from the seed, so no sample travels."""

    dataset: Dataset
    split: Split
    names: tuple[str, ...]
    reviewed: Ints
    """Each sample's reviewed label, or -1, or -2 where the reviewer was unsure."""
    seeks_groups: bool = False
    is_audit: bool = False
    """Its clients leave groups out together. Other methods have no use for them."""
    cache: Cache = field(default=Cache(None))
    shared: Ints | None = None
    """At a site, the part of `reviewed` that may go into its sums. All count in its own list."""

    @classmethod
    def simulate(cls, config: RunConfig, dataset: Dataset) -> "Federation":
        entry = catalog.DATASETS.get(config.dataset)
        train, swaps = dataset.train, entry.swaps if entry else ()
        affinity = None
        if config.noise == "instance":
            affinity = affinities(train.x, train.y, dataset.task, config.seed)
        noisy = split(train.y, dataset.task.classes, swaps, config, train.owners, affinity)
        names = dataset.clients or tuple(map(str, range(config.clients)))
        federation = cls._finish(config, dataset, noisy, names)
        is_dealt = train.owners is None and len(names) > 1 and not noisy.subsets
        return federation._dealt_by_groups() if is_dealt and federation.is_audit else federation

    @classmethod
    def deployed(cls, config: RunConfig, dataset: Dataset, site: int) -> "Federation":
        """All of `dataset` belongs to `site`. Of the other sites only the names are known."""
        given = dataset.train.y
        return cls._finish(
            config, dataset, Split(np.full(len(given), site), given), config.site_names
        )

    @classmethod
    def _finish(
        cls, config: RunConfig, dataset: Dataset, split: Split, names: tuple[str, ...]
    ) -> "Federation":
        train, reviewed = dataset.train, np.full(len(split.given), -1)
        if config.reviewed_labels:
            dataset, reviewed = _reviewed(config, dataset, split.given)
        if config.dataset == "files" and config.noise == "none" and train.true is None:
            dataset = replace(dataset, train=replace(train, true=np.full(len(train.y), -1)))
        is_audit = config.method == "jackknife"
        return cls(
            encoded(dataset, config),
            split,
            names,
            reviewed,
            _seeks_groups(config),
            is_audit,
            Cache.at(config.cache_dir),
        )

    def _dealt_by_groups(self) -> "Federation":
        """Move each group to one client, as only that can leave it out. None may be left empty."""
        if self.groups is None:
            return self
        owners = self.split.owners[self.groups]
        if len(np.unique(owners)) < len(self.names):
            return self
        return replace(self, split=replace(self.split, owners=owners))

    @cached_property
    def copies(self) -> Copies:
        """Among the training samples."""
        train = replace(self.dataset.train, y=self.split.given)
        return Copies.of(self.dataset.task, train, near=self.seeks_groups, cache=self.cache)

    @cached_property
    def groups(self) -> Ints | None:
        """Give each training sample the first of those that it is left out with."""
        return self.copies.groups(self.dataset.train.groups) if self.seeks_groups else None

    @property
    def holds_data(self) -> bool:
        """A deployment's server holds none."""
        return len(self.split.given) > 0

    @cached_property
    def rows(self) -> list[Ints] | Overlapping:
        """Each client's rows in the training set."""
        return self.split.subsets or rows_by_client(self.split.owners, len(self.names))

    @cached_property
    def sizes(self) -> Ints:
        """How many samples each client holds."""
        if subsets := self.split.subsets:
            return np.full(len(self.names), subsets.each)
        return np.bincount(self.split.owners, minlength=len(self.names))

    @cached_property
    def given(self) -> Ints:
        return np.where(self.reviewed < 0, self.split.given, self.reviewed)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what the clients hold: samples, owners and given labels."""
        train = self.dataset.train
        parts = [train.content, self.split.owners, self.split.given]
        if (self.reviewed >= 0).any():
            parts.append(np.maximum(self.reviewed, -1))  # "unsure" changes no training
        if answers := train.answers:
            parts += [answers.sample, answers.annotator, answers.label]
        if schema := self.dataset.task.schema:
            about = [
                described(schema),
                self.names,
                None if train.ids is None else train.ids.tolist(),
            ]
            parts.append(np.frombuffer(json.dumps(about).encode(), np.uint8))
        return digest(*parts)

    def partition(self, client: int, closing: bool = False) -> Partition:
        rows = self.rows[client]
        reviewed = (self.reviewed if closing or self.shared is None else self.shared)[rows]
        train, groups = self.dataset.train, self.groups if self.is_audit else None
        return Partition(
            x=Selection(train.x, rows),
            given=np.where(reviewed < 0, self.split.given[rows], reviewed),
            trusted=reviewed >= 0,
            original=self.split.given[rows],
            checks=None if train.checks is None else train.checks[rows],
            answers=train.answers and train.answers.at(rows),
            groups=None if groups is None else groups[rows],
            texts=None if train.texts is None else train.texts[rows],
            probabilities=None if train.probabilities is None else train.probabilities[rows],
        )

    def true_labels(self, client: int) -> Ints:
        """For scoring only; -1 where it is not known."""
        train = self.dataset.train
        return (train.y if train.true is None else train.true)[self.rows[client]]
