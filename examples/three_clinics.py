"""Write the files of three imaginary clinics, to try own data and deployment on.

    python examples/three_clinics.py clinics

Each gets a folder of images, a spreadsheet in which a fifth of the labels are wrong, and a
test set. The images are the UCI digits that scikit-learn ships. `east` has no 8 and no 9.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

CLASSES = {"north": 10, "south": 10, "east": 8}
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
WRONG = 0.2


def write_part(folder, part, images, labels):
    (folder / part).mkdir(parents=True)
    with (folder / f"{part}.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "label"])
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            path = f"{part}/{number:04}.png"
            Image.fromarray(image).resize((32, 32), Image.Resampling.BICUBIC).save(folder / path)
            table.writerow([path, NAMES[label]])


def main(root):
    digits, rng = load_digits(), np.random.default_rng(0)
    images, true = (digits.images * 255 / 16).astype(np.uint8), digits.target
    owners = rng.integers(len(CLASSES), size=len(true))
    for owner, (clinic, classes) in enumerate(CLASSES.items()):
        rows = np.flatnonzero((owners == owner) & (true < classes))
        train, test = np.split(rng.permutation(rows), [len(rows) * 4 // 5])
        shift = rng.integers(1, classes, len(train)) * (rng.random(len(train)) < WRONG)
        write_part(root / clinic, "train", images[train], (true[train] + shift) % classes)
        write_part(root / clinic, "test", images[test], true[test])
        print(f"{root / clinic}: {len(train)} images, {np.count_nonzero(shift)} wrongly labelled")


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Usage: python examples/three_clinics.py NEW_FOLDER")
    main(Path(sys.argv[1]))
