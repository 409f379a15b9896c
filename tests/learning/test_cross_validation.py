import tracemalloc
import warnings
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from benchmarks._solvable import arviz_loo, regression_draws
from exact import assert_within, reference
from scipy import special, stats

import bayestherm as bt
from bayestherm import learning
from bayestherm.learning import cross_validation, pairs
from bayestherm.likelihoods import GaussianNoise
from bayestherm.run.replicates import Bootstrap

ONE = reference("learning")["one_data_set"]
X = np.array(ONE["x"])


def fit(model, seed=1, **options):
    return bt.sample(model, seed=seed, T=1, lam=1, **options)


def by_definition(log_z, count):
    """F, U, S and C from ln Z of every subset, where log_z takes the indices that are kept."""
    index = np.arange(count)
    L0, L1, L2 = (np.mean([log_z(np.delete(index, list(out))) for out in combinations(index, k)]) for k in range(3))
    return -L0 / count, L1 - L0, count * (L1 - L0) + L0, (count - 1) ** 2 * (L0 - 2 * L1 + L2)


def check(result, exact, most=(0.01, 0.01, 0.05, 0.08)):
    found = (result.free_energy, result.energy, result.entropy, result.capacity)
    for estimate, truth, error in zip(found, exact, most, strict=True):
        assert_within(estimate, truth, error)


def marginal(y, covariance):
    """F, U, S and C of data that are N(0, covariance) once the parameters are integrated out."""
    P = np.linalg.inv(covariance)
    g, p, n = P @ y, np.diag(P), len(y)
    singles = (np.log(p / 2 / np.pi) - g**2 / p) / 2
    i, j = np.triu_indices(n, 1)
    det = p[i] * p[j] - P[i, j] ** 2
    both = np.log(det / 4 / np.pi**2) / 2 - (p[j] * g[i] ** 2 + p[i] * g[j] ** 2 - 2 * P[i, j] * g[i] * g[j]) / det / 2
    log_z = (np.linalg.slogdet(P / 2 / np.pi)[1] - y @ g) / 2
    return -log_z / n, -singles.mean(), log_z - singles.sum(), (n - 1) ** 2 * np.mean(singles[i] + singles[j] - both)


def line(count, covariance=1.0, outlier=0.0, **options):
    """A straight line under N(0, 3²) priors, with its exact results."""
    design = np.c_[np.ones(count), np.linspace(-1, 1, count)]
    noise = covariance if np.ndim(covariance) else covariance * np.eye(count)
    y = design @ [1, 2] + np.linalg.cholesky(noise) @ np.random.default_rng(count).normal(size=count)
    y[-1] += outlier
    likelihood = GaussianNoise(y, covariance, lambda theta: theta @ design.T, vectorized=True, **options)
    model = bt.Model(likelihood, {"a": stats.norm(0, 3), "b": stats.norm(0, 3)})
    return model, marginal(y, noise + 9 * design @ design.T)


def test_improper_prior_gives_the_exact_values_and_marks_the_convention():
    exact = ONE["exponential_prior_one_over_rate"]
    result = learning.analyse(fit(learning.Exponential().family().model(X)))
    check(result, [exact[key] for key in ("F", "U", "S", "C_leave_two_out")])
    assert "arbitrary constant" in str(result)


def test_influence_is_the_divergence_from_the_posterior_without_the_datum():
    result = learning.leave_one_out(fit(learning.NormalMean().family().model(X)))
    n, shift = len(X), (X - X.mean()) / (len(X) - 1)
    assert_within(result.influence, (np.log(n / (n - 1)) - 1 / n + (n - 1) * shift**2) / 2, 0.01)
    assert set(result.most_influential(2)) == {3, 4}


def test_data_that_bound_the_support_are_refitted():
    closed = learning.Uniform()
    result = learning.analyse(fit(closed.family().model(X)))
    check(result, by_definition(lambda keep: closed.log_z(X[keep]).value, len(X)))
    assert (3,) in result.refitted and (3, 7) in result.refitted


def test_a_wall_is_found_in_a_run_that_holds_no_impossible_point():
    run = fit(learning.Uniform().family().model(X))
    keep = run.log_l > -np.inf
    columns = {key: getattr(run, key)[keep] for key in ("theta", "log_l", "log_prior", "log_weight", "truncated")}
    chain = replace(run, **columns, replicates=run.replicates.subset(keep), normalised=False, resume={})
    result = learning.leave_one_out(chain)
    exact = learning.Uniform().log_z(X).value - learning.Uniform().log_z(np.delete(X, 3)).value
    assert_within(result.log_predictive[3], exact, 0.03)


def test_an_outlier_agrees_with_exact_refits():
    model, exact = line(20, outlier=25)
    result = learning.analyse(fit(model))
    assert (19,) in result.refitted and result.most_influential(1) == [19]
    check(result, exact, most=(0.01, 0.01, 0.2, 0.8))


