"""Edited models, noisy likelihoods and failing derived parameters."""

import math
import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within, box, box_log_z, unit_gaussian
from parallel_runs import ENGINES, quick
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import Evaluator, recheck


def edited(where, log_l=unit_gaussian, change=-np.inf):
    return box(2, lambda x: log_l(x) + np.where(where(x), change, 0.0))


def walled(edge):
    return lambda x: np.where(x[:, 0] < edge, unit_gaussian(x), -np.inf)


def difference(run, model):
    return recheck.model_difference(run, model, Evaluator(model).probe, run.support)


@pytest.fixture(scope="module")
def run():
    return bt.sample(box(2), seed=1, T=1, lam=(0, 1))


def test_an_edit_to_a_hundredth_of_the_posterior_is_caught_19_times_in_20(run):
    caught = []
    for start in np.arange(100) / 100:
        model = edited(lambda x, s=start: (stats.norm.cdf(x[:, 1]) - s) % 1 < 0.01, change=0.1)
        caught.append(difference(run, model) is not None)
    assert sum(caught) >= 95


def test_an_edit_that_only_hot_states_see_is_caught(run):
    assert "differ" in difference(run, edited(lambda x: (x > 5).all(1)))


def test_an_edit_where_l_was_zero_is_caught():
    run = bt.sample(box(2, walled(0.0)), seed=1, lam=1)
    assert difference(run, box(2, walled(0.0))) is None
    assert "-inf there" in difference(run, box(2, walled(0.0125)))  # adds 1% to the posterior


@pytest.mark.parametrize(
    "prior", [stats.uniform(-9, 20), stats.truncnorm(-2, 2, scale=5), bt.Periodic(-10, 10), stats.norm(0, 9)]
)
def test_extend_refuses_another_prior(run, prior):
    with pytest.raises(ValueError, match="made the run: the prior"):
        bt.extend(run, model=bt.Model(unit_gaussian, run.model.priors | {"x1": prior}, True))


def test_another_fixed_value_is_another_model(run):
    assert "fixed values" in difference(run, bt.Model(unit_gaussian, run.model.priors | {"c": 0.0}, True))


@pytest.mark.parametrize(
    "prior", [stats.beta(0.5, 0.5), stats.gamma(0.3), stats.poisson(3), stats.cauchy(), bt.Improper(bounds=(0, np.inf))]
)
def test_the_same_prior_is_no_difference(prior):
    model = bt.Model(unit_gaussian, {"x": prior}, True)
    assert difference(quick(model), model) is None


def test_extend_refuses_an_edited_likelihood_even_as_the_runs_own(run):
    with pytest.raises(ValueError, match=r"made the run: the likelihood.*start=run"):
        bt.extend(replace(run, model=edited(lambda x: abs(x[:, 0] - 1) < 0.1)), precision=0.005)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_checkpoint_is_checked_by_weight(tmp_path, engine, monkeypatch):
    monkeypatch.setattr("bayestherm.evaluation.identity.PROBES", 0)
    quick(box(2), engine, checkpoint=tmp_path / "c")
    with pytest.raises(ValueError, match="another run: the likelihood"):
        quick(edited(lambda x: abs(x[:, 0] - 1) < 0.1), engine, checkpoint=tmp_path / "c")


def test_a_start_is_only_a_hint(run):
    started = bt.sample(box(2, lambda x: walled(0.0)(x) + 3), seed=2, lam=1, start=run)
    assert_within(started.at().log_z, box_log_z(2) + 3 - np.log(2), 0.02)
    assert np.array_equal(started.log_l, walled(0.0)(started.theta) + 3)


def noisy(sd, where=lambda x: True):
    rng = np.random.default_rng(0)
    return box(2, lambda x: unit_gaussian(x) + sd * rng.normal(size=len(x)) * where(x))


def test_plain_noise_is_refused_before_sampling():
    with pytest.raises(ValueError, match="not deterministic"):
        bt.sample(noisy(1.0))


