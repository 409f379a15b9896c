"""The derivatives of every kind of map, against differences of `forward`."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayestherm as bt
from bayestherm.priors import Prior

SHAPE = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, -0.3], [0.1, -0.3, 1.5]])
GROUP = np.arange(12) % 6
TOP = {"mu": stats.norm(0, 5), "tau": stats.halfcauchy(0, 5)}
PRIORS = {
    "independent": {
        "a": stats.norm(1, 2),
        "b": stats.uniform(-1, 3),
        "fixed": 2.0,
        "c": stats.loguniform(1e-3, 10),
        "d": bt.Periodic(),
        "e": stats.norm(3, 0.1),
        "f": stats.beta(0.5, 2),
        "g": bt.Density(lambda x: -(x**4), (-np.inf, np.inf)),
    },
    "vectors": {"a": bt.Vector(stats.t(3, [1, 2], 4), 2), "b": bt.Vector(stats.gamma(np.linspace(1, 5, 33)), 33)},
    "discrete": {"a": stats.poisson(3), "b": stats.rv_discrete(values=([0.5, 2], [0.3, 0.7])), "c": stats.expon()},
    "improper": {
        "a": bt.Improper(),
        "b": bt.Vector(bt.Improper(lambda x: -np.log(x), (0, np.inf)), 2),
        "c": bt.Improper(spacing=0.5),
    },
    "ordered": {"a": bt.Ordered(stats.norm(20, 10), 4), "b": bt.Ordered(stats.expon(), 3)},
    "dirichlet": {"a": stats.norm(), "w": stats.dirichlet([0.7, 2, 1, 3])},
    "normal": {"x": stats.multivariate_normal([1, 2, 3], SHAPE)},
    "by differences": {
        "t": stats.multivariate_t([1, 2, 3], SHAPE, 3),
        "R": bt.LKJ(3, 2),
        "box": bt.Density(lambda t: np.log(t.sum(1)), [(0, 1), (0, 2)]),
        ("x", "y"): bt.Joint(lambda u: u.cumprod(1), lambda t: -np.log(t[:, 0])),
    },
    "hierarchy": TOP | {"x": bt.Conditional(lambda mu, tau: stats.norm(mu * np.arange(5), tau), size=5)},
    "levels": {
        "x": bt.Conditional(lambda group, k: stats.t(4, group[:, [0, 0, 1, 2, 1]], k), size=5),
        "group": bt.Conditional(lambda mu, tau: stats.Normal(mu=mu, sigma=tau), size=3),
        "k": 2.0,
        "y": bt.Conditional(lambda mu, tau: stats.uniform(mu, tau)),
    }
    | TOP,
    "many parents": {
        "a": bt.Vector(stats.norm(), 6),
        "s": stats.expon(),
        "x": bt.Conditional(lambda a, s: stats.norm(a[:, GROUP] * a[:, GROUP - 1], s), size=12),
        "y": bt.Conditional(lambda x: stats.laplace(0, np.exp(x[:, 3:] / 9)), size=9),
        "z": bt.Conditional(lambda a: stats.norm(a @ np.tri(6)), size=6),
    },
    "shapes": {
        "n": stats.randint(1, 4),
        "w": stats.dirichlet([2, 3, 4]),
        "x": bt.Conditional(lambda w, n: stats.gamma(1 + w, scale=n), size=3),
        "k": bt.Conditional(lambda x: stats.poisson(x[:, :1])),
    },
}


@cache
def prior_of(name):
    return Prior(PRIORS[name], {})


@pytest.mark.parametrize("name", PRIORS)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), spread=st.floats(0.1, 1.5))
def test_gradients_match_differences(name, seed, spread):
    prior, rng, step = prior_of(name), np.random.default_rng(seed), 1e-6
    z, gradient, direction = rng.normal(size=(3, 6, prior.dim))
    z *= spread
    density, jacobian = rng.normal(size=(2, 6))
    theta = prior.forward(z)[0]
    ends = zip(prior.forward(z + step * direction), prior.forward(z - step * direction), strict=True)
    moved, log_prior, log_jacobian = ((ahead - behind) / (2 * step) for ahead, behind in ends)
    plain = np.vecdot(gradient, moved)
    for found, expected in [
        (prior.pull_back(z, theta, gradient), plain),
        (prior.log_density_gradient(z, theta), log_prior),
        (prior.pull_back(z, theta, gradient, density, jacobian), plain + density * log_prior + jacobian * log_jacobian),
    ]:
        assert np.vecdot(found, direction) == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_parents_with_no_child_in_common_are_displaced_together():
    rows = []

    def effects(a, tau):
        rows.append(len(a))
        return stats.norm(np.repeat(a, 10, axis=1), tau)

    prior = Prior({"a": bt.Vector(stats.norm(0, 5), 200), "tau": stats.expon(), "x": bt.Conditional(effects, 2000)}, {})
    z = np.random.default_rng(0).normal(size=(8, prior.dim))
    theta = prior.forward(z)[0]
    prior.log_density_gradient(z, theta)
    rows.clear()
    assert prior.pull_back(z, theta, np.ones(z.shape))[:, :200] == pytest.approx(np.full((8, 200), 5 * 11))
    assert sum(rows) <= 5 * 8


def test_periodic_axes():
    assert prior_of("independent").periodic_axes.tolist() == [3]


def test_far_tails_of_a_varying_shape_give_finite_gradients_and_no_warning(recwarn):
    shapes = dict.fromkeys("ab", stats.halfcauchy())
    prior = Prior(shapes | {"x": bt.Conditional(lambda a, b: stats.beta(a, b), size=5)}, {})
    z = 5 * np.random.default_rng(1).normal(size=(100, prior.dim))
    theta, log_prior, _ = prior.forward(z)
    assert np.isfinite(prior.pull_back(z, theta, np.ones(z.shape), 0.5, 1.0)[log_prior > -np.inf]).all()
    assert not recwarn.list
