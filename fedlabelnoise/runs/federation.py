"""A simulated federation: a benchmark set, split among clients and corrupted."""

from dataclasses import dataclass
from functools import cached_property

from fedlabelnoise.arrays import Ints, digest
from fedlabelnoise.config import RunConfig
from fedlabelnoise.data import catalog
from fedlabelnoise.data.partition import rows_by_client
from fedlabelnoise.data.types import Dataset, Partition
from fedlabelnoise.noise.split import Split, split


@dataclass(frozen=True)
class Federation:
    """Every host rebuilds the same one from the seed, so no sample ever travels."""

    dataset: Dataset
    split: Split
    clients: int

    @classmethod
    def simulate(cls, config: RunConfig) -> "Federation":
        dataset = catalog.load(config.dataset, config.data_dir, config.download)
        if count := config.train_samples:
            dataset = dataset.first(count)
        swaps = catalog.DATASETS[config.dataset].swaps
        noisy = split(dataset.train.y, dataset.task.classes, swaps, config)
        return cls(dataset, noisy, config.clients)

    @cached_property
    def rows(self) -> list[Ints]:
        """Each client's rows in the training set. They serve as the samples' ids."""
        return rows_by_client(self.split.owners, self.clients)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what the clients hold: samples, owners and given labels."""
        return digest(self.dataset.train.x, self.split.owners, self.split.given)

    def partition(self, client: int) -> Partition:
        rows = self.rows[client]
        return Partition(rows, self.dataset.train.x[rows], self.split.given[rows])

    def true_labels(self, client: int) -> Ints:
        """For scoring only."""
        return self.dataset.train.y[self.rows[client]]
