"""The maps of the multivariate priors that probabilistic programs use, and that scipy.stats cannot batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array, log_normal
from ..errors import extra
from ..priors import Prior
from ..priors.derivatives import Weights
from ..priors.factor import Factor, Mapped, sums_from_the_end
from ..priors.maps import Normal
from .jax import Batched

BATCH = (64,)  # one size, since compiling costs more than these small functions do


class Gaussians(Factor):
    """Rows of correlated normals. The means have shape (n, rows, k), and the Cholesky roots (n, rows or 1, k, k)."""

    def __init__(self, mean: Array, root: Array) -> None:
        self.mean, self.root, self.size = mean, root, mean.shape[1] * mean.shape[2]
        copies = mean.shape[1] // root.shape[1]
        self.log_det = copies * np.log(np.diagonal(root, axis1=2, axis2=3)).sum((1, 2))

    def _rows(self, x: Array) -> Array:
        return x.reshape(len(x), *self.mean.shape[1:], 1)

    def forward(self, z: Array) -> Mapped:
        theta = self.mean + (self.root @ self._rows(z))[..., 0]
        return theta.reshape(z.shape), log_normal(z) - self.log_det, self.log_det + np.zeros(len(z))

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        return (self.root.mT @ self._rows(weights.theta)).reshape(z.shape) - weights.density * z

    def inverse(self, theta: Array) -> Array:
        valid = np.isfinite(self.log_det)[:, None, None, None]
        root = np.where(valid, self.root, np.eye(self.mean.shape[2]))  # one singular root would fail them all
        return np.where(valid, np.linalg.solve(root, self._rows(theta) - self.mean[..., None]), np.nan).reshape(
            theta.shape
        )

    def log_density(self, theta: Array) -> Array:
        return log_normal(self.inverse(theta)) - self.log_det


class Walks(Factor):
    """Rows of running sums of normal steps, whose means and sizes have shape (n, rows, steps)."""

    def __init__(self, mean: Array, sd: Array) -> None:
        self.length, self.size = mean.shape[2], mean.shape[1] * mean.shape[2]
        self.steps = Normal(None, mean.reshape(-1, self.size), sd.reshape(-1, self.size))

    def _along(self, function: Callable[[Array], Array], x: Array) -> Array:
        return function(x.reshape(-1, self.length)).reshape(x.shape)

    def _steps_of(self, theta: Array) -> Array:
        return self._along(lambda x: np.diff(x, prepend=0), theta)

    def forward(self, z: Array) -> Mapped:
        steps, log_prior, log_jacobian = self.steps.forward(z)
        return self._along(lambda x: x.cumsum(1), steps), log_prior, log_jacobian

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        return self.steps.pull_back(z, self._steps_of(theta), weights.on(self._along(sums_from_the_end, weights.theta)))

    def inverse(self, theta: Array) -> Array:
        return self.steps.inverse(self._steps_of(theta))

    def log_density(self, theta: Array) -> Array:
        return self.steps.log_density(self._steps_of(theta))


class Pushed(Factor):
    """A one-to-one function of another prior's parameters. `push` and its inverse `pull` take one point, in JAX."""

    def __init__(self, base: Prior, push: Callable[[Any], Any], pull: Callable[[Any], Any]) -> None:
        def with_log_det(x: Any) -> tuple[Any, Any]:
            jax = extra("jax")
            return push(x), jax.numpy.linalg.slogdet(jax.jacfwd(push)(x))[1]

        self.base, self.size, self.reach = base, base.dim, tuple(base.reach)
        self.push, self.pull = Batched(with_log_det, BATCH), Batched(pull, BATCH)

    def forward(self, z: Array) -> Mapped:
        x, log_prior, log_jacobian = self.base.forward(z)
        theta, log_det = self.push(x)
        finite = np.isfinite(log_det) & np.isfinite(theta).all(1)
        log_det = np.where(finite, log_det, np.inf)
        return np.where(finite[:, None], theta, 0), log_prior - log_det, log_jacobian + log_det

    def truncated(self, z: Array) -> Array:
        return self.base.truncated(z)

    def inverse(self, theta: Array) -> Array:
        return self.base.inverse(self.pull(theta))

    def log_density(self, theta: Array) -> Array:
        x = self.pull(theta)
        return self.base.log_density(x) - self.push(x)[1]
