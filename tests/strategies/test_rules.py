import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import trim_mean

from fedlabelnoise.strategies.rules import (
    FedAdam,
    FedAvg,
    TrimmedMean,
    WithMomentum,
    average,
    streamed_average,
)


def models(*values):
    return [{"w": np.array(value, np.float32)} for value in values]


def test_fedavg_weights_by_clean_count():
    result, _ = FedAvg()({}, models([0, 4], [8, 0]), [1, 3], {})
    assert result["w"].tolist() == [6, 1]


def test_both_averages_equal_numpys_across_blocks_and_keep_types():
    values = np.random.default_rng(0).normal(size=(3, 300, 250)).astype(np.float32)
    three = [{"w": w, "count": np.array(n)} for w, n in zip(values, (0, 4, 5), strict=True)]
    expected = np.average(values, axis=0, weights=[1.0, 1.0, 2.0]).astype(np.float32)
    for mean in (average(three, [1, 1, 2]), streamed_average(iter(three), [1, 1, 2])):
        np.testing.assert_array_equal(mean["w"], expected, strict=True)
        np.testing.assert_array_equal(mean["count"], np.array(4), strict=True)  # 3.5, rounded


@given(st.integers(1, 12), st.floats(0, 0.49), st.integers(0, 2**32))
def test_trimmed_mean_and_median_equal_scipy_and_numpy(count, fraction, seed):
    values = np.random.default_rng(seed).normal(size=(count, 5)).astype(np.float32)
    arguments = models(values[0])[0], models(*values), range(1, count + 1), {}
    trimmed, median = (TrimmedMean(cut)(*arguments)[0]["w"] for cut in (fraction, 0.5))
    assert trimmed == pytest.approx(trim_mean(values, fraction), abs=1e-6)
    assert median == pytest.approx(np.median(values, axis=0), abs=1e-6)


def test_fedadam_by_pencil():
    rule = FedAdam(lr=0.5, beta1=0.5, beta2=0.75, tau=1)
    first, state = rule(models([0])[0], models([2]), [1], {})  # d = 2, m = 1, v = 1
    second, _ = rule(first, models([-0.75]), [1], state)  # d = -1, m = 0, v = 1
    third, _ = rule(first, models([1.25]), [1], state)  # d = 1, m = 1, v = 1
    assert [first["w"].item(), second["w"].item(), third["w"].item()] == [0.25, 0.25, 0.5]


@pytest.mark.parametrize(
    "rule", [FedAvg(), TrimmedMean(0.2), TrimmedMean(0.5), FedAdam(0.1, {"mean", "count"})]
)
def test_batch_norms_statistics_are_averaged_and_its_counter_stays_an_integer(rule):
    """flower#611, PFLlib#260"""
    one = {"mean": np.array([0, 2], np.float32), "count": np.array(3)}
    other = {"mean": np.array([4, 4], np.float32), "count": np.array(5)}
    result, _ = rule(one, [one, other], [1, 1], {})
    assert (result["mean"].tolist(), result["mean"].dtype) == ([2, 3], np.float32)
    assert (result["count"], result["count"].shape, result["count"].dtype) == (4, (), np.int64)
    assert isinstance(result["count"], np.ndarray)


def test_server_momentum_by_pencil():
    rule = WithMomentum(FedAvg(), 0.5, buffers={"mean"})
    start, two, three = ({"w": np.array([v]), "mean": np.array([v])} for v in (0.0, 2.0, 3.0))
    first, state = rule(start, [two], [1], {})  # d = 2, v = 2
    second, _ = rule(first, [three], [1], state)  # d = 1, v = 2
    assert [first["w"].item(), second["w"].item(), second["mean"].item()] == [2, 4, 3]
