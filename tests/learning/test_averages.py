from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from benchmarks._solvable import LATTICE, MODELS
from exact import assert_within
from scipy import stats

import bayestherm as bt
from bayestherm import learning
from bayestherm.learning import quadrature


@pytest.mark.parametrize(
    ("model", "truth", "size"),
    [
        (*MODELS["normal_mean_conjugate_D1_N0_10"], 20),
        (*MODELS["normal_mean_variance_D1"], 20),
        (*MODELS["exponential"], 150),
        (*MODELS["uniform"], 5),
        (LATTICE, 0, 300),
    ],
)
def test_curves_match_the_closed_forms(model, truth, size):
    curve = learning.curves(model.family(), size, truth, precision=0.05, seed=1)
    assert_within(curve.capacity, model.capacity(size, finite=True).value, 0.05)
    assert_within(curve.entropy, model.entropy(size, finite=True).value, 0.1)
    assert_within(curve.loss, model.loss(size, finite=True).value, 0.02)
    assert_within(curve.free_energy, -model.mean_log_z(size, 0.3 if truth is None else truth).value / size, 0.03)


def test_the_singular_mixture_is_sloppy():
    curve = learning.curves(learning.exponential_mixture(), 100, learning.MIXTURE_TRUTHS["singular"], seed=1)
    assert_within(curve.capacity, 0.792, 0.03, truth_error=0.0044)
    assert curve.verdict == "sloppy" and "sloppy" in str(curve)


def test_the_verdict_respects_the_error_bar():
    capacity = bt.Estimate.quoted([0.4, 0.4, 0.6, np.nan], [0.01, 0.05, 0.01, 0])
    curve = learning.Curves(np.arange(4), *[capacity] * 5, np.ones(4), 1, True)
    assert curve.verdict.tolist() == ["sloppy", "undecided", "not sloppy", "undecided"]


def test_results_do_not_depend_on_workers_or_other_sizes():
    family = learning.Exponential().family()
    alone = learning.curves(family, [4], {"rate": 2}, seed=3)
    with ThreadPoolExecutor(2) as executor:
        shared = learning.curves(family, [4, 3], {"rate": 2}, seed=3, executor=executor)
    assert shared.capacity.value[0] == alone.capacity.value[0]
    assert shared.entropy.error[0] == alone.entropy.error[0]


def test_a_plain_likelihood_in_awkward_units():
    family = learning.Family(
        lambda theta, x: -(((x - theta[0]) / 1e-4) ** 2) / 2 - np.log(1e-4 * np.sqrt(2 * np.pi)),
        {"t0": stats.uniform(2459000, 1)},
        lambda theta, size, rng: rng.normal(theta[0], 1e-4, size),
    )
    curve = learning.curves(family, 5, 2459000.3, seed=1)
    assert_within(curve.capacity, learning.NormalMean().capacity(5, finite=True).value, 0.01)


def test_a_narrow_mode_among_many_is_found():
    def simulate(frequency, size, rng):
        t = rng.uniform(0, 10, size)
        return np.c_[t, np.sin(frequency[0] * t) + 0.5 * rng.normal(size=size)]

    def log_density(frequency, rows):
        return -2 * (rows[:, 1] - np.sin(frequency * rows[:, 0])) ** 2 - np.log(5 * np.sqrt(2 * np.pi))

    family = learning.Family(log_density, {"w": stats.uniform(0, 20)}, simulate, vectorized=True)
    curve = learning.curves(family, 60, 7, seed=1)
    # Laplace's approximation, with the Fisher information 200/3, is good to about 1/N.
    assert_within(curve.entropy, 0.5 + np.log(2 * np.pi * np.e / (60 * 200 / 3)) / 2 - np.log(20), 0.05, 0.03)


def test_sampling_takes_over_where_quadrature_does_not_apply(monkeypatch):
    monkeypatch.setattr(quadrature, "MOST_PARAMETERS", 0)
    model = learning.NormalMean()
    curve = learning.curves(model.family(), 10, 1, max_sets=8, seed=1)
    assert curve.sets == 8
    assert_within(curve.capacity, model.capacity(10, finite=True).value, 0.03)


def test_running_out_of_sets_is_reported():
    with pytest.warns(bt.ReliabilityWarning, match="max_sets"):
        learning.curves(learning.Uniform().family(), 5, 1, precision=0.001, max_sets=100, seed=1)


@pytest.mark.parametrize("size", [90, 130, 400])
def test_a_deep_freeze_out_is_nan(size):
    with pytest.warns(bt.ReliabilityWarning, match="rare data sets.*max_sets"):
        curve = learning.curves(learning.DiscreteMean(sigma=1.0).family(), size, 0, max_sets=1500, seed=1)
    assert np.isnan(curve.capacity.value) and curve.verdict == "undecided"
    assert_within(curve.energy, np.log(2 * np.pi * np.e) / 2, 0.02)


def test_an_improper_posterior_gives_nan():
    family = learning.Family(
        lambda theta, x: stats.norm.logpdf(x) + 0 * theta,
        {"a": bt.Improper()},
        lambda _, n, rng: rng.normal(size=n),
        True,
    )
    with pytest.warns(bt.ReliabilityWarning, match="improper"):
        assert np.isnan(learning.curves(family, 3, 0, seed=1).capacity.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((10,), "improper prior has no draws"),
        ((1, 2.0), "whole numbers from 2"),
        ((10**6, 2.0), "whole numbers from 2"),
        ((10, {"rat": 2}), "Did you mean 'rate'"),
        ((10, [1.0, 2.0]), "one point"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        learning.curves(learning.Exponential().family(), *arguments)


def test_a_simulator_of_the_wrong_length_is_named():
    good = learning.Exponential().family()
    family = learning.Family(good.log_density, good.one.priors, lambda *_: np.ones(3), vectorized=True)
    with pytest.raises(ValueError, match="simulate must return"):
        learning.curves(family, 10, 1)
