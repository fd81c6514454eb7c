"""Compare `audit` with its rivals on labels that are tags, numbers or grades, and print the result.

The rival for tags and numbers is cleanlab. That for grades is `audit` itself, with the grades taken
as classes. Stop it at any time: it goes on from the last finished cell. To measure a cell again,
delete its line. Without `--data` it only prints.
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from rival import Result, cleanlab
from sets import REAL, SETS, Set
from sklearn.metrics import f1_score, roc_auc_score

import fedlabelnoise

SEEDS = [0, 1, 2]
"""The method's constants were chosen on other seeds, 100 to 102."""
CLEAN = ("ames", "emotions")
KEY = ["set", "seed", "contender"]
FIGURES = ["auc", "f1", "flagged", "model", "seconds"]
"""`model` is its macro-F1 or its mean absolute error, and `seconds` are the clock's."""


def audit(data: Set, kind: str = "") -> Result:
    """Run the product on a file that holds no true label. No side gets a pretrained encoder."""
    with tempfile.TemporaryDirectory() as scratch:
        train, test = Path(scratch, "rows.csv"), Path(scratch, "new.csv")
        data.train.drop(columns="true_label").to_csv(train, index=False)
        data.test.drop(columns="label").to_csv(test, index=False)
        keys = {
            "seed": data.seed,
            "report": False,
            "out": Path(scratch, "run"),
            "cache_dir": "none",
        }
        keys |= {"model": "hashing"} if "text" in data.train else {}
        result = fedlabelnoise.audit(train, progress=False, label_kind=kind or data.kind, **keys)
        queue = result.queue.astype({"id": int}).set_index("id").reindex(data.train["id"])
        labels = pd.Series(fedlabelnoise.predict(result.folder, test).labels)
    predicted = data.marks(labels) if data.kind == "tags" else labels.to_numpy(float)
    return [queue["score"].fillna(0).to_numpy()], queue["flagged"].eq(True).to_numpy(), predicted


def rival(data: Set) -> Result:
    return audit(data, "class") if data.kind == "grade" else cleanlab(data)


CONTENDERS = {"audit": audit, "rival": rival}


def measure(data: Set, contender: str) -> list[float]:
    start = time.perf_counter()
    scores, flagged, predicted = CONTENDERS[contender](data)
    seconds, labels = time.perf_counter() - start, data.test["label"]
    if data.kind == "tags":
        model = 100 * f1_score(data.marks(labels), predicted, average="macro", zero_division=0)
    else:
        model = np.abs(predicted - labels.to_numpy()).mean()
    auc = max(roc_auc_score(data.wrong, own) for own in scores) if data.wrong.any() else np.nan
    f1 = f1_score(data.wrong, flagged, zero_division=0)
    return [float(f"{x:.5g}") for x in (100 * auc, 100 * f1, 100 * flagged.mean(), model, seconds)]


def summary(results: pd.DataFrame) -> str:
    """Give a Markdown table of the means over the seeds."""
    means = results.groupby(["set", "contender"])[FIGURES].mean()
    lines = [["Set", "Labels", "AUC", "F1", "Model", "Seconds"], ["---", "---", *["--:"] * 4]]
    for name in (name for name in SETS if all((name, c) in means.index for c in CONTENDERS)):
        own, kind = means.loc[name], SETS[name][0]
        style = ".1f" if kind == "tags" else ",.0f" if name == "ames" else ".3f"
        pairs = (("auc", ".1f"), ("f1", ".0f"), ("model", style), ("seconds", ".1f"))
        cells = (" / ".join(format(x, how) for x in own[figure]) for figure, how in pairs)
        lines.append([f"`{name}`", f"{kind}, {'real' if name in REAL else 'planted'}", *cells])
    clean = [name for name in means.index.levels[0] if name not in SETS]
    shares = (f"Flagged in {name}: {means['flagged'][name, 'audit']:.1f}%" for name in clean)
    return "\n".join(["audit / rival\n", *(f"| {' | '.join(row)} |" for row in lines), "", *shares])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="has a folder for each data set")
    parser.add_argument("--sets", nargs="+", default=[*SETS, *(f"clean-{name}" for name in CLEAN)])
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=[*CONTENDERS])
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results.csv"))
    asked = parser.parse_args()
    if not asked.results.exists():
        asked.results.write_text(",".join([*KEY, *FIGURES]) + "\n")
    done = set(pd.read_csv(asked.results)[KEY].itertuples(index=False, name=None))
    if asked.data:  # so that no cell pays for the imports
        audit(Set.read(asked.data, "emotions", 0))
    for key in product(asked.sets, asked.seeds, asked.contenders) if asked.data else ():
        name, seed, contender = key
        is_clean = name not in SETS
        is_repeat = name in REAL and seed != asked.seeds[0]
        if not (key in done or is_repeat or (is_clean and contender == "rival")):
            data = Set.read(asked.data, name.removeprefix("clean-"), seed, is_clean)
            figures = measure(data, contender)
            with asked.results.open("a") as file:
                print(*key, *figures, sep=",", file=file)
            print(*key, dict(zip(FIGURES, figures, strict=True)), flush=True)
    print(summary(pd.read_csv(asked.results)))


if __name__ == "__main__":
    main()
