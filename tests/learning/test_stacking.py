import pickle
import warnings

import numpy as np
import pytest
from benchmarks._solvable import arviz_data, arviz_pointwise, regression_draws
from exact import assert_within
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayestherm as bt
from bayestherm import learning
from bayestherm.learning.stacking import stacking_weights


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("arviz")


def test_the_scores_of_a_normal_mean():
    y = np.random.default_rng(0).normal(size=25)
    result = learning.leave_one_out(bt.sample(learning.NormalMean().family().model(y), seed=1, lam=(0.5, 1)))
    left_out = stats.norm.logpdf(y, (y.sum() - y) / 24, np.sqrt(1 + 1 / 24))
    assert_within(result.elpd, left_out.sum(), 0.03)
    assert_within(result.p_loo, np.sum(stats.norm.logpdf(y, y.mean(), np.sqrt(1 + 1 / 25)) - left_out), 0.03)
    assert result.elpd_se == pytest.approx(5 * left_out.std(), rel=0.01)
    assert str(result) == str(pickle.loads(pickle.dumps(result))) and "p_loo" in str(result)


def test_the_scores_agree_with_arviz(arviz):
    run = regression_draws(8, 4000)
    ours, theirs = learning.leave_one_out(run), arviz.loo(arviz_data(arviz, run), pointwise=True, reff=1.0)
    assert_within(ours.elpd, arviz_pointwise(theirs).sum(), 0.1)
    assert_within(ours.p_loo, theirs.p_loo if hasattr(theirs, "p_loo") else theirs.p, 0.1)
    assert ours.elpd_se == pytest.approx(theirs.se, rel=0.03)
    assert np.ptp(ours.pareto_k) > 0.2 and ours.pareto_k == pytest.approx(theirs.pareto_k.values, abs=0.01)


def test_the_comparison_agrees_with_arviz(arviz):
    runs = {str(powers): regression_draws(60, 4000, seed, powers) for seed, powers in enumerate([(0, 1), (0, 3), (0,)])}
    ours = learning.compare(runs)
    theirs = arviz.compare({name: arviz_data(arviz, run) for name, run in runs.items()})
    assert list(ours.loo) == list(theirs.index) and "stacking weight" in str(ours)
    assert 0.03 < ours.weight["(0, 3)"].value < 0.97
    for name in runs:
        assert abs(ours.weight[name].value - theirs.weight[name]) < 0.01
        assert abs(ours.difference[name].value) == pytest.approx(abs(theirs.elpd_diff[name]), abs=0.1)
        assert ours.difference_se[name] == pytest.approx(theirs.dse[name], abs=0.1)


def test_the_errors_of_a_comparison_are_calibrated():
    results = [
        learning.compare({"a": regression_draws(60, 1000, seed), "b": regression_draws(60, 1000, 99 + seed, (0, 3))})
        for seed in range(30)
    ]
    for found in [r.weight["a"] for r in results], [r.difference["b"] for r in results]:
        assert 0.7 < np.std([x.value for x in found], ddof=1) / np.mean([x.error for x in found]) < 1.35


@given(st.lists(st.integers(0, 30), min_size=2, max_size=5).filter(any))
def test_models_that_each_explain_their_own_data_get_those_shares(counts):
    owner = np.repeat(np.arange(len(counts)), counts)
    log_predictive = np.where(owner == np.arange(len(counts))[:, None], -3.0, -np.inf)
    assert stacking_weights(log_predictive) == pytest.approx(np.divide(counts, len(owner)), abs=1e-5)


def test_a_far_outlier_has_an_elpd_but_no_p_loo():
    y = np.r_[np.random.default_rng(0).normal(size=9), 30]
    result = learning.leave_one_out(bt.sample(learning.NormalMean().family().model(y), seed=1, lam=1))
    assert_within(result.elpd, stats.norm.logpdf(y, (y.sum() - y) / 9, np.sqrt(10 / 9)).sum(), 0.3)
    with pytest.warns(bt.ReliabilityWarning, match="p_loo is NaN: datum 9"):
        assert np.isnan(result.p_loo.value)


def test_a_refit_keeps_the_constraint():
    y = np.array([0.2, -0.1, 0.3, 25.0])
    likelihood = bt.likelihoods.GaussianNoise(y, 1.0, lambda mu: np.repeat(mu, 4, 1), vectorized=True)
    cut = bt.Model(likelihood, {"mu": stats.uniform(-10, 20)}, constraint=lambda mu: mu[:, 0] > 0)
    result = learning.leave_one_out(bt.sample(cut, seed=1, lam=1))
    mu = np.linspace(0, 10, 20_001)
    terms = stats.norm.pdf(y, mu[:, None])
    assert (3,) in result.refitted
    assert_within(result.log_predictive[3], np.log(terms.prod(1).sum() / terms[:, :3].prod(1).sum()), 0.03)


def test_other_data_are_refused():
    with pytest.raises(ValueError, match="same data"):
        learning.compare({"a": regression_draws(30, 1000), "b": regression_draws(31, 1000)})
    with pytest.raises(ValueError, match="at least two"):
        learning.compare({"a": regression_draws(30, 1000)})
