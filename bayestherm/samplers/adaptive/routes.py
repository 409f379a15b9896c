"""Routes through the states asked for. They serve any ladder that can walk from one ensemble to another."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise, takewhile

import numpy as np

from ...arrays import Array
from ...evaluation import POSTERIOR, powers
from ...inference.ladder import Ladder, Rung
from ...run.record import Range, Support
from ..request import NoResult

INFINITE = "Z is infinite: the weight runs off to the limits of the prior."


@dataclass
class Coverage:
    """The part of the range that was reached, and states close enough together to stand for all of it."""

    rectangles: list[tuple[Range, Range]] = field(default_factory=list)
    checks: list[Array] = field(default_factory=list)

    @property
    def support(self) -> Support:
        return Support(tuple(self.rectangles))

    def states(self) -> tuple[Array, Array]:
        """T and λ of the checks."""
        exponents = np.unique(self.checks, axis=0)
        return 1 / exponents[:, 1], exponents[:, 2] / exponents[:, 1]

    def note(self, path: list[Rung]) -> None:
        self.checks += [rung.exponents for rung in path] + [(a.exponents + b.exponents) / 2 for a, b in pairwise(path)]


def cover(ladder: Ladder, support: Support) -> Coverage:
    """Walk to the posterior, and from there over each rectangle: along its top edge, then down in λ at each T."""
    coverage, prior, first = Coverage(), ladder.evaluator.model.prior, ladder.rungs[0]
    stem = ladder.walk(first, POSTERIOR, persist=True)
    # A very vague prior can have mass beyond floating point, and yet a posterior that does not.
    if not (stem := list(takewhile(ladder.finite, stem[::-1]))[::-1]):
        raise NoResult(INFINITE)
    for (cold, hot), (low, high) in support.rectangles:
        middle = powers(np.clip(1, cold, hot), high)
        rise = ladder.walk(stem[-1], middle)
        top = rise[-1]
        if not np.array_equal(top.exponents, middle):
            continue
        edge = ladder.walk(top, powers(cold, high))[:0:-1] + ladder.walk(top, powers(hot, high))
        coverage.note(edge)
        T, floors = np.array([1 / rung.exponents[1] for rung in edge]), []
        for rung, row in zip(edge, T, strict=True):
            infinite = prior.table is not None and prior.table.log_z(row[None], np.zeros((1, prior.dim)))[0] == np.inf
            end = rung.exponents * [1, 1, max(low, 1e-3 * high * infinite) / high]
            if rung is top and np.array_equal(first.exponents, end):  # the stem has been this way
                path = [r for r in stem[:-1] if r.exponents[2] < high] + (rise if high >= 1 else [rung])
            else:
                path = ladder.walk(rung, end)
            coverage.note(path)
            floors.append(max(low, min(r.exponents[2] / r.exponents[1] for r in path)))
        if cold <= 1 <= hot and low <= 1 <= high and min(floors) <= 1:
            coverage.checks.append(POSTERIOR)
        whole = np.isclose(floors, low, rtol=1e-9, atol=0)
        if whole.any():
            coverage.rectangles.append((_span(T[whole]), (low, high)))
        if not whole.all():
            coverage.rectangles.append((_span(T), (max(floors), high)))
    if not coverage.checks:
        raise NoResult(INFINITE)
    return coverage


def _span(values: Array) -> Range:
    return float(f"{values.min():.12g}"), float(f"{values.max():.12g}")
