"""Summaries of each parameter under one ensemble."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .estimate import Estimate
from .record import Record
from .tables import Printable, Table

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


def summarise(run: Record, weight: Array) -> Summary:
    columns = {
        p.name: unwrap(x, weight, p.bounds) if p.kind == "periodic" else x
        for p, x in zip(run.parameters, run.theta.T, strict=True)
    }
    return Summary({name: _marginal(run, x, weight) for name, x in (columns | run.derived).items()})


def unwrap(x: Array, weight: Array, bounds: tuple[float, float]) -> Array:
    """A periodic parameter, moved by whole periods to lie around its circular mean."""
    low, period = bounds[0], bounds[1] - bounds[0]
    turn = np.angle(weight @ np.exp(2j * np.pi * (x - low) / period)) / (2 * np.pi)
    # A mean just short of the seam reads better as slightly below `low` than as nearly `high`.
    centre = low + period * (turn + (turn < -0.05))
    return centre + (x - centre + period / 2) % period - period / 2


def _marginal(run: Record, x: Array, weight: Array) -> Marginal:
    sums, estimate = run.replicates.sums, run.replicates.source.estimate
    x = np.where(weight == 0, 0, x)  # a derived parameter may be undefined where L = 0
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
