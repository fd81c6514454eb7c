"""`report.html`: one page that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from jinja2 import Template

from fedlabelnoise.files import write_atomically
from fedlabelnoise.outputs.report.content import Details, Finished, Groups

MAX_DRAWN = 30
"""More groups than this cannot be told apart in a figure. The table has them all."""
_COLUMNS = {
    "accuracy": "Accuracy",
    "accuracy_last_10": "Last ten rounds",
    "noise_rate": "Wrong labels",
    "flagged": "Flagged",
    "f1_wrong": "F1 of the flags",
    "label_accuracy": "Suggestions right",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1180px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em } h1, td, li, figcaption { overflow-wrap: anywhere }
table { border-collapse: collapse } td, th { padding: .3em .8em; border-bottom: 1px solid #ddd }
th { text-align: left } td + td, th + th { text-align: right } td + td { white-space: nowrap }
section { display: flex; flex-wrap: wrap; gap: 1.5em; margin: 2em 0; overflow-x: auto }
figure { margin: 0 } img { max-width: 100% } figure > b { display: block }
.sample { width: 120px; font-size: 13px } .sample img { width: 120px; image-rendering: pixelated }
</style>
<h1>{{ title }}</h1>
<section><table>
<tr><th></th><th>Runs</th>{% for head in heads %}<th>{{ head }}</th>{% endfor %}</tr>
{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></section>
{% if warnings %}<h2>Warnings</h2>
<ul>{% for warning in warnings %}<li>{{ warning }}</li>{% endfor %}</ul>{% endif %}
<section>{% for caption, svg in drawings %}<figure><figcaption><b>{{ caption }}</b></figcaption>
<img alt="{{ caption }}" src="data:image/svg+xml;base64,{{ svg }}"></figure>
{% endfor %}</section>
{% if suspects %}<h2>The most suspect samples</h2>
<section>{% for s in suspects %}<figure class="sample">
{% if s.jpeg %}<img alt="{{ s.id }}" src="data:image/jpeg;base64,{{ s.jpeg }}">{% endif %}
<figcaption>given <b>{{ s.given }}</b><br>suggested <b>{{ s.suggested }}</b><br>
sample {{ s.id }}<br>client {{ s.client }}<br>score {{ "%.2f" % s.score }}</figcaption></figure>
{% endfor %}</section>{% endif %}
</html>
"""


def write_page(path: Path, title: str, groups: Groups, notes: Sequence[str] = ()) -> None:
    from fedlabelnoise.outputs.report.figures import draw  # matplotlib is slow to import

    details, runs = _details(groups), [run for group in groups.values() for run in group]
    columns = [name for name in _COLUMNS if any(run.summary[name] is not None for run in runs)]
    warnings = [*notes, *dict.fromkeys(w for run in runs for w in run.summary["warnings"])]
    if len(groups) > MAX_DRAWN:
        warnings.insert(0, f"The figures show the first {MAX_DRAWN} rows.")
    drawings = draw(_drawn(groups), details, "svg")
    page = Template(_PAGE, autoescape=True).render(
        title=title,
        heads=[_COLUMNS[name] for name in columns],
        rows=[[name, len(own), *(_mean(own, c) for c in columns)] for name, own in groups.items()],
        warnings=warnings,
        drawings=[(each.caption, b64encode(each.content).decode()) for each in drawings],
        suspects=details.suspects if details else (),
    )
    write_atomically(path, page.encode())


def write_figures(folder: Path, groups: Groups, kind: str) -> None:
    from fedlabelnoise.outputs.report.figures import draw

    for drawing in draw(_drawn(groups), _details(groups), kind):
        write_atomically(folder / f"{drawing.name}.{kind}", drawing.content)


def _drawn(groups: Groups) -> Groups:
    return dict([*groups.items()][:MAX_DRAWN])


def _details(groups: Groups) -> Details | None:
    """Only a report of one run shows them."""
    runs = [run for group in groups.values() for run in group]
    return runs[0].details if len(runs) == 1 else None


def _mean(runs: Sequence[Finished], name: str) -> str:
    found = [run.summary[name] for run in runs if run.summary[name] is not None]
    return f"{fmean(found):.1%}" if found else ""
