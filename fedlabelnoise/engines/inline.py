"""The inline engine: the same loop in this process, with neither Flower nor Ray."""

from collections.abc import Callable

from fedlabelnoise.engines.logs import logging_to
from fedlabelnoise.engines.resources import Machine, choose_threads, using_threads
from fedlabelnoise.models.network import choose_device
from fedlabelnoise.overlay.mailbox import Mailbox
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.folder import Line
from fedlabelnoise.runs.host import Host
from fedlabelnoise.runs.loop import Run


def execute(experiment: Experiment, on_round: Callable[[Line], None]) -> None:
    """Run to the end on one host, and fill the run folder."""
    machine, config = Machine.here(), experiment.config
    device = choose_device(config.device, machine.gpus > 0)
    threads = choose_threads(experiment, machine.cores)
    experiment = experiment.settled(
        device=device, hosts=1, threads=threads, gpus=int(device == "cuda")
    )
    run = Run(experiment, Mailbox() if experiment.topology else None, on_round)
    with run, using_threads(threads), logging_to(run.folder.log):
        host = Host(experiment, run.id, run.mailboxes)
        for round in run.exchanges:
            plan = run.plan(round)
            run.complete(plan, host.serve(plan))
