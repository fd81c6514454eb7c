"""Review a data set in several orders. The true labels stand in for the reviewer."""

import csv
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

import fedlabelnoise
from fedlabelnoise.setup import auditing

SHARES = (0.0, 0.05, 0.1, 0.2, 0.3)
PENALTIES = {"C": np.logspace(-4, -1, 5)}


@dataclass(frozen=True)
class Opinion:
    """What a tool makes of the labels, some of which are reviewed."""

    order: np.ndarray
    """The samples, most suspect first."""
    accuracy: float | None = None
    """Of its model, on the test set."""


class Study:
    """One data set, with the features that `audit` itself uses."""

    def __init__(self, folder: Path, keys: dict, seed: int) -> None:
        self.folder, self.keys, self.seed = folder, keys | {"seed": seed}, seed
        settings = auditing.DEFAULTS | {"data-dir": folder} | self.keys
        data = auditing.prepare_audit(settings).federation.dataset
        self.ids, self.classes = data.train.ids.tolist(), data.task.class_names
        self.given, self.true, self.test_labels = data.train.y, data.train.true, data.test.y
        scaler = StandardScaler()
        self.x = scaler.fit_transform(data.train.x[:])
        self.test_x = scaler.transform(data.test.x[:])

    def audit(self, reviewed: np.ndarray) -> Opinion:
        with tempfile.TemporaryDirectory() as scratch:
            keys = self.keys | {"out": Path(scratch, "run"), "report": False}
            if len(reviewed):
                keys["reviewed-labels"] = self._write_list(Path(scratch, "list.csv"), reviewed)
            result = fedlabelnoise.audit(self.folder, progress=False, **keys)
            with (result.folder / "queue.csv").open(encoding="utf-8-sig", newline="") as file:
                rows = {id: row for row, id in enumerate(self.ids)}
                order = [rows[line["id"]] for line in csv.DictReader(file)]
        return Opinion(np.array(order), result.summary["accuracy"])

    def cleanlab(self, reviewed: np.ndarray) -> dict[str, Opinion]:
        """Pool all rows. Give its opinion under each of two rankings.

        The model is trained without the rows that cleanlab flags, but with all reviewed ones.
        """
        from cleanlab.filter import find_label_issues
        from cleanlab.rank import get_label_quality_scores

        labels = self.given.copy()
        labels[reviewed] = self.true[reviewed]
        folds = StratifiedKFold(5, shuffle=True, random_state=self.seed)
        regression = LogisticRegression(max_iter=1000)
        search = GridSearchCV(regression, PENALTIES, scoring="neg_log_loss", cv=3, refit=False)
        regression.set_params(**search.fit(self.x, labels).best_params_)
        probs = cross_val_predict(regression, self.x, labels, cv=folds, method="predict_proba")
        kept = ~find_label_issues(labels, probs, n_jobs=1)
        kept[reviewed] = True
        accuracy = regression.fit(self.x[kept], labels[kept]).score(self.test_x, self.test_labels)
        return {
            method: Opinion(
                get_label_quality_scores(labels, probs, method=method).argsort(), accuracy
            )
            for method in ("self_confidence", "normalized_margin")
        }

    def _write_list(self, path: Path, reviewed: np.ndarray) -> Path:
        with path.open("w", encoding="utf-8", newline="") as file:
            lines = [[self.ids[row], self.classes[self.true[row]]] for row in reviewed]
            csv.writer(file).writerows([["id", "reviewed"], *lines])
        return path


def measure(study: Study) -> Iterator[dict]:
    """Give a line for each order and share."""
    nothing = np.array([], int)
    ours, theirs = study.audit(nothing), study.cleanlab(nothing)
    shuffled = np.random.default_rng(study.seed).permutation(len(study.ids))
    first = theirs["self_confidence"]
    reviews = {
        "audit": (ours, None),
        "cleanlab": (first, None),
        "cleanlab by margin": (theirs["normalized_margin"], None),
        "audit, updated": (ours, study.audit),
        "cleanlab, updated": (first, lambda rows: study.cleanlab(rows)["self_confidence"]),
        "random": (
            Opinion(shuffled, ours.accuracy),
            lambda rows: Opinion(shuffled, study.audit(rows).accuracy),
        ),
    }
    for name, (start, update) in reviews.items():
        for share, reviewed, opinion in _review(start, update):
            yield {
                "order": name,
                "share": share,
                "reviewed": len(reviewed),
                "errors": int((study.given != study.true)[reviewed].sum()),
                "all_errors": int((study.given != study.true).sum()),
                "accuracy": "" if opinion.accuracy is None else round(opinion.accuracy, 4),
            }


def _review(
    opinion: Opinion, update: Callable[[np.ndarray], Opinion] | None
) -> Iterator[tuple[float, np.ndarray, Opinion]]:
    """Go down the order. With `update`, judge and train again at each share."""
    reviewed = np.array([], int)
    for share in SHARES:
        if more := round(share * len(opinion.order)) - len(reviewed):
            remaining = opinion.order[~np.isin(opinion.order, reviewed)]
            reviewed = np.concatenate([reviewed, remaining[:more]])
            opinion = update(reviewed) if update else Opinion(opinion.order)
        yield share, reviewed, opinion
