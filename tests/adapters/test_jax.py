import pickle

import cloudpickle
import numpy as np
import pytest
from exact import assert_within, split_exact
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import Evaluator

jax = pytest.importorskip("jax")
jnp = jax.numpy
PRIORS = {"a": stats.norm(), "fixed": 2.0, "x": bt.Vector(stats.norm(), 2)}


def test_values_and_gradients_in_double_precision_from_a_few_shapes():
    traces = []

    def log_l(p):
        traces.append(1)
        return 1e9 + p["a"] * p["fixed"] - jnp.sum(p["x"] ** 2)

    evaluator = Evaluator(bt.from_jax(log_l, PRIORS, named=True))
    for count in (1, 3, 4, 5, 17, 32, 33, 64, 100):
        z = np.random.default_rng(count).normal(size=(count, 3))
        points, gradient = evaluator.points_and_gradients(z)
        assert np.allclose(points.log_l - 1e9, 2 * z[:, 0] - (z[:, 1:] ** 2).sum(1), rtol=0, atol=1e-6)
        assert np.allclose(gradient, np.c_[np.full(count, 2), -2 * z[:, 1:]], rtol=1e-14)
    assert len(traces) <= 3 and not jax.config.jax_enable_x64 and jnp.ones(1).dtype == np.float32


def test_a_run_with_by_products():
    model = bt.from_jax(
        lambda x: (-0.5 * (x[0] - 2) ** 2, {"powers": x[0] ** jnp.arange(3)}),
        {"x": stats.norm(0, 3)},
        derived={"half": lambda x: x[0] / 2},
    )
    run = bt.sample(model, seed=1, lam=1, precision=0.02)
    assert_within(run.at().log_z, split_exact(1, 1)["log_z"], 0.03)
    assert np.allclose(run.derived["powers[2]"], 4 * run.derived["half"] ** 2)


def test_pickling_keeps_every_digit():
    with jax.enable_x64(True):
        data = jnp.array([2450000.123456789])
    model, theta = bt.from_jax(lambda x: jnp.sum(data * x[0]), PRIORS), np.ones((1, 3))
    assert model.log_l(theta) == pickle.loads(cloudpickle.dumps(model)).log_l(theta) == 2450000.123456789


def test_mistakes_are_found_at_once():
    rounded = jnp.array([2450000.123456789])
    with pytest.warns(UserWarning, match="single precision"):
        bt.from_jax(lambda x: jnp.sum(rounded * x[0]), PRIORS)
    with pytest.raises(TypeError, match=r"jax\.numpy instead of NumPy"):
        bt.from_jax(lambda x: np.exp(x[0]), PRIORS)
    with pytest.raises(ValueError, match="one number"):
        bt.from_jax(lambda x: -(x**2), PRIORS)
