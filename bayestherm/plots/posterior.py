"""The parameters of one or several runs: corner plots and marginal densities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..arrays import Array
from ..errors import unknown
from ..priors import Parameter
from ..run import Run
from ..run.record import Range
from ..run.summary import unwrap
from . import density
from .style import COLOURS, axes, styled, text

__all__ = ["corner", "marginals"]

Runs = Run | Mapping[str, Run]
LEVELS = np.array([0.68, 0.95])
MOST_IN_CORNER = 15
MOST_BARS = 80
THINNEST = 0.03  # of a parameter's spread: a thinner ridge is narrower than a cell of the grid
GAUSSIAN: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.0}


@dataclass(frozen=True, eq=False)
class Column:
    """One parameter at the points that carry weight."""

    parameter: Parameter
    values: Array
    weight: Array
    size: float  # the number of independent points that it is worth

    @property
    def step(self) -> float:
        """The spacing of a discrete parameter, or else 0."""
        if self.parameter.kind != "discrete":
            return 0.0
        gaps = np.diff(np.unique(self.values))
        return float(gaps.min()) if len(gaps) else 1.0

    @property
    def spread(self) -> Array:
        """The values, with discrete ones spread evenly over their cells."""
        return self.values + self.step * (np.random.default_rng(0).random(len(self.values)) - 0.5)

    @property
    def span(self) -> Range:
        """The range to draw: nearly all the probability and a margin, ending at any wall."""
        finite = np.isfinite(self.values)
        if not finite.any():
            return 0.0, 1.0
        low, high = np.quantile(self.values[finite], [0.005, 0.995], weights=self.weight[finite], method="inverted_cdf")
        least, most = self.values[finite].min(), self.values[finite].max()
        if high == low and not self.step:
            return low - (0.01 * abs(low) or 1.0), high + (0.01 * abs(low) or 1.0)
        margin = 0.2 * (high - low) or self.step
        return max(low - margin, least) - self.step / 2, min(high + margin, most) + self.step / 2


def _columns(run: Run, names: Sequence[str], T: float, lam: float) -> list[Column]:
    state = run.at(T, lam)
    if not state.supported:
        raise ValueError(f"This run has no result at T = {T:g}, λ = {lam:g}, so there is nothing to draw.")
    known = {p.name: (p, x) for p, x in zip(run.parameters, run.theta.T, strict=True)}
    known |= {name: (Parameter(name, name), x) for name, x in run.derived.items()}
    keep = state.weights > 1e-9 * state.weights.max()
    weight, columns = state.weights[keep], []
    for name in names:
        if name not in known:
            raise ValueError(unknown("free or derived parameter", name, known))
        parameter, x = known[name]
        x = unwrap(x, state.weights, parameter.bounds) if parameter.kind == "periodic" else x
        # The error of one probability tells how much a chain's correlated points are worth.
        below = state.average(x < np.median(x[keep]))
        size = min(state.ess, below.value * (1 - below.value) / below.error**2 if below.error > 1e-9 else np.inf)
        columns.append(Column(parameter, x[keep], weight, max(size, 30)))
    return columns


def _gather(runs: Runs, names: Sequence[str] | None, T: float, lam: float) -> dict[str, list[Column]]:
    named = dict(runs) if isinstance(runs, Mapping) else {"posterior": runs}
    if names is None:
        each = [[*run.names, *run.derived] for run in named.values()]
        names = [name for name in each[0] if all(name in others for others in each)]
    if not names:
        raise ValueError("There is no free parameter to draw.")
    return {label: _columns(run, [names] if isinstance(names, str) else names, T, lam) for label, run in named.items()}


def _spans(sets: Mapping[str, list[Column]]) -> list[Range]:
    spans = np.array([[column.span for column in columns] for columns in sets.values()])
    return list(zip(spans[..., 0].min(0), spans[..., 1].max(0), strict=True))


@styled
def corner(
    runs: Runs,
    names: Sequence[str] | None = None,
    *,
    gaussian: bool = False,
    T: float = 1.0,
    lam: float = 1.0,
    ax: Any = None,
) -> Any:
    """Marginal densities, and contours that hold 68% and 95% of each pair. Returns a square array of axes.

    Parameters
    ----------
    runs
        A run, or several by label.
    names
        Up to 15 free or derived parameters. The default is all that the runs share.
    gaussian
        Also draw the Gaussian with the first run's mean and covariance.
    """
    sets = _gather(runs, names, T, lam)
    first, spans = next(iter(sets.values())), _spans(sets)
    if (n := len(first)) > MOST_IN_CORNER:
        raise ValueError(f"A corner plot takes {MOST_IN_CORNER} parameters, not {n}. Pass names=, or use marginals.")
    grid = _triangle(n) if ax is None else np.reshape(ax, (n, n))
    for i, j in zip(*np.tril_indices(n), strict=True):
        for k, columns in enumerate(sets.values()):
            if i == j:
                _marginal(grid[i, i], columns[i], COLOURS[k % len(COLOURS)])
            else:
                _contours(grid[i, j], columns[j], columns[i], COLOURS[k % len(COLOURS)])
        if gaussian:
            _gaussian(grid[i, j], [first[i]] if i == j else [first[j], first[i]])
        _label(grid[i, j].xaxis, first[j], spans[j], shown=i == n - 1)
        if i != j:
            _label(grid[i, j].yaxis, first[i], spans[i], shown=j == 0)
        else:
            grid[i, i].set(yticks=[], ylim=(0, None))
    _legend(grid[0, 0], list(sets), gaussian, beside=n > 1)
    return grid


@styled
def marginals(
    runs: Runs, names: Sequence[str] | None = None, *, T: float = 1.0, lam: float = 1.0, ax: Any = None
) -> Any:
    """The density of each free and derived parameter, in a panel of its own. Returns a flat array of axes."""
    sets = _gather(runs, names, T, lam)
    first = next(iter(sets.values()))
    across = min(len(first), 5)
    rows = -(-len(first) // across)
    panels = np.ravel(axes(ax, rows, across, figsize=(1.7 * max(across, 2.4), max(1.35 * rows, 2.4))))
    for i, span in enumerate(_spans(sets)):
        for k, columns in enumerate(sets.values()):
            _marginal(panels[i], columns[i], COLOURS[k % len(COLOURS)])
        _label(panels[i].xaxis, first[i], span, shown=True)
        panels[i].set(yticks=[], ylim=(0, None))
    for spare in panels[len(first) :]:
        spare.set_axis_off()
    _legend(panels[0], list(sets), gaussian=False, beside=False)
    return panels[: len(first)]


def _triangle(n: int) -> Array:
    """The lower triangle only, and fixed margins: empty axes and a layout engine would take most of the time."""
    side = max(3.4, 1.5 * n + 0.9) + 0.9
    figure = plt.figure(figsize=(side, side if n > 1 else 3.1))
    margins = {"left": (0.85 if n > 1 else 0.3) / side, "bottom": 0.7 / figure.get_figheight()}
    cells = figure.add_gridspec(n, n, **margins, right=1 - 0.2 / side, top=1 - 0.2 / side, wspace=0.05, hspace=0.05)
    grid = np.full((n, n), None)
    for i, j in zip(*np.tril_indices(n), strict=True):
        grid[i, j] = figure.add_subplot(cells[int(i), int(j)])
    figure.align_ylabels(grid[:, 0])
    return grid


def _label(axis: Any, column: Column, span: Range, shown: bool) -> None:
    axis.axes.set(**{f"{axis.axis_name}lim": span})
    far = max(map(abs, span))
    long = far > 300 * (span[1] - span[0])  # many digits would be needed, so write the common part once
    count = 5 if axis.axes.bbox.width < 1.5 * axis.figure.dpi else 6
    ticks = np.array(MaxNLocator(count, steps=[1, 2, 5, 10], integer=column.step == 1).tick_values(*span))
    axis.set_ticks(ticks[np.abs(ticks - sum(span) / 2) < 0.45 * (span[1] - span[0])])  # clear of the next panel's
    axis.axes.ticklabel_format(axis=axis.axis_name, useOffset=False, style="plain")
    label, power = text(column.parameter.label), int(np.floor(np.log10(span[1] - span[0])))
    if long or abs(power) > 3:
        origin, power = round(sum(span) / 2, -power - 1) * long, power * (abs(power) > 2)
        axis.set_major_formatter(lambda x, _: f"{round((x - origin) / 10.0**power, 6) + 0:g}".replace("-", "−"))
        shift = f" {'−' if origin > 0 else '+'} {abs(origin):.15g}" if long else ""
        label = f"{label}{shift}" + (f"  [$10^{{{power}}}$]" if power else "")
    axis.set_label_text(label if shown else "")
    axis.set_tick_params(label1On=shown, labelsize="small")


def _marginal(ax: Axes, column: Column, colour: str) -> None:
    span = column.span
    if column.step and span[1] - span[0] < MOST_BARS * column.step:
        values, index = np.unique(column.values, return_inverse=True)
        ax.bar(values, np.bincount(index, column.weight) / column.step, 0.8 * column.step, color=colour, alpha=0.6)
    elif np.isfinite(column.values).any():
        cells = density.smooth(column.spread[None], column.weight, [span], column.size)
        x, y = density.centres(span), cells * density.BINS / (span[1] - span[0])
        ax.plot(x, y, color=colour)
        ax.fill_between(x, y, color=colour, alpha=0.15, linewidth=0)


def _contours(ax: Axes, x: Column, y: Column, colour: str) -> None:
    spans, points = [x.span, y.span], np.array([x.spread, y.spread])
    low, high = np.transpose(spans)[..., None]
    shown = ((points >= low) & (points <= high)).all(0)
    if not shown.any() or not np.ptp(points[:, shown], axis=1).all():
        return
    for column, order in (x, slice(None)), (y, slice(None, None, -1)):
        if not column.step and _is_function(*points[order][:, shown]):
            for line, width in zip(_stretches(column, *points[order][:, shown]), (2.6, 0.9), strict=True):
                ax.plot(*line[order], color=colour, linewidth=width)
            return
    cells = density.smooth(points, x.weight, spans, min(x.size, y.size))
    grid, heights = (*map(density.centres, spans), cells.T), np.unique(density.heights(cells, LEVELS))
    fills = [to_rgba(colour, alpha) for alpha in (0.22, 0.55)]
    ax.contourf(*grid, [*heights, 2 * cells.max()], colors=fills[-len(heights) :])
    ax.contour(*grid, heights, colors=colour, linewidths=0.9)


def _is_function(x: Array, y: Array) -> bool:
    """Whether y hardly differs between neighbours in x, so that the points lie on a curve and have no contours."""
    _, order = np.unique(x, return_index=True)  # a chain repeats its points
    return bool(np.std(np.diff(y[order])) < THINNEST * np.sqrt(2) * np.std(y))


def _stretches(column: Column, x: Array, y: Array) -> list[Array]:
    """The parts of the curve y(x) that hold each of LEVELS, with NaN between them."""
    along = density.centres(column.span)
    cell = np.searchsorted(along, x)
    counts = np.bincount(cell)
    mean_x, mean_y = (np.bincount(cell, values)[counts > 0] / counts[counts > 0] for values in (x, y))
    curve = np.array([along, np.interp(along, mean_x, mean_y, left=np.nan, right=np.nan)])
    cells = density.smooth(column.values[None], column.weight, [column.span], column.size)
    return [np.where(cells >= height, curve, np.nan) for height in density.heights(cells, LEVELS)]


def _gaussian(ax: Axes, columns: list[Column]) -> None:
    values, weight = np.array([column.values for column in columns]), columns[0].weight
    if any(column.step for column in columns) or not np.isfinite(values).all() or not np.ptp(values, axis=1).all():
        return
    mean, covariance = np.average(values, 1, weight), np.atleast_2d(np.cov(values, aweights=weight, ddof=0))
    sd = np.sqrt(np.diag(covariance))
    if len(columns) == 1:
        z = np.linspace(-5, 5, 200)
        ax.plot(mean + sd * z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / sd, **GAUSSIAN)
        return
    angle, lag = np.linspace(0, 2 * np.pi, 200), np.arccos(np.clip(covariance[0, 1] / sd.prod(), -1, 1))
    for radius in np.sqrt(-2 * np.log(1 - LEVELS)):
        ax.plot(*(mean[:, None] + radius * sd[:, None] * np.cos([angle, angle + lag])), **GAUSSIAN)


def _legend(ax: Axes, labels: list[str], gaussian: bool, beside: bool) -> None:
    lines = [Line2D([], [], color=COLOURS[k % len(COLOURS)], label=text(label)) for k, label in enumerate(labels)]
    lines += [Line2D([], [], label="Gaussian", **GAUSSIAN)] * gaussian
    if len(lines) > 1:
        ax.legend(handles=lines, loc="upper left" if beside else "best", bbox_to_anchor=(1.08, 1) if beside else None)
