"""Print each `*.reduced.csv`, a sweep's `results.csv`, beside the published figures."""

import csv
from pathlib import Path

from fedlabelnoise.sweeps.tables import as_markdown

Line = dict[str, str]
SUFFIX = ".reduced.csv"
FURTHER = {
    "feddual-figure-1": ("loss_right", "loss_wrong"),
    "feddual-figure-4": ("f1_wrong",),
    "dflmv-theorem-3": ("risk_gap",),
}
"""What these sweeps show after the accuracy."""


def read(path: Path) -> list[Line]:
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def ours(line: Line, further: tuple[str, ...]) -> str:
    """Under gossip, the accuracy is given before and after merging."""
    found = (line["accuracy_before_merge"], line["accuracy_last_10"] or line["accuracy"])
    accuracy = " / ".join(f"{100 * float(value):.1f}" for value in found if value)
    return "; ".join([accuracy, *(f"{float(line[name]):.2f}" for name in further if line[name])])


def compared(results: Path) -> str:
    name, lines = results.name.removesuffix(SUFFIX), read(results)
    theirs = results.with_name(f"{name}.published.csv")
    *axes, across = [*lines[0]][: [*lines[0]].index("status")]
    published = {tuple(map(p.get, axes)): p for p in (read(theirs) if theirs.exists() else ())}
    rows: dict[tuple[str, ...], list[str]] = {}
    for line in lines:
        place, text = tuple(line[axis] for axis in axes), ours(line, FURTHER.get(name, ()))
        if place in published:
            text += f" ({float(published[place][line[across]]):.1f})"
        rows.setdefault(place, [", ".join(place)]).append(text)
    heads = [
        f"{', '.join(axes)} by {across}".strip(),
        *dict.fromkeys(line[across] for line in lines),
    ]
    return as_markdown([heads, *rows.values()])


if __name__ == "__main__":
    for file in sorted(Path(__file__).parent.glob(f"*{SUFFIX}")):
        print(file.name, compared(file), sep="\n\n")
