"""Rules for the mean of a function of x = ln(1 + z) between 0 and each of some targets.

Functions are sampled on a rule's grid, which ends with the targets, as arrays of shape (..., grid, n).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ..arrays import Array
from .relics import relic_density


class Grid:
    """Values of x, and the functions of redshift on them that the expansion rate needs. All are columns."""

    def __init__(self, grid: Array) -> None:
        x = grid[:, None]
        self.size, self.z = len(grid), np.expm1(x)
        # Each density is divided by (1 + z)², which makes the integrand over x its inverse root.
        self.matter, self.vacuum = np.exp(x), np.exp(-2 * x)
        self.w0, self.wa = 3 * x, 3 * (x + np.expm1(-x))  # ∂ ln ρ/∂w₀ and ∂ ln ρ/∂wₐ of dark energy

    @cached_property
    def relics(self) -> Array:
        return relic_density(self.z) * self.vacuum

    @cached_property
    def ordered(self) -> tuple[Array, Array]:
        """The distinct redshifts in rising order from 0, and where each of the grid's is among them."""
        z, index = np.unique(np.append(0, self.z), return_inverse=True)
        return z, index[1:]


class Rule(Grid):
    def __init__(self, grid: Array, targets: Array) -> None:
        super().__init__(grid)
        self.targets = targets[:, None]

    def mean(self, values: Array) -> Array:
        raise NotImplementedError

    def roughness(self, values: Array) -> Array:
        """A measure of how badly the rule resolves each column."""
        return np.zeros(values.shape[-1])


class Direct(Rule):
    """Gauss–Legendre panels that end at every target: slow, and the standard that the fast rule is held to."""

    PANELS, ORDER = 512, 4

    def __init__(self, targets: Array) -> None:
        edges = np.union1d(np.linspace(0, targets.max(), self.PANELS + 1), targets)
        nodes, weights = legendre.leggauss(self.ORDER)
        half = np.diff(edges)[:, None] / 2
        super().__init__(np.append(edges[:-1, None] + half * (1 + nodes), targets), targets)
        self._weights, self._ends = half * weights, np.searchsorted(edges, targets) - 1

    def mean(self, values: Array) -> Array:
        inner = values[..., : self._weights.size, :].reshape(*values.shape[:-2], *self._weights.shape, values.shape[-1])
        panels = np.einsum("pk,...pkn->...pn", self._weights, inner)
        undefined = 0 * values[..., self._weights.size :, :]  # a NaN at a target, which no node lies on
        return panels.cumsum(-2)[..., self._ends, :] / self.targets + undefined


class Chebyshev(Rule):
    """The polynomial through `count` Chebyshev nodes on [0, end]. Without `targets`, the nodes are the targets."""

    def __init__(self, count: int, end: float, targets: Array | None = None) -> None:
        self._count, self._end = count, end
        unit = chebyshev.chebpts1(count)
        nodes = end * (1 + unit) / 2
        super().__init__(*((nodes, nodes) if targets is None else (np.append(nodes, targets), targets)))
        self._series = np.linalg.inv(chebyshev.chebvander(unit, count - 1))  # values to coefficients
        integrals = chebyshev.chebint(self._series, lbnd=-1, scl=end / 2)
        self._mean = chebyshev.chebvander(2 * self.targets[:, 0] / end - 1, count) @ integrals / self.targets
        self._tail = self._series[-2:]

    def interpolation(self, x: Array) -> Array:
        """The matrix from values at the nodes to values at x."""
        return chebyshev.chebvander(2 * x / self._end - 1, self._count - 1) @ self._series

    def mean(self, values: Array) -> Array:
        return self._mean @ values[..., : self._count, :]

    def roughness(self, values: Array) -> Array:
        """The squared size of the last two coefficients."""
        tail = self._tail @ values[: self._count]
        tail *= tail
        return tail[0] + tail[1]
