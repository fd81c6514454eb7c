import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from fedlabelnoise.core.target import log_loss
from fedlabelnoise.evaluation.probabilities import (
    Reliability,
    auc,
    calibration_error,
    class_auc,
    tell_of_noise,
)

SEEDS = st.integers(0, 2**32)


def predictions(seed, classes):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(classes), 60), rng.permutation(60) % classes


@pytest.mark.long
@given(SEEDS)
def test_auc_with_ties_equals_scikit_learn(seed):
    scores = np.random.default_rng(seed).integers(0, 5, 40) / 4
    positive = np.arange(40) < 9
    assert auc(scores, positive) == pytest.approx(metrics.roc_auc_score(positive, scores))


@pytest.mark.long
@given(SEEDS, st.integers(2, 4))
def test_a_models_auc_and_log_loss_equal_scikit_learn(seed, classes):
    probs, labels = predictions(seed, classes)
    scores = probs[:, 1] if classes == 2 else probs
    theirs = metrics.roc_auc_score(labels, scores, multi_class="ovr")
    assert class_auc(probs, labels) == pytest.approx(theirs)
    assert log_loss(probs, labels) == pytest.approx(metrics.log_loss(labels, probs))


@given(SEEDS)
def test_the_bins_equal_scikit_learns_calibration_curve(seed):
    probs, labels = predictions(seed, 3)
    right = probs.argmax(axis=1) == labels
    accuracy, confidence = calibration_curve(right, probs.max(axis=1), n_bins=10)
    bins = Reliability.of(probs, labels)
    assert (bins.accuracy, bins.confidence) == (pytest.approx(accuracy), pytest.approx(confidence))


def test_calibration_error_by_pencil():
    # Three at 0.75, of which two are right; one at 1, which is wrong.
    probs = np.array([[0.75, 0.25], [0.25, 0.75], [0.75, 0.25], [1, 0]])
    error = calibration_error(probs, np.array([0, 1, 1, 1]))
    assert error == pytest.approx(3 / 4 * (0.75 - 2 / 3) + 1 / 4 * 1)


def test_absent_classes_are_left_out_and_a_certain_mistake_stays_finite():
    probs = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0]], np.float32)
    assert class_auc(probs, np.array([0, 1, 1])) == 0.75
    assert class_auc(probs, np.array([1, 1, 1])) is None
    assert auc(probs[:0, 0], np.zeros(0, bool)) is None
    assert log_loss(probs, np.array([0, 1, 1])) == pytest.approx(52 * np.log(2) / 3)


def test_wrong_labels_are_told_from_a_model_that_is_too_sure():
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 5, 2000)

    def drawn(logits):
        return (rng.logistic(size=2000) < logits).astype(int)

    probs = 1 / (1 + np.exp(np.outer(logits, [1, -1])))
    assert not tell_of_noise(probs, drawn(logits / 4))
    assert tell_of_noise(probs, drawn(logits) ^ (rng.random(2000) < 0.15))
