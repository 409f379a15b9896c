"""What several engines do: the first draws, and the verdict on what a run reached."""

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

MOST_FIRST_DRAWS, MOST_FIRST_NUMBERS = 10**6, 2 * 10**7
FLOOR_SHARE = 0.95
GRID = 12  # states along each side of a rectangle that is checked


def first_points(evaluator: Evaluator, draw: Callable[[int], Points], size: int, wanted: int, least: int) -> Points:
    """`size` independent draws, and more until `wanted` of them are `telling`.

    If L vanishes nearly everywhere, `least` with L > 0 will do. If it is the same everywhere, that is believed.
    """
    batches = [draw(size)]
    log_l, found = batches[0].log_l, telling(batches[0].log_l).sum()
    while found < wanted:
        room: float = min(MOST_FIRST_DRAWS, MOST_FIRST_NUMBERS // evaluator.model.prior.dim) - len(log_l)
        if np.isfinite(log_l).sum() >= least:  # there could be a result already, so leave calls for it
            room = min(room, evaluator.calls_left - len(log_l))
        count = int(min(np.ceil((wanted - found) * (len(log_l) + 1) / (found + 1)), 4 * len(log_l), room / 2))
        if count < 1 or room < len(log_l) / 100:
            break
        batches.append(draw(count))
        log_l = np.r_[log_l, batches[-1].log_l]
        found = telling(log_l).sum()
    if np.isfinite(log_l).sum() < least:
        count = np.isfinite(log_l).sum()
        raise NoResult(
            f"L > 0 at only {count} of {len(log_l):,} draws from the prior. Narrow the prior to where L > 0."
        )
    if not found:
        return batches[0]
    return Points.join(batches)[: max(np.searchsorted(np.cumsum(telling(log_l)), wanted) + 1, size)]


def telling(log_l: Array) -> Array:
    """Where L is not 0, nor on a floor: a lowest value that nearly every call returns, as a stand-in for 0 does."""
    finite = log_l > -np.inf
    floor = log_l == log_l.min(where=finite, initial=np.inf)
    return finite & ~floor if floor.sum() > max(FLOOR_SHARE * finite.sum(), 1) else finite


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
