import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from fedlabelnoise.evaluation.intervals import Estimate, deviations, wilson
from fedlabelnoise.evaluation.probabilities import class_auc


@given(st.integers(0, 30), st.integers(1, 8))
def test_wilsons_interval_equals_scipys(count, comparisons):
    theirs = binomtest(count, 30).proportion_ci(1 - 0.05 / comparisons, "wilson")
    assert wilson(count, 30, comparisons) == pytest.approx(theirs, abs=1e-12)


def test_a_paired_difference_by_pencil():
    # Of 10 samples the first alone gets 3 right, and the second alone 1.
    first, second = np.array([[1, 1, 1, 0, 1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1, 0, 0, 0, 0]], bool)
    gain = Estimate.of_share(first) - Estimate.of_share(second)
    margin = deviations() * np.sqrt(3 + 1 - (3 - 1) ** 2 / 10 + 1) / 10
    assert gain.interval == pytest.approx((0.2 - margin, 0.2 + margin))


def test_pooling_disjoint_rows_gives_the_overall_share_and_shared_rows_gain_no_certainty():
    hits, rows = np.arange(12) % 3 == 0, np.arange(12)
    whole = Estimate.of_share(hits)
    parts = [(Estimate.of_share(hits[own]), own) for own in (rows[:3], rows[3:])]
    assert Estimate.pooled(parts).interval == pytest.approx(whole.interval)
    assert Estimate.pooled([(whole, rows)] * 5).interval == pytest.approx(whole.interval)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_aucs_standard_error_matches_its_spread_over_test_sets(classes):
    rng, labels = np.random.default_rng(0), np.arange(120) % classes
    scores = np.eye(classes)[labels] + rng.normal(size=(300, 120, classes))
    found = [Estimate.of_auc(each, labels) for each in scores]
    assert found[0].value == pytest.approx(class_auc(scores[0], labels))
    claimed = np.mean([np.linalg.norm(each.influence) for each in found])
    assert claimed == pytest.approx(np.std([each.value for each in found]), rel=0.1)
