import numpy as np
import pytest
from scipy.stats import norm

from fedlabelnoise import InputError
from fedlabelnoise.clients.privacy import Privacy
from fedlabelnoise.protocol import GLOBAL, Update
from tests.support import lines, products


def protected(privacy, trained, start):
    update = Update(client=0, kept=70, samples=90, loss=0.3, models={GLOBAL: trained}, notes=("x",))
    return privacy.protect(update, start)


@pytest.mark.parametrize(("clip", "expected"), [(1, [1.6, 1.8]), (10, [4, 5])])
def test_the_step_is_clipped_over_all_tensors(clip, expected):
    start = {"a": np.ones(1), "b": np.ones(1), "batches": np.array(2)}
    trained = {"a": np.array([4.0]), "b": np.array([5.0]), "batches": np.array(9)}  # 3, 4, 5
    update = protected(Privacy(clip, 1e-12, 1e-5), trained, start)
    model = update.models[GLOBAL]
    assert [*model["a"], *model["b"]] == pytest.approx(expected)
    assert model["batches"] == 2
    assert (update.kept, update.samples, update.loss, update.notes) == (1, 0, None, ())


def test_the_noise_has_its_deviation_and_never_repeats():
    zero = {"a": np.zeros(100_000)}
    one, other = (protected(Privacy(0.5, 4, 1e-5), zero, zero).models[GLOBAL]["a"] for _ in "12")
    assert one.std() == pytest.approx(2, rel=0.02)
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.03


@pytest.mark.parametrize(("noise", "releases"), [(2, 1), (10, 30)])
def test_epsilon_meets_the_analytic_gaussian_mechanism(noise, releases):
    # Balle and Wang, ICML 2018, Theorem 8, for a sensitivity of twice the clip.
    epsilon, mu = Privacy(1, noise, 1e-5).epsilon(releases), 2 * np.sqrt(releases) / noise
    delta = norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert delta == pytest.approx(1e-5, rel=1e-3)


@pytest.mark.parametrize("method", ["fedknn", "gossip-avg"])
def test_a_private_run_withholds_counts_and_reports_epsilon(run, method):
    one, other = (run(method=method, dp_noise=0.01) for _ in "12")
    assert one.summary["epsilon"] == Privacy(1, 0.01, 1e-5).epsilon(3)
    assert {(line["kept"], line["loss"]) for line in lines(one.folder)} == {(None, None)}
    assert products(one.folder) != products(other.folder)


@pytest.mark.usefixtures("plug_ins")
@pytest.mark.parametrize("method", ["counter", "pens-select"])
def test_a_method_that_would_leak_past_the_noise_is_refused(run, method):
    with pytest.raises(InputError, match="dp-noise cannot cover"):
        run(method=method, dp_noise=1)
