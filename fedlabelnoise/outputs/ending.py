"""The files that the server writes once the closing pass is in."""

from collections.abc import Mapping
from typing import Any

from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.queue import write_clients, write_queue
from fedlabelnoise.outputs.report.runs import write_own
from fedlabelnoise.outputs.summary import Ending, summarise


def write_ending(
    experiment: Experiment, folder: RunFolder, ending: Ending, extra: Mapping[str, Any]
) -> None:
    """`extra` goes into the summary, which comes last: it marks the run as finished."""
    summary = summarise(experiment, folder.read_rounds(), ending) | dict(extra)
    if experiment.federation.holds_data:
        write_queue(folder, summary["per_client"])
        write_clients(folder, summary["per_client"])
    write_own(experiment, folder, summary)
    folder.write_summary(summary)
