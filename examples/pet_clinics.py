"""Write the made-up records of three veterinary clinics, for the tutorials.

    python examples/pet_clinics.py pets

`train.csv` has the species of each animal as its label, and some labels are wrong. `test.csv` has
right labels, and `new.csv` has none.
"""

import csv
import random
import sys
from pathlib import Path
from typing import NamedTuple


class Species(NamedTuple):
    weight_kg: float
    weight_spread: float
    """The standard deviation of the weight's logarithm."""
    ear_cm: float
    pulse: int
    foods: tuple[str, ...]


SPECIES = {
    "cat": Species(4.2, 0.25, 6, 160, ("fish", "meat", "dry food")),
    "dog": Species(14, 0.6, 9, 105, ("meat", "dry food")),
    "rabbit": Species(2.2, 0.35, 11, 200, ("hay", "greens", "dry food")),
    "guinea pig": Species(1, 0.2, 3, 260, ("hay", "greens", "dry food")),
}
SHARE_WRONG = {"north": 0.04, "south": 0.08, "east": 0.24}
ROWS = {"train": 600, "test": 300, "new": 10}
COLUMNS = ["id", "client", "weight_kg", "ear_cm", "pulse", "food", "label"]


def animal(number: int, rng: random.Random) -> dict:
    label = rng.choice(list(SPECIES))
    usual = SPECIES[label]
    return {
        "id": f"pet-{number:03}",
        "client": rng.choice(list(SHARE_WRONG)),
        "weight_kg": round(usual.weight_kg * rng.lognormvariate(0, usual.weight_spread), 1),
        "ear_cm": round(usual.ear_cm * rng.lognormvariate(0, 0.2), 1),
        "pulse": round(usual.pulse * rng.lognormvariate(0, 0.15)),
        "food": rng.choice(usual.foods),
        "label": label,
    }


def spoil_labels(rows: list[dict], rng: random.Random) -> int:
    """Give some rows another label, at their clinic's rate, and count them."""
    chosen = [row for row in rows if rng.random() < SHARE_WRONG[row["client"]]]
    for row in chosen:
        row["label"] = rng.choice([label for label in SPECIES if label != row["label"]])
    return len(chosen)


def write(path: Path, rows: list[dict], columns: list[str]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def main(folder: Path) -> None:
    rng = random.Random(0)
    numbers = iter(range(sum(ROWS.values())))
    rows = {part: [animal(next(numbers), rng) for _ in range(n)] for part, n in ROWS.items()}
    wrong = spoil_labels(rows["train"], rng)
    folder.mkdir(parents=True)
    write(folder / "train.csv", rows["train"], COLUMNS)
    write(folder / "test.csv", rows["test"], COLUMNS)
    write(folder / "new.csv", rows["new"], COLUMNS[:-1])
    print(f"Wrote {folder}. Of its {ROWS['train']} training labels, {wrong} are wrong.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python examples/pet_clinics.py NEW_FOLDER")
    if Path(sys.argv[1]).exists():
        sys.exit(f"{sys.argv[1]} exists already. Use it as it is, or name a new folder.")
    main(Path(sys.argv[1]))
