"""What several engines do: the first draws, and the verdict on what a run reached."""

from __future__ import annotations

import re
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
LEAST_PENALTY = 999
# A constant at a penalty's value is believed after this share of the longest search, unless it is absurdly low.
THOROUGH, LEAST_ABSURD = 0.9, 999_999
GRID = 12  # states along each side of a rectangle that is checked


def first_points(evaluator: Evaluator, draw: Callable[[int], Points], size: int, wanted: int, least: int) -> Points:
    """`size` independent draws, and more until `wanted` of them are `telling`.

    If L vanishes nearly everywhere, `least` with L > 0 will do. If it is the same everywhere, that is believed,
    unless it looks like a penalty.
    """
    batches = [draw(size)]
    log_l, found = batches[0].log_l, telling(batches[0].log_l).sum()
    most = min(MOST_FIRST_DRAWS, MOST_FIRST_NUMBERS // evaluator.model.prior.dim)
    while found < wanted:
        room: float = most - len(log_l)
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
    level = floor(log_l)
    if found:
        enough = max(np.searchsorted(np.cumsum(log_l > level), wanted) + 1, size)
        return Points.join(batches)[: enough if floor(log_l[:enough]) == level else None]
    constant = (log_l == level).all() and len(log_l) > THOROUGH * most and level > -LEAST_ABSURD
    if _is_penalty(level) and not constant:
        raise _too_few(log_l)
    return batches[0]


def floor(log_l: Array) -> float:
    """The ln L that nearly every call returns, or a penalty that few calls exceed. Without either it is −inf."""
    finite = log_l[log_l > -np.inf]
    if not len(finite):
        return -np.inf
    level = float(np.quantile(finite, FLOOR_SHARE, method="inverted_cdf"))
    ties = (finite == level).sum()
    return level if ties > 1 and (ties > FLOOR_SHARE * len(finite) or _is_penalty(level)) else -np.inf


def telling(log_l: Array) -> Array:
    """Where L is above 0, and above its `floor`."""
    return log_l > floor(log_l)


def floor_to_leave(log_l: Array, least: int) -> float:
    """The level above which an engine that cannot climb starts, with at least `least` points. A constant has none."""
    level = floor(log_l)
    above = (log_l > level).sum()
    if 0 < above < least:
        raise _too_few(log_l)
    return level if above else -np.inf


def _is_penalty(level: float) -> bool:
    """Whether it is a number that people type for "invalid": −10ⁿ, half of that from a χ², or a row of nines."""
    return (
        level <= -LEAST_PENALTY
        and re.fullmatch(r"-([15]|9\.9+)e\+\d+", np.format_float_scientific(level, trim="-")) is not None
    )


def _too_few(log_l: Array) -> NoResult:
    level, above = floor(log_l), telling(log_l).sum()
    return NoResult(
        f"ln L is above {level:g}, which it returns nearly everywhere, at only {above} of {len(log_l):,} draws from "
        "the prior. Narrow the prior to where it is higher."
    )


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
