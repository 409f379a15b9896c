import numpy as np
import pytest
from exact import assert_within, box, box_log_z, split, split_exact, unit_gaussian
from scipy import stats

import bayestherm as bt
from bayestherm.errors import ReliabilityWarning
from bayestherm.evaluation import Evaluator, powers
from bayestherm.samplers.tempered.walkers import Anchor, Mover, Z

RECTANGLE = {"T": (0.1, 100), "lam": (0, 1)}


def integration(run):
    return bt.Estimate.quoted(**run.diagnostics["thermodynamic_integration"])


def test_normal_prior_over_the_whole_rectangle():
    T, lam = np.geomspace(0.1, 100, 8)[:, None], np.array([0, 0.003, 0.05, 0.4, 1])
    state = bt.sample(split(), "emcee", 1, **RECTANGLE).at(T, lam)
    for key, truth in split_exact(T, lam).items():
        assert_within(getattr(state, key), truth, 0.05)
    assert_within(state.n_eff, 1, 0.1)  # 4096 independent points in the hottest corner would give 0.06


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (bt.Model(unit_gaussian, dict.fromkeys("abc", stats.norm(0, 100)), vectorized=True), -13.815661),
        (box(2, lambda x: np.where((x > 0).all(1), unit_gaussian(x), -np.inf)), -5.539882),
        (bt.Model(lambda x: unit_gaussian((x - 1e5) / 3), {"x": bt.Improper()}, True), 0.5 * np.log(18 * np.pi)),
    ],
    ids=["wide prior", "forbidden region", "improper, far from its start"],
)
def test_thermodynamic_integration(model, truth):
    run = bt.sample(model, "emcee", 1, lam=1, precision=0.05)
    assert_within(integration(run), truth, 0.07)
    assert_within(run.at().log_z, truth, 0.06)


def twins(dim, count):
    """A mover, and two rungs that both hold the same exact draws from the posterior of `box`."""
    evaluator, anchor, rng = Evaluator(box(dim)), Anchor(np.zeros(dim), np.eye(dim)), np.random.default_rng(0)
    start = anchor.walkers(evaluator.points(stats.norm.ppf(0.5 + rng.normal(size=(count, dim)) / 20)))
    return Mover(evaluator, anchor, rng), np.array([start, start]), powers([1, 1], 1)


def test_equal_rungs_from_one_start_become_independent():
    mover, walkers, exponents = twins(2, 512)
    for _ in range(100):
        mover.step(walkers, exponents)
    assert abs(np.corrcoef(walkers[0, :, Z].ravel(), walkers[1, :, Z].ravel())[0, 1]) < 4 / 32


@pytest.mark.parametrize("index", [0, 1, 3, 5], ids=["usual", "short", "jump", "stretch"])
def test_every_move_keeps_equipartition(index):
    mover, walkers, exponents = twins(5, 1024)
    mover.cycle = [mover.cycle[index]]
    for _ in range(100):
        mover.step(walkers, exponents)
    square = -2 * walkers[..., -2]
    assert abs(square.mean() - 5) < 4 * np.sqrt(10 / 1024)
    assert abs(square.var() / 2 - 5) < 4 * np.sqrt(110 / 1024)


def test_errors_are_calibrated():
    lam = np.array([0.1, 1])
    found = [bt.sample(box(2), "emcee", seed, lam=1, precision=0.1).at(lam=lam).log_z for seed in range(30)]
    pulls = np.array([(x.value - box_log_z(2, lam)) / x.error for x in found])
    assert np.all(np.abs(np.sqrt(np.mean(pulls**2, 0)) - 1) < 0.35)


def test_states_with_infinite_z_are_left_out():
    model = bt.Model(lambda x: -2 * np.log1p(x[:, 0] ** 2), {"x": bt.Improper()}, vectorized=True)
    run = bt.sample(model, "emcee", 1)
    assert_within(run.at(T=[1, 2]).log_z, np.log([np.pi / 2, np.pi]), 0.05)
    assert np.isnan(run.at(T=[4.5, 10], quiet=True).log_z.value).all()
    assert not run.support.contains(np.array(4.5), np.array(1.0))


def test_a_posterior_that_cannot_be_normalised_gives_no_result():
    with pytest.warns(ReliabilityWarning, match="cannot be normalised"):
        bt.sample(bt.Model(lambda x: 0 * x[:, 0], {"x": bt.Improper()}, vectorized=True), "emcee", 1)


def test_max_calls_gives_wider_errors_or_no_result():
    with pytest.warns(ReliabilityWarning, match="stopped at max_calls"):
        run = bt.sample(box(3), "emcee", 1, precision=0.01, max_calls=150_000)
    assert run.calls <= 150_000
    assert_within(run.at().log_z, box_log_z(3), 0.1)
    with pytest.warns(ReliabilityWarning, match="no result"):
        assert np.isnan(bt.sample(box(3), "emcee", 1, max_calls=15_000).at(quiet=True).log_z.value)


def test_too_few_walkers_are_refused():
    with pytest.raises(ValueError, match="at least 8 walkers"):
        bt.sample(box(3), "emcee", walkers=4)
