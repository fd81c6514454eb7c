"""Time `audit` on given features: beside cleanlab on wide rows, and alone on a million rows.

python experiments/real_errors/speed.py wide      # 50,000 rows of 384
python experiments/real_errors/speed.py long      # a million rows of 20
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import fedlabelnoise

SHAPES = {"wide": (50_000, 384, 10), "long": (1_000_000, 20, 4)}
WRONG = 0.2


def generated(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping classes in correlated columns, whose variances fall as those of embeddings do."""
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=rows)
    x = rng.standard_normal((rows, columns), np.float32)
    x[:, :classes] += 3.5 * np.eye(classes, dtype=np.float32)[true]
    mixing = rng.standard_normal((columns, columns)) / np.sqrt(1 + np.arange(columns))[:, None]
    guesses = (true + rng.integers(1, classes, size=rows)) % classes
    return x @ mixing.astype(np.float32), np.where(rng.random(rows) < WRONG, guesses, true)


def time_audit(x: np.ndarray, y: np.ndarray) -> float:
    """It includes saving the arrays, and writing the label lists and the model."""
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        result = fedlabelnoise.audit((x, y), out=Path(scratch, "run"), progress=False, report=False)
        seconds = time.perf_counter() - start
    print(f"audit: {seconds:.1f} s, {len(y):,} rows, {result.summary['flagged']:.1%} flagged")
    return seconds


def time_cleanlab(x: np.ndarray, y: np.ndarray) -> float:
    """Five folds of scikit-learn's default regression, then the fit without the flagged rows."""
    from cleanlab.classification import CleanLearning
    from sklearn.linear_model import LogisticRegression

    start = time.perf_counter()
    learner = CleanLearning(LogisticRegression(), cv_n_folds=5, seed=0).fit(x, y)
    seconds = time.perf_counter() - start
    flagged = learner.get_label_issues()["is_label_issue"].mean()
    print(f"cleanlab: {seconds:.1f} s, {flagged:.1%} flagged")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--features", type=Path, help="an .npz file with x and y, in its place")
    asked = parser.parse_args()
    if asked.features:
        x, y = map(np.load(asked.features).get, "xy")
    else:
        x, y = generated(*SHAPES[asked.shape])
    time_audit(x[:200], y[:200])  # imports are not timed, on either side
    ours = time_audit(x, y)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    if asked.shape == "wide":
        print(f"audit is {time_cleanlab(x, y) / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
