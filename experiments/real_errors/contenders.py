"""Each contender takes a problem, and gives its test probabilities and its view of the labels."""

import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from problems import Problem
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler, normalize

import fedlabelnoise
from fedlabelnoise.core.target import log_loss
from fedlabelnoise.evaluation.probabilities import calibration_error

INVERSE_PENALTIES = np.logspace(-4, 2, 13)
OF_UNIT_ROWS = np.logspace(0, 2.5, 6)
FOLDS = 5


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    calibration_error: float
    score: np.ndarray | None = None
    flagged: np.ndarray | None = None
    suggested: np.ndarray | None = None

    @classmethod
    def of(cls, problem: Problem, probabilities: np.ndarray, **of_labels: np.ndarray) -> "Outcome":
        accuracy = np.mean(probabilities.argmax(axis=1) == problem.test_y)
        return cls(accuracy, calibration_error(probabilities, problem.test_y), **of_labels)


def audited(problem: Problem, **keys: object) -> Outcome:
    """Run the product on the row's files."""
    with tempfile.TemporaryDirectory() as scratch:
        keys |= problem.keys | {"out": Path(scratch, "run")}
        result = fedlabelnoise.audit(problem.data, progress=False, **keys)
        queue = result.queue.astype({"id": str}).set_index("id").loc[problem.ids]
    return Outcome(
        result.summary["accuracy"],
        result.summary["calibration_error"],
        queue["score"].to_numpy(),
        queue["flagged"].to_numpy(),
        np.array([problem.class_names.index(name) for name in queue["suggested"]]),
    )


def alone(problem: Problem) -> Outcome:
    """Each client audits its own rows. Its model counts by its share of the samples."""
    count = len(problem.given)
    score, flagged, figures = np.zeros(count), np.zeros(count, dtype=bool), []
    for rows in problem.clients:
        probabilities = np.zeros((len(problem.test_y), len(problem.class_names)))
        if len(set(problem.given[rows])) == 1:  # it can learn nothing else, and flag nothing
            probabilities[:, problem.given[rows[0]]] = 1
        else:
            with tempfile.TemporaryDirectory() as scratch:
                keys = {"seed": problem.seed, "report": False, "out": Path(scratch, "run")}
                own = problem.x[rows], problem.given[rows]
                result = fedlabelnoise.audit(own, progress=False, **keys)
                queue = result.queue.astype({"id": int}).sort_values("id")
                predicted = fedlabelnoise.predict(result.folder, problem.test_x)
            score[rows], flagged[rows] = queue["score"], queue["flagged"]
            probabilities[:, list(map(int, predicted.classes))] = predicted.probabilities
        outcome = Outcome.of(problem, probabilities)
        figures.append((outcome.accuracy, outcome.calibration_error))
    means = np.average(figures, axis=0, weights=list(map(len, problem.clients)))
    return Outcome(*means, score, flagged)


def standardised(problem: Problem) -> list[np.ndarray]:
    scaler = StandardScaler().fit(problem.x)
    return [scaler.transform(x) for x in (problem.x, problem.test_x)]


def tf_idf(problem: Problem) -> list[sparse.csr_matrix]:
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    return [
        words.fit_transform(problem.texts.tolist()),
        words.transform(problem.test_texts.tolist()),
    ]


def both(problem: Problem) -> list[sparse.csr_matrix]:
    pairs = zip(tf_idf(problem), (problem.x, problem.test_x), strict=True)
    return [sparse.hstack([words, normalize(x)], "csr") for words, x in pairs]


FEATURES = {"inputs": standardised, "words": tf_idf, "both": both}