def test_too_many_refits_give_nan_and_one_warning():
    with pytest.warns(bt.ReliabilityWarning, match="max_refits") as caught:
        result = learning.analyse(fit(line(20, outlier=25)[0]), max_refits=0)
    assert len(caught) == 1 and np.isnan([result.energy.value, result.entropy.value, result.capacity.value]).all()
    assert np.isfinite(result.free_energy.value) and np.isfinite(result.log_predictive.value[:3]).all()


def test_an_improper_posterior_of_fewer_data_is_refused():
    run = fit(learning.Exponential().family().model([1.0, 2.0]))
    with pytest.warns(bt.ReliabilityWarning, match="improper"):
        assert np.isnan(learning.analyse(run).capacity.value)


def test_four_correlated_points():
    y, covariance = np.array([1, -0.5, 2, 0.5]), (np.eye(4) + 1) / 2
    likelihood = GaussianNoise(y, covariance, lambda mu: np.repeat(mu, 4, 1), vectorized=True)
    run = fit(bt.Model(likelihood, {"mu": stats.norm(0, 2)}))
    result = learning.analyse(run)
    assert_within(result.log_predictive, [-0.808247, -2.710032, -2.843961, -0.781461], 0.01)
    check(result, by_definition(lambda k: stats.multivariate_normal(cov=covariance[k][:, k] + 4).logpdf(y[k]), 4))
    # Conditionals alone, from a user's own function, give U but say nothing of pairs.
    own = bt.Model(lambda mu: likelihood(mu), run.model.priors, True, pointwise=lambda mu: likelihood.pointwise(mu))
    with pytest.warns(bt.ReliabilityWarning, match="do not add up"):
        plain = learning.analyse(run, own)
    assert np.isnan(plain.capacity.value) and plain.energy.value == pytest.approx(result.energy.value)


@pytest.mark.parametrize(("kind", "normalised"), [("independent", False), ("neighbours", False), ("common", True)])
def test_noise_of_any_correlation_with_or_without_its_constant(kind, normalised):
    gap = np.abs(np.arange(80) - np.arange(80)[:, None])
    covariance = {"independent": 0.3, "neighbours": 0.7**gap, "common": np.eye(80) + 0.2}[kind]
    model, exact = line(80, covariance, normalised=normalised)
    check(learning.analyse(fit(model)), exact, most=(0.01, 0.01, 0.05, 0.15))


def test_a_sum_of_correlated_and_independent_data():
    y, covariance = np.random.default_rng(0).normal(size=12), (np.eye(6) + 1) / 2
    parts = [
        GaussianNoise(data, noise, lambda mu: np.repeat(mu, 6, 1), vectorized=True, normalised=False, parameters=["mu"])
        for data, noise in ((y[:6], 1.0), (y[6:], covariance))
    ]
    whole = np.eye(12)
    whole[6:, 6:] = covariance
    check(learning.analyse(fit(bt.Model(sum(parts), {"mu": stats.norm(0, 2)}))), marginal(y, whole + 4))


def test_an_offset_that_is_integrated_out_couples_the_data():
    x, y = np.linspace(0, 1, 30), np.random.default_rng(0).normal(size=30)
    likelihood = GaussianNoise(y, 1.0, lambda slope: slope * x, vectorized=True, offset=True, normalised=False)
    result = learning.analyse(fit(bt.Model(likelihood, {"slope": stats.norm(0, 3)})))
    F, U, _, C = marginal(y, np.eye(30) + 9 * np.outer(x, x) + 1e6)
    F -= np.log(2e6 * np.pi) / 60  # the offset's prior has a density of 1
    check(result, (F, U, 30 * (U - F), C))


def test_sampled_pairs_agree_with_all_pairs(monkeypatch):
    model, exact = line(700)
    run = bt.sample(model, seed=1, T=1, lam=(0.4, 1))
    sampled = learning.analyse(run, precision=None)
    check(sampled, exact, most=(0.01, 0.01, 0.05, 0.15))
    monkeypatch.setattr(pairs, "ALL_PAIRS", 1000)
    assert_within(sampled.capacity - learning.analyse(run, precision=None).capacity, 0, 0.01)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_errors_are_calibrated(bootstrap):
    results, rng = [], np.random.default_rng(0)
    for seed in range(40):
        run = regression_draws(60, 2000, seed)
        if bootstrap:
            run = replace(run, replicates=Bootstrap((rng.poisson(size=(2000, 32)) - 1).astype(np.float32)))
        results.append(learning.analyse(run, precision=None))
    design = np.c_[np.ones(60), np.linspace(-1, 1, 60)]
    _, energy, _, capacity = marginal(run.model.log_likelihood.data, np.eye(60) + 1e4 * design @ design.T)
    for name, truth in (("energy", energy), ("capacity", capacity)):
        # The capacity is a fourth moment, so a low value comes with a low error. Compare mean squares, not pulls.
        gaps, errors = np.transpose([(getattr(r, name).value - truth, getattr(r, name).error) for r in results])
        assert 0.72 < np.linalg.norm(gaps) / np.linalg.norm(errors) < 1.29


