"""Write small data sets as users have them on disk."""

import csv

import numpy as np
from PIL import Image

from fedlabelnoise.config.parsing import parse
from fedlabelnoise.experiment import user_data

CLASSES = ("cat", "dog", "owl")
COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def animals(count=90, seed=0, wrong=0, classes=CLASSES):
    """Rows whose class shows in two numbers. The first `wrong` have the next class's label."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        true = number % len(classes)
        rows.append(
            {
                "id": f"{number:03}",
                "weight": f"{rng.normal(10 * true, 1):.2f}",
                "height": f"{rng.normal(5 * (true % 2), 1):.2f}",
                "ward": ("east", "west")[number // 3 % 2],
                "label": classes[(true + (number < wrong)) % len(classes)],
            }
        )
    return rows


def write_csv(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0].keys(), **{"lineterminator": "\n"} | dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def table_folder(folder, train=None, **options):
    write_csv(folder / "train.csv", train or animals(**options))
    write_csv(folder / "test.csv", animals(30, seed=99, classes=options.get("classes", CLASSES)))
    return folder


def image_folder(folder, count=8):
    """A class folder for each colour, with images of many sizes."""
    rng = np.random.default_rng(count)
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.normal(colour, 10, (10 + number, 20 - number, 3)).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def load(folder, schema=None, **keys):
    return user_data.load(parse({"dataset": "files", "data-dir": folder} | keys), schema)


def content(dataset):
    train = dataset.train
    arrays = (train.x[:], train.y, train.ids, train.checks)
    return dataset.task.class_names, *(array.tolist() for array in arrays)


def files(folder, **keys):
    return {"dataset": "files", "data_dir": folder, "clients": 2} | keys
