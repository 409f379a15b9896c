"""The parameters of one or several runs: corner plots and marginal densities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..arrays import Array
from ..run.record import Range
from ..run.summary import LEVELS as QUANTILES
from ..run.summary import LONGEST_VECTOR
from . import density
from .columns import Column, Runs, Selection, Truths, families, numbered
from .style import COLOURS, axes, styled, text

__all__ = ["corner", "marginals"]

LEVELS = np.array([0.68, 0.95])
MOST_IN_CORNER, CHOSEN = 15, 8
MOST_BARS = 80
THINNEST = 0.03  # of a parameter's spread: a thinner ridge is narrower than a cell of the grid
GAUSSIAN: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.0}
TRUTH: dict[str, Any] = {"color": "0.2", "linestyle": ":", "linewidth": 1.0}


def _span(columns: Mapping[int, Column], truth: float) -> Range:
    """The range that holds every run, and the truth if that is not NaN."""
    spans = np.array([column.span for column in columns.values()])
    low, high = spans[:, 0].min(), spans[:, 1].max()
    if truth < low or truth > high:
        margin = 0.05 * (max(high, truth) - min(low, truth))
        return min(low, truth - margin), max(high, truth + margin)
    return low, high


def _first(columns: Mapping[int, Column]) -> Column:
    return next(iter(columns.values()))


def _colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


@styled
def corner(
    runs: Runs,
    names: Sequence[str] | None = None,
    *,
    truths: Truths = None,
    labels: Mapping[str, str] | None = None,
    gaussian: bool = False,
    most: int | None = None,
    T: float = 1.0,
    lam: float = 1.0,
    ax: Any = None,
) -> Any:
    """Marginal densities, and contours that hold 68% and 95% of each pair.

    Parameters
    ----------
    runs
        A run, or several by label. Each is drawn in the panels whose parameters it has.
    names
        Up to 15 free or derived parameters. A vector's name stands for its elements. The default is all, or 8 if there
        are over 15: single parameters first, and then the elements of each vector with the highest and lowest means.
    truths
        Values to mark: a dict by name, or a list with one for each parameter drawn, where None marks nothing.
    labels
        Labels by name, in place of the model's.
    gaussian
        Also draw the Gaussian with the first run's mean and covariance.
    most
        Choose no more than so many of the parameters, in the same way.
    T, lam
        The state to draw.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    A square array of axes.
    """
    selection = Selection(runs, names, T, lam)
    if most is None and names is None and len(selection.names) > MOST_IN_CORNER:
        most = CHOSEN
    shown = selection.names if most is None else selection.few(most)
    n = len(shown)
    if not 0 < n <= MOST_IN_CORNER:
        raise ValueError(
            f"A corner plot takes 1 to {MOST_IN_CORNER} parameters, not {n}. Pass most=, or use marginals."
        )
    sets, given = [selection.columns(name, labels) for name in shown], selection.truths(truths, shown)
    marks = [_first(x).nearest(given[name]) if name in given else np.nan for name, x in zip(shown, sets, strict=True)]
    spans = list(map(_span, sets, marks))
    grid = _triangle(n) if ax is None else np.reshape(ax, (n, n))
    for i, j in zip(*np.tril_indices(n), strict=True):
        panel = grid[i, j]
        for k in sorted(sets[i].keys() & sets[j].keys()):
            if i == j:
                _marginal(panel, sets[i][k], _colour(k))
            else:
                _contours(panel, sets[j][k], sets[i][k], _colour(k))
        if gaussian and 0 in sets[i] and 0 in sets[j]:
            _gaussian(panel, [sets[i][0]] if i == j else [sets[j][0], sets[i][0]])
        _mark(panel, marks[j], np.nan if i == j else marks[i])
        _label(panel.xaxis, _first(sets[j]), spans[j], shown=i == n - 1)
        if i != j:
            _label(panel.yaxis, _first(sets[i]), spans[i], shown=j == 0)
        else:
            panel.set(yticks=[], ylim=(0, None))
    remark = f"{n} of {len(selection.names):,} parameters" if n < len(selection.names) else None
    _legend(grid[0, 0], list(selection.posteriors), gaussian, beside=n > 1, title=remark)
    return grid


@styled
def marginals(
    runs: Runs,
    names: Sequence[str] | None = None,
    *,
    truths: Truths = None,
    labels: Mapping[str, str] | None = None,
    T: float = 1.0,
    lam: float = 1.0,
    ax: Any = None,
) -> Any:
    """The density of each parameter in a panel of its own. See `corner` for the arguments.

    A vector of more than 12 gets one wide panel, with the median and the 68% and 95% intervals of each element. So do
    more than 24 parameters that are numbered, as b0, b1, ….

    Parameters
    ----------
    runs, names, truths, labels, T, lam
        As for `corner`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    A flat array of axes, with those of the long vectors last.
    """
    selection = Selection(runs, names, T, lam)
    given = selection.truths(truths, selection.names)
    long = {name: group for name, group in families(selection.names).items() if len(group) > LONGEST_VECTOR}
    in_long = {name for group in long.values() for name in group}
    single = [name for name in selection.names if name not in in_long]
    panels = _panels(len(single), len(long)) if ax is None else np.ravel(ax)
    for i, name in enumerate(single):
        columns = selection.columns(name, labels)
        for k, column in columns.items():
            _marginal(panels[i], column, _colour(k))
        mark = _first(columns).nearest(given[name]) if name in given else np.nan
        _mark(panels[i], mark, np.nan)
        _label(panels[i].xaxis, _first(columns), _span(columns, mark), shown=True)
        panels[i].set(yticks=[], ylim=(0, None))
    for i, (name, group) in enumerate(long.items(), len(single)):
        _intervals(panels[i], selection, group, given)
        panels[i].set(xlabel="element", ylabel=text((labels or {}).get(name, name)))
    for spare in panels[len(single) + len(long) :]:
        spare.set_axis_off()
    _legend(panels[0], list(selection.posteriors), gaussian=False, beside=False)
    return panels[: len(single) + len(long)]


def _panels(single: int, wide: int) -> Array:
    """Rows of up to five small panels, and then a row for each wide one."""
    across = min(max(single, 1), 5)
    heights = [1.35] * -(-single // across) + [2.2] * wide
    figure = axes(figsize=(max(1.7 * across, 7.0 if wide else 4.1), max(sum(heights), 2.4))).figure
    figure.clear()
    cells = figure.add_gridspec(len(heights), across, height_ratios=heights)
    places = [cells[divmod(i, across)] for i in range(single)] + [cells[i - wide, :] for i in range(wide)]
    return np.array([figure.add_subplot(place) for place in places])


def _intervals(ax: Axes, selection: Selection, names: list[str], truths: Mapping[str, float]) -> None:
    levels = [QUANTILES[key] for key in ("low95", "high95", "low", "high", "median")]
    count = len(selection.posteriors)
    numbers = [numbered(name)[1] for name in names]
    places = np.arange(len(names)) if None in numbers else np.array(numbers)
    thickness = min(2.5, 250 / len(names) / count)
    for k, posterior in enumerate(selection.posteriors.values()):
        index = [i for i, name in enumerate(names) if name in posterior.known]
        ends = np.reshape([posterior.quantiles(names[i], levels) for i in index], (-1, len(levels))).T
        x = places[index] + 0.7 * ((k + 0.5) / count - 0.5)
        ax.vlines(x, ends[0], ends[1], color=_colour(k), alpha=0.35, linewidth=thickness)
        ax.vlines(x, ends[2], ends[3], color=_colour(k), linewidth=thickness)
        ax.plot(x, ends[4], "o", color=_colour(k), markersize=2 * thickness)
    marks = [truths.get(name, np.nan) for name in names]
    ax.plot(places, marks, "x", color=TRUTH["color"], markersize=1 + 1.5 * thickness)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _mark(ax: Axes, x: float, y: float) -> None:
    if np.isfinite(x):
        ax.axvline(x, **TRUTH)
    if np.isfinite(y):
        ax.axhline(y, **TRUTH)
    if np.isfinite(x + y):
        ax.plot(x, y, "s", color=TRUTH["color"], markersize=3.5)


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
    *_, counts = density.histogram(points, x.weight, spans)
    grid, heights = (*map(density.centres, spans), cells.T), np.unique(density.heights(cells, counts, LEVELS))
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
    *_, held = density.histogram(column.values[None], column.weight, [column.span])
    return [np.where(cells >= height, curve, np.nan) for height in density.heights(cells, held, LEVELS)]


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


def _legend(ax: Axes, labels: list[str], gaussian: bool, beside: bool, title: str | None = None) -> None:
    lines = [Line2D([], [], color=_colour(k), label=text(label)) for k, label in enumerate(labels)]
    lines += [Line2D([], [], label="Gaussian", **GAUSSIAN)] * gaussian
    if len(lines) > 1 or title:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.08, 1)} if beside else {}
        ax.legend(handles=lines, title=title, alignment="left", **place)
