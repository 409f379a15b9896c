import numpy as np
import pytest
from benchmarks._singular import product, reduced_rank, reduced_rank_coefficient
from exact import assert_within, box
from scipy import special, stats

import bayestherm as bt
from bayestherm import learning


def product_moments(n):
    """ln Z, −⟨ln L⟩ and Var ln L of the product model, from the derivatives of K₀."""
    x = 1 / (4 * n)
    ratio = special.k1e(x) / special.k0e(x)
    mean = 0.5 + x - x * ratio
    return np.log(special.k0e(x) / np.sqrt(2 * np.pi * n)), mean, mean + x + x**2 * (1 - ratio**2)


@pytest.mark.parametrize(
    ("n", "table"),
    [(1e2, (-1.409521, 0.3388, 0.3145)), (1e4, (-3.152666, 0.4067, 0.3980)), (1e6, (-5.097682, 0.4347, 0.4305))],
)
def test_the_product_of_two_weights(n, table):
    assert product_moments(n) == pytest.approx(table, abs=1e-4)
    power = 1 / np.log(n)
    run = bt.sample(product(n), seed=1, lam=(power, 1))
    state = run.at()
    for found, exact in zip((state.log_z, -state.mean_log_l, state.var_log_l), table, strict=True):
        assert_within(found, exact, 0.02)
    _, mean, variance = product_moments(power * n)
    assert_within(learning.coefficient(run, n), variance, 0.02)
    assert_within(learning.wbic(run, n), mean / power, 0.02 / power)


def test_a_regular_model_gives_half_its_dimension():
    n = 1000
    run = bt.sample(box(3, lambda x: -n * (x**2).sum(1) / 2), seed=1, lam=(1 / np.log(n), 1))
    assert_within(learning.coefficient(run, n), 1.5, 0.05)
    assert_within(learning.wbic(run, n), 1.5 * np.log(n), 0.2)
    with pytest.raises(ValueError, match="number of data"):
        learning.coefficient(run, 1)


@pytest.mark.parametrize("shape", [(2, 1, 2, 1), (3, 1, 3, 1)])
def test_reduced_rank_regression(shape):
    n = 10_000
    run = bt.sample(reduced_rank(*shape, n), seed=1, lam=(1 / np.log(n), 1))
    assert learning.coefficient(run, n).value == pytest.approx(reduced_rank_coefficient(*shape), rel=0.1)


def test_each_minimum_has_its_own_coefficient():
    n = 1e8
    priors = {"fixed": 1.0, "w": stats.uniform(-1, 4), "v": stats.expon()}
    model = bt.Model(lambda p: -n * (p[:, 1] ** 4 * (p[:, 1] - 2) ** 2 + p[:, 2] ** 2), priors, vectorized=True)
    assert_within(learning.local_coefficient(model, [0, 0], n, 0.2, seed=1), 1 / 4 + 1 / 2, 0.02, 0.001)
    assert_within(learning.local_coefficient(model, {"w": 2, "v": 0}, n, [0.2, 1], seed=1), 1 / 2 + 1 / 2, 0.02)
    for point, width, message in [([0], 1, "2 free"), ([9, 0], 1, "is 0 at"), ([0, 0], 0, "width"), ({}, 1, "each of")]:
        with pytest.raises(ValueError, match=message):
            learning.local_coefficient(model, point, n, width)
