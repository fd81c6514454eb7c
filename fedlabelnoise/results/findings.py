"""What an audit found, and what to do next, in a few plain lines."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedlabelnoise.auditing.caveats import UNDECIDED
from fedlabelnoise.auditing.counting import Count
from fedlabelnoise.data.spelling import shown
from fedlabelnoise.results import spot_check
from fedlabelnoise.results.folder import RunFolder
from fedlabelnoise.results.labellers import worst_first
from fedlabelnoise.system import platforms

NAMED = 3
FEW_SAMPLES = 10
"""A smaller client is not named as the worst while there are larger ones."""

Summary = Mapping[str, Any]


def describe_findings(summary: Summary, path: Path) -> str:
    found = [*how_many(summary), _confusions(summary), _clients(summary)]
    measured = [_against_true_labels(summary), _model(summary)]
    paragraphs = ["\n".join(filter(None, found + measured)), _next_steps(RunFolder(path))]
    return "\n\n".join(paragraphs)


def how_many(summary: Summary) -> list[str]:
    """Labels alone cannot tell how many of them are wrong, so only reviews give a figure."""
    samples, share = summary["samples"], summary["flagged"]
    flagged = round(share * samples)
    if count := summary.get("count"):
        return [
            spot_check.describe(Count(**count)),
            f"The {flagged:,} most suspect are flagged." * bool(flagged),
        ]
    settle = "About a hundred checks on the review page will tell how many are wrong."
    if not flagged:
        return [
            f"None of the {samples:,} labels is flagged, which does not prove them right.",
            settle,
        ]
    meaning = "That is no count of errors: right labels can be unusual, and wrong ones can agree."
    if UNDECIDED in summary["warnings"]:
        meaning = "They may all be right: this data cannot tell errors from a matter of chance."
    verb = "disagrees" if flagged == 1 else "disagree"
    return [
        f"{flagged:,} of {samples:,} labels ({share:.1%}) {verb} with the rest of the data.",
        meaning,
        settle,
    ]


def _confusions(summary: Summary) -> str | None:
    pairs: Counter[tuple[str, str]] = Counter()
    for own in summary["per_client"].values():
        for pair in own.get("most_confused", ()):
            pairs[pair["true"], pair["given"]] += pair["samples"]
    if not (pairs and summary["flagged"]):
        return None
    named = (f"{shown(true)} labelled {shown(given)}" for (true, given), _ in pairs.most_common(2))
    return f"The commonest disagreements: {', then '.join(named)}."


def with_share(name: str, share: float, count: int) -> str:
    """Name a client or an annotator. A small share gets a decimal, or it would read as none.

    >>> with_share("north", 0.126, 500), with_share("south", 0.004, 2_000)
    ("'north' (13% of 500)", "'south' (0.4% of 2,000)")
    """
    return f"{shown(name)} ({share:.{int(0 < share < 0.02)}%} of {count:,})"


def _clients(summary: Summary) -> str | None:
    clients = summary["per_client"]
    if len(clients) < 2 or not summary["flagged"]:
        return None
    ranked = worst_first(clients)
    large = [name for name in ranked if clients[name]["samples"] >= FEW_SAMPLES]
    named = []
    for name in (large or ranked)[:NAMED]:
        own = clients[name]
        named.append(with_share(name, own["flagged"], own["samples"]))
    return f"Of the {len(clients):,} clients, these have most flags: {', '.join(named)}."


def _against_true_labels(summary: Summary) -> str | None:
    if not summary["noise_rate"]:
        return None
    wrong, found = summary["noise_rate"], summary["recall_wrong"]
    return f"By the true labels {wrong:.1%} are wrong, and {found:.0%} of those are flagged."


def _model(summary: Summary) -> str | None:
    wordings = {
        "accuracy": "The model gets {:.1%} of the test samples right.",
        "macro_f1": "The model's macro-F1 on the test samples is {:.3f}.",
        "absolute_error": "The model misses the test samples' labels by {:,.5g} on average.",
    }
    known = (name for name in wordings if summary.get(name) is not None)
    return " ".join(wordings[name].format(summary[name]) for name in known)


def _next_steps(folder: RunFolder) -> str:
    quoted = platforms.command_line([str(folder.path)])
    steps = {
        "Check the labels": f"fedlabelnoise review {quoted}",
        "Or in a spreadsheet": f"{folder.queue} and {folder.spot_check.name}, column `reviewed`",
        "Then correct a copy": f"fedlabelnoise apply {quoted} --out FILE",
    }
    if folder.report.exists():
        steps = {"Read the report": str(folder.report)} | steps
    return "\n".join(f"{step:<20} {how}" for step, how in steps.items())