class Regression:
    """Logistic regression on all rows, with the penalty of least five-fold loss."""

    def __init__(self, problem: Problem, labels: np.ndarray, features: str = "inputs") -> None:
        self.x, self.test_x = FEATURES[features](problem)
        self.classes = len(problem.class_names)
        folds = list(KFold(FOLDS, shuffle=True, random_state=problem.seed).split(self.x))
        models = [LogisticRegression(warm_start=True, max_iter=1_000) for _ in folds]
        least = np.inf
        for inverse_penalty in INVERSE_PENALTIES if features == "inputs" else OF_UNIT_ROWS:
            held_out = np.zeros((len(labels), self.classes))
            for model, (fit, held) in zip(models, folds, strict=True):
                model.set_params(C=inverse_penalty).fit(self.x[fit], labels[fit])
                held_out[np.ix_(held, model.classes_)] = model.predict_proba(self.x[held])
            if (loss := log_loss(held_out, labels)) > least + 1e-3:  # past the bottom
                break
            if loss < least:
                least, self.inverse_penalty, self.held_out = loss, inverse_penalty, held_out
        self.loss = least

    def tested(self, labels: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Fit to these rows, and give the test probabilities."""
        model = LogisticRegression(C=self.inverse_penalty, max_iter=1_000)
        model.fit(self.x[rows], labels[rows])
        probabilities = np.zeros((self.test_x.shape[0], self.classes))
        probabilities[:, model.classes_] = model.predict_proba(self.test_x)
        return probabilities


@lru_cache(maxsize=1)
def _on_given(problem: Problem) -> Regression:
    return Regression(problem, problem.given)


def regression(problem: Problem) -> Outcome:
    """It flags the labels that it would not have given."""
    tuned = _on_given(problem)
    score = 1 - tuned.held_out[np.arange(len(problem.given)), problem.given]
    flagged = tuned.held_out.argmax(axis=1) != problem.given
    return Outcome.of(problem, tuned.tested(problem.given), score=score, flagged=flagged)


def cleanlab(problem: Problem) -> Outcome:
    """`find_label_issues` on the held-out probabilities, then a fit without the flagged rows.

    A text gets the features with the least held-out loss.
    """
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    others = () if problem.texts is None else ("words", "both")
    candidates = [_on_given(problem), *(Regression(problem, problem.given, f) for f in others)]
    tuned = min(candidates, key=lambda each: each.loss)
    flagged = find_label_issues(problem.given, tuned.held_out, n_jobs=1)
    score = 1 - get_label_quality_scores(problem.given, tuned.held_out)
    return Outcome.of(problem, tuned.tested(problem.given, ~flagged), score=score, flagged=flagged)


def true_labels(problem: Problem) -> Outcome:
    return Outcome.of(problem, Regression(problem, problem.true).tested(problem.true))


def _trained_on(problem: Problem, labels: np.ndarray) -> Outcome:
    return Outcome.of(problem, Regression(problem, labels).tested(labels), suggested=labels)


def majority(problem: Problem) -> Outcome:
    return _trained_on(problem, problem.given)


def dawid_skene(problem: Problem, smoothing: float = 0.1, steps: int = 50) -> Outcome:
    """EM for a matrix an annotator, from the majority vote. It sees no features."""
    answers, classes = problem.answers, len(problem.class_names)
    posterior = np.zeros((len(problem.given), classes))
    np.add.at(posterior, (answers.sample, answers.label), 1)
    posterior /= posterior.sum(axis=1, keepdims=True)
    for _ in range(steps):
        counts = np.full((answers.annotator.max() + 1, classes, classes), smoothing)
        np.add.at(counts, (answers.annotator, answers.label), posterior[answers.sample])
        matrices = counts / counts.sum(axis=1, keepdims=True)  # by annotator, label and class
        logs = np.tile(np.log(posterior.mean(axis=0)), (len(posterior), 1))
        np.add.at(logs, answers.sample, np.log(matrices[answers.annotator, answers.label]))
        posterior = softmax(logs, axis=1)
    return _trained_on(problem, posterior.argmax(axis=1))


def crowdlab(problem: Problem) -> Outcome:
    """cleanlab's consensus of the answers and of a regression on the majority's labels."""
    from cleanlab.multiannotator import get_label_quality_multiannotator

    answers = problem.answers
    table = np.full((len(problem.given), answers.annotator.max() + 1), np.nan)
    table[answers.sample, answers.annotator] = answers.label
    found = get_label_quality_multiannotator(table, _on_given(problem).held_out, verbose=False)
    return _trained_on(problem, found["label_quality"]["consensus_label"].to_numpy(int))


CONTENDERS = {
    "jackknife": audited,
    "jackknife-epsilon-8": partial(audited, dp_epsilon=8),
    "regression": regression,
    "cleanlab": cleanlab,
    "true-labels": true_labels,
    "consensus": partial(audited, method="consensus"),
    "alone": alone,
    "majority": majority,
    "dawid-skene": dawid_skene,
    "crowdlab": crowdlab,
}
