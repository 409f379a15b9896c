import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bayestherm as bt
from bayestherm.likelihoods import GaussianNoise, bind, named

X = np.linspace(0.2, 2, 7)
DATA = np.cos(3 * X)
COVARIANCE = 0.04 * np.eye(7) + 0.02 * np.exp(-np.abs(X - X[:, None]))


def line(theta):
    return theta[..., :1] * X + theta[..., 1:2] * X**2


@pytest.mark.parametrize("covariance", [0.04, np.diag(COVARIANCE), COVARIANCE])
@pytest.mark.parametrize("vectorized", [False, True])
def test_it_is_the_normal_density(covariance, vectorized):
    like, theta = GaussianNoise(DATA, covariance, line, vectorized=vectorized), np.array([[0.3, -0.2], [1.0, 0.0]])
    full = covariance if np.ndim(covariance) == 2 else covariance * np.eye(7)
    exact = stats.multivariate_normal(DATA, full).logpdf(line(theta))
    assert like(theta) == pytest.approx(exact)
    assert like(theta[0]) == pytest.approx(exact[0])
    assert like.fisher(theta[1]) == pytest.approx(np.array([X, X**2]) @ np.linalg.solve(full, np.c_[X, X**2]))


def test_an_offset_is_integrated_out():
    theta, marginal = np.array([0.3, -0.2]), GaussianNoise(DATA, COVARIANCE, line, offset=True)
    density = stats.multivariate_normal(DATA - line(theta), COVARIANCE).pdf
    integral = integrate.quad(lambda c: density(np.full(7, c)), -4, 4, epsabs=0)[0]
    assert marginal(theta) == pytest.approx(np.log(integral))
    explicit = GaussianNoise(DATA, COVARIANCE, lambda t: line(t) + t[2], normalised=False)
    best = np.append(theta, marginal.best_offset(theta))
    assert explicit(best) == pytest.approx(marginal(theta) - marginal.log_normalisation)
    assert np.linalg.inv(marginal.fisher(theta)) == pytest.approx(np.linalg.inv(explicit.fisher(best))[:2, :2])


@given(st.integers(0, 6), st.integers(0, 2), st.booleans())
def test_a_pointwise_term_is_what_dropping_its_datum_loses(i, offsets, correlated):
    theta, templates, rest = np.array([0.3, -0.2]), np.array([X**0, 1 / X])[:offsets], np.arange(7) != i
    covariance = COVARIANCE if correlated else np.diag(0.1 * X)
    whole = GaussianNoise(DATA, covariance, line, offset=templates)
    part = GaussianNoise(DATA[rest], covariance[rest][:, rest], lambda t: line(t)[rest], offset=templates[:, rest])
    assert whole.pointwise(theta)[i] == pytest.approx(whole(theta) - part(theta))


@pytest.mark.parametrize(
    ("centre", "scale"), [(2.1e-9, 3e-11), (2459000.5, 1e-4), (1e15, 1e13), (0, 1e-9), (0, 1e13), (1e-14, 1), (0, 1)]
)
def test_steps_suit_any_scale(centre, scale):
    like = GaussianNoise(DATA, 1.0, lambda t: np.sin((t[0] - centre) / scale + X))
    theta = centre + scale * np.array([[0.0], [0.4], [-2.0]])
    assert like.jacobian(theta)[..., 0] * scale == pytest.approx(np.cos((theta - centre) / scale + X), abs=1e-7)


@pytest.mark.parametrize("root", [np.sqrt, math.sqrt])
def test_steps_stay_inside_the_domain(root):
    like = GaussianNoise(DATA, 1.0, lambda t: X * np.exp(root(t[0]) ** 2) + root(1 - t[0]) ** 2)
    theta = np.array([[0.0], [1e-12], [0.5], [1 - 1e-12], [1.0]])
    assert like.jacobian(theta)[..., 0] == pytest.approx(X * np.exp(theta) - 1, abs=1e-7)


def test_flat_and_degenerate_directions_are_exactly_that():
    like = GaussianNoise(DATA, 1.0, lambda t: np.exp(t[0] * t[1] * X) + max(t[2] - 5, 0) + t[3] ** 2)
    for flat in (0.0, 4.99):
        jacobian = like.jacobian([0.7, 1.3, flat, 0.0])
        assert not jacobian[:, 2:].any()
        assert np.linalg.svd(jacobian[:, :2], compute_uv=False)[1] < 1e-7


def test_single_precision_predictions_get_longer_steps():
    like = GaussianNoise(DATA, 1.0, lambda t: np.exp(t[0] * X).astype(np.float32))
    assert like.jacobian([0.5])[:, 0] == pytest.approx(X * np.exp(0.5 * X), rel=1e-3)


def test_an_analytic_jacobian_is_used():
    like = GaussianNoise(DATA, 4.0, line, jacobian=lambda t: 3 * np.c_[X, X**2])
    assert like.jacobian([1.0, 2.0]) == pytest.approx(1.5 * np.c_[X, X**2])


