"""Routes from the posterior through a range of states, and the part of the range that they reach."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ...arrays import Array
from ...evaluation import POSTERIOR, powers
from ...inference.tuning import TUNING
from ...run.record import Range, Support
from .exploration import Exploration
from .rung import Stop


@dataclass
class Coverage:
    """The part of a range that was reached, and stops close enough together to stand for all of it."""

    rectangles: list[tuple[Range, Range]] = field(default_factory=list)
    checks: list[Stop] = field(default_factory=list)

    def note(self, path: list[Stop]) -> None:
        stops = [*path, *(halfway(*pair) for pair in pairwise(path))]
        for stop in stops:
            if not any(np.array_equal(stop.exponents, check.exponents) for check in self.checks):
                self.checks.append(stop)


def halfway(near: Stop, far: Stop) -> Stop:
    return Stop((near.exponents + far.exponents) / 2, near.rung)


def state_of(exponents: Array) -> tuple[float, float]:
    """T and λ, without the rounding of the way there and back."""
    return float(f"{1 / exponents[1]:.12g}"), float(f"{exponents[2] / exponents[1]:.12g}")


def onward(exploration: Exploration, stem: list[Stop], stop: Stop, end: Array) -> Iterator[Stop]:
    """A walk that takes the stem, if that leads from here to the prior. It stops short of a prior with infinite Z."""
    table, dim = exploration.space.prior.table, exploration.space.dim
    if end[2] == 0 and table is not None and table.log_z(1 / end[1:2], np.zeros((1, dim)))[0] == np.inf:
        end = stop.exponents * [1, 1, 1e-3]
    if np.array_equal(stem[0].exponents, end) and stop.exponents[2] >= 1:
        yield from exploration.walk(stop, POSTERIOR)
        yield from stem[-2::-1]
    else:
        yield from exploration.walk(stop, end)


def cover(exploration: Exploration, stem: list[Stop], support: Support) -> Coverage:
    """Walk from the posterior over each rectangle: along its top edge, then down in λ at each T."""
    coverage = Coverage()
    for (cold, hot), (low, high) in support.rectangles:
        middle = powers(np.clip(1, cold, hot), high)
        top = [stem[-1], *exploration.walk(stem[-1], middle)][-1]
        if not np.array_equal(top.exponents, middle):
            continue
        colder = list(exploration.walk(top, powers(cold, high)))
        edge = [*colder[::-1], top, *exploration.walk(top, powers(hot, high))]
        coverage.note(edge)
        T, floors = np.array([state_of(stop.exponents)[0] for stop in edge]), []
        for stop in edge:
            path = [stop, *onward(exploration, stem, stop, stop.exponents * [1, 1, low / high])]
            coverage.note(path)
            floors.append(max(low, state_of(path[-1].exponents)[1]))
        whole = np.isclose(floors, low, rtol=1e-9, atol=0)
        if whole.any():
            coverage.rectangles.append(((float(T[whole].min()), float(T[whole].max())), (low, high)))
        if not whole.all():
            coverage.rectangles.append(((float(T.min()), float(T.max())), (max(floors), high)))
    return coverage


class Cross:
    """The default range: four arms from the posterior, which grow in turn and may be cut back."""

    def __init__(self, exploration: Exploration, stem: list[Stop], support: Support) -> None:
        (_, couplings), (temperatures, _) = support.rectangles
        ends = [*powers(1, couplings[::-1]), *powers(temperatures, 1)]
        self.centre, self.hottest = stem[-1], ends[-1]
        self.walks = {arm: onward(exploration, stem, self.centre, end) for arm, end in enumerate(ends)}
        self.arms: list[list[Stop]] = [[] for _ in ends]

    def grow(self) -> Iterator[Stop]:
        """Yields each new stop, the nearest to the posterior first."""
        while self.walks:
            for arm, walk in list(self.walks.items()):
                stop = next(walk, None)
                if stop is None:
                    del self.walks[arm]
                    continue
                self.arms[arm] += [halfway([self.centre, *self.arms[arm]][-1], stop), stop]
                yield stop

    @property
    def checks(self) -> list[Stop]:
        """The nearest to the posterior first."""
        longest = max(map(len, self.arms))
        return [self.centre] + [arm[depth] for depth in range(longest) for arm in self.arms if depth < len(arm)]

    def cut(self, stop: Stop) -> None:
        """End the arm that a stop is on just before it."""
        for arm in self.arms:
            if stop in arm:
                del arm[arm.index(stop) :]

    @property
    def hot_arm_is_short(self) -> bool:
        return not np.array_equal([self.centre, *self.arms[-1]][-1].exponents, self.hottest)

    def keep_guard(self) -> None:
        """Where heating became too hard, the last checks may have passed by luck. Their rung only guards the rest."""
        if self.hot_arm_is_short and self.arms[-1] and self.arms[-1][-1].rung.efficiency < TUNING.easy_efficiency:
            del self.arms[-1][-1]

    @property
    def support(self) -> Support:
        (_, high), (_, low), (cold, _), (hot, _) = (state_of([self.centre, *arm][-1].exponents) for arm in self.arms)
        rectangles = (((1.0, 1.0), (low, high)), ((cold, hot), (1.0, 1.0)))
        return Support(rectangles if cold < hot else rectangles[:1])
