"""The models of LaMont & Wiggins (2019) that have closed forms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import LOG_2PI, Array, log_sum_exp, normalise
from ..priors import Improper
from ..run.estimate import Estimate
from .family import Family, Point
from .solvable import Solvable


def _require_positive(model: Solvable, *names: str) -> None:
    for name in names:
        if not 0 < (value := getattr(model, name)) < np.inf or (name == "dim" and value != int(value)):
            raise ValueError(f"{name} must be a positive {'integer' if name == 'dim' else 'number'}, not {value!r}.")


def _scale(power: float = 1) -> Improper:
    return Improper(lambda x: -power * np.log(x), (0, np.inf))


def _log(n: Array, order: int) -> Array:
    """ln n, or a derivative of it."""
    return np.log(n) if order == 0 else 1 / n if order == 1 else -1 / n**2


def _gamma_part(a: Array, shift: float, order: int) -> Array:
    """a + ln Γ(a) − a ψ(a − shift), or a derivative of it in a."""
    psi, b = special.polygamma, a - shift
    if order == 0:
        return a + special.gammaln(a) - a * psi(0, b)
    first = (order == 1) - a * psi(order, b)
    return first + (psi(order - 1, a) - order * psi(order - 1, b))


def _scatter(x: Array) -> Array:
    return ((x - x.mean(-2, keepdims=True)) ** 2).sum((-2, -1))


def _normal_family(dim: int, mean: Any, sigma: Any) -> Family:
    """N(μ, σ²) in `dim` dimensions. The mean and σ are each a prior or a number."""

    def log_density(theta: Array, x: Array) -> Array:
        squares = sum((column - theta[:, [k]]) ** 2 for k, column in enumerate(x.reshape(len(x), dim).T))
        return squares * (-0.5 / theta[:, -1:] ** 2) - dim * (np.log(theta[:, -1:]) + LOG_2PI / 2)

    def simulate(theta: Array, size: int, rng: np.random.Generator) -> Array:
        return rng.normal(theta[:-1], theta[-1], (size, dim) if dim > 1 else size)

    def fisher(theta: Array) -> Array:
        return np.diag([1.0] * dim + [2.0 * dim]) / theta[:, -1, None, None] ** 2

    names = [f"mu{k + 1}" for k in range(dim)] if dim > 1 else ["mu"]
    return Family(log_density, dict.fromkeys(names, mean) | {"sigma": sigma}, simulate, True, fisher=fisher)


@dataclass(frozen=True)
class _KnownSigma(Solvable):
    sigma: float = 1.0
    dim: int = 1

    def __post_init__(self) -> None:
        _require_positive(self, "sigma", "dim")

    def _entropy(self, theta: Array) -> Array:
        return np.full(len(theta), self.dim * (np.log(self.sigma) + (1 + LOG_2PI) / 2))

    def _best_log_l(self, x: Array) -> Array:
        return -x.shape[-2] * self.dim * (np.log(self.sigma) + LOG_2PI / 2) - _scatter(x) / (2 * self.sigma**2)


@dataclass(frozen=True)
class NormalMean(_KnownSigma):
    """The mean of a normal of known σ, under the flat prior σ^(−dim)."""

    def _f(self, n: Array, order: int) -> Array:
        return self.dim / 2 * ((order == 0) * (1 + LOG_2PI) - _log(n, order))

    def _log_z(self, x: Array) -> Array:
        return self._best_log_l(x) - self._log_rho(np.array(x.shape[-2]))

    def _log_rho(self, n: Array) -> Array:
        return self.dim / 2 * (np.log(n) - LOG_2PI)

    def family(self) -> Family:
        flat = Improper(lambda x: np.full(len(x), -np.log(self.sigma)), scale=self.sigma)
        return _normal_family(self.dim, flat, self.sigma)


@dataclass(frozen=True, kw_only=True)
class ConjugateMean(_KnownSigma):
    """The mean of a normal of known σ, under a normal prior that is worth N₀ = (σ/prior_sigma)² data.

    Averages are over the prior, or for a truth at `distance` prior standard deviations from the prior's mean.
    """

    prior_sigma: float = 1.0
    prior_mean: float = 0.0
    distance: float | None = None

    def __post_init__(self) -> None:
        _require_positive(self, "sigma", "dim", "prior_sigma")

    @property
    def worth(self) -> float:
        """N₀, the sample size below which the prior freezes the mean out."""
        return (self.sigma / self.prior_sigma) ** 2

    def _f(self, n: Array, order: int) -> Array:
        x = 1 + n / self.worth
        closer = 0 if self.distance is None else self.dim - self.distance**2
        return (closer * (1 - 1 / x, x**-2, -2 * x**-3)[order] - self.dim * _log(x, order)) / 2 / self.worth**order

    def _log_z(self, x: Array) -> Array:
        n, offset = x.shape[-2], ((x.mean(-2) - self.prior_mean) ** 2).sum(-1)
        pull = offset / (self.sigma**2 / n + self.prior_sigma**2)
        return self._best_log_l(x) - (self.dim * np.log1p(n / self.worth) + pull) / 2

    def mean_log_z(self, size: ArrayLike, truth: Point | None = None) -> Estimate:
        if truth is None:
            return super().mean_log_z(size)
        squared = self._at(lambda mu: ((mu - self.prior_mean) ** 2).sum(1), truth) / self.prior_sigma**2
        fixed = ConjugateMean(self.sigma, self.dim, prior_sigma=self.prior_sigma, distance=np.sqrt(squared))  # type: ignore[arg-type]
        return Solvable.mean_log_z(fixed, size, truth)

    def gpi_log_constant(self, size: ArrayLike) -> Estimate:
        raise ValueError("No multiple of a normal prior is indifferent. The GPI prior of a mean is NormalMean's.")

    def family(self) -> Family:
        from scipy import stats

        return _normal_family(self.dim, stats.norm(self.prior_mean, self.prior_sigma), self.sigma)


@dataclass(frozen=True, kw_only=True)
class DiscreteMean(_KnownSigma):
    """The mean of a normal of known σ, on the multiples of `spacing`, with a weight of 1 for each."""

    spacing: float = 1.0

    def __post_init__(self) -> None:
        _require_positive(self, "sigma", "dim", "spacing")

    def _f(self, n: Array, order: int) -> Array:
        rate = (self.spacing / self.sigma) ** 2
        return self.dim * rate**order * np.vectorize(_lattice, otypes=[float])(n * rate, order)

    def _log_z(self, x: Array) -> Array:
        nu, mean = x.shape[-2] * (self.spacing / self.sigma) ** 2, x.mean(-2) / self.spacing
        gaps = (mean - np.round(mean))[..., None] + np.arange(-20, 21)
        each = log_sum_exp(-nu * gaps**2 / 2) if nu > DENSE else np.full_like(mean, (LOG_2PI - np.log(nu)) / 2)
        return self._best_log_l(x) + each.sum(-1)

    def _log_rho(self, n: Array) -> Array:
        return self.dim / 2 * (np.log(n * (self.spacing / self.sigma) ** 2) - LOG_2PI)

    def family(self) -> Family:
        return _normal_family(self.dim, Improper(start=0.0, scale=self.sigma, spacing=self.spacing), self.sigma)


DENSE = 0.5  # below this ν = NΔ²/σ², a lattice equals the continuum to e^(−2π²/ν) < 1e-17


def _lattice(nu: float, order: int) -> float:
    """g(ν) = mean over ξ of ln Σ_m exp(−νm²/2 + √ν mξ). With V the variance of m, g′ = −⟨V⟩/2 and g″ = ⟨V²⟩/2."""
    if nu < DENSE:
        return float((order == 0) * (1 + LOG_2PI) - _log(np.array(nu), order)) / 2
    step = max(min(0.25, 0.5 / np.sqrt(nu)), 0.02)
    xi, reach = np.arange(step / 2, 14, step), int(23 / np.sqrt(nu)) + 1
    m = np.arange(-reach, reach + 1)
    exponent = np.sqrt(nu) * xi[:, None] * m - nu * m**2 / 2
    weight = normalise(exponent)
    variance = np.vecdot(weight, (m - (weight @ m)[:, None]) ** 2)
    return float((log_sum_exp(exponent), -variance / 2, variance**2 / 2)[order] @ normalise(-(xi**2) / 2))


@dataclass(frozen=True)
class NormalMeanVariance(Solvable):
    """The mean and σ of a normal, under the prior σ^(−dim−1)."""

    dim: int = 1
    least = 2

    def __post_init__(self) -> None:
        _require_positive(self, "dim")

    def _f(self, n: Array, order: int) -> Array:
        h = self.dim / 2
        return (order == 0) * (h * LOG_2PI - np.log(2)) - h * _log(n, order) + h**order * _gamma_part(h * n, h, order)

    def _log_z(self, x: Array) -> Array:
        n, h = x.shape[-2], self.dim / 2
        return h * np.log(2 * np.pi / n) - np.log(2) + special.gammaln(h * n) - h * n * np.log(np.pi * _scatter(x))

    def _log_rho(self, n: Array) -> Array:
        return (np.log(2 * self.dim) + (self.dim + 1) * (np.log(n) - LOG_2PI)) / 2

    def _entropy(self, theta: Array) -> Array:
        return self.dim * (np.log(theta[:, -1]) + (1 + LOG_2PI) / 2)

    def family(self) -> Family:
        return _normal_family(self.dim, Improper(), _scale(self.dim + 1))


@dataclass(frozen=True)
class NormalVariance(Solvable):
    """The σ of a normal of known mean, under the prior 1/σ."""

    mean: float = 0.0

    def _f(self, n: Array, order: int) -> Array:
        return _gamma_part(n / 2, 0, order) / 2**order - (order == 0) * np.log(2)

    def _log_z(self, x: Array) -> Array:
        half = x.shape[-2] / 2
        return special.gammaln(half) - np.log(2) - half * np.log(np.pi * ((x - self.mean) ** 2).sum((-2, -1)))

    def _log_rho(self, n: Array) -> Array:
        return np.log(n / np.pi) / 2

    def _entropy(self, theta: Array) -> Array:
        return np.log(theta[:, 0]) + (1 + LOG_2PI) / 2

    def family(self) -> Family:
        return _normal_family(1, self.mean, _scale())


@dataclass(frozen=True)
class Gamma(Solvable):
    """The rate of a gamma distribution of known shape, under the prior 1/rate."""

    shape: float

    def __post_init__(self) -> None:
        _require_positive(self, "shape")

    def _f(self, n: Array, order: int) -> Array:
        return self.shape**order * _gamma_part(self.shape * n, 0, order)

    def _base(self, x: Array) -> Array:
        """The part of ln q that is free of the rate."""
        return np.where(x < 0, -np.inf, special.xlogy(self.shape - 1, np.abs(x)) - special.gammaln(self.shape))

    def _log_z(self, x: Array) -> Array:
        a = self.shape * x.shape[-2]
        return special.gammaln(a) - a * np.log(np.abs(x).sum((-2, -1))) + self._base(x).sum((-2, -1))

    def _log_rho(self, n: Array) -> Array:
        return (np.log(self.shape * n) - LOG_2PI) / 2

    def _entropy(self, theta: Array) -> Array:
        return (
            self.shape + special.gammaln(self.shape) + (1 - self.shape) * special.psi(self.shape) - np.log(theta[:, 0])
        )

    def family(self) -> Family:
        return Family(
            lambda rate, x: self.shape * np.log(rate) - rate * x + self._base(x),
            {"rate": _scale()},
            lambda rate, size, rng: rng.gamma(self.shape, 1 / rate[0], size),
            vectorized=True,
            fisher=lambda rate: self.shape / rate[:, :, None] ** 2,
        )


class Exponential(Gamma):
    """The rate of an exponential distribution, under the prior 1/rate."""

    def __init__(self) -> None:
        super().__init__(1.0)


@dataclass(frozen=True)
class Uniform(Solvable):
    """The upper end L of a uniform distribution from 0, under the prior 1/L.

    It has no Fisher matrix. By convention, its scaled Jeffreys prior is N/L.
    """

    def _f(self, n: Array, order: int) -> Array:
        return (order == 0) - _log(n, order)

    def _log_z(self, x: Array) -> Array:
        n = x.shape[-2]
        return np.where(x.min((-2, -1)) < 0, -np.inf, -np.log(n) - n * np.log(x.max((-2, -1))))

    def _log_rho(self, n: Array) -> Array:
        return np.log(n)

    def _entropy(self, theta: Array) -> Array:
        return np.log(theta[:, 0])

    def family(self) -> Family:
        return Family(
            lambda end, x: np.where((x >= 0) & (x <= end), -np.log(end), -np.inf),
            {"L": _scale()},
            lambda end, size, rng: rng.uniform(0, end[0], size),
            vectorized=True,
        )
