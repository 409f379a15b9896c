"""The two numerical experiments of LaMont & Wiggins (2019)."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import LOG_2PI, Array, log_normal, log_sum_exp, normalise
from ..errors import unknown
from ..priors import Improper
from ..run.estimate import Estimate, mean_of
from .closed import Exponential, NormalMean, NormalMeanVariance, Uniform
from .family import Family

CANDIDATES = ("N(5, 1)", "N(μ, 1)", "N(μ, σ)", "Exp(λ)", "U(0, L)")
PRIORS = ("unbounded", "bounded", "gpi")
MIXTURE_TRUTHS = {"singular": (1.0, 1.0, 10.0), "regular": (0.5, 1.0, 10.0)}


def candidate_log_z(x: ArrayLike, prior: str) -> Estimate:
    """ln Z of data of shape (..., N) under the five `CANDIDATES`, on the last axis.

    Parameters
    ----------
    x
        Data sets, shape (..., N).
    prior
        "bounded" normalises the priors on μ and L in [0, 10], and on σ and λ in [0.1, 10]. "unbounded" is the limit
        of ever wider ranges, in which any model with a parameter has Z = 0. "gpi" is the indifference prior.

    Returns
    -------
    Estimate
        Shape (..., 5).
    """
    if prior not in PRIORS:
        raise ValueError(unknown("prior", prior, PRIORS))
    data = np.asarray(x, dtype=float)
    if prior == "gpi":
        others = [m.gpi_log_z(data).value for m in (NormalMean(), NormalMeanVariance(), Exponential(), Uniform())]
    else:
        others = _bounded(data) if prior == "bounded" else [np.full(data.shape[:-1], -np.inf)] * 4
    return Estimate(np.stack([log_normal(data - 5), *others], -1))


def _bounded(x: Array) -> list[Array]:
    n, mean, positive = x.shape[-1], x.mean(-1, keepdims=True), x.min(-1) >= 0
    scatter, total, largest = ((x - mean) ** 2).sum(-1, keepdims=True), np.abs(x).sum(-1), np.abs(x).max(-1)

    def normal(sigma: Array) -> Array:
        """With the mean integrated out."""
        width, far = sigma / np.sqrt(n), np.abs(mean - 5)
        inside = special.ndtr((5 - far) / width) - special.ndtr((-5 - far) / width)
        return np.log(inside * width / 10) - (n - 1) * LOG_2PI / 2 - n * np.log(sigma) - scatter / (2 * sigma**2)

    nodes, weights = np.polynomial.legendre.leggauss(16 * int(np.sqrt(n) + 2))
    sigma = 10**nodes
    with np.errstate(divide="ignore"):
        share = special.gammaincc(n, total / 10) - special.gammaincc(n, 10 * total)
        rate = special.gammaln(n) - n * np.log(total) + np.log(share / np.log(100))
        end = (1 - n) * np.log(largest) + np.log(np.maximum(1 - (largest / 10) ** (n - 1), 0) / (10 * (n - 1)))
        both = log_sum_exp(normal(sigma) + np.log(weights * np.log(10) / (9.9 * sigma)))
        return [normal(np.ones(1))[..., 0], both, np.where(positive, rate, -np.inf), np.where(positive, end, -np.inf)]


def lindley_bartlett(size: int = 20, sets: int = 20_000, seed: int | None = None) -> dict[str, Estimate]:
    """The mean probability of each candidate (column) given data from each (row), under each kind of prior.

    The data come from N(5, 1), N(6, 1), N(5, 0.75²), Exp(2) and U(0, 10). See `candidate_log_z` for the priors.

    Parameters
    ----------
    size
        The number of data in each set.
    sets
        How many sets to simulate for each row.
    seed
        One seed gives one result.

    Returns
    -------
    dict
        By the kind of prior, an `Estimate` of shape (5, 5).
    """
    if not (2 <= size <= 1000 and 2 <= sets <= 10**6):
        raise ValueError(f"size must be from 2 to 1,000 and sets from 2 to 1,000,000, not {size} and {sets}.")
    rng, results = np.random.default_rng(seed), np.empty((sets, len(PRIORS), 5, 5))
    for start in range(0, sets, 500):
        shape = (min(500, sets - start), size)
        normals = [rng.normal(mean, sigma, shape) for mean, sigma in ((5, 1), (6, 1), (5, 0.75))]
        data = np.stack([*normals, rng.exponential(1 / 2, shape), rng.uniform(0, 10, shape)], 1)
        results[start : start + 500] = np.stack([normalise(candidate_log_z(data, p).value) for p in PRIORS], 1)
    return dict(zip(PRIORS, mean_of(results), strict=True))


def exponential_mixture(rates: Any = None) -> Family:
    """q(t) = p k₁ e^(−k₁t) + (1 − p) k₂ e^(−k₂t), which is singular at p = 1. The prior of p is flat.

    Parameters
    ----------
    rates
        The prior of each rate, by default flat in ln k from 0.1 to 100.

    Returns
    -------
    Family
        For `curves`.
    """
    from scipy import stats

    if isinstance(rates, Improper):
        raise ValueError("An improper prior on the rates gives Z = ∞: L stays positive as one rate grows or vanishes.")
    rates = stats.loguniform(0.1, 100) if rates is None else rates

    def log_density(theta: Array, t: Array) -> Array:
        p, first, second = theta.T[..., None]
        # The floor avoids slow denormal numbers, far from any posterior.
        one, two = (np.exp(np.maximum(-rate * t, -600)) for rate in (first, second))
        return np.log(p * first * one + (1 - p) * second * two)

    def simulate(theta: Array, size: int, rng: np.random.Generator) -> Array:
        return rng.exponential(1 / np.where(rng.random(size) < theta[0], theta[1], theta[2]))

    return Family(log_density, {"p": stats.uniform(0, 1), "k1": rates, "k2": rates}, simulate, vectorized=True)
