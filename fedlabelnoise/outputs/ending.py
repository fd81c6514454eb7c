"""The files that the server, or a site, writes once the closing pass is in.

The summary comes last: it marks the run as finished.
"""

from collections.abc import Mapping
from typing import Any

from fedlabelnoise.evaluation.noise_estimate import NoiseEstimate
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.outputs.annotators import rank_annotators, write_annotators
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.outcome import Outcome
from fedlabelnoise.outputs.queue import write_clients, write_queue
from fedlabelnoise.outputs.report.owner.page import write_owners_page
from fedlabelnoise.outputs.report.owner.subject import Subject
from fedlabelnoise.outputs.report.runs import write_details, write_researchers_page
from fedlabelnoise.outputs.summary import Ending, model_figures, ranking_figures, summarise


def write_ending(
    experiment: Experiment, folder: RunFolder, ending: Ending, extra: Mapping[str, Any]
) -> None:
    """`extra` goes into the summary."""
    config, holds_data = experiment.config, experiment.federation.holds_data
    listed = {client: own for client, own in ending.scores.items() if own.detection}
    outcome = Outcome(experiment, folder, listed)
    summary = summarise(outcome, ending) | dict(extra)
    annotators = rank_annotators(outcome, [own.noise for own in listed.values()])
    details = None
    if holds_data:
        write_queue(folder, summary["per_client"])
        write_clients(folder, summary["per_client"])
        write_annotators(folder, annotators)
        details = write_details(outcome)
    if config.report and holds_data and config.dataset == "files":
        write_owners_page(Subject(outcome, summary, annotators, is_site=False))
    elif config.report:
        write_researchers_page(outcome, summary, details)
    folder.write_summary(summary)


def write_site_ending(
    experiment: Experiment,
    folder: RunFolder,
    client: int,
    summary: Mapping[str, Any],
    noise: NoiseEstimate | None,
) -> None:
    """Complete a site's own `summary` and report from its own data. Nothing here is sent."""
    outcome = Outcome(experiment, folder, {experiment.federation.names[client]})
    summary = {**summary, **model_figures(outcome), **ranking_figures(outcome)}
    annotators = rank_annotators(outcome, [noise])
    write_annotators(folder, annotators)
    if experiment.config.report and experiment.config.dataset == "files":
        write_owners_page(Subject(outcome, summary, annotators, is_site=True))
    folder.write_summary(summary)
