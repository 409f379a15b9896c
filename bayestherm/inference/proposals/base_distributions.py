"""A library of one-dimensional noise shapes, skewed, heavy-tailed or two-humped, as fine histograms.

A histogram has an exact density and an exact inverse for the price of one table look-up.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from ...arrays import Array

LIMIT, BINS = 16.0, 1024
EDGES = np.linspace(-LIMIT, LIMIT, BINS + 1)
SKEWS = (0.0, *(sign * size for size in (0.1, 0.2, 0.32, 0.46, 0.64, 0.9, 1.4) for sign in (1, -1)))
TAILS = (1.0, 0.45, 0.6, 0.72, 0.85, 1.2, 1.6, 2.4)  # below 1 is heavier than normal
HUMPS = (0.8, 0.87, 0.92, 0.95, 0.97, 0.982, 0.99)  # the spread between two humps, as a share of the whole


class BaseDistributions:
    """Shapes of zero mean and unit variance (Jones & Pewsey 2009), each with a little of a wide guard. 0 is normal."""

    def __init__(self, defence: float) -> None:
        x = (EDGES[1:] + EDGES[:-1]) / 2
        skew, tail = np.array([(s, t) for t in TAILS for s in SKEWS]).T[:, :, None]
        normal = np.linspace(-8, 8, 401)
        mass = np.exp(-(normal**2) / 2) / np.exp(-(normal**2) / 2).sum()
        raw = np.sinh(np.arcsinh(normal) / tail + skew)
        mean = (raw @ mass)[:, None]
        u = mean + np.sqrt((raw - mean) ** 2 @ mass)[:, None] * x
        inner = tail * (np.arcsinh(u) - skew)
        shape = np.cosh(inner) / np.hypot(1, u) * np.exp(-np.minimum(np.sinh(inner) ** 2 / 2, 500))
        apart, odds = np.array([(a, p) for a in HUMPS for p in (0.5, 0.35, 0.65, 0.2, 0.8)]).T[:, :, None]
        humps = [
            p * np.exp(-((x - side * apart * np.sqrt(1 / p - 1)) ** 2) / (2 - 2 * apart**2))
            for p, side in ((odds, 1), (1 - odds, -1))
        ]
        shape = np.r_[shape, sum(humps)]
        wide = (1 + (x / 1.7) ** 2 / 4) ** -2.5
        share = (1 - defence) * shape / shape.sum(1, keepdims=True) + defence * wide / wide.sum()
        self.cumulative = np.c_[np.zeros(len(share)), share.cumsum(1)]
        self.table = np.pad(np.log(share * BINS / (2 * LIMIT)), ((0, 0), (1, 1)), constant_values=-200)
        self.coarse = np.log(share.reshape(len(share), -1, 4).sum(2)).T

    @staticmethod
    def _bins(r: Array) -> Array:
        """Each residual's column in the table; the first and last stand for all that lies outside."""
        place = r * (BINS / (2 * LIMIT)) + (BINS / 2 + 1)
        return np.fmin(np.fmax(place, 0, out=place), BINS + 1, out=place).astype(np.intp)

    def log_density(self, r: Array, shapes: Array) -> Array:
        """The joint log density of residuals (d, n), of which row j has shape `shapes[j]`."""
        return self.table.take(self._bins(r) + (BINS + 2) * shapes[:, None]).sum(0)

    def quantile(self, u: Array, shape: int) -> Array:
        return np.interp(u, self.cumulative[shape], EDGES)

    def cdf(self, r: Array, shape: int) -> Array:
        return np.interp(r, EDGES, self.cumulative[shape])

    def choose(self, r: Array, weight: Array, least_gain: float) -> Array:
        """The likeliest shape for each row, or the normal unless the mean log density gains `least_gain`."""
        cells = len(self.coarse)
        index = np.clip(self._bins(r) - 1, 0, BINS - 1) // 4 + cells * np.arange(len(r))[:, None]
        counts = np.bincount(index.ravel(), np.tile(weight, len(r)), cells * len(r))
        score = counts.reshape(len(r), cells) @ self.coarse
        score[:, 0] += least_gain
        return score.argmax(1)


@cache
def base_for(dim: int) -> BaseDistributions:
    """The guard thins out with dimension, so that it takes about the same share of all draws."""
    return BaseDistributions(min(0.08, 0.35 / dim))
