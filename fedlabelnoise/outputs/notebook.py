"""How a finished run shows in a notebook: its figures, and the top of each table."""

from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from fedlabelnoise.errors import InputError
from fedlabelnoise.outputs.folder import RunFolder, short_name

if TYPE_CHECKING:
    from fedlabelnoise.outputs.results import RunResult

ROWS = 5
_FIGURES = {
    "samples": ("Samples", ","),
    "flagged": ("Flagged", ".1%"),
    "noise_rate": ("Really wrong", ".1%"),
    "auc_wrong": ("AUC of the scores", ".3f"),
    "accuracy": ("Test accuracy", ".1%"),
    "auc": ("Test AUC", ".3f"),
    "calibration_error": ("Calibration error", ".3f"),
}
_TABLES = {
    "queue": "The most suspect samples",
    "clients": "The worst clients",
    "annotators": "The worst annotators",
}


def as_html(result: "RunResult") -> str:
    summary, report = result.summary, RunFolder(result.folder).report
    figures = {
        name: format(summary[key], style)
        for key, (name, style) in _FIGURES.items()
        if summary.get(key) is not None
    }
    parts = [
        f"<p><b>{_text(short_name(summary['method']))}</b> in {_text(result.folder)}</p>",
        pd.DataFrame([figures]).to_html(index=False),
        *(f"<p>Warning: {_text(warning)}</p>" for warning in summary["warnings"][:ROWS]),
    ]
    for name, title in _TABLES.items():
        with suppress(InputError):  # a deployment's server has no label lists
            if len(frame := getattr(result, name)) > 1:
                parts.append(f"<p><b>{title}</b> (<code>.{name}</code>, {len(frame):,} rows)</p>")
                top = frame.head(ROWS).drop(columns="check", errors="ignore")
                parts.append(top.to_html(index=False, na_rep="", float_format="{:.3f}".format))
    if report.exists():
        parts.append(f"<p>The report is in {_text(report)}</p>")
    # Without these classes a notebook sets text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text(value: Any) -> str:
    return escape(str(value))
