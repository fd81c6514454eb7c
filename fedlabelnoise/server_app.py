"""The Flower ServerApp: greet the nodes, then drive one run."""

from logging import INFO, WARNING

from flwr.app import Context, Message, MessageType, RecordDict
from flwr.common import log
from flwr.serverapp import Grid, ServerApp
from joblib import cpu_count

from fedlabelnoise.engines.flower import records
from fedlabelnoise.engines.flower.exchange import START_SECONDS, exchange, wait_for_nodes
from fedlabelnoise.engines.flower.strategy import CleanCountStrategy
from fedlabelnoise.engines.resources import choose_device, choose_threads
from fedlabelnoise.errors import InputError
from fedlabelnoise.runs import progress
from fedlabelnoise.runs.experiment import Experiment, prepare
from fedlabelnoise.runs.folder import Line
from fedlabelnoise.runs.loop import Run

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    experiment = prepare(context.run_config)
    if experiment.config.engine != "flower":
        raise InputError("engine=inline runs without Flower: start it with `fedlabelnoise run`.")
    if experiment.is_finished:
        log(INFO, "The run in %s is already finished.", experiment.config.out)
        return
    log(INFO, "%s", progress.heading(experiment))
    for warning in experiment.warnings():
        log(WARNING, "%s", warning)
    experiment, nodes = _meet_hosts(grid, experiment)
    config, mailboxes = experiment.config, None
    if experiment.topology:
        from fedlabelnoise.engines.flower.mailboxes import RayMailboxes

        mailboxes = RayMailboxes.create(len(nodes))

    def on_round(line: Line) -> None:
        log(INFO, "%s", progress.describe_round(line, config.rounds))
        for alert in progress.alerts(line):
            log(WARNING, "%s", alert)

    with Run(experiment, mailboxes, on_round) as run:
        actors = len(nodes) if mailboxes else 0
        briefing = records.Briefing(run.id, config, experiment.federation.fingerprint, actors)
        CleanCountStrategy(run, nodes, briefing).start(grid)
    log(INFO, "Finished.\n%s", progress.describe_result(run.folder.read_summary(), run.folder.path))


def _meet_hosts(grid: Grid, experiment: Experiment) -> tuple[Experiment, list[int]]:
    """Ask the nodes how many they are and what they have, and record it in the settings.

    The greeting also has the workers import torch side by side, before the clock starts.
    """
    config = experiment.config
    first = wait_for_nodes(grid, 1)[: config.hosts or cpu_count()]
    hellos = [Message(RecordDict(), node, MessageType.QUERY) for node in first]
    replies = list(exchange(grid, hellos, "while starting", START_SECONDS))
    greeting, _ = records.unpack(replies[0].content, records.Greeting)
    hosts = min(config.hosts or experiment.clients_a_round, greeting.nodes)
    settled = experiment.settled(
        hosts=hosts,
        threads=choose_threads(experiment, greeting.cores),
        gpus=greeting.gpus if config.gpus is None else config.gpus,
        device=choose_device(config.device, greeting.gpus > 0),
    )
    return settled, wait_for_nodes(grid, hosts)[:hosts]
