"""The monomials from which a triangular map builds the mean and the log scale of each coordinate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...arrays import Array
from ..tuning import TUNING


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Monomials by rising degree. The first is the constant."""

    factors: Array  # (terms, 3): coordinates, where `dim` stands for a factor of 1
    degree: Array
    allowed: Array  # (dim, terms): those made only of earlier coordinates
    parents: int  # only so many leading coordinates occur in any term

    @property
    def scale_terms(self) -> int:
        """A log scale uses only the first terms: 1, the parents and their squares."""
        return 1 + 2 * self.parents


@cache
def dictionary(dim: int) -> Dictionary:
    """In few dimensions every coordinate may depend on all before it. In many, only on a few leading ones."""
    parents = dim - 1 if dim <= TUNING.most_parents else TUNING.leading_parents
    early = range(parents)
    products = [(i, k, dim) for i in early for k in range(i + 1, parents)][: TUNING.most_products]
    linear = [(i, dim, dim) for i in early]
    squares = [(i, i, dim) for i in early]
    cubes = [(i, i, i) for i in early]
    factors = np.array([(dim, dim, dim), *linear, *squares, *products, *cubes])
    last = np.where(factors == dim, -1, factors).max(1)
    return Dictionary(factors, (factors < dim).sum(1), last < np.arange(dim)[:, None], parents)


def monomials(y: Array, factors: Array) -> Array:
    """Terms of the dictionary, in its order, at points (sets, d, n): shape (sets, terms, n)."""
    dim = y.shape[1]
    values = y.take(factors[:, 0], axis=1, mode="clip")
    if len(factors) and factors[0, 0] == dim:
        values[:, 0] = 1
    for factor in factors.T[1:]:
        count = np.count_nonzero(factor < dim)
        if count:
            values[:, -count:] *= y.take(factor[-count:], axis=1)
    return values
