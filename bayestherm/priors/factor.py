"""What every map from z to θ offers.

The engines weight by the exact density and Jacobian, so a map that makes z only nearly normal costs no accuracy.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from ..arrays import Array
from .derivatives import Weights, by_differences

Mapped = tuple[Array, Array, Array]  # θ, ln π(θ) and ln |dθ/dz|

REACH = 69.0  # maps span at least 30 decades on either side of the prior's bulk
UNTRUNCATED_REACH = 0.85  # weight beyond this share of a map's reach is a sign that more lies beyond it
DEEPEST = 37.0  # the normal tail beyond this deviate underflows
SMALLEST, LARGEST = 1e-300, 1e150  # the likelihood sees no θ nearer to a bound, or further out


class Factor:
    """A factor of the prior, on `size` parameters. Arrays have shape (n, size)."""

    size = 1
    kind = "continuous"
    proper = True
    flat = False
    log_error = 0.0  # the standard error of the normalisation, where that was estimated
    # Each end is a number, or an array with an entry for each parameter.
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    reach: tuple[Any, Any] = (-np.inf, np.inf)  # z outside this range is never used
    inner: tuple[Any, Any] = (-np.inf, np.inf)  # z outside this range counts as truncated
    placement: tuple[Array, Array] | None = None  # loc and scale, if θ = loc + scale · x and x depends on z alone

    def forward(self, z: Array) -> Mapped:
        """θ, ln π(θ) and ln |dθ/dz|."""
        raise NotImplementedError

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        """The gradient in z of the function that has these weights."""
        return by_differences(self.forward, z, weights)

    def inverse(self, theta: Array) -> Array:
        """z at θ. Rows outside the prior may be NaN."""
        raise NotImplementedError

    def log_density(self, theta: Array) -> Array:
        raise NotImplementedError

    def truncated(self, z: Array) -> Array:
        """Whether each point lies at the limit of what the map covers."""
        return ((z < self.inner[0]) | (z > self.inner[1])).any(1)

    def rounded(self, z: Array) -> Array:
        """Whether ln π at each point is only a stand-in, because θ has rounded onto an edge."""
        return np.zeros(len(z), dtype=bool)


class Elementwise(Factor):
    """Independent parameters that share one standard map, and differ only in their `columns` of numbers.

    A column has shape (size,), or (n, size) under a conditional prior, where it may be a broadcast view.
    """

    def __init__(self, standard: Hashable, *columns: Array) -> None:
        self.standard: Any = standard
        self.columns, self.size = columns, columns[0].shape[-1]

    @classmethod
    def join(cls, factors: Sequence[Self]) -> Self:
        """One factor for the parameters of many with the same standard map."""
        columns = zip(*(factor.columns for factor in factors), strict=True)
        return cls(factors[0].standard, *map(np.concatenate, columns))


def narrow(column: Array) -> Array:
    """A column whose elements were broadcast from one, as that one. Arithmetic on it is then done once."""
    return column[..., :1] if column.strides[-1] == 0 else column


def log_product(column: Array, size: int) -> Any:
    """Σ ln over `size` elements, from a column that may be narrow."""
    return np.log(column).sum(-1) * (size // column.shape[-1])


def row_sums(x: Array) -> Array:
    """The sum of each row. For short rows this is several times quicker than `sum`."""
    return x[:, 0] if x.shape[1] == 1 else np.einsum("ij->i", x)


def interior(low: Any, high: Any) -> tuple[Array, Array]:
    """The outermost values of θ that the likelihood may see."""
    least = np.maximum(np.nextafter(low, high), low + SMALLEST)
    most = np.minimum(np.nextafter(high, low), high - SMALLEST)
    return np.maximum(least, -LARGEST), np.minimum(most, LARGEST)


def clip(x: Array, low: Any, high: Any) -> Array:
    """`np.clip` without its overhead."""
    return np.minimum(np.maximum(x, low), high)


def sums_from_the_end(x: Array) -> Array:
    """Each element of a row plus all that follow it."""
    return np.cumsum(x[:, ::-1], axis=1)[:, ::-1]
