"""What a derivative of a map is taken of, and differences for the maps that have no formula."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array

Map = Callable[[Array], tuple[Array, Array, Array]]
STEP = 1e-5  # of central differences in z
BLOCK = 2**20  # numbers in one batch of displaced points


class Weights(NamedTuple):
    """The function Σ theta·θ + density · ln π + jacobian · ln |dθ/dz|.

    `theta` has shape (n, size). The other two are numbers, or have shape (n, 1).
    """

    theta: Array
    density: Any
    jacobian: Any

    def on(self, theta: Array) -> Weights:
        """The same weights of the logarithms, with others for θ."""
        return Weights(theta, self.density, self.jacobian)

    def combine(self, theta: Any, log_prior: Any, log_jacobian: Any) -> Array:
        """The function's slope along each axis, from the slopes of independent parameters."""
        return self.theta * theta + self.density * log_prior + self.jacobian * log_jacobian

    def change(self, theta: Array, log_prior: Array, log_jacobian: Array) -> Array:
        """The function's change, shape (n, moves), from values at both ends of each move, ordered (2, moves, n)."""
        n, size = self.theta.shape
        moved = difference(theta.reshape(2, -1, n, size))
        log_prior, log_jacobian = (difference(x.reshape(2, -1, n)).T for x in (log_prior, log_jacobian))
        return np.vecdot(moved, self.theta).T + self.density * log_prior + self.jacobian * log_jacobian


def difference(ends: Array) -> Array:
    """ends[0] − ends[1], or 0 where one of them lies outside the prior."""
    with np.errstate(invalid="ignore"):
        change = ends[0] - ends[1]
    return np.where(np.isfinite(change), change, 0.0)


def batches(moves: int, numbers: int) -> list[Array]:
    """Indices of moves, in batches that fit in memory when each end of a move takes this many numbers."""
    length = max(1, BLOCK // max(2 * numbers, 1))
    return [np.arange(start, min(start + length, moves)) for start in range(0, moves, length)]


def by_differences(forward: Map, z: Array, weights: Weights) -> Array:
    """The gradient through any map, from two more points for each axis."""
    gradient, size = np.empty(z.shape), z.shape[1]
    for axes in batches(size, z.size):
        steps = STEP * (axes[:, None, None] == np.arange(size))
        displaced = np.concatenate([z + steps, z - steps]).reshape(-1, size)
        gradient[:, axes] = weights.change(*forward(displaced)) / (2 * STEP)
    return gradient


def elementwise_slopes(forward: Map, z: Array) -> tuple[Array, Array, Array]:
    """The slopes of θ, ln π and ln dθ/dz, for a rising map that returns all three for each element."""
    _, log_prior, log_jacobian = forward(np.array([z + STEP, z - STEP]))
    stretch = np.exp((log_jacobian[0] + log_jacobian[1]) / 2)  # which keeps its digits where θ has lost them
    return stretch, difference(log_prior) / (2 * STEP), difference(log_jacobian) / (2 * STEP)
