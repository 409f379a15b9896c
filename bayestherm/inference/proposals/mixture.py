"""A proposal: a mixture of components."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, log_sum_exp
from .bounds import between
from .triangular import TriangularMap

BLOCK = 2**15  # coordinates handled at once: what stays in a processor's cache


@dataclass(frozen=True, eq=False)
class Mixture:
    components: tuple[TriangularMap, ...]
    shares: Array

    @classmethod
    def of(cls, component: TriangularMap) -> Mixture:
        return cls((component,), np.ones(1))

    @property
    def cost(self) -> float:
        return sum(component.cost for component in self.components) + len(self.shares) - 1

    def log_parts(self, z: Array) -> Array:
        """ln(share × density) of each component at points (d, n)."""
        with np.errstate(over="ignore", invalid="ignore"):
            views = {
                count: between(z, bounded)
                for count, bounded in {len(c.bounded): c.bounded for c in self.components}.items()
            }
            parts = np.array([c.log_density_at(*views[len(c.bounded)]) for c in self.components])
        return parts + np.log(self.shares)[:, None]

    def log_density(self, z: Array) -> Array:
        """At points of shape (n, d)."""
        blocks = np.array_split(z, 1 + z.size // BLOCK)
        return np.concatenate([log_sum_exp(self.log_parts(np.ascontiguousarray(block.T)), 0) for block in blocks])

    def transform(self, u: Array) -> Array:
        """Draws (n, d), from points (n, d + 1) of the unit cube. The first coordinate picks the component."""
        which = np.searchsorted(np.cumsum(self.shares)[:-1], u[:, 0])
        z = np.empty((len(u), u.shape[1] - 1))
        for k in np.unique(which):
            z[which == k] = self.components[k].transform(u[which == k, 1:].T).T
        return z

    def plus(self, others: Mixture, share: float) -> Mixture:
        return Mixture((*self.components, *others.components), np.r_[(1 - share) * self.shares, share * others.shares])
