"""What the emcee and dynesty engines both do: the first draws, and the verdict on what a run reached."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..evaluation import Evaluator, Points
from ..model import Model
from ..run.record import Range, Support
from .request import Draws, NoResult

MOST_FIRST_DRAWS = 10**6
GRID = 12  # states along each side of a rectangle that is checked


def first_points(evaluator: Evaluator, draw: Callable[[int], Array], wanted: int, least: int) -> Points:
    """Independent draws, up to the `wanted`-th with L > 0. If L vanishes nearly everywhere, `least` such will do."""
    batches, found, size = [], 0, 0
    while found < wanted and size < MOST_FIRST_DRAWS:
        count = min(int(np.ceil((wanted - found) * (size + 1) / (found + 1))), 4 * size) if size else wanted
        batches.append(evaluator.points(draw(min(count, MOST_FIRST_DRAWS - size))))
        found, size = found + np.isfinite(batches[-1].log_l).sum(), size + len(batches[-1])
    if found < least:
        raise NoResult(f"L > 0 at only {found} of {size:,} draws from the prior. Narrow the prior to where L > 0.")
    points = Points.join(batches)
    return points[: np.searchsorted(np.cumsum(np.isfinite(points.log_l)), wanted) + 1]


def warn_imprecise(shortfall: float, limit: str) -> None:
    warn(f"The run stopped at {limit}, with errors on ln Z {shortfall:.1f} times those asked for.")


def restrict_support(draws: Draws, model: Model, sure: Support) -> Draws:
    """Cut the support down to the states whose weights pass inspection, which is stricter outside `sure`."""
    run = replace(draws.as_run(model), support=sure)
    rectangles: list[tuple[Range, Range]] = []
    for temperatures, couplings in draws.support.rectangles:
        T, lam = _grid(*temperatures), _grid(*couplings)
        good = run.at(T[:, None], lam, quiet=True).supported
        rows = _longest(good[np.abs(np.log(T)).argmin()])
        if not rows.size:
            continue
        columns = _longest(good[:, rows].all(1))
        rectangles.append((_ends(T[columns]), _ends(lam[rows])))
        row = rows[np.abs(lam[rows] - 1).argmin()]
        if len(line := _longest(good[:, row])) > len(columns):
            rectangles.append((_ends(T[line]), _ends(lam[[row]])))
    return replace(draws, support=Support(tuple(rectangles)))


def _grid(low: float, high: float) -> Array:
    inner = np.geomspace(low or high * 1e-6, high, GRID)[1:-1]
    return np.unique(np.clip([low, 1.0, high, *inner], low, high))


def _longest(good: Array) -> Array:
    """The indices of the longest unbroken stretch of True."""
    index = np.flatnonzero(good)
    return max(np.split(index, np.flatnonzero(np.diff(index) > 1) + 1), key=len)


def _ends(values: Array) -> Range:
    return float(values[0]), float(values[-1])
