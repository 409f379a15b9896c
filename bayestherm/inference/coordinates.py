"""The coordinates in which proposals, kernels and optimisers work.

They are the prior's z, in which it is nearly a standard normal, except that a periodic parameter keeps its circle.
A mode that lies across the seam, or a ridge that winds round the torus, then stays in one piece.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import LOG_2PI, Array, log_normal
from ..priors import Prior

PERIOD = float(np.sqrt(2 * np.pi))  # gives the circle the density of a standard normal at its peak


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Which axes are circles, and which lie between the bounds of a uniform prior."""

    dim: int
    periodic: Array
    bounded: Array

    @classmethod
    def of(cls, prior: Prior) -> Coordinates:
        return cls(prior.dim, prior.periodic_axes, np.setdiff1d(prior.uniform_axes, prior.periodic_axes))

    @classmethod
    def unbounded(cls, dim: int) -> Coordinates:
        return cls(dim, np.zeros(0, dtype=int), np.zeros(0, dtype=int))

    def wrap(self, z: Array, axis: int = -1) -> Array:
        """Points or differences, moved in place by whole periods to lie nearest to 0."""
        for j in self.periodic:
            values = z.swapaxes(0, axis)[j]
            values -= PERIOD * np.rint(values / PERIOD)
        return z

    @staticmethod
    def circular_mean(z: Array, weight: Array) -> Array:
        """The mean of periodic coordinates along the last axis."""
        angle = (z * (2 * np.pi / PERIOD)).astype(np.float32)
        rough = np.arctan2(np.vecdot(np.sin(angle), weight), np.vecdot(np.cos(angle), weight)) * PERIOD / (2 * np.pi)
        gap = z - rough[..., None]
        return rough + np.vecdot(gap - PERIOD * np.rint(gap / PERIOD), weight)

    def to_prior(self, z: Array) -> tuple[Array, Array | float]:
        """The prior's own z at points (n, d), and ln |d(that)/dz|."""
        if not len(self.periodic):
            return z, 0.0
        normal = z.copy()
        turn = (z[:, self.periodic] / PERIOD + 0.5) % 1
        normal[:, self.periodic] = special.ndtri(np.maximum(turn, np.finfo(float).epsneg))
        return normal, -log_normal(normal[:, self.periodic]) - len(self.periodic) * LOG_2PI / 2

    def from_prior(self, normal: Array) -> Array:
        z = normal.copy()
        z[:, self.periodic] = PERIOD * (special.ndtr(normal[:, self.periodic]) - 0.5)
        return z

    def linear(self, z: Array) -> tuple[Array, Array]:
        """Points (d, n) with each bounded axis made linear in θ, and ln |dx/dz|.

        In z a ridge that runs into a bound bends away to infinity. Here it is simply cut off, and draws that land
        outside cost no call. A posterior that hugs a bound on a log scale is easier in z, so proposals use both.
        """
        x = z.copy()
        x[self.bounded] = PERIOD * (special.ndtr(z[self.bounded]) - 0.5)
        return x, -0.5 * np.square(z[self.bounded]).sum(0)

    def from_linear(self, x: Array) -> Array:
        """The inverse of `linear` for points (n, d), in place. It is not finite outside the bounds."""
        x[:, self.bounded] = special.ndtri(x[:, self.bounded] / PERIOD + 0.5)
        return x
