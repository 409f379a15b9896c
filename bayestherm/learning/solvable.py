"""What every model with closed forms shares. Each supplies f(N) = mean ln Z + N H₀ and two of its derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..run.estimate import Estimate
from .family import Family, Point, free_points

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
STEPS, STEP_WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2  # on [0, 1]


class Solvable:
    """A model with closed forms (LaMont & Wiggins 2019). Results are exact, and sizes N may be arrays.

    An improper prior has the constant factor 1. With `finite=True`, derivatives in N are finite differences,
    as in `curves`.
    """

    least: ClassVar[int] = 1  # the fewest data with a proper posterior

    def _f(self, n: Array, order: int) -> Array:
        """f, f′ or f″."""
        raise NotImplementedError

    def _log_z(self, x: Array) -> Array:
        """For data of shape (..., N, D)."""
        raise NotImplementedError

    def _log_rho(self, n: Array) -> Array:
        """ln of the scaled Jeffreys prior over the model's own prior, which does not depend on θ."""
        raise NotImplementedError

    def _entropy(self, theta: Array) -> Array:
        """H₀, the entropy of one datum."""
        raise NotImplementedError

    def family(self) -> Family:
        """The same model as a likelihood, priors and a simulator, for the numerical routes."""
        raise NotImplementedError

    def _data(self, x: ArrayLike) -> Array:
        data, dim = np.asarray(x, dtype=float), getattr(self, "dim", 1)
        if data.ndim < 1 + (dim > 1) or (dim > 1 and data.shape[-1] != dim) or not data.size:
            raise ValueError(f"Data must have shape (..., N{f', {dim}' * (dim > 1)}), not {data.shape}.")
        if not np.isfinite(data).all():
            raise ValueError("Data must be finite.")
        return data if dim > 1 else data[..., None]

    def _sizes(self, size: ArrayLike, dropped: int = 0) -> Array:
        n = np.asarray(size, dtype=float)
        if not np.all((n >= self.least + dropped) & (n < np.inf)):
            raise ValueError(
                f"This needs N ≥ {self.least + dropped}: with fewer data, {type(self).__name__} has no finite ln Z."
            )
        return n

    def _step(self, n: Array) -> Array:
        """f(N + 1) − f(N). Differences are integrals of derivatives here, so that large N loses no digits."""
        return self._f(n[..., None] + STEPS, 1) @ STEP_WEIGHTS

    def log_z(self, x: ArrayLike) -> Estimate:
        """ln Z of data of shape (N,), or (N, dim) if dim > 1. Leading axes run over data sets."""
        data = self._data(x)
        self._sizes(data.shape[-2])
        with np.errstate(divide="ignore", invalid="ignore"):
            return Estimate(self._log_z(data))

    def mean_log_z(self, size: ArrayLike, truth: Point | None = None) -> Estimate:
        """The mean of ln Z over data from `truth`. Without one, f(N) = mean ln Z + N H₀."""
        n = self._sizes(size)
        return Estimate(self._f(n, 0) - (0 if truth is None else n * self._at(self._entropy, truth)))

    def loss(self, size: ArrayLike, finite: bool = False) -> Estimate:
        """The generalisation loss U − H₀ = −f′."""
        n = self._sizes(size, finite)
        return Estimate(-self._step(n - 1) if finite else -self._f(n, 1))

    def entropy(self, size: ArrayLike, finite: bool = False) -> Estimate:
        """The Gibbs entropy f − N f′."""
        return self.mean_log_z(size) + self.loss(size, finite) * size

    def capacity(self, size: ArrayLike, finite: bool = False) -> Estimate:
        """The learning capacity N² f″."""
        n = self._sizes(size, finite)
        if not finite:
            return Estimate(n**2 * self._f(n, 2))
        both = self._f(n[..., None] + STEPS, 2) + self._f(n[..., None] - STEPS, 2)
        return Estimate(n**2 * (both @ (STEP_WEIGHTS * (1 - STEPS))))

    def gpi_log_constant(self, size: ArrayLike) -> Estimate:
        """ln c = N f(N + 1) − (N + 1) f(N): the factor that makes the model's prior the GPI prior."""
        n = np.asarray(size, dtype=float)
        few = (n >= 1) & (n < self.least)  # such a model gets no weight
        n = self._sizes(np.where(few, self.least, n))
        return Estimate(np.where(few, -np.inf, n * self._step(n) - self._f(n, 0)))

    def effective_complexity(self, size: ArrayLike) -> Estimate:
        """𝒦, such that the GPI prior is the scaled Jeffreys prior times e^(−𝒦). For a regular model it tends to K."""
        return -self.gpi_log_constant(size) + self._log_rho(np.asarray(size, dtype=float))

    def gpi_log_prior(self, theta: Point, size: int) -> Estimate:
        """ln of the GPI prior at θ: a density, or a weight for each point of a lattice."""
        return self.gpi_log_constant(size) + self._at(self.family().prior.log_density, theta)

    def gpi_log_z(self, x: ArrayLike) -> Estimate:
        """ln Z under the GPI prior, which can be compared between models."""
        data = self._data(x)
        constant = self.gpi_log_constant(data.shape[-2])
        return constant + (np.zeros(data.shape[:-2]) if data.shape[-2] < self.least else self.log_z(x))

    def _at(self, function: Callable[[Array], Array], theta: Point) -> Array:
        points = free_points(self.family().one, theta)
        return function(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
