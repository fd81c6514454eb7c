"""Read the finished cells: who the rivals are, and the tables of docs/explanation/consensus.md."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from cells import MOMENTUM, ROWS, TRUTH, Cell, Results

OURS = "consensus"
SEEDS = (0, 1, 2)
"""Settings were tuned on seeds 100 to 102."""
RIVALS = (
    *("fedavg", "fedavg balance=true", "fedprox", "fedcoravg", "pknn", "pcores"),
    *("fedknn-pretrain", "fedknn", "fedcores", "fedtwin-knn", "fedtwin-cores", "cflmv"),
    *("pens", "pens-select", "fedcorr", "fednoro", "coteaching", "gce", "sce"),
    "confident-learning",
)
ABLATIONS = {
    "The whole method": OURS,
    "No neighbours": f"{OURS} denoiser.model_weight=1",
    "No model's opinion": f"{OURS} denoiser.model_weight=0 denoiser.passes=null",
    "No extra trust in a fresh model": f"{OURS} denoiser.passes=null",
    "All samples as anchors": f"{OURS} denoiser.anchors=1",
    "One noise rate, no matrix": f"{OURS} denoiser.smoothing=1000000",
    "No sharpening": f"{OURS} denoiser.power=1",
    "No repairs, only drops": f"{OURS} denoiser.sure=1",
    "No drops, only repairs": f"{OURS} denoiser.sure=0",
    "No logit adjustment": f"{OURS} balance=false",
    "No server momentum": f"{OURS} server-momentum=0",
    "No denoiser": f"{OURS} denoiser=none",
}
ABLATED_ROWS = ("8", "9", "c")
MAIN = {row: about for row, about in ROWS.items() if not about.get("extra")}
EXTRA = (OURS, "fedavg", "fedknn", "sce", "confident-learning")
"""These enter the other rows, on all seeds."""
_UNDER_GOSSIP = {"fedavg": "gossip-avg", "cflmv": "dflmv"}


def entered(row: str, contender: str) -> str | None:
    """Give the form in which a contender enters a row; None if it does not apply there."""
    method, *words = contender.split()
    if method == "fedknn-pretrain":  # ImageNet's features, so only where the data are photographs
        return contender if ROWS[row].get("data") == "cifar10n" else None
    if "topology" not in ROWS[row].get("keys", {}):
        return None if method.startswith("pens") else contender
    if method in ("fedcorr", "fednoro"):
        return None
    return " ".join([_UNDER_GOSSIP.get(method, method), *words])


def entrants(row: str, contenders: Iterable[str] = RIVALS) -> list[str]:
    return [form for contender in contenders if (form := entered(row, contender))]


def bounds(row: str, ceiling: bool) -> list[Cell]:
    """Name the two cells whose better one is the row's floor or ceiling."""
    averaging = entrants(row, RIVALS[:2])
    if not ceiling:
        return [Cell(row, contender, SEEDS[0]) for contender in averaging]
    source = ROWS[row].get("truth", row)
    truth = "" if ROWS[source].get("clean") else f" {TRUTH}"
    return [Cell(source, contender + truth, SEEDS[0]) for contender in averaging]


