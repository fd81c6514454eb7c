"""The files that the server, or a site, writes once the closing pass is in."""

from collections.abc import Mapping
from typing import Any

from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.outcome import Outcome
from fedlabelnoise.outputs.queue import write_clients, write_queue
from fedlabelnoise.outputs.report.runs import write_own
from fedlabelnoise.outputs.summary import Ending, model_figures, ranking_figures, summarise


def write_ending(
    experiment: Experiment, folder: RunFolder, ending: Ending, extra: Mapping[str, Any]
) -> None:
    """`extra` goes into the summary, which comes last: it marks the run as finished."""
    listed = {client for client, scores in ending.scores.items() if scores.detection}
    outcome = Outcome(experiment, folder, listed)
    summary = summarise(outcome, ending) | dict(extra)
    if experiment.federation.holds_data:
        write_queue(folder, summary["per_client"])
        write_clients(folder, summary["per_client"])
    write_own(experiment, folder, summary)
    folder.write_summary(summary)


def write_site_ending(
    experiment: Experiment, folder: RunFolder, client: int, summary: Mapping[str, Any]
) -> None:
    """Complete a site's own `summary` from its own data, and write it. Nothing here is sent."""
    outcome = Outcome(experiment, folder, {experiment.federation.names[client]})
    folder.write_summary(dict(summary) | model_figures(outcome) | ranking_figures(outcome))
