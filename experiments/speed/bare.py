"""The limit: a process on each core trains on its share of a round's samples. Nothing is sent."""

import multiprocessing
import random
import sys

import work

from fedlabelnoise.models.architectures import ARCHITECTURES


def loop(core: int, barrier, name: str, each: int) -> None:
    model = work.tuned(ARCHITECTURES[name]((1, 28, 28), 10))
    sgd, log = work.optimiser(model.parameters()), work.Log(work.A_ROUND * each)
    for round in range(work.ROUNDS):
        chosen = random.Random(round).sample(range(work.CLIENTS), work.A_ROUND)
        for x, y in map(work.partition, chosen[core :: work.CORES]):
            work.train(model, sgd, x[:each], y[:each])
        barrier.wait()
        if core == 0:
            log.add(model)


if __name__ == "__main__":
    shared = multiprocessing.Barrier(work.CORES), sys.argv[1], int(sys.argv[2])
    for core in range(work.CORES):
        multiprocessing.Process(target=loop, args=(core, *shared)).start()
