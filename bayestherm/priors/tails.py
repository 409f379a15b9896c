"""A density followed beyond the reach of floating point.

Half the mass of gamma(0.001) lies below 1e-300, and a sixth of that of beta(1, 0.05) within 1e-16 of 1. Such a tail is
a power of the distance to the edge, which is a straight line in the unbounded coordinate y, and is continued so.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .line import Unbounded

UNDERFLOW = -690.0  # a density that is computed before its logarithm loses its digits below this
DECADES = {"finite": (290, 100, 25, 10), "infinite": (140, 60, 25, 10)}  # how far out to look, outermost first
NEAR_EDGE = 1e-11  # of an edge other than 0: nearer than this, too few digits of the distance are left
STRAIGHT = 1e-5  # the change in slope, relative to 1 + slope, that still counts as a power law


@dataclass(frozen=True)
class PowerTail:
    """Beyond `start`, ln of the density in y falls from `height` by `rate` for each unit of y."""

    sign: int  # −1 at the lower end, and 1 at the upper
    start: float
    height: float
    rate: float

    @classmethod
    def find(cls, line: Unbounded, log_density: Callable[[Array], Array], sign: int) -> PowerTail | None:
        """The tail at one end of the range, if it is a power law."""
        vanished = None
        for x in _probes(line, sign):
            y = line.of(x)
            log_prior = log_density(x)
            if not np.isfinite(log_prior).all() or (np.abs(log_prior - UNDERFLOW + 30) < 30).any():
                vanished = y[0]
                continue
            height = log_prior + line.theta(y)[1]
            outer, inner = -sign * np.diff(height) / np.diff(y)
            if not abs(outer - inner) < STRAIGHT * (1 + abs(outer)):
                return None
            if vanished is not None:  # only underflow may have hidden the power law further out
                expected = height[0] - outer * abs(vanished - y[0]) - line.theta(vanished)[1]
                if expected > UNDERFLOW + 60:
                    return None
            return cls(sign, y[0], height[0], outer)
        return None


def _probes(line: Unbounded, sign: int) -> list[Array]:
    """Triples of points towards one end, the outermost first."""
    edge = line.low if sign < 0 else line.high
    steps = np.exp([0.0, 2.0, 4.0])
    if np.isinf(edge):
        triples = [line.centre + sign * line.scale * 10.0**k / steps for k in DECADES["infinite"]]
    elif edge == 0:
        triples = [-sign * max(line.scale * 10.0**-k, 1e-295) * steps for k in DECADES["finite"]]
    else:
        triples = [edge - sign * abs(edge) * NEAR_EDGE * steps]
    return [x for x in triples if line.low < x.min() and x.max() < line.high]
