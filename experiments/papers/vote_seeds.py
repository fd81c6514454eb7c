"""Repeat DFLMV's quick vote over ten seeds, and set each result beside how the noise was dealt.

python experiments/papers/vote_seeds.py MNIST_DIR
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fedlabelnoise
from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.running.preparing import prepare
from fedlabelnoise.sweeps.tables import as_markdown

SEEDS = range(10)


def classes_after_vote(keys: dict) -> pd.DataFrame:
    """For each true class: its samples, and the percent that the vote gets `right`.

    `misleading` is the percent of the class that is labelled wrongly, as a mean over the peers.
    Each peer counts once in it, as in the vote, however little of the class it holds.
    """
    with tempfile.TemporaryDirectory() as out:
        federation = prepare(keys | {"out": out}).federation
        queue = fedlabelnoise.run(**keys, out=Path(out, "run"), progress=False).queue
    voted = queue.astype({"id": int}).sort_values("id")["suggested"].to_numpy(int)
    true, owners = federation.dataset.train.y, federation.split.owners
    right = pd.Series(100 * (voted == true)).groupby(true)
    wrong_at_a_peer = pd.Series(100 * (federation.given != true)).groupby([true, owners]).mean()
    misleading = wrong_at_a_peer.groupby(level=0).mean()
    return pd.DataFrame({"samples": right.size(), "right": right.mean(), "misleading": misleading})


def labels_right(classes: pd.DataFrame) -> float:
    return np.average(classes["right"], weights=classes["samples"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mnist")
    keys = read_yaml(Path(__file__).parents[1] / "quick-dflmv.yaml")
    keys |= {"data-dir": parser.parse_args().mnist, "rounds": keys["correction-round"]}
    keys |= {"engine": "inline", "eval-every": 0, "report": False}
    uneven = [classes_after_vote(keys | {"seed": seed}) for seed in SEEDS]
    even = [classes_after_vote(keys | {"seed": seed, "noise-spread": "even"}) for seed in SEEDS]
    worst = [classes.loc[classes["right"].idxmin()] for classes in uneven]
    rows = {
        "Labels right after the vote": [labels_right(classes) for classes in uneven],
        "In its worst class": [each["right"] for each in worst],
        "That class's wrong labels, at the mean peer": [each["misleading"] for each in worst],
        "Labels right, with the noise spread evenly": [labels_right(classes) for classes in even],
    }
    lines = [["Seed", *map(str, SEEDS), "Mean", "Deviation"]]
    for name, row in rows.items():
        lines.append([name, *(f"{each:.1f}" for each in (*row, np.mean(row), np.std(row, ddof=1)))])
    print(as_markdown(lines))
    classes = pd.concat(uneven)
    by_share = classes.groupby(pd.cut(classes["misleading"], [0, 30, 34, 38, 100]), observed=True)
    print(by_share["right"].agg(["size", "mean", "min"]).round(1))


if __name__ == "__main__":
    main()
