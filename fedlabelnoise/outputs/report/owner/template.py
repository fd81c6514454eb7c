"""The page's HTML, as a Jinja template. It runs no script and loads nothing."""

_STYLE = """
:root { --ink: #1c2430; --soft: #586272; --line: #dde2e8; --pale: #f4f6f9; --blue: #8db7e2 }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: #fff;
  max-width: 1240px; margin: 2em auto 4em; padding: 0 1.2em; overflow-wrap: break-word }
h1 { font-size: 1.8em; margin-bottom: .2em }
h2 { font-size: 1.3em; margin: 2.2em 0 .4em; padding-top: .8em; border-top: 2px solid var(--line) }
h3 { font-size: 1.05em; margin: 1.8em 0 .3em }
p, li { max-width: 50em } p { margin: .6em 0 } a { color: #17579b }
.note { color: var(--soft); font-size: .85em; max-width: 58.8em } .answer { font-size: 1.1em }
nav, aside { border-radius: 8px; padding: .4em 1.2em; margin: 1.2em 0; background: var(--pale) }
aside { background: #fff6e0 } aside h3 { margin-top: .6em }
nav ol, aside ul { padding-left: 1.2em } nav li { margin: .7em 0 }
nav a { display: block; font-weight: 600 }
pre { background: var(--pale); padding: .6em .9em; border-radius: 6px; overflow-x: auto }
.wide { overflow-x: auto; margin: .8em 0 }
table { border-collapse: collapse; font-size: .9em; font-variant-numeric: tabular-nums }
th, td { padding: .3em .7em; border-bottom: 1px solid var(--line); text-align: right;
  white-space: nowrap; vertical-align: top }
thead th { color: var(--soft); font-weight: 600; vertical-align: bottom; white-space: normal }
.words { text-align: left; white-space: normal; max-width: 44em; overflow-wrap: anywhere }
.left { text-align: left }
.bar { text-align: left } .bar span { display: inline-block; min-width: 3.6em; text-align: right }
.bar svg { margin-left: .6em; vertical-align: -1px }
.samples { font-size: .82em } .samples th, .samples td { padding: .3em .5em }
.samples .fact { background: var(--pale); text-align: left }
.samples .words { min-width: 22em; max-width: 60em } mark { background: #ffe08a }
.matrix td { text-align: center; min-width: 2.2em; border: 1px solid #fff } .matrix th { border: 0 }
.matrix thead th + th { text-align: center }
.cards { display: grid; gap: 1.2em; grid-template-columns: repeat(auto-fill, minmax(160px, 1fr));
  margin: 1em 0 }
.cards figure { margin: 0; font-size: .8em; line-height: 1.35; overflow-wrap: anywhere }
.cards img { width: 100%; aspect-ratio: 1; object-fit: contain; background: var(--pale) }
.cards span { color: var(--soft) } svg text { font-size: 12px; fill: var(--soft) }
@media print { .wide { overflow: visible } tr, figure, svg { break-inside: avoid }
  h2, h3 { break-after: avoid } body { font-size: 11px; print-color-adjust: exact } }
"""

_TABLE = """
{% macro bar(cell, longest) %}
{% set scale = 160 / longest %}
<td class="bar"><span>{{ cell.text }}</span><svg width="162" height="12" aria-hidden="true">
<rect width="{{ (cell.value * scale) | round(1) }}" height="12" fill="#8db7e2"/>
{% if cell.interval %}
<path d="M{{ (cell.interval[0] * scale) | round(1) }} 6H{{ (cell.interval[1] * scale) | round(1) }}"
 stroke="#1c2430"/>
{% endif %}
</svg></td>
{% endmacro %}

{% macro table(block) %}
{% set heads = block.heads %}
<div class="wide"><table><thead><tr>
{% for head in heads %}
{% set is_left = loop.index <= block.words or block.rows[0].get(head) | kind == "Bar" %}
<th{% if is_left %} class="left"{% endif %}>{{ head }}</th>
{% endfor %}
</tr></thead>
{% for row in block.rows %}
<tr>
{% for head in heads %}
{% set cell = row.get(head, "") %}
{% if cell | kind == "Bar" %}{{ bar(cell, block.longest(head)) }}
{% elif loop.index <= block.words %}
<td class="{{ 'words' if cell | length > 30 else 'left' }}"><bdi>{{ cell | cut(600) }}</bdi></td>
{% else %}<td>{{ cell }}</td>
{% endif %}
{% endfor %}
</tr>
{% endfor %}
</table></div>
{% endmacro %}
"""

_CONFUSION = """
{% macro confusion(block) %}
<div class="wide"><table class="matrix"><thead><tr><th>Label ↓ Predicted →</th>
{% for name in block.classes %}<th><bdi>{{ name | cut(16) }}</bdi></th>{% endfor %}
</tr></thead>
{% for row in block.counts %}
{% set place, total = loop.index0, row | sum or 1 %}
<tr><th scope="row"><bdi>{{ block.classes[place] | cut(40) }}</bdi></th>
{% for count in row %}
{% set colour = "70 140 210" if loop.index0 == place else "230 110 50" %}
<td style="background: rgb({{ colour }} / {{ (0.6 * (count / total) ** 0.5) | round(2) }})">
{{- "{:,}".format(count) }}</td>
{% endfor %}
</tr>
{% endfor %}
</table></div>
{% endmacro %}
"""

