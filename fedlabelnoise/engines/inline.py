"""The inline engine: the same loop in this process, with neither Flower nor Ray."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import torch

from fedlabelnoise.clients.messages import Plan
from fedlabelnoise.engines.cohort_size import choose_trainer
from fedlabelnoise.engines.logs import logging_to
from fedlabelnoise.engines.resources import (
    Gpu,
    Machine,
    choose_threads,
    keep_freed_memory,
    size,
    using_threads,
)
from fedlabelnoise.models.network import choose_device
from fedlabelnoise.overlay.mailbox import Mailbox
from fedlabelnoise.runs import cohorts
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.folder import Line
from fedlabelnoise.runs.host import Host
from fedlabelnoise.runs.loop import Run
from fedlabelnoise.runs.scoring import Reply


def execute(experiment: Experiment, on_round: Callable[[Line], None]) -> None:
    """Run to the end, and fill the run folder."""
    experiment = _settled(experiment, Machine.here())
    keep_freed_memory()
    config = experiment.config
    run = Run(experiment, Mailbox() if experiment.topology else None, on_round)
    with run, using_threads(config.threads or 1), logging_to(run.folder.log):
        (_in_this_thread if config.hosts == 1 else _in_threads)(run)


def _settled(experiment: Experiment, machine: Machine) -> Experiment:
    """Use several hosts only where threads can run side by side.

    That takes batched cohorts, as one by one all clients draw dropout from one generator, and
    convolutions, as a dense network's steps are so short that they wait for Python's lock.
    """
    device = choose_device(experiment.config.device, machine.gpus > 0)
    gpu = Gpu.here() if device == "cuda" else None
    experiment = experiment.settled(device=device, gpus=int(device == "cuda"))
    convolves = any(array.ndim > 2 for array in experiment.network.template.values())
    if device == "cpu" and (convolves or experiment.config.hosts):
        pairs = max(1, experiment.clients_a_round // 2)  # it takes two to make a batched cohort
        hosts = experiment.config.hosts or min(pairs, size(experiment, machine)["hosts"])
        several = experiment.settled(**size(experiment.settled(hosts=hosts), machine))
        several = several.settled(**choose_trainer(several, gpu))
        if several.config.trainer == "batched":
            return several
    one = experiment.settled(hosts=1, threads=choose_threads(experiment, machine.cores))
    return one.settled(**choose_trainer(one, gpu))


def _in_this_thread(run: Run) -> None:
    host = Host(run.experiment, run.id, run.mailboxes)
    for round in run.exchanges:
        plan = run.plan(round)
        run.complete(plan, host.serve(plan))
        run.catch_up()


def _in_threads(run: Run) -> None:
    experiment, config = run.experiment, run.config
    networks = [experiment.new_network("cpu") for _ in range(config.hosts or 1)]
    hosts = [Host(experiment, run.id, run.mailboxes, network) for network in networks]
    idle: SimpleQueue[Host] = SimpleQueue()
    for host in hosts:
        idle.put(host)

    def serve(plan: Plan) -> list[Reply]:
        torch.set_num_threads(config.threads or 1)  # each thread has its own setting
        try:
            return (host := idle.get()).serve(plan)
        finally:
            idle.put(host)

    pool = ThreadPoolExecutor(len(hosts))
    try:
        for round in run.exchanges:
            plan = run.plan(round)
            served = pool.map(serve, map(plan.share, cohorts.split(plan.instructions)))
            run.catch_up()
            run.complete(plan, [reply for replies in served for reply in replies])
    finally:
        for host in hosts:
            host.interrupt()
        pool.shutdown(cancel_futures=True)
