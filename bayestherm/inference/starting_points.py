"""Where to start a search for modes: at local peaks, and where L is oddly high.

The flank of a narrow mode is rarely a peak among sparse points, but it does break the trend of a wide one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..evaluation import POSTERIOR, Points
from .tuning import TUNING

SUSPECTS = 24  # the points furthest above a trend, which are compared with their neighbours
TREND_POINTS, REWEIGHTINGS = 1024, 4
FARTHEST = 30.0  # in interquartile ranges
NOISE = 1e-7  # in ln L: what stands out by less may be rounding


def promising(points: Points) -> Array:
    """Indices of local peaks and odd points in a sample with L > 0, the most promising first."""
    height = points.log_density(POSTERIOR, points.top)
    high = np.argsort(-height)[: TUNING.most_starts]
    if len(points) < TUNING.least_ess(points.z.shape[1]):
        return high
    near = _neighbours(points.z, high)
    # The prior's slope in z would hide a peak of L near its edge.
    peak = (height[high] >= height[near].max(1)) | (points.log_l[high] > points.log_l[near].max(1))
    peaks, strange = high[peak], odd(points, points.z, np.ones(len(points)))
    rank = np.r_[np.arange(len(peaks)), np.arange(len(strange)) + 0.5]
    return np.array(list(dict.fromkeys(np.r_[peaks, strange][np.argsort(rank)])))


def odd(points: Points, place: Array, size: Array) -> Array:
    """Indices of points whose ln L stands above the trend and above their neighbours, the oddest first.

    Parameters
    ----------
    place
        Coordinates in which near points are alike.
    size
        The scale of the trend's error at each point.
    """
    residual = Trend.best(points, size).residual(points) / size
    suspects = np.argsort(-residual)[:SUSPECTS]
    around = residual[_neighbours(place, suspects)]
    level = np.median(around, axis=1)
    scatter = np.median(np.abs(around - level[:, None]), axis=1) + NOISE / size[suspects]
    surprise = (residual[suspects] - level) / scatter
    # A mode that holds many points stands out from the trend, but none of them does from its neighbours.
    surprise[0] = max(surprise[0], residual[suspects[0]] / (_typical(residual) + NOISE / size[suspects[0]]))
    order = np.argsort(-surprise)
    return suspects[order[surprise[order] > TUNING.least_surprise]]


def _neighbours(place: Array, index: Array) -> Array:
    """Enough of the nearest other points to surround each of these."""
    count = min(2 * place.shape[1] + 6, len(place) - 1)
    distance = np.vecdot(place, place) - 2 * place[index] @ place.T
    distance[np.arange(len(index)), index] = np.inf
    return np.argpartition(distance, count - 1)[:, :count]


@dataclass(frozen=True, eq=False)
class Trend:
    """A quadratic in θ or in z, standardised."""

    of: str
    middle: Array
    spread: Array
    level: float
    slope: Array
    bends: Array

    @classmethod
    def best(cls, points: Points, size: Array) -> Trend:
        """For ln L, whose misfit at each point is counted in units of `size`."""
        few = slice(None, None, max(len(points) // max(TREND_POINTS, 2 * points.z.shape[1] ** 2), 1))
        points, size = points[few], size[few]
        trends = (cls._fit(points, of, size) for of in ("theta", "z"))
        return min(trends, key=lambda trend: _typical(trend.residual(points) / size))

    @classmethod
    def _fit(cls, points: Points, of: str, size: Array) -> Trend:
        """Reweighting keeps odd points from bending it."""
        x = getattr(points, of)
        count, dim = x.shape
        low, middle, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, 1)
        x = np.clip((x - middle) / spread, -FARTHEST, FARTHEST)
        i, k = np.triu_indices(dim) if dim <= TUNING.most_parents and dim * dim < count / 4 else np.diag_indices(dim)
        design = np.c_[np.ones(count), x, x[:, i] * x[:, k]] / size[:, None]
        level = np.median(points.log_l)
        target = (points.log_l - level) / size
        weight = 1 / (1 + np.abs(target) / _typical(target))
        for _ in range(REWEIGHTINGS):
            weighted = design.T * weight
            gram = weighted @ design
            fitted = np.linalg.solve(gram + 1e-13 * np.diag(np.diag(gram) + 1e-30), weighted @ target)
            misfit = target - design @ fitted
            weight = 1 / (1 + np.minimum(np.abs(misfit) / (2 * _typical(misfit)), 1e50) ** 2)
        bends = np.zeros((dim, dim))
        bends[i, k] = fitted[1 + dim :]
        return cls(of, middle, spread, level + fitted[0], fitted[1 : 1 + dim], bends)

    def residual(self, points: Points) -> Array:
        x = np.clip((getattr(points, self.of) - self.middle) / self.spread, -FARTHEST, FARTHEST)
        return points.log_l - self.level - np.vecdot(x, self.slope + x @ self.bends)


def _typical(x: Array) -> float:
    return np.partition(np.abs(x), len(x) // 2)[len(x) // 2] + 1e-12
