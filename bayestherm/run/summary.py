"""Summaries of the parameters under one ensemble."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..priors import Parameter
from .display import Cell, Printable, Table
from .estimate import Estimate
from .record import Record

TILE = 2**13  # points handled at once, which stay in a processor's cache
LEVELS = {"median": 0.5, "low": 0.158655, "high": 0.841345, "low95": 0.025, "high95": 0.975}
LEVELS |= {"lower_limit": 0.05, "upper_limit": 0.95}
WALL_68, WALL_95 = np.exp(-0.5), np.exp(-(1.96**2) / 2)  # of its peak: a Gaussian's density where these intervals end
EVEN = 0.07  # the relative difference up to which the two sides of an interval are quoted as one
LONGEST_VECTOR, ENDS = 12, 3  # a longer one is printed by so many elements from each end
CIRCLE_BINS, CIRCLE_BLUR = 360, 6.0
NOTE = "Credible intervals, one-sided at a wall of the prior. The sampling error is that of the median or limit."


@dataclass(frozen=True)
class Marginal:
    """One parameter, or the elements of a vector. The error of each estimate is that of the sampling.

    Attributes
    ----------
    low, high, low95, high95
        The central 68% and 95% intervals.
    lower_limit, upper_limit
        The one-sided 95% limits.
    at_lower, at_upper
        The density at each bound of the prior, over its peak. Where that is high, only a one-sided limit is fair.
    """

    mean: Estimate
    sd: Estimate
    median: Estimate
    low: Estimate
    high: Estimate
    low95: Estimate
    high95: Estimate
    lower_limit: Estimate
    upper_limit: Estimate
    at_lower: float
    at_upper: float
    label: str

    def _write(self, x: float) -> str:
        """To the second digit of the narrower side of the 68% interval."""
        sides = np.array([self.median.value - self.low.value, self.high.value - self.median.value])
        if not (sides > 0).any() or not np.isfinite(x):
            return f"{x:.6g}"
        last = int(np.floor(np.log10(float(f"{sides[sides > 0].min():.1e}")))) - 1
        if -7 <= last <= 3:
            return f"{round(x, -last) + 0:.{max(-last, 0)}f}"
        return f"{x:.{np.clip(int(np.floor(np.log10(max(abs(x), 10.0**last)))) - last, 0, 16)}e}"

    @property
    def _walls(self) -> int:
        """How many of them the 95% interval meets."""
        return int(self.at_lower > WALL_95) + int(self.at_upper > WALL_95)

    @property
    def _is_limit(self) -> bool:
        return self._walls == 1 and max(self.at_lower, self.at_upper) > WALL_68

    @property
    def _limit(self) -> tuple[str, Estimate]:
        return ("<", self.upper_limit) if self.at_lower > self.at_upper else (">", self.lower_limit)

    def quoted(self) -> Cell:
        """What to quote: the median with its 68% interval, or a 95% limit where that interval would meet a wall."""
        if self._is_limit:
            sign, limit = self._limit[0], self._write(self._limit[1].value)
            return Cell(f"{sign} {limit} (95%)", f"${sign} {_math(limit)}$ (95%)")
        middle = self.median.value
        sides = np.array([self.high.value - middle, middle - self.low.value])
        if np.ptp(sides) < EVEN * sides.mean():
            sides[:] = sides.mean()
        value, up, down = map(self._write, (middle, *sides))
        if not np.isfinite(middle) or self.sd.value == 0:
            return Cell(value, value)
        remark = " (fills its prior)" * (self._walls == 2)
        if up == down:
            return Cell(f"{value} ± {up}{remark}", f"${_math(value)} \\pm {_math(up)}${remark}")
        return Cell(
            f"{value} +{up} -{down}{remark}", f"${{{_math(value)}}}^{{+{_math(up)}}}_{{-{_math(down)}}}${remark}"
        )

    def _row(self) -> list[object]:
        interval = f"{self._write(self.low95.value)} to {self._write(self.high95.value)}"
        if self._walls == 1:
            interval = f"{self._limit[0]} {self._write(self._limit[1].value)}"
        error = f"{(self._limit[1] if self._is_limit else self.median).error:.2g}"
        return [self.quoted(), interval, self._write(self.mean.value), self._write(self.sd.value), error]


def _math(number: str) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", number)


def vectors(names: Iterable[str]) -> dict[str, list[str]]:
    """The names, grouped: `x[0]`, `x[1]`, … under `x`, and any other under itself."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(re.sub(r"(?<=.)\[\d+(,\d+)*\]$", "", name), []).append(name)
    return groups