def test_a_thinned_run_keeps_its_precision_and_honest_errors(monkeypatch):
    monkeypatch.setattr(cross_validation, "CHEAP_TERMS", 0)
    monkeypatch.setattr(cross_validation, "FINER", ())
    runs = [regression_draws(60, 16_000, seed) for seed in range(30)]
    thinned, whole = [learning.analyse(run) for run in runs], learning.analyse(runs[0], precision=None)
    design = np.c_[np.ones(60), np.linspace(-1, 1, 60)]
    _, energy, _, capacity = marginal(runs[0].model.log_likelihood.data, np.eye(60) + 1e4 * design @ design.T)
    for name, truth in (("energy", energy), ("capacity", capacity)):
        gaps, errors = np.transpose([(getattr(r, name).value - truth, getattr(r, name).error) for r in thinned])
        assert 0.7 < np.linalg.norm(gaps) / np.linalg.norm(errors) < 1.35
        assert errors[0] != getattr(whole, name).error and errors[0] < 1.5 * getattr(whole, name).error


def test_a_short_chain_is_refined_and_gains_an_evidence():
    chain = regression_draws(60, 1000)
    rough, fine = learning.analyse(chain, precision=None), learning.analyse(chain)
    assert np.isnan(rough.entropy.value) and rough.capacity.error > 0.1 and np.isfinite(fine.entropy.value)
    assert_within(fine.capacity, rough.capacity.value, 0.025, rough.capacity.error)


def test_leave_one_out_agrees_with_arviz():
    with warnings.catch_warnings(action="ignore"):
        arviz = pytest.importorskip("arviz")
    run = regression_draws(50, 4000)
    ours, theirs = learning.leave_one_out(run), arviz_loo(arviz, run)
    assert_within(ours.log_predictive, theirs, 0.02)
    assert_within(-50 * ours.energy, theirs.sum(), 0.05)


def test_ten_thousand_data_need_little_memory():
    run = regression_draws(10_000, 2000)
    tracemalloc.start()
    result = learning.analyse(run, precision=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_within(result.capacity, 1, 0.25)
    assert peak < 100e6  # all the terms would take 160 MB, and all the pairs 800


def test_a_discrete_prior_with_a_plain_likelihood():
    counts, sizes = np.array([3, 7, 4, 6, 5, 2]), np.arange(1, 40)

    def terms(theta):
        return np.where(counts <= theta[0], -np.log(theta[0]), -np.inf)  # serial numbers from 1 to n

    table = np.array([terms([n]) for n in sizes])
    model = bt.Model(lambda theta: terms(theta).sum(), {"n": stats.randint(1, 40)}, pointwise=terms)
    exact = by_definition(lambda keep: special.logsumexp(table[:, keep].sum(1)) - np.log(39), 6)
    check(learning.analyse(fit(model)), exact)


def test_a_lattice_under_an_improper_prior():
    closed = learning.DiscreteMean(spacing=0.7)
    run = fit(closed.family().model(X))
    check(learning.analyse(run), by_definition(lambda keep: closed.log_z(X[keep]).value, len(X)))
    with pytest.warns(bt.ReliabilityWarning, match="improper prior is no ensemble"):
        assert np.isnan(run.at().kl.value)
    with pytest.raises(ValueError, match="improper"):
        bt.sample(run.model, lam=(0, 1))
    with pytest.raises(ValueError, match="improper"):
        bt.compare.log_bayes(run, run)


def test_union21():
    exact = reference("union21")["learning"]
    priors = {"omega_m": stats.uniform(0, 1), "w0": stats.uniform(-3, 3)}
    result = learning.analyse(bt.sample(bt.Model(bt.likelihoods.union21(normalised=False), priors), seed=1))
    keys = ("free_energy", "loo_energy", "gibbs_entropy", "capacity")
    check(result, [exact[key] for key in keys], most=(1e-4, 1e-4, 0.03, 0.03))
    assert abs(result.energy.value - exact["loo_energy"]) < 4 * result.energy.error + 1e-6


def test_a_loaded_run_needs_a_model_with_sound_terms(tmp_path):
    model = learning.Exponential().family().model(X)
    run = fit(model)
    run.save(tmp_path / "run.h5")
    loaded = bt.load(tmp_path / "run.h5")
    assert learning.analyse(loaded, model).capacity.value == learning.analyse(run).capacity.value
    with pytest.raises(ValueError, match="model="):
        learning.analyse(loaded)
    with pytest.raises(ValueError, match="pointwise=f"):
        learning.analyse(loaded, bt.Model(model.log_likelihood, model.priors, True))
    with pytest.raises(ValueError, match="returned nan at rate"):
        learning.analyse(loaded, bt.Model(model.log_likelihood, model.priors, True, pointwise=lambda k: k * X * np.nan))
