"""The maps of the standard distributions of several dependent parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..arrays import Array, log_normal
from .derivatives import STEP, Weights, difference
from .distributions import standard_of
from .factor import LARGEST, SMALLEST, Factor, Mapped, clip, row_sums, sums_from_the_end
from .spline import Splines
from .tabulated import Tabulated

BELOW_ONE = np.nextafter(1.0, 0.0)
SINGULAR = 1e-13  # a correlation matrix with a smaller conditional variance has no Cholesky factor in floating point


class MultivariateNormal(Factor):
    """θ = mean + root · z."""

    def __init__(self, mean: Array, root: Array) -> None:
        self.mean, self.root, self.size = mean, root, len(mean)
        self.log_det = np.log(np.diag(root)).sum()

    def forward(self, z: Array) -> Mapped:
        return self.mean + z @ self.root.T, log_normal(z) - self.log_det, np.full(len(z), self.log_det)

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        return weights.theta @ self.root - weights.density * z

    def inverse(self, theta: Array) -> Array:
        return np.linalg.solve(self.root, (theta - self.mean).T).T

    def log_density(self, theta: Array) -> Array:
        return log_normal(self.inverse(theta)) - self.log_det


class Composed(Factor):
    """Parameters that are a one-to-one function of independent variables, each with a tabulated distribution.

    Subclasses work on the variables' unbounded coordinates y, which keep their digits at a pole.
    """

    def __init__(self, parts: Sequence[Tabulated]) -> None:
        self.size = len(parts)
        columns: dict[Tabulated, list[int]] = {}
        for column, part in enumerate(parts):
            columns.setdefault(part, []).append(column)
        self.groups, self.splines = list(columns.items()), Splines([part.spline for part in parts])
        self.reach = tuple(np.transpose([part.reach for part in parts]))
        self.inner = tuple(np.transpose([part.inner for part in parts]))

    def _compose(self, x: Array, y: Array) -> tuple[Array, Array]:
        """θ and ln |dθ/dx|."""
        raise NotImplementedError

    def _decompose(self, theta: Array) -> Array:
        """x at θ."""
        raise NotImplementedError

    def _at(self, y: Array) -> Mapped:
        """x, ln of its density and ln dx/dy, for each variable."""
        x, log_prior, log_stretch = np.empty((3, *y.shape))
        for part, columns in self.groups:
            x[:, columns], log_prior[:, columns], log_stretch[:, columns] = part.at(y[:, columns])
        return x, log_prior, log_stretch

    def forward(self, z: Array) -> Mapped:
        y, slope = self.splines(z)
        x, log_prior, log_stretch = self._at(y)
        theta, log_det = self._compose(x, y)
        return theta, row_sums(log_prior) - log_det, row_sums(log_stretch + np.log(slope)) + log_det

    def inverse(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            x = self._decompose(theta)
        for part, columns in self.groups:
            x[:, columns] = part.inverse(x[:, columns])
        return x

    def log_density(self, theta: Array) -> Array:
        z = self.inverse(theta)
        return np.where(np.isnan(z).any(1), -np.inf, self.forward(np.nan_to_num(z))[1])


def _log_fractions(y: Array) -> tuple[Array, Array]:
    """ln x and ln(1 − x) from the logit of x, several times quicker than by `log_expit`."""
    common = np.log1p(np.exp(-np.abs(y)))
    return np.minimum(y, 0) - common, np.minimum(-y, 0) - common


class OfBetas(Composed):
    """The variables have beta distributions, and y is their logit. So their densities take one formula for all."""

    def __init__(self, a: Array, b: Array) -> None:
        super().__init__([standard_of("beta", *shapes) for shapes in zip(a.tolist(), b.tolist(), strict=True)])
        self.a, self.b, self.log_beta = a, b, special.betaln(a, b)

    def _at(self, y: Array) -> Mapped:
        log_x, log_rest = _log_fractions(y)
        log_prior = (self.a - 1) * log_x + (self.b - 1) * log_rest - self.log_beta
        return np.minimum(np.exp(log_x), BELOW_ONE), log_prior, log_x + log_rest


class Simplex(OfBetas):
    """All but the last of K Dirichlet shares. Each takes a beta-distributed fraction x of what is left."""

    bounds = (0.0, 1.0)

    def __init__(self, alpha: Array) -> None:
        super().__init__(alpha[:-1], np.cumsum(alpha[::-1])[-2::-1])

    def _compose(self, x: Array, y: Array) -> tuple[Array, Array]:
        log_rest = _log_fractions(y)[1]
        log_left = np.cumsum(log_rest, axis=1) - log_rest
        return np.maximum(x * np.exp(log_left), SMALLEST), row_sums(log_left)

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        y, slope = self.splines(z)
        x, rest = special.expit(y), special.expit(-y)
        log_prior = slope * ((self.a - 1) * rest - (self.b - 1) * x)
        bending = difference(np.log(self.splines(np.array([z + STEP, z - STEP]))[1])) / (2 * STEP)
        log_jacobian = slope * (rest - x) + bending
        # Each share, and its term of the Jacobian, is proportional to 1 − x of every earlier one.
        by_log_share = weights.theta * theta
        by_log_left = by_log_share + (weights.jacobian - weights.density)
        later = sums_from_the_end(by_log_left) - by_log_left
        by_y = by_log_share * rest - later * x
        return weights.on(by_y).combine(slope, log_prior, log_jacobian)

    def _decompose(self, theta: Array) -> Array:
        last = 1 - theta.sum(1, keepdims=True)
        left = sums_from_the_end(theta) + np.maximum(last, 0)
        return np.where(last > -1e-12, theta / left, np.nan)


class Student(Composed):
    """The multivariate t. Given the earlier ones, whitened coordinate k is a t with k more degrees of freedom."""

    def __init__(self, df: float, mean: Array, root: Array) -> None:
        super().__init__([standard_of("t", df + k) for k in range(len(mean))])
        self.df, self.linear = df + np.arange(self.size), MultivariateNormal(mean, root)

    def _compose(self, x: Array, y: Array) -> tuple[Array, Array]:
        growth = np.log1p(x**2 / self.df)
        log_scale = (np.cumsum(growth, axis=1) - growth + np.log(self.df[0] / self.df)) / 2
        white = clip(x * np.exp(np.minimum(log_scale, np.log(LARGEST))), -LARGEST, LARGEST)
        return self.linear.forward(white)[0], row_sums(log_scale) + self.linear.log_det

    def _decompose(self, theta: Array) -> Array:
        white = self.linear.inverse(theta)
        earlier = np.cumsum(np.c_[np.full(len(white), self.df[0]), white[:, :-1] ** 2], axis=1)
        return white * np.sqrt(self.df / earlier)


class Correlations(OfBetas):
    """The entries above the diagonal of a correlation matrix, row by row, from partial correlations 2x − 1.

    This is the C-vine of Lewandowski, Kurowicka and Joe (2009).
    """

    bounds = (-1.0, 1.0)

    def __init__(self, order: int, eta: float) -> None:
        self.order, self.upper = order, np.triu_indices(order, 1)
        shapes = eta + (order - 2 - self.upper[0]) / 2
        super().__init__(shapes, shapes)

    def _matrices(self, entries: Array) -> Array:
        matrices = np.zeros((len(entries), self.order, self.order))
        matrices[:, *self.upper] = entries
        return matrices

    def _log_rest(self, y: Array) -> Array:
        """ln(1 − p²) of the partial correlations, as matrices."""
        return self._matrices(np.log(4) + np.add(*_log_fractions(y)))

    def _compose(self, x: Array, y: Array) -> tuple[Array, Array]:
        log_rest = self._log_rest(y)
        log_variance = np.cumsum(log_rest, axis=1) - log_rest  # of variable j, given those before i
        root = (self._matrices(2 * x - 1) + np.eye(self.order)) * np.exp(log_variance / 2)
        theta = (root.transpose(0, 2, 1) @ root)[:, *self.upper]
        log_det = log_rest.sum(2) @ (self.order - 2 - np.arange(self.order)) / 2 + self.size * np.log(2)
        return theta, np.where(log_rest.sum(1).min(1) > np.log(SINGULAR), log_det, np.inf)

    def truncated(self, z: Array) -> Array:
        return self._log_rest(self.splines(z)[0]).sum(1).min(1) < np.log(100 * SINGULAR)

    def _decompose(self, theta: Array) -> Array:
        given, partial = self._matrices(theta), np.zeros((len(theta), self.order, self.order))
        for i in range(self.order - 1):  # condition on one variable after another
            partial[:, i] = row = given[:, i]
            rest = np.sqrt(1 - row**2)
            given = np.triu((given - row[:, :, None] * row[:, None]) / rest[:, :, None] / rest[:, None], 1)
        return (partial[:, *self.upper] + 1) / 2