class Summary(Printable, dict[str, Marginal]):
    """Marginals by name. The name of a vector gives one whose entries are arrays over its elements."""

    def __missing__(self, name: str) -> Marginal:
        elements = [vars(self[element]) for element in vectors(self)[name]]
        return Marginal(**{key: _stack([element[key] for element in elements]) for key in elements[0]})

    def table(self, *, full: bool = False, labels: Mapping[str, str] | None = None) -> Table:
        """A row for each parameter. Only the ends of a long vector are shown, unless `full`. Labels are for LaTeX."""
        rows: list[list[object]] = []
        for names in vectors(self).values():
            cut = len(names) > LONGEST_VECTOR and not full
            for name in [*names[:ENDS], *names[-ENDS:]] if cut else names:
                label = (labels or {}).get(name, self[name].label)
                rows.append([name if label == name else Cell(name, label), *self[name]._row()])
            if cut:
                rows.insert(-ENDS, [f"… {len(names) - 2 * ENDS:,} more", *[""] * 5])
        header = ["parameter", "median and 68% interval", "95% interval", "mean", "sd", "sampling error"]
        return Table(header, rows, note=NOTE)


def _stack(items: Sequence[Any]) -> Any:
    if not isinstance(items[0], Estimate):
        return np.array(items)
    shifts = {source: np.stack([x.shifts[source] for x in items]) for source in items[0].shifts}
    return Estimate([x.value for x in items], shifts)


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
    """A periodic parameter, moved by whole periods to lie around its mode, with the seam clear of any other."""
    low, period = bounds[0], bounds[1] - bounds[0]
    cells = np.floor((x - low) / period * CIRCLE_BINS).astype(int) % CIRCLE_BINS
    spectrum = np.fft.rfft(np.bincount(cells, weight, CIRCLE_BINS))
    density = np.fft.irfft(spectrum * np.exp(-2 * (np.pi * CIRCLE_BLUR * np.arange(len(spectrum)) / CIRCLE_BINS) ** 2))
    mode = int(density.argmax())
    # The seam is opposite the mode, or as near to that as the density is low.
    ahead = np.roll(density, -mode) / density[mode]
    clear = np.flatnonzero(ahead <= 1.5 * ahead.min() + 1e-3)
    seam = clear[np.abs(clear - CIRCLE_BINS // 2).argmin()] if len(clear) else 0
    # A mode just short of the bound reads better as slightly below `low` than as nearly `high`.
    turn = (mode + seam + 0.5) / CIRCLE_BINS - 1 - (mode > 0.95 * CIRCLE_BINS)
    start = low + period * turn
    return start + (x - start) % period


def marginal(run: Record, name: str, x: Array, weight: Array) -> Marginal:
    sums, estimate = run.replicates.sums, run.replicates.source.estimate
    total, heaviest = sums(weight), x[weight.argmax()]
    centre = heaviest + weight @ (x - heaviest)  # exact for a constant, which then has no spread
    first = sums(weight * (x - centre)) / total
    variance = sums(weight * (x - centre) ** 2) / total - first**2
    order = np.flatnonzero(weight != 0)
    order = order[np.argsort(x[order])]
    ranked, cumulative = x[order], np.cumsum(weight[order]) - weight[order] / 2
    levels = np.array(list(LEVELS.values()))

    def quantile(level: Array) -> Array:
        return np.interp(level, cumulative, ranked) + 0 * centre

    # A jackknife of a quantile is unreliable, so replicate the mass below it and carry that through the local slope.
    quantiles, step = quantile(levels)[:, None], np.minimum(0.03, np.minimum(levels, 1 - levels) / 3)[:, None]
    below = sums(weight * (x <= quantiles)) / total
    slope = (quantile(levels[:, None] + step) - quantile(levels[:, None] - step)) / (2 * step)
    stacks = {"mean": centre + first, "sd": np.sqrt(np.maximum(variance, 0))}
    stacks |= dict(zip(LEVELS, quantiles - slope * (below - below[:, :1]), strict=True))

    parameter = next((p for p in run.parameters if p.name == name), Parameter(name, name))
    peak = 0.2 / (np.min(quantile(np.linspace(0.2, 1, 17)) - quantile(np.linspace(0, 0.8, 17))) + 1e-300)
    lower, upper = (
        _density_at(wall, float(inner), x, weight) / float(peak) if parameter.kind == "continuous" else 0.0
        for wall, inner in zip(parameter.bounds, quantile(np.array([0.025, 0.975])), strict=True)
    )
    estimates = {key: estimate(stack) for key, stack in stacks.items()}
    return Marginal(**estimates, at_lower=lower, at_upper=upper, label=parameter.label)


def _density_at(wall: float, inner: float, x: Array, weight: Array) -> float:
    """Extrapolated from the mean density between the wall and `inner`, and that over twice the distance."""
    width = abs(inner - wall)
    if not 0 < width < np.inf:
        return 0.0
    near, far = (float(weight @ (np.abs(x - wall) <= reach)) / reach for reach in (width, 2 * width))
    return max(float(2 * near - far), 0.0)