@pytest.mark.parametrize("engine", ENGINES)
def test_noise_near_the_peak_gives_no_number(engine):
    with pytest.warns(bt.ReliabilityWarning, match="not deterministic"):
        run = quick(noisy(0.7, lambda x: unit_gaussian(x) > -0.5), engine, max_calls=10**5)
    assert run.calls < 70_000
    assert np.isnan(run.at(quiet=True).n_eff.value)


@pytest.mark.parametrize(
    ("model", "offset"),
    [
        (noisy(0.002), 0),
        (box(2, lambda x: unit_gaussian(x) * (1 + 1e-4 * np.sin(len(x)))), 0),
        (box(2, lambda x: (unit_gaussian(x) - 2e4 + 1e-3 * np.sin(len(x))).astype(np.float32)), -2e4),
    ],
)
def test_rounding_is_neither_noise_nor_an_edit(model, offset, tmp_path):
    for _ in range(2):
        run = bt.sample(model, seed=1, lam=1, checkpoint=tmp_path / "c")
    assert_within(run.at().log_z, box_log_z(2) + offset, 0.02)
    assert difference(run, model) is None


def test_a_derived_parameter_may_fail_where_l_is_zero():
    priors = box(2).priors
    model = bt.Model(lambda x: -x @ x / 2 if x[0] > 0 else -np.inf, priors, derived={"root": lambda x: math.sqrt(x[0])})
    run = bt.sample(model, seed=1, lam=1)
    assert_within(run.at().summary()["root"].mean, 2**0.25 * math.gamma(0.75) / math.sqrt(math.pi), 0.02)


def test_a_broken_derived_parameter_is_refused_before_sampling():
    calls = []
    with pytest.raises(bt.LikelihoodError, match="'third' raised IndexError"):
        quick(box(2, lambda x: calls.append(len(x)) or unit_gaussian(x), derived={"third": lambda x: x[:, 2]}))
    assert sum(calls) <= 8


def test_a_derived_parameter_that_fails_later_leaves_the_run():
    model = bt.Model(unit_gaussian, box(2).priors, derived={"root": lambda x: math.sqrt(abs(x[0]) - 0.1)})
    with pytest.warns(bt.ReliabilityWarning, match="run is whole.*'root' is NaN.*math domain|nonnegative"):
        run = bt.sample(model, seed=1, lam=1)
    assert_within(run.at().log_z, box_log_z(2), 0.02)
    assert np.array_equal(np.isnan(run.derived["root"]), abs(run.theta[:, 0]) < 0.1)
    assert np.isnan(run.at(quiet=True).summary()["root"].mean.value)


def test_a_run_pickles_whatever_its_likelihood(run):
    lock = threading.Lock()
    copy = pickle.loads(pickle.dumps(replace(run, model=box(2, lambda x: 2 * x[:, 0]))))
    assert copy.model.log_l(np.ones((1, 2))) == 2
    copy = pickle.loads(pickle.dumps(replace(run, model=box(2, lambda x: lock))))
    assert copy.model is None and copy.at().log_z.value == run.at().log_z.value


def test_copies_and_extensions_are_not_independent(run, tmp_path):
    log_z = run.at().log_z
    run.save(tmp_path / "run.h5")
    for copy in (bt.load(tmp_path / "run.h5"), pickle.loads(pickle.dumps(run))):
        assert (copy.at().log_z - log_z).error == 0
    assert (pickle.loads(pickle.dumps(log_z)) - log_z).error == 0
    bt.extend(run, precision=0.003).save(tmp_path / "longer.h5")
    assert bt.load(tmp_path / "longer.h5").at().log_z.shifts.keys() == log_z.shifts.keys()
    other = bt.sample(box(2), seed=2, lam=1).at().log_z
    assert (other - log_z).error == pytest.approx(np.hypot(other.error, log_z.error))


def test_a_spike_that_the_priors_normalisation_missed_gives_no_number():
    prior = bt.Density(lambda x: np.logaddexp(0, stats.norm.logpdf(x, 0.31371, 1e-6)), (0, 1))
    model = bt.Model(lambda x: unit_gaussian((x - 0.31371) / 1e-5), {"x": prior}, vectorized=True)
    with pytest.warns(bt.ReliabilityWarning, match="integrates to at least"):
        assert bt.sample(model, seed=1, lam=1, precision=0.03).fault
