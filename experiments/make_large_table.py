"""Write a table of 1,000,000 rows for the group `large`: python make_large_table.py DIR"""

import csv
import sys
from pathlib import Path

import numpy as np

NUMBERS, CLASSES, WRONG = 20, 5, 0.2


def write(path: Path, rows: int, centres: np.ndarray, rng: np.random.Generator) -> None:
    true = rng.integers(CLASSES, size=rows)
    given = (true + rng.integers(1, CLASSES, rows) * (rng.random(rows) < WRONG)) % CLASSES
    numbers, wards = rng.normal(centres[true]).round(3), rng.integers(12, size=rows)
    with path.open("x", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", *(f"x{n}" for n in range(NUMBERS)), "ward", "label", "truth"])
        for row in range(rows):
            words = f"ward {wards[row]}", f"class {given[row]}", f"class {true[row]}"
            table.writerow([f"{row:08}", *numbers[row].tolist(), *words])


if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    folder.mkdir(parents=True)
    centres = rng.normal(size=(CLASSES, NUMBERS))
    write(folder / "train.csv", 1_000_000, centres, rng)
    write(folder / "test.csv", 10_000, centres, rng)
