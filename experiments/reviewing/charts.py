"""The tables and the figure of `docs/results.md`, from the results."""

from pathlib import Path

import pandas as pd
from orders import ORDERS

CURVES = {
    "audit, updated": {"color": "#1749b3", "marker": "o"},
    "audit": {"color": "#1749b3", "linestyle": ":"},
    "cleanlab, updated": {"color": "#c26a00", "marker": "s"},
    "cleanlab": {"color": "#c26a00", "linestyle": ":"},
    "random": {"color": "#6b7280", "marker": "^"},
}


def means(results: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Average over the seeds: a row for each data set and order that has it at every share."""
    table = results.pivot_table(figure, ["data", "order"], "share").dropna()
    return table.reindex(list(ORDERS), level="order")


def tables(results: pd.DataFrame) -> list[str]:
    errors = means(results, "errors").drop(columns=0)
    accuracy = 100 * means(results, "accuracy")
    return [
        _markdown("Wrong labels found", errors, ",.0f"),
        _markdown("Test accuracy", accuracy, ".1f"),
    ]


def _markdown(title: str, table: pd.DataFrame, form: str) -> str:
    lines = [[title, "Order", *(f"{share:.0%} reviewed" for share in table.columns)]]
    lines.append(["---", "---", *["--:"] * len(table.columns)])
    for (data, order), row in table.iterrows():
        lines.append([data, order, *(format(value, form) for value in row)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(results: pd.DataFrame, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    results = results.assign(found=results.errors / results.all_errors)
    figure, names = Figure((8, 5.6), layout="constrained"), sorted(set(results.data))
    panels = {"found": "Share of the errors found", "accuracy": "Test accuracy"}
    grid = figure.subplots(len(panels), len(names), sharex=True, squeeze=False)
    for line, (column, label) in zip(grid, panels.items(), strict=True):
        table = means(results, column)
        line[0].set_ylabel(label)
        for axes, name in zip(line, names, strict=True):
            for order, style in CURVES.items():
                if (name, order) in table.index:
                    axes.plot(table.loc[name, order], label=order, markersize=4, **style)
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.locator_params(axis="y", steps=[1, 2, 5, 10], nbins=5)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(color="#e5e7eb")
    for top, bottom, name in zip(*grid, names, strict=True):
        top.set_title(name)
        bottom.set_xlabel("Share of the samples reviewed")
    figure.legend(handles=grid[0, 0].lines, loc="outside lower center", ncols=5, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "reviewing"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
