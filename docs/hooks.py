"""In the built manual, follow each table of the API page with the full entries of its names.

The page itself holds only the tables, as a git host would show mkdocstrings' markup raw.
"""

import re

TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
NAME = re.compile(r"^\| `(\w+)`", re.MULTILINE)


def on_page_markdown(markdown: str, page, **_) -> str:
    if page.file.src_uri != "reference/api.md":
        return markdown
    return TABLE.sub(lambda table: with_entries(table[0]), markdown)


def with_entries(table: str) -> str:
    linked = NAME.sub(r"| [`\1`][fedlabelnoise.\1]", table)
    return linked + "".join(map(entry, NAME.findall(table)))


def entry(name: str) -> str:
    directive = f"\n::: fedlabelnoise.{name}\n"
    if name == "RunConfig":
        return (
            f"{directive}    options: {{members: false}}\n\nIts fields are the [keys](keys.md).\n"
        )
    return directive