def test_simulations_have_the_covariance():
    like = GaussianNoise(DATA, COVARIANCE, line, vectorized=True)
    draws = like.simulate(np.tile([1.0, 0.0], (40000, 1)), seed=1)
    assert draws.mean(0) == pytest.approx(X, abs=0.005)
    assert np.cov(draws.T) == pytest.approx(COVARIANCE, abs=0.002)
    assert like.simulate([1.0, 0.0], seed=1) == pytest.approx(draws[0])


def test_an_infinite_prediction_is_impossible_and_nan_is_not_hidden():
    like = GaussianNoise(DATA, COVARIANCE, lambda t: X * t[0], offset=True)
    assert like([np.inf]) == like.pointwise([np.inf]).max() == -np.inf
    assert like.fisher([np.inf]) == 0
    assert np.isnan(like([np.nan]))


def test_memory_does_not_grow_with_the_batch():
    x = np.linspace(0, 1, 10**5)
    like = GaussianNoise(x, 1.0, lambda t: t * x, vectorized=True, offset=True)
    tracemalloc.start()
    like(np.ones((100, 1))), like.fisher(np.ones((40, 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("data", "covariance", "message"),
    [
        ([1, np.nan], 1, "row 2 has nan"),
        (np.ma.array([1, 2], mask=[0, 1]), 1, "row 2 has nan"),
        ([[1, 2]], 1, r"shape \(N,\)"),
        ([1, 2], [1, -1], "positive and finite, but row 2"),
        ([1, 2], np.eye(3), "2 × 2 matrix"),
        ([1, 2], [[1, 0.5], [0.1, 1]], "transpose, but row 1, column 2"),
        ([1, 2], [[1, np.nan], [np.nan, 1]], "finite, but row 1, column 2"),
        ([1, 2], [[1, 1], [1, 1]], "not positive definite: row 2"),
    ],
)
def test_bad_input_is_named(data, covariance, message):
    with pytest.raises(ValueError, match=message):
        GaussianNoise(data, covariance, line)


def test_a_prediction_of_the_wrong_shape_is_not_broadcast():
    with pytest.raises(ValueError, match=r"shape \(7,\), not float64 of shape \(7, 1\)"):
        GaussianNoise(DATA, 1.0, lambda t: X[:, None])([1.0])


def test_likelihoods_add_by_name_and_bind_to_any_order():
    one = GaussianNoise(DATA, 0.1, line, parameters=["a", "b"])
    two = GaussianNoise(DATA, COVARIANCE, line, parameters=["c", "a"])
    assert sum([one, two]).parameters == ("a", "b", "c")
    priors = {"c": stats.norm(), "b": 0.5, "a": stats.norm()}
    model, free = bt.Model(bind(one + two, priors), priors), np.array([[2.0, 1.0]])
    assert model.log_l(free)[0] == pytest.approx(one([1, 0.5]) + two([2, 1]))
    assert model.pointwise([2, 0.5, 1]) == pytest.approx(np.append(one.pointwise([1, 0.5]), two.pointwise([2, 1])))
    fisher = two.fisher([2, 1]) + np.diag([0, one.fisher([1, 0.5])[0, 0]])
    assert model.fisher_matrix(free)[0] == pytest.approx(fisher)
    jacobian = model.log_likelihood.jacobian([2, 0.5, 1])[:, [0, 2]]
    assert jacobian.T @ jacobian == pytest.approx(fisher)


def test_plain_functions_join_a_sum():
    like = GaussianNoise(DATA, 0.1, line, parameters=["a", "b"])
    total = like + named(lambda t: -(t[0] ** 2), ["b"])
    assert total([1, 3]) == pytest.approx(like([1, 3]) - 9)
    assert total.fisher is total.pointwise is None
    assert bind([like, lambda t: -t[0]], ["b", "a"])([3, 1]) == pytest.approx(like([1, 3]) - 3)
    with pytest.raises(ValueError, match="named"):
        like + (lambda t: 0.0)
    with pytest.raises(ValueError, match="Did you mean 'omega_m'"):
        bind(bt.likelihoods.union21(), ["omegam", "w0"])
    with pytest.raises(ValueError, match="fixed value, for b"):
        bind(like, ["a"])


def test_a_parameter_that_the_offset_absorbs_is_unconstrained():
    x = np.linspace(0, 1, 20)
    line = bt.likelihoods.GaussianNoise(x, 0.01, lambda p: p[0] + p[1] * x, offset=True)
    np.testing.assert_allclose(line.fisher([0.3, 1.7]), [[0, 0], [0, 20 * x.var() / 0.01]], rtol=1e-7)


def test_chi2_and_its_degrees_of_freedom_add():
    level = bt.likelihoods.GaussianNoise([1, 2, 6], 4, lambda x: np.full(3, x[0]), parameters=["a"])
    shifted = bt.likelihoods.GaussianNoise([1, 2, 6], 1, lambda x: np.zeros(3), parameters=["a"], offset=True)
    assert (level.chi2([2]), level.dof) == (17 / 4, 3)
    assert (level + shifted).chi2([[2]]) == pytest.approx([17 / 4 + 14])
    assert (level + shifted).dof == 5
    other = level + bt.likelihoods.named(sum, ["a"])
    assert other.chi2 is None and other.dof is None
