"""Where each of a model's parameters lies in the array that its functions take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from .factor import SMALLEST


@dataclass(frozen=True)
class Block:
    """The columns that go by one name. `shape` is that of the value: a number, a vector or a correlation matrix."""

    start: int
    stop: int
    shape: tuple[int, ...] = ()

    def of(self, full: Array) -> Any:
        """The value at one point, or at each of many."""
        if not self.shape:
            return full[self.start] if full.ndim == 1 else full[:, self.start]
        entries = full[..., self.start : self.stop]
        if len(self.shape) == 1:
            return entries
        matrix = np.ones((*full.shape[:-1], *self.shape))
        rows, columns = np.triu_indices(self.shape[0], 1)
        matrix[..., rows, columns] = matrix[..., columns, rows] = entries
        return matrix


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """`x`, or `x[0]`, `x[1]`, …, or the entries `x[0,1]`, `x[0,2]`, … above a matrix's diagonal."""
    if len(shape) == 2:
        return [f"{name}[{i},{j}]" for i, j in zip(*np.triu_indices(shape[0], 1), strict=True)]
    return [f"{name}[{i}]" for i in range(shape[0])] if shape else [name]


def element_labels(label: str, shape: tuple[int, ...]) -> list[str]:
    """As `element_names`, but a label in LaTeX takes subscripts, and stays one formula."""
    if not (shape and label.count("$") == 2 and label[0] == label[-1] == "$"):
        return element_names(label, shape)
    return [f"${{{label[1:-1]}}}_{{{index[1:-1]}}}$" for index in element_names("", shape)]


class Layout:
    """All the parameters in order: free ones, fixed ones, and the last share of each simplex, which the rest imply."""

    def __init__(
        self, names: Sequence[str], blocks: dict[str, Block], fixed: dict[str, float], simplexes: Sequence[slice]
    ) -> None:
        self.names, self.blocks, self.fixed = list(names), blocks, fixed
        self.simplexes = list(simplexes)  # the columns of the free shares, which the last one follows
        self._is_fixed = np.array([name in fixed for name in names], dtype=bool)
        self.free = ~self._is_fixed
        self.free[[shares.stop for shares in simplexes]] = False

    def complete(self, theta: Array) -> Array:
        """A new array of all the parameters, from points of the free ones."""
        if not (self.fixed or self.simplexes):
            return np.array(theta, dtype=float, order="C")
        full = np.empty((len(theta), len(self.names)))
        full[:, self.free], full[:, self._is_fixed] = theta, list(self.fixed.values())
        for shares in self.simplexes:
            full[:, shares.stop] = np.maximum(1 - full[:, shares].sum(1), SMALLEST)
        return full

    def free_part(self, derivatives: Array) -> Array:
        """Derivatives by the free parameters, from those by all the parameters, on the last axis."""
        if self.simplexes:
            derivatives = derivatives.copy()
        for shares in self.simplexes:
            derivatives[..., shares] -= derivatives[..., shares.stop, None]
        return derivatives[..., self.free]

    def named(self, full: Array) -> dict[str, Any]:
        """The values by name, at one point of all the parameters or at each of many."""
        return {name: block.of(full) for name, block in self.blocks.items()}


class ByName:
    """A function of a dict of values, as one of the array of all the parameters. It keeps the function's attributes."""

    def __init__(self, function: Callable[[dict[str, Any]], Any], layout: Layout) -> None:
        self.function, self.layout = function, layout
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        for name in ("vectorized", "chunk_size", "value_and_grad", "fisher", "pointwise"):
            value = getattr(function, name, None)
            if value is not None:
                setattr(self, name, ByName(value, layout) if callable(value) else value)

    def __call__(self, full: Array) -> Any:
        return self.function(self.layout.named(np.asarray(full)))
