from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within
from scipy import special, stats

import bayestherm as bt
from bayestherm.run.record import Support
from bayestherm.run.replicates import Jackknife


def run_of(model, theta, log_q):
    """Importance samples, so that no engine is needed."""
    log_prior = model.prior.log_density(theta)
    keep = log_prior > -np.inf
    return bt.Run(
        parameters=model.prior.parameters,
        theta=theta[keep],
        log_l=model.log_l(theta[keep]),
        log_prior=log_prior[keep],
        log_weight=(-log_q - np.log(len(theta)))[keep],
        replicates=Jackknife(np.linspace(0, len(theta), 33).astype(int)).subset(keep),
        support=Support((((1, 1), (1, 1)),)),
        engine="exact",
        fixed=model.prior.fixed,
        model=model,
    )


def from_prior(model, size=4000):
    theta = model.prior.draw(size, np.random.default_rng(0))
    return run_of(model, theta, model.prior.log_density(theta))


def linear(dim, gradient=False):
    """A regression under unit normal priors, with its least-squares and ridge solutions."""
    rng = np.random.default_rng(dim)
    design = rng.normal(size=(60, dim)) * np.geomspace(1, 100, dim) + 3 * rng.normal(size=(60, 1))
    y = np.sin(np.arange(60.0)) + design[:, 0]

    def both(x):
        residual = y - x @ design.T
        return -np.vecdot(residual, residual) / 2, residual @ design

    priors = {"x": bt.Vector(stats.norm(), dim)}
    model = bt.Model(lambda x: both(x)[0], priors, True, value_and_grad=both if gradient else None)
    covariance = np.linalg.inv(design.T @ design + np.eye(dim))
    posterior = stats.multivariate_normal(covariance @ design.T @ y, covariance)
    theta = posterior.rvs(2000, random_state=0)
    return run_of(model, theta, posterior.logpdf(theta)), np.linalg.lstsq(design, y)[0], posterior.mean


@pytest.mark.parametrize("gradient", [False, True])
def test_both_peaks_of_a_regression(gradient):
    run, least_squares, ridge = linear(20, gradient)
    highest = run.model.log_l(least_squares[None])[0]
    assert run.log_l.max() < highest - 1
    assert run.best.likelihood.refined and run.best.likelihood.log_l == pytest.approx(highest, abs=1e-4)
    assert np.allclose(run.best.likelihood.values["x"], least_squares, atol=2e-3)
    assert np.allclose(run.best.posterior.values["x"], ridge, atol=2e-3)
    assert run.best.posterior.log_prior == pytest.approx(stats.norm.logpdf(ridge).sum(), abs=5e-3)
    assert run.best.likelihood.calls < (200 if gradient else 4000) and len(run.best.modes) == 1
    assert "highest posterior" in repr(run.best) and "ln L = " in repr(run.best.likelihood)


@pytest.mark.parametrize("gradient", [False, True])
def test_walls_seams_counts_and_the_density_as_written(gradient):
    def both(p):
        log_l = (
            -((p["wall"] - 1.5) ** 2) + 3 * np.cos(p["angle"] - 1e-3) - (p["count"] - 2) ** 2 - (p["scale"] - 2) ** 2
        )
        slopes = {"wall": 3 - 2 * p["wall"], "angle": -3 * np.sin(p["angle"] - 1e-3), "scale": 4 - 2 * p["scale"]}
        return log_l, slopes

    priors = {
        "wall": stats.uniform(),
        "angle": bt.Periodic(),
        "count": stats.poisson(2.5),
        "scale": stats.expon(),
        "c": 7,
    }
    model = bt.Model(lambda p: both(p)[0], priors, True, named=True, value_and_grad=both if gradient else None)
    best = from_prior(model).best
    expected = {"wall": 1, "angle": 1e-3, "count": 2, "scale": 2, "c": 7}
    assert best.likelihood.values == pytest.approx(expected, abs=2e-3)
    assert best.likelihood.log_l == pytest.approx(2.75, abs=1e-3)
    assert best.posterior.values == pytest.approx(expected | {"scale": 1.5}, abs=2e-3)


def test_a_file_keeps_the_points_and_a_comparison_shows_delta_chi2(tmp_path):
    runs, highest = {}, {}
    for dim in (2, 5):
        runs[dim], least_squares, _ = linear(dim)
        highest[dim] = runs[dim].model.log_l(least_squares[None])[0]
    comparison = bt.compare.models(runs)
    assert "Δχ²" not in repr(comparison)
    assert comparison.delta_chi2 == pytest.approx({2: 0, 5: 2 * (highest[2] - highest[5])}, abs=1e-3)
    assert "Δχ²" in repr(comparison)
    runs[5].save(tmp_path / "run.h5")
    loaded = bt.load(tmp_path / "run.h5")
    assert loaded.best.likelihood.refined and loaded.best.likelihood.log_l == runs[5].best.likelihood.log_l
    with pytest.warns(bt.ReliabilityWarning, match="load the run with model="):
        assert not loaded.best.posterior.refined
    assert loaded.best.refine(model=runs[5].model).posterior.refined
    with pytest.raises(ValueError, match="not the one that made the run"):
        loaded.best.refine(model=bt.Model(lambda x: -x @ x, runs[5].model.priors))


