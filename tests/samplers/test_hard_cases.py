"""Small problems that break other samplers, with exact answers, on every engine."""

import json

import numpy as np
import pytest
from exact import assert_within, box, box_log_z, reference, split, split_exact, unit_gaussian
from scipy import special, stats

import bayestherm as bt
from bayestherm.errors import ReliabilityWarning

PRECISION = {"adaptive": 0.02, "emcee": 0.05, "dynesty": 0.14}
pytestmark = pytest.mark.parametrize("engine", PRECISION)


def sample(model, engine, seed=1, **options):
    ranges = {} if {"T", "lam"} & set(options) else {"lam": (0, 1)}
    return bt.sample(model, engine, seed, **{"precision": PRECISION[engine]} | ranges | options)


def check(state, engine, log_z, kl=None, n_eff=None):
    most = (1.5 if state.T == 1 else 3) * PRECISION[engine]  # engines promise 3 times the precision across the range
    assert_within(state.log_z, log_z, most)
    if kl is not None:
        assert_within(state.kl, kl, most)
    if n_eff is not None:
        assert_within(state.n_eff, n_eff, most * max(n_eff, 2))


def line(log_l, prior):
    return bt.Model(lambda x: log_l(x[:, 0]), {"x": prior}, vectorized=True)


def test_union21_with_default_settings(engine):
    priors = {"omega_m": stats.uniform(0, 1), "w0": stats.uniform(-3, 3)}
    run = bt.sample(bt.Model(bt.likelihoods.union21(normalised=False), priors), engine, 1, T=(0.1, 100), lam=(0, 1))
    most = {"adaptive": 0.01, "emcee": 0.05, "dynesty": 0.12}[engine]
    for row in reference("union21")["temperature"] + reference("union21")["update"]:
        state = run.at(row["T"], row["lam"])
        for key in ("log_z", "entropy", "kl"):
            assert_within(getattr(state, key), row[key], most if row["T"] == row["lam"] == 1 else 2 * most)
        assert_within(state.n_eff, row["n_eff"], max(most, 0.06))
    json.dumps(run.diagnostics, allow_nan=False)


def test_plateaus(engine):
    run = sample(line(lambda x: np.where(x < 0.1, np.log(20), 0), stats.uniform()), engine)
    check(run.at(), engine, 1.064711, 1.001312, 3.841603)
    check(run.at(lam=0.5), engine, np.log(0.9 + 0.1 * 20**0.5))


@pytest.mark.parametrize("value", [-3.0, -1e4])
def test_constant_likelihood(engine, value):
    check(sample(box(2, lambda x: np.full(len(x), value)), engine).at(), engine, value, 0, 0)


@pytest.mark.parametrize("zero", [-np.inf, -1e300, -1e30])
def test_forbidden_region(engine, zero):
    run = sample(box(2, lambda x: np.where((x > 0).all(1), unit_gaussian(x), zero)), engine)
    check(run.at(), engine, -5.539882, 4.539882, 2)
    check(run.at(lam=1e-6), engine, -np.log(4))
    prior = run.at(lam=0)
    assert prior.log_z.value == 0
    assert_within(prior.entropy, np.log(400), 0.1)


def hole(x):
    return np.where(np.linalg.norm(x, axis=1) < 0.5, np.nan, unit_gaussian(x))


def test_nan_stops_the_run_and_names_the_point(engine):
    with pytest.raises(ValueError, match=r"NaN at x0 = -?0\.\d+, x1 = -?0\.\d+"):
        sample(box(2, hole), engine)


def test_nan_read_as_zero_is_counted(engine):
    with pytest.warns(ReliabilityWarning, match="read as L = 0"):
        run = sample(box(2, hole, nan_is_zero=True), engine)
    assert run.diagnostics["nan_calls"] > 0
    check(run.at(), engine, -4.278587, n_eff=2)


def test_wide_prior(engine):
    run = sample(bt.Model(unit_gaussian, dict.fromkeys("abc", stats.norm(0, 100)), vectorized=True), engine)
    check(run.at(), engine, -13.815661, 12.315811, 3)
    check(run.at(lam=1e-3), engine, -1.5 * np.log(11))


def test_improper_prior(engine):
    run = sample(line(lambda x: -(x**2) / 2, bt.Improper()), engine, lam=(0.1, 2))
    check(run.at(), engine, 0.918939, n_eff=1)
    lam = np.array([0.1, 0.5, 2])
    assert_within(run.at(lam=lam).log_z - run.at().log_z, -0.5 * np.log(lam), 0.1)
    with pytest.warns(ReliabilityWarning, match="improper"):
        assert np.isnan(run.at().kl.value)
    assert np.isnan(run.at(lam=0, quiet=True).log_z.value)


def test_one_seed_gives_one_run_and_leaves_global_state_alone(engine):
    before = np.random.get_state()  # noqa: NPY002
    first, again, other = (sample(box(2), engine, seed, precision=3 * PRECISION[engine]) for seed in (1, 1, 2))
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    np.testing.assert_array_equal(first.theta, again.theta)
    assert first.at().log_z.error == again.at().log_z.error
    assert first.at().log_z.value != other.at().log_z.value


