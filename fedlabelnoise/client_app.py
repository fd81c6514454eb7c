"""The Flower ClientApp: a node is a host, which serves the clients that a plan names."""

import os
import socket
from contextlib import nullcontext
from functools import lru_cache
from logging import INFO
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.common import log

from fedlabelnoise.core.errors import FedLabelNoiseError, RunError
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.experiment.federation import Federation, load_dataset
from fedlabelnoise.flower import records
from fedlabelnoise.flower.internals import unserialised
from fedlabelnoise.flower.launch import bare_run
from fedlabelnoise.results.folder import RunFolder
from fedlabelnoise.running.host import Host
from fedlabelnoise.running.machine import Gpu, keep_freed_memory, using_threads
from fedlabelnoise.running.outlet import SharedFolder

if TYPE_CHECKING:
    from fedlabelnoise.flower.mailboxes import RayMailboxes

bare_run.take_charge()
app = ClientApp()


@app.query()
def greet(message: Message, context: Context) -> Message:
    node_info = records.NodeInfo(
        nodes=int(context.node_config["num-partitions"]),
        # Ray sets this to the CPUs that Flower reserved for the worker.
        cores=int(os.environ.get("OMP_NUM_THREADS", torch.get_num_threads())),
        gpus=torch.cuda.device_count(),
        gpu=Gpu.here(),
    )
    return Message(records.pack(node_info), reply_to=message)


@app.train()
def train(message: Message, context: Context) -> Message:
    run_info, plan = records.unpack_plan(message.content)
    try:
        with using_threads(run_info.config.threads or 1):
            host, mailboxes = _host(run_info)
            peers = [instruction.client for instruction in plan.instructions]
            with mailboxes.serving(peers) if mailboxes else nullcontext():
                content = records.pack_replies(host.serve(plan), unserialised.Array)
    except FedLabelNoiseError as error:
        content = records.pack_failure(f"A host failed in round {plan.round}: {error}")
    return Message(content, reply_to=message)


@lru_cache(maxsize=1)
def _host(run_info: records.RunInfo) -> tuple[Host, "RayMailboxes | None"]:
    """Set a host up once for each worker process, whichever nodes then pass through it."""
    config, mailboxes = run_info.config, None
    experiment = Experiment.of(config, Federation.simulate(config, load_dataset(config)))
    keep_freed_memory()
    if experiment.federation.fingerprint != run_info.fingerprint:
        raise RunError("its data differs from the server's. Check data-dir on every machine.")
    if run_info.mailboxes:
        from fedlabelnoise.flower.mailboxes import RayMailboxes

        mailboxes = RayMailboxes.join(run_info.mailboxes)
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES") or "none"
    where = f"process {os.getpid()} under {os.getppid()} on {socket.gethostname()}"
    log(INFO, "Host in %s uses %s; GPUs assigned: %s", where, config.device, gpus)
    outlet = SharedFolder(RunFolder(Path(config.out)), mailboxes)
    return Host(experiment, run_info.run_id, mailboxes, outlet), mailboxes