def test_a_search_that_is_cut_short_says_so():
    run = linear(20)[0]
    with pytest.warns(bt.ReliabilityWarning, match="still rising"):
        point = run.best.refine("likelihood", max_calls=100).likelihood
    assert not point.refined and point.log_l >= run.log_l.max() and point.calls <= 100
    with pytest.warns(bt.ReliabilityWarning, match="no best point"):
        assert np.isnan(replace(run, fault="it failed").best.likelihood.log_l)


def mixture(centres, shares, covariance, size=8000):
    """Unit evidence in a wide box, sampled with equal numbers from each mode."""
    centres, rng = np.array(centres, dtype=float), np.random.default_rng(0)
    shape = stats.multivariate_normal(cov=covariance)

    def log_density(x, weights):
        return special.logsumexp([np.atleast_1d(shape.logpdf(x - c)) for c in centres], 0, np.array(weights)[:, None])

    priors = {"x": bt.Vector(stats.uniform(-100, 200), centres.shape[1])}
    model = bt.Model(lambda x: log_density(x, shares) + centres.shape[1] * np.log(200), priors, True)
    theta = centres[rng.integers(len(centres), size=size)] + shape.rvs(size, random_state=rng)
    return run_of(model, theta, log_density(theta, np.full(len(centres), 1 / len(centres))))


ACROSS = np.ones(30) / np.sqrt(30)  # a direction in which no parameter alone shows a gap


@pytest.mark.parametrize(
    ("centres", "shares", "covariance"),
    [
        ([[0, 0], [8, 0], [0, 30]], [0.7, 0.28, 0.02], np.eye(2)),
        ([[12 * i, 12 * j] for i in range(4) for j in range(4) if (i + j) % 2], [1 / 8] * 8, np.eye(2)),
        ([0 * ACROSS, 8 * ACROSS], [0.5, 0.5], np.eye(30)),
        ([0 * ACROSS, 0.08 * ACROSS], [0.79, 0.21], np.eye(30) - 0.9999 * np.outer(ACROSS, ACROSS)),
    ],
)
def test_each_mode_has_its_share(centres, shares, covariance):
    modes = mixture(centres, shares, covariance).best.modes
    assert len(modes) == len(shares) and "share" in repr(modes)
    for mode, share in zip(modes, shares, strict=True):
        assert_within(mode.share, share, 0.01)
        assert_within(mode.log_z, np.log(share), 0.05)


def test_the_highest_point_may_be_in_a_light_mode():
    def log_l(x):
        return np.logaddexp(-np.vecdot(x, x) / 2, 0.05 - np.vecdot(x - 9, x - 9) / 1.2)

    shape, rng = stats.multivariate_normal(np.zeros(8)), np.random.default_rng(0)
    theta = shape.rvs(6000, random_state=rng) + 9 * (rng.random((6000, 1)) < 0.2)
    log_q = np.logaddexp(np.log(0.8) + shape.logpdf(theta), np.log(0.2) + shape.logpdf(theta - 9))
    run = run_of(bt.Model(log_l, {"x": bt.Vector(stats.uniform(-20, 40), 8)}, True), theta, log_q)
    assert run.theta[run.log_l.argmax(), 0] < 4 and run.best.likelihood.log_l == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["ring", "wave", "banana", "funnel", "cauchy", "flat", "seam"])
def test_one_mode_stays_whole(shape, seed):
    rng = np.random.default_rng(seed)
    a, b, turn = *rng.normal(size=(2, 5000)), rng.uniform(0, 2 * np.pi, 5000)
    theta = {
        "ring": (1 + 1e-3 * a) * np.array([np.cos(turn), np.sin(turn)]),
        "wave": [turn, np.sin(5 * turn) + 1e-3 * a],
        "banana": [a, a**2 + 0.01 * b],
        "funnel": [3 * a, np.exp(1.5 * a) * b],
        "cauchy": rng.standard_cauchy((2, 5000)) ** 3,
        "flat": rng.random((2, 5000)),
        "seam": [0.1 * a % (2 * np.pi), b],
    }[shape]
    priors = {"a": bt.Periodic() if shape == "seam" else bt.Improper(), "b": bt.Improper()}
    run = run_of(bt.Model(lambda x: 0 * x[:, 0], priors, True), np.transpose(theta), np.zeros(5000))
    assert len(run.best.modes) == 1 and run.best.modes[0].share.value == 1


@pytest.mark.parametrize("gradient", [None, lambda x: (-5 * np.vecdot(x, x), -10 * x)])
def test_a_peak_on_the_edge_of_a_constraint(gradient):
    priors = {"x": bt.Vector(stats.uniform(-1, 2), 3)}
    model = bt.Model(
        lambda x: -5 * np.vecdot(x, x), priors, True, constraint=lambda x: x.sum(1) > 1, value_and_grad=gradient
    )
    best = from_prior(model).best.likelihood
    assert best.refined and best.log_l == pytest.approx(-5 / 3, abs=2e-3)


def test_counts_alone_have_nothing_to_optimise():
    best = from_prior(bt.Model(lambda k: -((k[:, 0] - 4) ** 2), {"k": stats.poisson(3)}, True)).best.likelihood
    assert best.refined and best.values == {"k": 4}
