"""Measure what reviewing pays on real errors, print the tables and draw the figure.

Each folder holds `train.csv`, with `label` and `true_label`, and `test.csv`. What the results file
has is not measured again, so it may be stopped at any time, and without folders it only prints.
"""

import argparse
from functools import lru_cache
from itertools import product
from pathlib import Path

import charts
import pandas as pd
from orders import ORDERS, Study, measure

HERE = Path(__file__).parent
SETS = {"LabelMe": {}, "NoisyAG": {"clients": 10}}
"""LabelMe's clients are its annotators. NoisyAG names none, and is dealt out at random."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in SETS:
        parser.add_argument(f"--{name.lower()}", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--cache-dir", default="")
    parser.add_argument("--results", type=Path, default=HERE / "results.csv")
    parser.add_argument(
        "--figure", type=Path, default=HERE.parents[1] / "docs/images/reviewing-pays.svg"
    )
    asked, measured = parser.parse_args(), False

    @lru_cache(len(SETS))
    def study(name: str, seed: int) -> Study:
        return Study(vars(asked)[name.lower()], SETS[name] | {"cache-dir": asked.cache_dir}, seed)

    named = [name for name in SETS if vars(asked)[name.lower()]]
    for seed, order, name in product(asked.seeds, ORDERS, named):
        cell = {"data": name, "seed": seed, "order": order}
        if not _has(asked.results, cell):
            lines = pd.DataFrame(cell | line for line in measure(study(name, seed), order))
            lines.to_csv(asked.results, mode="a", header=not asked.results.exists(), index=False)
            print(f"Measured {name}, seed {seed}: {order}", flush=True)
            measured = True
    results = pd.read_csv(asked.results)
    if measured or not asked.figure.exists():
        charts.draw(results, asked.figure)
    print(*charts.tables(results), sep="\n\n")


def _has(path: Path, cell: dict) -> bool:
    return path.exists() and cell in pd.read_csv(path)[list(cell)].to_dict("records")


if __name__ == "__main__":
    main()