class Scorecard:
    def __init__(self, results: Results) -> None:
        self._cells = results.cells

    def figure(self, cell: Cell, name: str = "accuracy") -> float | None:
        return self._cells.get(cell, {}).get(name)

    def over_seeds(self, row: str, contender: str, name: str = "accuracy") -> list[float]:
        found = (self.figure(Cell(row, contender, seed), name) for seed in SEEDS)
        return [value for value in found if value is not None]

    def best_rivals(self, row: str) -> list[str]:
        return sorted(entrants(row), key=lambda c: -(self.figure(Cell(row, c, SEEDS[0])) or 0))[:2]

    def with_momentum(self, row: str) -> list[Cell]:
        """Name the best rival's cell with our server momentum, if the row has a server."""
        served = entered(row, "fedcorr")
        return [Cell(row, f"{self.best_rivals(row)[0]} {MOMENTUM}", SEEDS[0])] if served else []

    def headline(self) -> str:
        lines, shares = [], []
        for row, about in MAIN.items():
            floor, ceiling = (
                max(self.figure(cell) or 0 for cell in bounds(row, top)) for top in (False, True)
            )
            ours, recovered = self.figure(Cell(row, OURS, SEEDS[0])), None
            if ours and ceiling > floor and not about.get("clean"):
                shares.append(recovered := min(1, (ours - floor) / (ceiling - floor)))
            rivals = [f"`{c}` {_spread(self.over_seeds(row, c))}" for c in self.best_rivals(row)]
            lines.append(
                [f"{row}. {about['title']}", _spread(self.over_seeds(row, OURS)), *rivals]
                + [_percent(value) for value in (floor, ceiling, recovered)]
            )
        lines.append(["Mean", *[""] * 5, _percent(_mean(shares))])
        heads = ["Row", f"`{OURS}`", "Best rival", "Second", "Floor", "Ceiling", "Recovered"]
        return _markdown(heads, lines)

    def detection(self) -> str:
        lines = []
        for row in MAIN:
            f1 = {c: self.figure(Cell(row, c, SEEDS[0]), "f1_wrong") or 0 for c in entrants(row)}
            best = max(f1, key=f1.__getitem__)
            ours, *rest = (
                _percent(_mean(self.over_seeds(row, OURS, name)))
                for name in ("f1_wrong", "flagged", "flagged_of_rarest", "rate_error")
            )
            lines.append([row, ours, f"`{best}` {_percent(f1[best])}" if f1[best] else "", *rest])
        heads = [
            "Row",
            "`f1_wrong`",
            "Best rival's",
            "Flagged",
            "Of the rare class",
            "Rate's error",
        ]
        return _markdown(heads, lines)

    def everyone(self) -> str:
        """The mean is over the rows under a server, which nearly all methods enter."""
        lines = []
        for contender in (OURS, *RIVALS):
            forms = {row: entered(row, contender) or "" for row in MAIN}
            found = {row: self.figure(Cell(row, form, SEEDS[0])) for row, form in forms.items()}
            served = [found[row] for row in MAIN if entered(row, "fedcorr")]
            mean = None if None in served else _mean([value or 0 for value in served])
            lines.append([f"`{contender}`", *map(_percent, [*found.values(), mean])])
        sped = {row: self.figure(cell) for row in MAIN for cell in self.with_momentum(row)}
        mean = None if None in sped.values() else _mean([value or 0 for value in sped.values()])
        lines.append(["Best rival, with momentum", *map(_percent, [*map(sped.get, MAIN), mean])])
        return _markdown(["Method", *MAIN, "Mean without 7"], lines)

    def ablation(self) -> str:
        lines = [
            [title, *(self._both(Cell(row, contender, SEEDS[0])) for row in ABLATED_ROWS)]
            for title, contender in ABLATIONS.items()
        ]
        return _markdown(["Accuracy (`f1_wrong`)", *(f"Row {r}" for r in ABLATED_ROWS)], lines)

    def extra(self) -> str:
        lines = [
            [about["title"], *(_percent(_mean(self.over_seeds(row, c))) for c in EXTRA)]
            + [_percent(_mean(self.over_seeds(row, OURS, n))) for n in ("f1_wrong", "flagged")]
            for row, about in ROWS.items()
            if row not in MAIN
        ]
        return _markdown(["", *(f"`{c}`" for c in EXTRA), "Our `f1_wrong`", "Flagged"], lines)

    def tables(self) -> list[str]:
        return [self.headline(), self.detection(), self.everyone(), self.ablation(), self.extra()]

    def _both(self, cell: Cell) -> str:
        f1 = self.figure(cell, "f1_wrong")
        return _percent(self.figure(cell)) + (f" ({_percent(f1)})" if f1 else "")


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.1f}"


def _spread(values: Sequence[float]) -> str:
    whole = len(values) == len(SEEDS)
    detail = f"± {_percent(stdev(values))}" if whole else f"({len(values)} of {len(SEEDS)} seeds)"
    return f"{_percent(_mean(values))} {detail}"


def _markdown(heads: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rows = [f"| {' | '.join(line)} |" for line in (heads, *lines)]
    return "\n".join([rows[0], "|---" * len(heads) + "|", *rows[1:]])