_CALIBRATION = """
{% macro x(share) %}{{ (56 + 240 * share) | round(1) }}{% endmacro %}
{% macro y(share) %}{{ (250 - 240 * share) | round(1) }}{% endmacro %}
{% macro calibration(block) %}
<svg width="320" height="292" role="img" aria-label="The share that is right, by confidence">
{% for tick in (0, 0.25, 0.5, 0.75, 1) %}
<path d="M{{ x(0) }} {{ y(tick) }}H{{ x(1) }}M{{ x(tick) }} {{ y(0) }}V{{ y(1) }}"
 stroke="#dde2e8"/>
<text x="50" y="{{ y(tick) }}" dy="4" text-anchor="end">{{ "{:.0%}".format(tick) }}</text>
<text x="{{ x(tick) }}" y="266" text-anchor="middle">{{ "{:.0%}".format(tick) }}</text>
{% endfor %}
<text x="{{ x(0.5) }}" y="286" text-anchor="middle">How sure it is</text>
<text transform="translate(11 {{ y(0.5) }}) rotate(-90)" text-anchor="middle">How often right</text>
<path d="M{{ x(0) }} {{ y(0) }}L{{ x(1) }} {{ y(1) }}" stroke="#586272" stroke-dasharray="4"/>
{% for sure, right, low, high in block.bins %}
<path d="M{{ x(sure) }} {{ y(low) }}V{{ y(high) }}" stroke="#17579b"/>
<circle cx="{{ x(sure) }}" cy="{{ y(right) }}" r="4" fill="#17579b"/>
{% endfor %}
</svg>
{% endmacro %}
"""

_GALLERY = """
{% macro cards(block) %}
<div class="cards">
{% for sample in block.samples %}
<figure><img alt="{{ sample.facts.Id | cut(80) }}"
 src="data:image/jpeg;base64,{{ contents[sample.row].jpeg }}"><figcaption>
{% for name, value in sample.facts.items() if value %}
<div><span>{{ name }}</span> <bdi>{{ value | cut(80) }}</bdi></div>
{% endfor %}
</figcaption></figure>
{% endfor %}
</div>
{% endmacro %}

{% macro rows(block) %}
{% set first = contents[block.samples[0].row] %}
{% set columns = block.columns(first.cells, most_columns) %}
<div class="wide"><table class="samples"><thead><tr>
{% for name in block.facts %}<th class="fact">{{ name }}</th>{% endfor %}
{% if first.text is not none %}<th class="left">Text</th>{% endif %}
{% for name in columns %}<th><bdi>{{ name | cut(30) }}</bdi></th>{% endfor %}
</tr></thead>
{% for sample in block.samples %}
{% set content = contents[sample.row] %}
<tr>
{% for name in block.facts %}
<td class="fact"><bdi>{{ sample.facts.get(name, "") | cut(60) }}</bdi></td>
{% endfor %}
{% if content.text is not none %}
<td class="words"><bdi>{{ content.text | cut(400) }}</bdi></td>
{% endif %}
{% for name in columns %}
{% set cell = content.cells[name] | cut(30) %}
<td>{% if name == sample.marked %}<mark>{{ cell or "(empty)" }}</mark>
{% else %}<bdi>{{ cell }}</bdi>{% endif %}</td>
{% endfor %}
</tr>
{% endfor %}
</table></div>
{% if columns | length < first.cells | length %}
<p class="note">These are {{ columns | length }} of the {{ first.cells | length }} columns.</p>
{% endif %}
{% endmacro %}
"""

_BODY = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>{{ style }}</style>
<h1>{{ title }}</h1>
<p class="note">{{ about }}</p>
<nav><ol>
{% for section in sections %}
<li><a href="#q{{ loop.index }}">{{ section.question }}</a> {{ section.answer }}</li>
{% endfor %}
</ol></nav>
{% if warnings %}
<aside><h3>Warnings</h3><ul>
{% for warning in warnings %}<li>{{ warning | cut(1000) }}</li>{% endfor %}
</ul></aside>
{% endif %}
{% for section in sections %}
<section id="q{{ loop.index }}">
<h2>{{ loop.index }}. {{ section.question }}</h2>
<p class="answer">{{ section.answer }}</p>
{% for block in section.blocks %}
{% set kind = block | kind %}
{% if kind == "Heading" %}<h3>{{ block.text }}</h3>
{% elif kind == "Paragraph" and block.text %}<p>{{ block.text }}</p>
{% elif kind == "Note" %}<p class="note">{{ block.text }}</p>
{% elif kind == "Command" %}<pre>{{ block.text }}</pre>
{% elif kind == "Table" %}{{ table(block) }}
{% elif kind == "Confusion" %}{{ confusion(block) }}
{% elif kind == "Calibration" %}{{ calibration(block) }}
{% elif kind == "Gallery" and contents[block.samples[0].row].jpeg %}{{ cards(block) }}
{% elif kind == "Gallery" %}{{ rows(block) }}
{% endif %}
{% endfor %}
</section>
{% endfor %}
</html>
"""

_MACROS = _TABLE + _CONFUSION + _CALIBRATION + _GALLERY
PAGE = _MACROS + _BODY.replace("{{ style }}", _STYLE)
