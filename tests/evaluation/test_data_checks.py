"""Copies, outliers, shifts, the ridge yardstick and importances, on data with planted faults."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as TheirRidge
from sklearn.neighbors import NearestNeighbors

from fedlabelnoise.auditing.ridge import PENALTIES
from fedlabelnoise.core.samples import Samples, Task
from fedlabelnoise.core.schema import Column, Schema
from fedlabelnoise.core.target import Classes
from fedlabelnoise.evaluation import importance, outliers, together
from fedlabelnoise.evaluation.copies import fingerprints
from fedlabelnoise.evaluation.outliers import Outliers
from fedlabelnoise.evaluation.points import MAX_WIDTH, Points
from fedlabelnoise.evaluation.shifts import Moments, Shift
from fedlabelnoise.evaluation.together import Share, Trial, pooled, yardstick

SEEDS = st.integers(0, 2**32)


def points(x):
    columns = {f"x{index}": Column(type="number") for index in range(x.shape[1])}
    schema = Schema(classes=("a", "b"), columns=columns)
    return Points(x.astype(np.float32), Task(x.shape[1:], schema.classes, 1, 0, 1, schema))


@given(SEEDS)
def test_rows_share_a_fingerprint_exactly_when_their_inputs_are_equal(seed):
    rng = np.random.default_rng(seed)
    table = points(rng.integers(-1, 2, (200, 4)) * rng.choice([-1.0, 1.0], (200, 4)))  # also -0
    found = fingerprints(Samples(table.x, np.zeros(200), checks=np.arange(200)), table.task)
    equal = (table.x[:, None] == table.x[None]).all(axis=2)
    assert (equal == (found[:, None] == found)).all()


def test_features_of_images_and_texts_go_by_their_checks():
    table = points(np.zeros((3, 2)))
    task = replace(table.task, schema=Schema(classes=("a", "b")))
    assert fingerprints(Samples(table.x, np.zeros(3), checks=np.arange(3)), task).tolist() == [
        0,
        1,
        2,
    ]


def outliers_of(x):
    return Outliers.of(points(x), np.arange(len(x)), np.random.default_rng(0))


@pytest.mark.parametrize("shape", [(30, 2), (100, 3), (300, 1), (1200, 6), (500, 40)])
def test_normal_draws_hardly_ever_have_an_outlier(shape):
    draws = (np.random.default_rng(seed).normal(size=shape) for seed in range(10))
    assert sum(outliers_of(x).count > 0 for x in draws) <= 1


def test_outliers_are_ranked_as_by_scikit_learns_neighbours():
    x = np.random.default_rng(0).normal(size=(300, 6))
    x[17, 2] = 9
    found = outliers_of(x)
    distances, neighbours = NearestNeighbors(n_neighbors=5).fit(x).kneighbors()
    assert found.rows[:20].tolist() == np.argsort(-distances[:, -1])[:20].tolist()
    assert set(found.neighbours[0]) == set(neighbours[17])
    assert (found.count, found.rows[0]) == (1, 17)


def test_screening_keeps_the_outliers_and_spares_a_small_cluster(monkeypatch):
    monkeypatch.setattr(outliers, "CANDIDATES", 800)
    x = np.random.default_rng(0).normal(size=(3000, 6))
    x[:30, 0] += 20
    x[[100, 2000], [1, 2]] = 10
    found = outliers_of(x)
    assert set(found.rows[: found.count]) == {100, 2000}


def test_a_table_of_few_distinct_rows_has_no_outlier_for_a_rare_mix():
    x = np.random.default_rng(0).integers(0, 2, (400, 8))
    assert outliers_of(x).count == 0


def test_folding_wide_inputs_keeps_their_distances():
    x = np.random.default_rng(0).random((4, 5 * MAX_WIDTH + 7))
    folded = points(x).vectors(np.arange(4))
    assert folded.shape == (4, MAX_WIDTH)
    before, after = (np.linalg.norm(each[1:] - each[0], axis=1) for each in (x, folded))
    assert after == pytest.approx(before, rel=0.1)


def test_a_shift_names_the_moved_input_and_not_those_of_chance():
    x = np.random.default_rng(0).normal(size=(1000, 500))

    def shift():
        own = Moments.of([x[:10], x[10:20]])
        return Shift(own, Moments.of([x]) - own, Moments.of([x[20:]]))

    assert (shift().large(slice(None), 50), shift().on_average(slice(None))) == ([], None)
    x[:20, 300] += 2
    assert shift().large(slice(200, 400), 50) == [300]
    x[:20] += 0.5
    assert shift().on_average(slice(None)) == pytest.approx(0.5, abs=0.05)


@pytest.mark.long
@pytest.mark.parametrize("shape", [(50, 6), (12, 30)], ids=["tall", "wide"])
@given(seed=SEEDS)
def test_ridge_equals_scikit_learns_at_the_penalty_that_brute_force_chooses(shape, seed):
    labels = np.arange(shape[0]) % 3
    x = np.random.default_rng(seed).normal(size=shape) + labels[:, None] * 0.5
    ours, targets, centred = yardstick(x, labels, 4), np.eye(4)[labels], x - x.mean(axis=0)

    def error(penalty):
        inverse = np.linalg.inv(centred.T @ centred + penalty * np.eye(shape[1]))
        hat = centred @ inverse @ centred.T + 1 / len(x)
        return np.square(targets - hat @ targets).sum() / (len(x) - hat.trace()) ** 2

    best = min(PENALTIES * np.square(centred).sum() / len(x), key=error)
    assert ours(x) == pytest.approx(TheirRidge(best).fit(x, targets).predict(x), abs=1e-4)


def test_ridge_on_one_sample_answers_its_class():
    assert yardstick(np.ones((1, 3)), np.array([2]), 3)(np.zeros((1, 3))).argmax() == 2


def gain_of(x, labels, clients):
    """Each client trains on its part of the first half, and is tested on its part of the second."""
    rows, half = np.arange(len(x)), len(x) // 2
    own = [rows[client::clients] for client in range(clients)]
    shares = {c: Share(r[r < half], r[r >= half]) for c, r in enumerate(own)}
    trial = Trial(points(x), labels, points(x), labels, np.random.default_rng(0))
    found = [each for _, each in trial.compare(shares)]
    return pooled([(each.accuracy, each.rows.test) for each in found]).gain, found


def test_small_like_clients_gain_and_opposed_clients_lose():
    x = np.random.default_rng(0).normal(size=(800, 20))
    labels = (x.sum(axis=1) > 0).astype(int)
    assert gain_of(x, labels, 20)[0].interval[0] > 0.1
    assert gain_of(x, labels ^ np.arange(800) % 2, 2)[0].interval[1] < -0.2


def test_a_client_with_all_the_rows_gains_exactly_nothing_even_when_they_are_thinned(monkeypatch):
    monkeypatch.setattr(together, "_FITTED_VALUES", 20 * 50)
    x = np.random.default_rng(0).normal(size=(800, 20))
    gain, (found,) = gain_of(x, (x.sum(axis=1) > 0).astype(int), 1)
    assert (gain.value, found.auc.gain.value, len(found.rows.train)) == (0, 0, 50)


def test_only_the_column_that_a_model_reads_matters_even_among_too_many(monkeypatch):
    monkeypatch.setattr(importance, "COLUMNS", 2)
    x = np.random.default_rng(0).normal(size=(200, 5))

    def probs_of(x):
        return np.where((x[:, 4:] > 0) == [False, True], 0.9, 0.1)

    columns = {"a": slice(0, 2), "b": slice(2, 3), "c": slice(3, 5)}
    labels, rng = probs_of(x).argmax(axis=1), np.random.default_rng(0)
    first, second = importance.importances(
        probs_of, x, labels, Classes(("no", "yes")), columns, rng
    )
    assert (first.column, first.changed) == ("c", pytest.approx(0.5, abs=0.03))
    assert first.loss == pytest.approx(first.changed * np.log(9))
    assert (second.loss, second.changed) == (pytest.approx(0), 0)
