"""The parameters on which a conditional prior depends."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from .derivatives import STEP
from .factor import SMALLEST, clip
from .layout import Block, Layout

LEAST_SCALE = 1e-3  # of a step, relative to the value, so that rounding leaves it enough digits


class Parents:
    """Their values are one array, of shape (n, columns), with fixed and implied ones included.

    Parameters
    ----------
    names
        The parents, among the names of the `layout`.
    draws, bounds, kinds
        Of all the free parameters. They decide how far each column is moved to take a derivative.
    """

    def __init__(self, names: Sequence[str], layout: Layout, draws: Array, bounds: Array, kinds: Sequence[str]) -> None:
        self.layout, self.blocks = layout, {}
        columns: list[int] = []
        for name in names:
            block = layout.blocks[name]
            self.blocks[name] = Block(len(columns), len(columns) + block.stop - block.start, block.shape)
            columns += range(block.start, block.stop)
        self.columns = np.array(columns, dtype=int)
        ends = np.tile([[0.0], [1.0]], len(layout.names))  # as for the last share of a simplex
        ends[:, layout.free] = bounds
        self.low, self.high = ends[:, self.columns]
        discrete = np.zeros(len(layout.names), dtype=bool)
        discrete[layout.free] = [kind == "discrete" for kind in kinds]
        fixed = np.array([name in layout.fixed for name in layout.names])
        self.moving, self.any_discrete = np.flatnonzero(~(fixed | discrete)[self.columns]), discrete[self.columns].any()
        self.axes = (np.cumsum(layout.free) - 1)[self.columns] if layout.free[self.columns].all() else None
        self.spread = np.ptp(np.quantile(self.of(draws), [0.25, 0.75], axis=0), axis=0)

    def of(self, theta: Array) -> Array:
        """The values at points of the free parameters."""
        if self.axes is None:
            return self.layout.complete(theta).take(self.columns, axis=1)
        return theta.take(self.axes, axis=1)

    def named(self, values: Array) -> dict[str, Array]:
        """A number becomes a column, which broadcasts against a vector."""
        values = values.copy()  # which the user's function may change
        return {name: own.of(values) if own.shape else values[:, own.start, None] for name, own in self.blocks.items()}

    def steps(self, values: Array) -> Array:
        """Small moves of each value, which stay within its bounds."""
        room = clip(values - self.low, SMALLEST, np.maximum(self.high - values, SMALLEST))
        return STEP * np.minimum(room, np.maximum(self.spread, LEAST_SCALE * np.abs(values)))

    def add_to(self, gradient: Array, by_values: Array) -> None:
        """Add derivatives by the values to those by the free parameters."""
        if self.axes is not None:
            gradient[:, self.axes] += by_values
            return
        full = np.zeros((len(by_values), len(self.layout.names)))
        full[:, self.columns] = by_values
        gradient += self.layout.free_part(full)
