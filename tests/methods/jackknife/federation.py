"""Drive the recipe by hand, without a run folder, so that a test can look at every part."""

from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from fedlabelnoise import Client, RunConfig, Task, Turn, Update
from fedlabelnoise.data.types import Partition
from fedlabelnoise.methods.jackknife.recipe import jackknife
from fedlabelnoise.models.network import Network
from fedlabelnoise.protocol import add_into, misfit


def blobs(count=300, classes=3, apart=4.0, columns=6, shares=None, seed=0):
    """Gaussian classes, whose centres lie `apart` deviations from each other."""
    rng = np.random.default_rng(seed)
    true = rng.choice(classes, count, p=shares)
    x = rng.normal(size=(count, columns)) + apart / np.sqrt(2) * np.eye(columns)[true]
    return ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32), true


def flipped(true, rate, seed=1):
    rng, classes = np.random.default_rng(seed), true.max() + 1
    others = (true + rng.integers(1, classes, len(true))) % classes
    return np.where(rng.random(len(true)) < rate, others, true)


class Federation:
    def __init__(self, x, given, owners=None, reviewed=None, answers=None, **keys):
        """`reviewed` holds a label, or -1, for each sample."""
        owners = np.zeros(len(x), int) if owners is None else owners
        reviewed = np.full(len(x), -1) if reviewed is None else reviewed
        self.given = np.where(reviewed < 0, given, reviewed)
        classes = int(self.given.max()) + 1
        self.task = Task(x.shape[1:], tuple("abcdefghij"[:classes]), peak=1, mean=0, std=1)
        self.recipe = jackknife(RunConfig().with_keys(keys))
        self.network = Network("random-features", self.task.shape, classes)
        self.weights = self.network.initial(np.random.default_rng(0))
        self.rows = [np.flatnonzero(owners == owner) for owner in range(owners.max() + 1)]
        self.partitions = [
            Partition(x[r], self.given[r], reviewed[r] >= 0, given[r], answers=answers)
            for r in self.rows
        ]
        self.memories, self.state, self.round = [{} for _ in self.rows], {}, 0

    def clients(self, closing=False):
        """Give the turn, and each client as the next plan would find it."""
        everyone = range(len(self.rows))
        turn = Turn(
            round=self.round + 1,
            rounds=self.round if closing else 20,
            warmup_rounds=0,
            clients=len(everyone),
            available=everyone,
            sampled=everyone,
            task=self.task,
            model=self.weights,
        )
        shared = {"round": turn.round, "seed": 0, "task": self.task, "network": self.network}
        return turn, [
            Client(
                instruction=each,
                partition=self.partitions[each.client],
                weights=self.weights,
                state=deepcopy(self.memories[each.client]),
                **shared,
            )
            for each in self.recipe.planner.plan(turn, self.state)
        ]

    def exchange(self, lost=()):
        """Take one round, in which the replies of the clients `lost` do not arrive."""
        turn, clients = self.clients()
        sums, updates = {}, []
        for client in clients:
            who, phase = client.instruction.client, self.recipe.phases[client.instruction.phase]
            arrays = phase.step(client).arrays
            assert misfit(client.arrays, phase.receives, self.task) is None
            assert misfit(arrays, phase.sends, self.task) is None
            if who not in lost:
                add_into(sums, arrays)
                updates.append(Update(client=who))
                self.memories[who] = client.state
        self.state = self.recipe.planner.review(replace(turn, sums=sums), updates, self.state)
        self.weights = self.recipe.planner.model(turn, self.state)
        self.round += 1
        return sums

    def close(self):
        count = len(self.given)
        score, suggested, notes = np.zeros(count), np.zeros(count, int), {}
        for client, rows in zip(self.clients(closing=True)[1], self.rows, strict=True):
            result = self.recipe.phases[client.instruction.phase].step(client)
            score[rows], suggested[rows] = result.verdict.score, result.verdict.suggested
            notes[client.instruction.client] = " ".join(result.notes)
        return SimpleNamespace(
            score=score,
            suggested=suggested,
            flagged=suggested != self.given,
            notes=notes,
            warnings=" ".join(self.recipe.planner.warnings(self.state)),
        )

    def finish(self):
        while not self.recipe.planner.finished(self.state):
            self.exchange()
        return self.close()