def test_very_different_scales(engine):
    centre, scale = np.array([2.1e-9, 2459000.5, 1e15]), np.array([3e-11, 1e-4, 1e13])
    priors = {name: stats.uniform(c - 10 * s, 20 * s) for name, c, s in zip("abc", centre, scale, strict=True)}
    state = sample(bt.Model(lambda x: unit_gaussian((x - centre) / scale), priors, vectorized=True), engine).at()
    check(state, engine, -6.230381, 4.730381, 3)
    assert_within(state.entropy, 0.750258, 1.5 * PRECISION[engine])


@pytest.mark.parametrize("offset", [1e9, -1e9])
def test_huge_log_likelihood(engine, offset):
    run = sample(box(3, lambda x: unit_gaussian(x) + offset), engine)
    check(run.at(), engine, offset - 6.230381, 4.730381, 3)
    check(run.at(lam=0.01), engine, 0.01 * offset + box_log_z(3, 0.01))


FLAT = stats.uniform(-10, 20)


@pytest.mark.parametrize(
    ("priors", "used", "truth"),
    [
        ([FLAT, FLAT, 1.0], 3, (-4.653587, 3.153587, 2)),
        ([FLAT], 1, (-2.076794, 1.576794, 1)),
        ([1.0, 1.0, 1.0], 3, (-1.5, 0, 0)),
        ([FLAT, FLAT], 1, (-2.076794, 1.576794, 1)),
    ],
    ids=["one fixed", "one dimension", "all fixed", "one ignored"],
)
def test_counting_parameters(engine, priors, used, truth):
    model = bt.Model(lambda x: unit_gaussian(x[:, :used]), dict(zip("abc", priors, strict=False)), vectorized=True)
    check(sample(model, engine).at(), engine, *truth)


def test_posterior_against_a_wall(engine):
    check(sample(line(lambda x: -50 * x, stats.uniform()), engine).at(), engine, -3.912023, 2.912023, 2)


def test_posterior_across_a_seam(engine):
    run = sample(line(lambda x: 20 * np.cos(x), bt.Periodic()), engine)
    check(run.at(), engine, np.log(special.i0(20)), 1.903800, 1.027101)
    assert_within(run.at().average(np.sin(run.theta[:, 0])), 0, 0.02)


def test_temperature_acts_on_the_prior_too(engine):
    run = sample(split(), engine, T=(1, 10), lam=(0, 1))
    check(run.at(), engine, -1.351293, 0.881293, 1)
    assert_within(run.at().dimension, 0.882, 0.15)
    for T, lam in [(1, 0.5), (2, 0.25), (10, 1), (4, 0), (10, 0.01)]:
        state, truth = run.at(T, lam, quiet=True), split_exact(T, lam)
        if engine == "dynesty" and T > 1 and not state.supported:
            assert np.isnan(state.log_z.value) and not run.support.contains(np.array(T), np.array(lam))
        else:
            check(state, engine, truth["log_z"], truth["kl"], 1)
            assert_within(state.entropy, truth["entropy"], 0.15)


def test_equipartition(engine):
    run = sample(box(5), engine)
    check(run.at(), engine, box_log_z(5), n_eff=5)
    assert_within(run.at().average((run.theta**2).sum(1)), 5, 2 * PRECISION[engine])


def test_discrete_and_dependent_priors(engine):
    covariance = np.array([[4, 3], [3, 4]])
    priors = {"k": stats.poisson(3), ("a", "b"): stats.multivariate_normal([0, 0], covariance)}
    model = bt.Model(lambda x: unit_gaussian(x - [5, 1, 0]), priors, vectorized=True)
    k = np.arange(40)
    log_z = np.log(stats.poisson(3).pmf(k) @ np.exp(-((k - 5) ** 2) / 2))
    log_z += stats.multivariate_normal([0, 0], covariance + np.eye(2)).logpdf([1, 0]) + np.log(2 * np.pi)
    check(sample(model, engine).at(), engine, log_z)


def island(share, floor, sigmas=3):
    """A normal inside a square that holds this share of the prior, and one value outside. With ln Z of the square."""
    half = np.sqrt(share) / 2
    width = half / sigmas

    def log_l(x):
        return np.where((np.abs(x - 0.3) < half).all(1), unit_gaussian((x - 0.3) / width), floor(x))

    log_z = 2 * np.log(width * np.sqrt(2 * np.pi) * special.erf(sigmas / np.sqrt(2)))
    return bt.Model(log_l, dict.fromkeys("ab", stats.uniform()), vectorized=True), log_z


@pytest.mark.parametrize(
    ("floor", "outside"),
    [(lambda x: -1234.5, 0), (lambda x: np.where(x[:, 0] < 0.6, -1e4, -1e10), 0), (lambda x: -6.0, np.exp(-6))],
    ids=["deep", "two penalties", "shallow"],
)
def test_a_floor_is_left_behind(engine, floor, outside):
    model, log_z = island(0.02, floor)
    state = sample(model, engine, precision=0.02 if engine == "adaptive" else 0.2, lam=1).at()
    assert_within(state.log_z, np.log(np.exp(log_z) + 0.98 * outside), 0.25)


@pytest.mark.parametrize(("floor", "calls"), [(-1e10, None), (-1e4, 20_000), (-99999, 20_000)])
def test_a_penalty_is_no_evidence(engine, floor, calls):
    with pytest.warns(ReliabilityWarning, match="nearly everywhere, at only 0"):
        run = sample(island(1e-10, lambda x: floor)[0], engine, max_calls=calls)
    assert np.isnan(run.at(quiet=True).log_z.value)
