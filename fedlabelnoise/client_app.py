"""The Flower ClientApp: a node is a host, which serves the clients that a plan names."""

import os
import socket
from functools import lru_cache
from logging import INFO

import torch
from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.common import log

from fedlabelnoise.engines.flower import device, records
from fedlabelnoise.engines.resources import Gpu, keep_freed_memory, using_threads
from fedlabelnoise.errors import FedLabelNoiseError, RunError
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.host import Host

app = ClientApp()


@app.query()
def greet(message: Message, context: Context) -> Message:
    greeting = records.Greeting(
        nodes=int(context.node_config["num-partitions"]),
        # Ray sets this to the CPUs that Flower reserved for the worker.
        cores=int(os.environ.get("OMP_NUM_THREADS", torch.get_num_threads())),
        gpus=torch.cuda.device_count(),
        gpu=Gpu.here(),
    )
    return Message(records.pack(greeting), reply_to=message)


@app.train()
def train(message: Message, context: Context) -> Message:
    briefing, plan = records.unpack_plan(message.content)
    # A device says so itself, by naming its data. No server can make it act as a simulated host.
    if briefing.config.sites or "data-dir" in context.node_config:
        return Message(device.answer(briefing, plan, context.node_config), reply_to=message)
    try:
        with using_threads(briefing.config.threads or 1):
            content = records.pack_replies(_host(briefing).serve(plan))
    except FedLabelNoiseError as error:
        content = records.pack_failure(f"A host failed in round {plan.round}: {error}")
    return Message(content, reply_to=message)


@lru_cache(maxsize=1)
def _host(briefing: records.Briefing) -> Host:
    """Set a host up once for each worker process, whichever nodes then pass through it."""
    config, mailboxes = briefing.config, None
    experiment = Experiment.build(config)
    keep_freed_memory()
    if experiment.federation.fingerprint != briefing.fingerprint:
        raise RunError("its data differs from the server's. Check data-dir on every machine.")
    if briefing.mailboxes:
        from fedlabelnoise.engines.flower.mailboxes import RayMailboxes

        mailboxes = RayMailboxes.join(briefing.mailboxes)
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES") or "none"
    where = f"process {os.getpid()} under {os.getppid()} on {socket.gethostname()}"
    log(INFO, "Host in %s uses %s; GPUs assigned: %s", where, config.device, gpus)
    return Host(experiment, briefing.run_id, mailboxes)
