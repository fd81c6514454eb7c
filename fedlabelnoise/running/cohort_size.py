"""Choose the trainer, its precision and the size of cohorts.

The choice follows from sizes and never from a timing, so that the same command repeats.
`docs/results.md` has the measurements behind the constants.
"""

import math
from dataclasses import replace

from fedlabelnoise.config.machine import MachineChoices
from fedlabelnoise.core.arrays import size_in_bytes
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.running.machine import Gpu

FUSED_PASSES = 30_000
"""A run that trains on fewer samples in all gains less than it takes to load the compiled code."""
FUSED_BYTES = 2**23
"""Of the weights. On larger layers it gains little over torch's own routines."""
FUSED_THREADS = 2
"""The fused trainer uses one thread. With more than these, torch overtakes it."""
WAITING_BYTES = 2**29
"""For the samples and trained models of a cohort's clients."""
LARGEST = 64


def choose_trainer(experiment: Experiment, gpu: Gpu | None) -> MachineChoices:
    """Settle `trainer`, `cohort_size` and `precision`, once `device` and `hosts` are."""
    config, network, machine = experiment.config, experiment.network, experiment.machine
    if not experiment.recipe.needs_network:  # a cohort then only adds up its sums
        size = config.cohort_size or math.ceil(experiment.clients_a_round / machine.hosts)
        return replace(machine, cohort_size=size)
    from fedlabelnoise.models.inputs import RESIDENT_BYTES  # these import torch
    from fedlabelnoise.models.precision import cpu_trains_in_bfloat16

    gpu = gpu if machine.device == "cuda" else None
    hosts = machine.hosts
    a_host = math.ceil(experiment.clients_a_round / hosts)
    samples = int(experiment.federation.sizes.max())
    inputs = min(RESIDENT_BYTES, 4 * samples * math.prod(network.shape))
    waiting = inputs + size_in_bytes(network.template)
    fit, stacked = WAITING_BYTES // waiting, 0
    if gpu and config.trainer in ("auto", "batched"):
        # Gradients of the activations, and cuDNN's workspace, double a step's size.
        step = 2 * network.training_bytes(min(config.batch_size, samples))
        share = gpu.free_bytes // 2 // math.ceil(hosts / (config.gpus or 1))
        stacked = share // (step + waiting)
    wins = min(stacked, config.cohort_size or a_host) > 1
    batched = (wins or config.trainer == "batched") and network.stacking_layout is not None
    if batched:
        fit = max(2, stacked if gpu else fit)
    elif experiment.topology:  # its peers share the models that they read, which may be everyone's
        fit = (WAITING_BYTES - config.clients * size_in_bytes(network.template)) // (2 * waiting)
    elif not experiment.rule.linear:  # nothing to pool
        fit = 1
    waves = math.ceil(a_host / max(1, min(fit, LARGEST)))
    halves = bool(gpu and gpu.bfloat16)
    if machine.device == "cpu" and not config.ray_address:  # a cluster's CPUs may be others
        halves = cpu_trains_in_bfloat16(
            network.name, network.shape, min(config.batch_size, samples)
        )
    automatic = "bfloat16" if halves else "float32"
    return replace(
        machine,
        trainer="batched" if batched else "fused" if _fuses(experiment) else "one-by-one",
        cohort_size=config.cohort_size or math.ceil(a_host / waves),
        precision=automatic if config.precision == "auto" else config.precision,
    )


def _fuses(experiment: Experiment) -> bool:
    config, network, machine = experiment.config, experiment.network, experiment.machine
    a_round = experiment.clients_a_round * experiment.federation.sizes.mean() * config.local_epochs
    wins = (
        config.rounds * a_round >= FUSED_PASSES
        and size_in_bytes(network.template) <= FUSED_BYTES
        and machine.threads <= FUSED_THREADS
    )
    wanted = config.trainer == "fused" or (config.trainer == "auto" and wins)
    can = machine.device == "cpu" and config.precision != "bfloat16"
    return bool(wanted and can and network.links)
