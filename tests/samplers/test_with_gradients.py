"""The default engine on models with gradients and many parameters."""

import numpy as np
import pytest
from exact import assert_within
from scipy import integrate, special, stats

import bayestherm as bt


def model_of(both, priors):
    return bt.Model(lambda x: both(x)[0], priors, vectorized=True, value_and_grad=both)


def normals(dim, error=1.0):
    """Widths from 0.001 to 1 under a unit prior, and ln Z(T)."""
    width, centre = np.geomspace(1e-3, 1, dim), np.sin(np.arange(dim))

    def both(x):
        return -0.5 * (((x - centre) / width) ** 2).sum(1), error * (centre - x) / width**2

    def log_z(T):
        peak = -0.5 * centre**2 / (1 + width**2) - np.log(2 * np.pi) / 2
        return peak.sum() / T + np.log(2 * np.pi * T / (1 + width**-2)).sum() / 2

    return model_of(both, {"x": bt.Vector(stats.norm(), dim)}), log_z


def test_three_hundred_normals_across_a_range_of_temperature():
    model, log_z = normals(300)
    run = bt.sample(model, seed=1, precision=0.03, T=(0.7, 1.4))
    state = run.at(T=[0.7, 1, 1.4])
    assert_within(state.log_z, [log_z(T) for T in state.T], 0.09)
    assert_within(state.n_eff, 300, 25)
    assert_within(bt.extend(run, T=(0.7, 1.5)).at(T=1.5).log_z, log_z(1.5), 0.09)


def test_a_wrong_gradient_costs_time_only():
    model, log_z = normals(20, error=0.6)
    with pytest.warns(bt.ReliabilityWarning, match="gradient"):
        run = bt.sample(model, seed=1, precision=0.03)
    assert_within(run.at().log_z, log_z(1), 0.03)


def hierarchy():
    y = 1.5 * stats.norm.ppf((np.arange(60) + 0.5) / 60)

    def both(x):
        return stats.norm.logpdf(y, x[:, 1:]).sum(1), np.c_[0 * x[:, 0], y - x[:, 1:]]

    def integrand(tau):
        return np.exp(stats.halfnorm.logpdf(tau) + stats.norm.logpdf(y, 0, np.hypot(1, tau)).sum() + 110)

    priors = {"tau": stats.halfnorm(), "effect": bt.Conditional(lambda tau: stats.norm(0, tau), size=60)}
    return model_of(both, priors), np.log(integrate.quad(integrand, 0, 5)[0]) - 110


def test_a_centred_hierarchy_with_calibrated_errors():
    model, log_z = hierarchy()
    found = [bt.sample(model, seed=seed, precision=0.05).at().log_z for seed in range(12)]
    pulls = [(x.value - log_z) / x.error for x in found]
    assert max(x.error for x in found) <= 0.05 and 0.45 < np.sqrt(np.mean(np.square(pulls))) < 1.7


def two_modes(dim):
    def both(x):
        parts = -0.5 * np.array([((x[:, 0] - at) / 0.05) ** 2 for at in (-1, 1)])
        gradient = np.zeros(x.shape)
        gradient[:, 0] = (special.softmax(parts, 0) * (np.array([[-1], [1]]) - x[:, 0])).sum(0) / 0.05**2
        return special.logsumexp(parts, 0), gradient

    log_z = np.log(2 * 0.05 * np.sqrt(2 * np.pi)) + stats.norm.logpdf(1, 0, np.hypot(1, 0.05))
    return model_of(both, {"x": bt.Vector(stats.norm(), dim)}), log_z


def test_separate_modes_get_a_mixture_where_parameters_are_few_enough():
    model, log_z = two_modes(20)
    assert_within(bt.sample(model, seed=1, precision=0.03, lam=1).at().log_z, log_z, 0.03)


def test_separate_modes_among_many_parameters_give_nan_with_the_reason():
    with pytest.warns(bt.ReliabilityWarning, match="not mixed"):
        run = bt.sample(two_modes(210)[0], seed=1, precision=0.1)
    assert np.isnan(run.at(quiet=True).log_z.value)


def test_a_small_model_needs_fewer_calls_with_its_gradient():
    model, log_z = normals(8)
    plain = bt.Model(model.log_likelihood, model.priors, vectorized=True)
    runs = [bt.sample(x, seed=1, lam=1) for x in (model, plain)]
    assert_within(runs[0].at().log_z, log_z(1), 0.01)
    assert runs[0].calls < runs[1].calls
