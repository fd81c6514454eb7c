"""Measure what reviewing pays on real errors, print the tables and draw the figure.

Each folder holds `train.csv`, with `label` and `true_label`, and `test.csv`. A data set and seed
that the results file has is not measured again, so without folders this only prints.
"""

import argparse
from pathlib import Path

import figures
import pandas as pd
from orders import Study, measure

HERE = Path(__file__).parent
SETS = {"LabelMe": {}, "NoisyAG": {"clients": 10}}
"""LabelMe's clients are its annotators. NoisyAG names none, and is dealt out at random."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in SETS:
        parser.add_argument(f"--{name.lower()}", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cache-dir", default="")
    parser.add_argument("--results", type=Path, default=HERE / "results.csv")
    parser.add_argument("--figure", type=Path, default=HERE.parents[1] / "docs/reviewing-pays.svg")
    asked, measured = parser.parse_args(), False
    for seed in asked.seeds:
        for name, keys in SETS.items():
            if (folder := vars(asked)[name.lower()]) and not _has(asked.results, name, seed):
                study = Study(folder, keys | {"cache-dir": asked.cache_dir}, seed)
                lines = pd.DataFrame({"data": name, "seed": seed} | line for line in measure(study))
                lines.to_csv(
                    asked.results, mode="a", header=not asked.results.exists(), index=False
                )
                print(f"{name}, seed {seed} is measured.", flush=True)
                measured = True
    results = pd.read_csv(asked.results)
    if measured or not asked.figure.exists():
        figures.draw(results, asked.figure)
    print(*figures.tables(results), sep="\n\n")


def _has(path: Path, name: str, seed: int) -> bool:
    return path.exists() and not pd.read_csv(path).query("data == @name and seed == @seed").empty


if __name__ == "__main__":
    main()
