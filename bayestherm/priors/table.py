"""The prior's own partition function, by quadrature. KL and ΔG need it at every T, and it costs no likelihood call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import LOG_2PI, Array, log_sum_exp
from .factor import Factor
from .maps import Continuous, Normal, Uniform
from .multivariate import MultivariateNormal

NO_DENSITY = -1e250  # stands for ln 0, which would give NaN in the sums
TRUNCATED_SHARE = -5.0  # ln of the share of an integral, on the outermost nodes, at which it diverges


@dataclass(frozen=True, eq=False)
class PriorTable:
    """Normal factors in closed form, and nodes for each other parameter. Plain arrays, for the run file.

    Without the optional arrays, `root` holds every normal parameter and each tabulated one has nodes of its own.
    """

    mean: Array  # (d,): the means of normal parameters, and the locations of tabulated ones
    root: Array  # (d, dimensions of multivariate normals)
    log_det: Array  # of all the normal parameters
    columns: Array  # the tabulated parameters
    nodes: Array  # (distinct shapes, 4, nodes): x, ln π, ln of the volume, 1 where truncated
    sd: Array | None = None  # (d,), zero but for independent normal parameters
    shapes: Array | None = None  # the entry of `nodes` for each of `columns`
    scales: Array | None = None  # θ = mean + scale · x, for each of `columns`

    @classmethod
    def of(cls, factors: Sequence[tuple[slice | Array, Factor]], dim: int) -> PriorTable | None:
        """The table, or None for a prior that has none: Z at λ = 0 then comes from the run's own points."""
        mean, sd, scale = np.zeros((3, dim))
        roots, log_det, shape = [np.zeros((dim, 0))], 0.0, np.full(dim, -1)
        nodes: list[Array] = []
        for where, factor in factors:
            if isinstance(factor, Normal):
                mean[where], sd[where] = factor.mean, factor.sd
                log_det += factor.log_scale
            elif isinstance(factor, MultivariateNormal):
                mean[where] = factor.mean
                log_det += factor.log_det
                roots.append(np.zeros((dim, factor.size)))
                roots[-1][where] = factor.root
            elif isinstance(factor, Uniform):
                mean[where], scale[where], shape[where] = factor.bounds[0], factor.width, len(nodes)
                nodes.append(_uniform_nodes())
            elif isinstance(factor, Continuous):
                mean[where], scale[where], shape[where] = factor.loc, factor.scale, len(nodes)
                nodes.append(factor.standard.nodes)
            else:
                return None
        columns = np.flatnonzero(shape >= 0)
        return cls(
            mean, np.hstack(roots), np.array(log_det), columns, _stacked(nodes), sd, shape[columns], scale[columns]
        )

    def log_z(self, T: Array, J: Array) -> Array:
        """ln ∫ (π e^(J·θ))^(1/T) dθ for T of shape (n,) and J of shape (n, d); +inf where it diverges."""
        sd = np.zeros(len(self.mean)) if self.sd is None else self.sd
        shapes = np.arange(len(self.columns)) if self.shapes is None else self.shapes
        scales = np.ones(len(self.columns)) if self.scales is None else self.scales
        normals = self.root.shape[1] + np.count_nonzero(sd)
        total = (1 - 1 / T) * (normals * LOG_2PI / 2 + self.log_det + np.log(scales).sum()) + normals * np.log(T) / 2
        total += (J @ self.mean + (np.sum((J @ self.root) ** 2, axis=1) + J**2 @ sd**2) / 2) / T
        for shape, nodes in enumerate(self.nodes):
            sources = J[:, self.columns[shapes == shape]] * scales[shapes == shape]
            pushed = sources.any(0)
            if not pushed.all():
                total += (~pushed).sum() * _log_integral(nodes, T, np.zeros(len(T)))
            for source in sources.T[pushed]:
                total += _log_integral(nodes, T, source)
        return total


def _log_integral(nodes: Array, T: Array, J: Array) -> Array:
    """ln ∫ (π e^(Jx))^(1/T) dx of one variable."""
    x, log_prior, log_volume, truncated = nodes
    states, index = np.unique(np.c_[T, J], axis=0, return_inverse=True)
    T, J = states.T
    total = np.zeros(len(T))
    plain = (J == 0) & (np.ptp(log_prior) == 0)
    total[plain] = (1 / T[plain] - 1) * log_prior[0]
    rest = np.flatnonzero(~plain & ((T != 1) | (J != 0)))
    for rows in np.array_split(rest, 1 + len(rest) * len(x) // 2**19):
        terms = log_volume + (log_prior + J[rows, None] * x) / T[rows, None]
        whole = log_sum_exp(terms)
        total[rows] = np.where(log_sum_exp(terms[:, truncated > 0]) >= whole + TRUNCATED_SHARE, np.inf, whole)
    return total[index.ravel()]


def _uniform_nodes(count: int = 2001) -> Array:
    """The trapezium rule in z on (0, 1), which is dense at the edges, where a source piles the weight up."""
    unit = Uniform("continuous", np.zeros(1), np.ones(1))
    z, step = np.linspace(*unit.reach, count, retstep=True)
    x, log_prior, log_jacobian = unit.forward(z[:, None])
    return np.array([x[:, 0], log_prior, log_jacobian + np.log(step), unit.truncated(z[:, None])])


def _stacked(nodes: list[Array]) -> Array:
    """One array, in which shorter sets are filled up with nodes of no volume."""
    stack = np.zeros((len(nodes), 4, max((own.shape[1] for own in nodes), default=0)))
    for padded, own in zip(stack, nodes, strict=True):
        padded[:] = own[:, -1:]
        padded[2] = -np.inf
        padded[:, : own.shape[1]] = own
    stack[:, 1] = np.maximum(stack[:, 1], NO_DENSITY)
    return stack
