"""Summaries of the parameters under one ensemble."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .display import Printable, Table
from .estimate import Estimate
from .record import Record

TILE = 2**13  # points handled at once, which stay in a processor's cache
LEVELS = np.array([0.5, 0.158655, 0.841345])


@dataclass(frozen=True)
class Marginal:
    """One parameter. `low` to `high` is the central 68% interval; the errors are those of the sampling."""

    mean: Estimate
    sd: Estimate
    median: Estimate
    low: Estimate
    high: Estimate


class Summary(Printable, dict[str, Marginal]):
    def table(self) -> Table:
        rows = [[name, m.mean, m.sd, m.median, m.low, m.high] for name, m in self.items()]
        return Table(["parameter", "mean", "sd", "median", "16%", "84%"], rows)


def columns_of(run: Record, weight: Array) -> dict[str, Array]:
    """The values of every free and derived parameter, by name."""
    columns = {
        p.name: unwrap(x, weight, p.bounds) if p.kind == "periodic" else x
        for p, x in zip(run.parameters, run.theta.T, strict=True)
    }
    # A derived parameter may be undefined where L = 0.
    return {name: np.where(weight == 0, x[weight.argmax()], x) for name, x in (columns | run.derived).items()}


def covariance(run: Record, weight: Array) -> Array:
    """Cov(θ) with its replicates: shape (d, d, 1 + replicates)."""
    theta, sums, total = run.theta, run.replicates.partial_sums, run.replicates.sums(weight)
    centre, d = weight @ theta / total[0], theta.shape[1]
    tiles = [slice(start, start + TILE) for start in range(0, len(theta), TILE)]
    # In units of the spread, since replicates may be summed in single precision.
    unit = np.sqrt(sum(weight[tile] @ (theta[tile] - centre) ** 2 for tile in tiles) / total[0]) + 1e-300
    first, second = np.zeros((d, len(total))), np.zeros((d, d, len(total)))
    for tile in tiles if d else []:
        gap = np.ascontiguousarray(np.where(weight[tile, None] != 0, theta[tile] - centre, 0).T) / unit[:, None]
        weighted = weight[tile] * gap
        first += sums(weighted, tile) / total
        for i, row in enumerate(gap):
            second[i, i:] += sums(weighted[i:] * row, tile) / total
            second[i:, i] = second[i, i:]
    return (second - first[:, None] * first) * np.outer(unit, unit)[..., None]


def unwrap(x: Array, weight: Array, bounds: tuple[float, float]) -> Array:
    """A periodic parameter, moved by whole periods to lie around its circular mean."""
    low, period = bounds[0], bounds[1] - bounds[0]
    turn = np.angle(weight @ np.exp(2j * np.pi * (x - low) / period)) / (2 * np.pi)
    # A mean just short of the seam reads better as slightly below `low` than as nearly `high`.
    centre = low + period * (turn + (turn < -0.05))
    return centre + (x - centre + period / 2) % period - period / 2


def marginal(run: Record, x: Array, weight: Array) -> Marginal:
    sums, estimate = run.replicates.sums, run.replicates.source.estimate
    total, heaviest = sums(weight), x[weight.argmax()]
    centre = heaviest + weight @ (x - heaviest)  # exact for a constant, which then has no spread
    first = sums(weight * (x - centre)) / total
    variance = sums(weight * (x - centre) ** 2) / total - first**2
    order = np.flatnonzero(weight != 0)
    order = order[np.argsort(x[order])]
    cumulative = np.cumsum(weight[order]) - weight[order] / 2
    quantiles = np.interp(LEVELS, cumulative, x[order]) + 0 * centre
    # A jackknife of a quantile is unreliable, so replicate the mass below it and carry that through the local slope.
    below = sums(weight * (x <= quantiles[:, None])) / total
    slope = np.diff(np.interp(LEVELS[:, None] + [-0.03, 0.03], cumulative, x[order])) / 0.06
    stacks = centre + first, np.sqrt(np.maximum(variance, 0)), *(quantiles[:, None] - slope * (below - below[:, :1]))
    return Marginal(*map(estimate, stacks))
