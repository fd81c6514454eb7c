"""Split a table with a `client` column into one folder a site, to rehearse a deployment on.

    python examples/split_by_site.py pets data

`pets` holds `train.csv` and, if there is one, `test.csv`. A `true_label` column is left out, as
it would give the answer away.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path


def main(source: Path, out: Path) -> None:
    for table in (source / "train.csv", *source.glob("test.csv")):
        by_site = defaultdict(list)
        with table.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                row.pop("true_label", None)
                by_site[row.pop("client")].append(row)
        for site, rows in by_site.items():
            (out / site).mkdir(parents=True, exist_ok=True)
            with (out / site / table.name).open("x", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, rows[0].keys())
                writer.writeheader()
                writer.writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
