"""The second question: which clients or annotators, and which pairs of classes?"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fedlabelnoise.auditing.counting import FEWEST_OF_A_PART
from fedlabelnoise.data.spelling import shown
from fedlabelnoise.evaluation.intervals import wilson
from fedlabelnoise.results.findings import FEW_SAMPLES, with_share
from fedlabelnoise.results.labellers import worst_first
from fedlabelnoise.results.report.owner.blocks import (
    Bar,
    Cell,
    Heading,
    Note,
    Paragraph,
    Part,
    Section,
    Table,
    counted,
    listed,
    sentences,
    share_bar,
)
from fedlabelnoise.results.report.owner.subject import Subject

ROWS = 12
FEW = 10
"""Clients with fewer samples, and annotators with fewer answers, come last: chance rules them."""
T = TypeVar("T")


def where(subject: Subject) -> Section:
    mistakes, asked = (_pairs, "pairs of classes") if subject.classes else (_reasons, "mistakes")
    parts = [_clients(subject), _annotators(subject), mistakes(subject)]
    return Section(
        f"Which clients or annotators, and which {asked}?",
        sentences(*(part.answer for part in parts)),
        [block for part in parts for block in part.blocks],
    )


def _clients(subject: Subject) -> Part:
    if len(subject.clients) < 2:
        return Part("")
    figures = subject.summary["per_client"]
    counts = {
        name: (round(figures[name]["flagged"] * figures[name]["samples"]), figures[name]["samples"])
        for name in worst_first(figures)
    }
    rows = []
    for name in _worst(list(counts), lambda name: counts[name][1]):
        (flagged, samples), own = counts[name], figures[name]
        row: dict[str, Cell] = {"Client": name, "Samples": f"{samples:,}"}
        row["Flagged"] = share_bar(flagged, samples)
        if count := own.get("count"):
            wrong, low, high = (count[end] / count["samples"] for end in ("wrong", "low", "high"))
            row["Wrong, by the reviews"] = Bar(wrong, f"{wrong:.0%}", (low, high))
        if own["noise_rate"] is not None:
            row["Really wrong"] = f"{own['noise_rate']:.1%}"
        rows.append(row)
    dealt = "The data names no clients: this run dealt the samples out to them."
    note = sentences(
        "A thin line spans the 95% interval of a share.",
        f"The reviews give a figure for a client once {FEWEST_OF_A_PART} of its samples have been "
        "checked at random.",
        _left_out(len(counts), "samples", "clients.csv"),
        "" if subject.clients_are_real else dealt,
    )
    return Part(_standing_out(counts), [Heading("Clients"), Table(rows), Note(note)])


def _standing_out(counts: dict[str, tuple[int, int]]) -> str:
    """Name the clients whose share of flags is above the others' by more than chance."""
    all_flagged, all_samples = map(sum, zip(*counts.values(), strict=True))
    if not all_flagged:
        return ""
    above = [
        with_share(name, flagged / samples, samples)
        for name, (flagged, samples) in counts.items()
        if samples >= FEW_SAMPLES
        and wilson(flagged, samples, comparisons=len(counts))[0]
        > wilson(all_flagged - flagged, all_samples - samples)[1]
    ]
    if not above:
        (worst, *_) = _worst(list(counts), lambda name: counts[name][1])
        return (
            f"Of the {len(counts):,} clients {shown(worst)} looks worst, but none has clearly more "
            "flags than the rest."
        )
    have = "has" if len(above) == 1 else "have"
    return (
        f"Of the {len(counts):,} clients, {listed(above)} {have} clearly more flags than the rest."
    )


def _annotators(subject: Subject) -> Part:
    if not (annotators := subject.annotators):
        return Part("")
    worst = _worst(annotators, lambda each: each.answers)
    rows: list[dict[str, Cell]] = [
        {
            "Annotator": each.name,
            "Answers": f"{each.answers:,}",
            "Disagree": Bar(
                each.error_rate, f"{each.error_rate:.1%}", wilson(each.wrong, each.answers)
            ),
        }
        for each in worst
    ]
    overall = sum(each.wrong for each in annotators) / sum(each.answers for each in annotators)
    named = [with_share(e.name, e.error_rate, e.answers) for e in worst[:3]]
    answer = (
        f"About {overall:.0%} of the answers of {counted(len(annotators), 'annotator')} "
        f"disagree with the method, most often those of {listed(named)}."
    )
    note = sentences(
        "Each answer is set against what the method believes of its sample.",
        _left_out(len(annotators), "answers", "annotators.csv"),
    )
    return Part(answer, [Heading("Annotators"), Table(rows), Note(note)])


def _worst(ranked: Sequence[T], size: Callable[[T], int]) -> list[T]:
    return sorted(ranked, key=lambda each: size(each) < FEW)[:ROWS]


def _left_out(count: int, unit: str, file: str) -> str:
    if count <= ROWS:
        return ""
    return (
        f"These are the worst {ROWS}, leaving any with fewer than {FEW} {unit} to the last. "
        f"{file} has all {count:,}."
    )


def _pairs(subject: Subject) -> Part:
    findings, given, names = subject.findings, subject.findings.label, subject.classes
    changed = findings.flagged & (findings.suggested != given)
    if not changed.any():
        return Part("No flagged label has another class suggested for it.")
    pairs, counts = np.unique(
        given[changed] * len(names) + findings.suggested[changed], return_counts=True
    )
    top, sizes = np.argsort(-counts, kind="stable")[:ROWS], np.bincount(given)
    found = [(*divmod(int(pairs[place]), len(names)), int(counts[place])) for place in top]
    rows: list[dict[str, Cell]] = [
        {
            "Labelled": names[label],
            "Looks like": names[suggested],
            "Samples": Bar(count, f"{count:,}"),
            "Of all with that label": f"{count / sizes[label]:.1%}",
        }
        for label, suggested, count in found
    ]
    label, suggested, count = found[0]
    answer = (
        f"Most often a sample labelled {shown(names[label])} looks like "
        f"{shown(names[suggested])}: {count:,} of the {findings.flagged.sum():,} flagged."
    )
    more = f"These are the commonest {ROWS} of {len(pairs):,} pairs. " * (len(pairs) > ROWS)
    advice = "Where two classes are often mixed up, check how the labelling guide tells them apart."
    return Part(
        answer, [Heading("Pairs of classes"), Table(rows, words=2), Paragraph(more + advice)]
    )


def _reasons(subject: Subject) -> Part:
    texts = subject.findings.reason[subject.findings.flagged].tolist()
    counts = Counter(reason for text in texts if text for reason in text.split("; "))
    if not counts:
        return Part("No flagged label has a likely cause." * bool(texts))
    rows: list[dict[str, Cell]] = [
        {"Reason": reason, "Samples": Bar(count, f"{count:,}")}
        for reason, count in counts.most_common(ROWS)
    ]
    ((reason, count),) = counts.most_common(1)
    answer = f"The commonest reason for a flag is {shown(reason)}: {count:,} of {len(texts):,}."
    return Part(answer, [Heading("Reasons"), Table(rows)])
