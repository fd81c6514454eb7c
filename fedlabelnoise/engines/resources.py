"""Size a run to the machine: hosts, threads, GPUs and the device."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import psutil
import torch
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from fedlabelnoise.arrays import size_in_bytes
from fedlabelnoise.models.network import choose_device
from fedlabelnoise.runs.experiment import Experiment

HOSTS_A_GPU = 4
BYTES_A_HOST = 2**30
SMALL_MODEL_BYTES = 2**20
"""Below this, more threads gain little on an idle machine and cost dearly on a busy one."""


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int
    gpus: int

    @classmethod
    def here(cls) -> "Machine":
        """Look at this machine. The count of cores heeds affinity and container limits."""
        return cls(cpu_count(), psutil.virtual_memory().total, torch.cuda.device_count())


def choose_threads(experiment: Experiment, cores: int) -> int:
    """Decide how many of its `cores` a host uses, unless the user has."""
    small = size_in_bytes(experiment.network.template) < SMALL_MODEL_BYTES
    return experiment.config.threads or (1 if small else max(1, cores))


def size(experiment: Experiment, machine: Machine) -> dict[str, int]:
    """Fill in whichever of `gpus`, `hosts` and `threads` the user left unset."""
    config = experiment.config
    if not config.ray_address:  # a cluster's GPUs may all be on other machines
        choose_device(config.device, machine.gpus > 0)
    visible = 0 if config.device == "cpu" else machine.gpus
    gpus = visible if config.gpus is None else config.gpus
    fit = min(machine.cores // (config.threads or 1), machine.memory // BYTES_A_HOST - 2)
    hosts = config.hosts or max(1, min(experiment.clients_a_round, fit, HOSTS_A_GPU * gpus or fit))
    threads = choose_threads(experiment, machine.cores // hosts)
    return {"gpus": gpus, "hosts": hosts, "threads": threads}


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Hold torch and NumPy to `count` threads. The count decides how their sums round."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with _thread_pools().limit(limits=count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def gpu_share(hosts: int, gpus: int) -> float:
    """Give each host's share of a GPU, so that Ray spreads the hosts evenly over them."""
    # Rounded down to Ray's precision, or the last host would not fit.
    return math.floor(1e4 / math.ceil(hosts / gpus)) / 1e4 if gpus else 0.0
