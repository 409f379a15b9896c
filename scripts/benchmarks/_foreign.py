"""A straight line through any number of data, as each framework states it. Each function returns our model of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import bayestherm as bt
from bayestherm.arrays import Array


def line(x: Any, a: Any, b: Any) -> Any:
    return a + b * x


def data(rows: int) -> tuple[Array, Array]:
    x = np.linspace(-1, 1, rows)
    return x, line(x, 1, 2) + np.random.default_rng(rows).normal(size=rows)


def in_jax(x: Array, y: Array) -> bt.Model:
    return bt.from_jax(lambda theta: -((y - line(x, *theta)) ** 2).sum() / 2, dict.fromkeys("ab", stats.norm(0, 5)))


def in_numpyro(x: Array, y: Array) -> bt.Model:
    import numpyro
    from numpyro.distributions import Normal

    def model() -> None:
        a, b = (numpyro.sample(name, Normal(0, 5)) for name in "ab")
        numpyro.sample("y", Normal(line(x, a, b), 1), obs=y)

    return bt.from_numpyro(model)


def in_pymc(x: Array, y: Array) -> bt.Model:
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("y", line(x, pm.Normal("a", 0, 5), pm.Normal("b", 0, 5)), 1, observed=y)
    return bt.from_pymc(model)


def in_bilby(x: Array, y: Array) -> bt.Model:
    import bilby

    priors = {name: bilby.core.prior.Gaussian(0, 5) for name in "ab"}
    return bt.from_bilby(bilby.likelihood.GaussianLikelihood(x, y, line, sigma=1), priors)


def in_cobaya(x: Array, y: Array) -> bt.Model:
    def log_l(a: float, b: float) -> float:
        return -((y - line(x, a, b)) ** 2).sum() / 2

    params = {name: {"prior": {"dist": "norm", "loc": 0, "scale": 5}} for name in "ab"}
    return bt.from_cobaya({"likelihood": {"line": log_l}, "params": params, "debug": 40})


FRAMEWORKS: dict[str, Callable[[Array, Array], bt.Model]] = {
    "jax": in_jax,
    "numpyro": in_numpyro,
    "pymc": in_pymc,
    "bilby": in_bilby,
    "cobaya": in_cobaya,
}
