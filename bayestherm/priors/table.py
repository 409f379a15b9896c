"""The prior's own partition function, by quadrature. KL and ΔG need it at every T, and it costs no likelihood call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import LOG_2PI, Array, log_sum_exp
from .maps import Continuous, Factor, Normal, Uniform


@dataclass(frozen=True, eq=False)
class PriorTable:
    """Normal factors in closed form, and nodes for each other parameter. Plain arrays, for the run file."""

    mean: Array  # (d,), zero for tabulated parameters
    root: Array  # (d, normal dimensions)
    log_det: Array
    columns: Array  # the tabulated parameters
    nodes: Array  # (tabulated, 4, nodes): θ, ln π, ln of the volume, 1 where truncated

    @classmethod
    def of(cls, factors: Sequence[tuple[slice, Factor]], dim: int) -> PriorTable | None:
        """The table, or None for a prior that has none: Z at λ = 0 then comes from the run's own points."""
        mean, roots, log_det, columns, nodes = np.zeros(dim), [np.zeros((dim, 0))], 0.0, [], []
        for where, factor in factors:
            if isinstance(factor, Normal):
                mean[where], log_det = factor.mean, log_det + factor.log_det
                roots.append(np.eye(dim)[:, where] @ factor.root)
            elif isinstance(factor, Uniform | Continuous):
                columns.append(where.start)
                nodes.append(_nodes(factor))
            else:
                return None
        return cls(mean, np.hstack(roots), np.array(log_det), np.array(columns, dtype=int), np.array(nodes))

    def log_z(self, T: Array, J: Array) -> Array:
        """ln ∫ (π e^(J·θ))^(1/T) dθ for T of shape (n,) and J of shape (n, d); +inf where it diverges."""
        states, index = np.unique(np.c_[T, J], axis=0, return_inverse=True)
        T, J = states[:, 0], states[:, 1:]
        k = self.root.shape[1]
        total = (1 - 1 / T) * (k * LOG_2PI / 2 + self.log_det) + k * np.log(T) / 2
        total += (J @ self.mean + np.sum((J @ self.root) ** 2, axis=1) / 2) / T
        for column, (theta, log_prior, log_volume, truncated) in zip(self.columns, self.nodes, strict=True):
            plain = (J[:, column] == 0) & (np.ptp(log_prior) == 0)
            total[plain] += (1 / T[plain] - 1) * log_prior[0]
            rest = np.flatnonzero(~plain & ((T != 1) | (J[:, column] != 0)))
            for rows in np.array_split(rest, 1 + len(rest) // 256):
                terms = log_volume + (log_prior + J[rows, column, None] * theta) / T[rows, None]
                whole = log_sum_exp(terms)
                total[rows] += np.where(log_sum_exp(terms[:, truncated > 0]) > whole - 5, np.inf, whole)
        return total[index.ravel()]


def _nodes(factor: Factor, count: int = 2001) -> Array:
    """The trapezium rule in asinh z, which is dense in the bulk and still reaches the far tails."""
    s, step = np.linspace(np.arcsinh(factor.reach[0]), np.arcsinh(factor.reach[1]), count, retstep=True)
    z = np.sinh(s)
    theta, log_prior, log_jacobian = factor.forward(z[:, None])
    truncated = (z < factor.inner[0]) | (z > factor.inner[1])
    return np.array([theta[:, 0], np.maximum(log_prior, -1e250), log_jacobian + np.log(step * np.cosh(s)), truncated])
