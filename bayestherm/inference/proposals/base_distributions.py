"""One-dimensional base distributions for transport maps: skewed, heavy-tailed, flat or two-humped.

They are fine histograms, which have an exact density and an exact inverse for the price of a table look-up.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from ...arrays import Array
from ..tuning import TUNING

LIMIT, BINS = 16.0, 1024
WIDTH = 2 * LIMIT / BINS
COARSE = 4  # bins that are merged when a shape is chosen
OUTSIDE = -200.0  # the log density beyond the limits
SKEWS = (0.0, 0.12, -0.12, 0.27, -0.27, 0.5, -0.5, 0.9, -0.9, 1.4, -1.4)
TAILS = (1.0, 0.45, 0.6, 0.72, 0.85, 1.25, 1.7, 3.0)  # below 1 is heavier than normal
HUMPS = 1 - np.geomspace(0.2, 0.005, 8)  # the spread between two humps, as a share of the whole
HUMP_SHARES = 1 / (1 + np.exp(np.linspace(-2.4, 2.4, 25)))
DEFENSIVE_SCALE, DEFENSIVE_DEGREES = 1.7, 4  # of the Student t that is mixed into every shape


def _sinh_arcsinh(x: Array) -> Array:
    """The densities of Jones & Pewsey (2009), moved to zero mean and unit variance, up to a factor."""
    skew, tail = np.array([(s, t) for t in TAILS for s in SKEWS]).T[:, :, None]
    normal = np.linspace(-8, 8, 161)
    mass = np.exp(-(normal**2) / 2)
    mass /= mass.sum()
    draws = np.sinh(np.arcsinh(normal) / tail + skew)
    mean = (draws @ mass)[:, None]
    raw = mean + np.sqrt((draws - mean) ** 2 @ mass)[:, None] * x
    normal = np.sinh(tail * (np.arcsinh(raw) - skew))
    return np.hypot(1, normal) / np.hypot(1, raw) * np.exp(np.maximum(-(normal**2) / 2, OUTSIDE))


def _two_humps(x: Array) -> Array:
    apart, share = np.array([(a, p) for a in HUMPS for p in HUMP_SHARES]).T[:, :, None]
    density = np.zeros((len(apart), len(x)))
    for mass, side in ((share, 1), (1 - share, -1)):
        centre = side * apart * np.sqrt(1 / mass - 1)
        density += mass * np.exp(np.maximum(-((x - centre) ** 2) / (2 - 2 * apart**2), OUTSIDE))
    return density


class BaseDistributions:
    """A library of shapes with zero mean and unit variance. Shape 0 is normal.

    Arrays of values have the shape (..., n), and `shapes` gives the shape of each row.
    """

    def __init__(self, defensive_share: float) -> None:
        x = (np.arange(BINS) + 0.5) * WIDTH - LIMIT
        core = np.vstack([_sinh_arcsinh(x), _two_humps(x)])
        wide = (1 + (x / DEFENSIVE_SCALE) ** 2 / DEFENSIVE_DEGREES) ** (-(DEFENSIVE_DEGREES + 1) / 2)
        mass = (1 - defensive_share) * core / core.sum(1, keepdims=True) + defensive_share * wide / wide.sum()
        self.count = len(mass)
        self._log_density = np.pad(np.log(mass / WIDTH), ((0, 0), (1, 1)), constant_values=OUTSIDE).astype(np.float32)
        self._coarse = np.log(mass.reshape(self.count, -1, COARSE).sum(2)).T.astype(np.float32)
        # All shapes in one rising table: shape s runs from s to s + 1.
        self._mass = mass.ravel()
        self._below = np.r_[(mass.cumsum(1) - mass + np.arange(self.count)[:, None]).ravel(), self.count]
        self._guide = np.searchsorted(self._below, np.arange(self.count * BINS + 1) / BINS, "right") - 1

    @staticmethod
    def _columns(r: Array) -> Array:
        """Each value's column in the table. The first and last stand for all that lies outside."""
        place = r * (1 / WIDTH)
        place += BINS / 2 + 1
        return place.clip(0, BINS + 1, out=place).astype(np.intp)

    def log_prob(self, r: Array, shapes: Array) -> Array:
        index = self._columns(r)
        index += (BINS + 2) * shapes[..., None]
        return self._log_density.take(index, mode="clip")

    def quantile(self, u: Array, shapes: Array) -> Array:
        level = u + shapes[..., None]
        # A guide table (Chen & Asau 1974) spares all but the tails a binary search.
        index = self._guide.take((level * BINS).astype(np.intp))
        index += self._below.take(index + 1, mode="clip") <= level
        tails = self._below.take(index + 1, mode="clip") <= level
        index[tails] = np.searchsorted(self._below, level[tails], "right") - 1
        within = (level - self._below.take(index, mode="clip")) / self._mass.take(index, mode="clip")
        return (index % BINS + within) * WIDTH - LIMIT

    def cdf(self, r: Array, shapes: Array) -> Array:
        place = np.clip((r.astype(float) + LIMIT) / WIDTH, 0, np.nextafter(BINS, 0))
        column = place.astype(np.intp)
        index = column + BINS * shapes[..., None]
        return self._below.take(index) - shapes[..., None] + (place - column) * self._mass.take(index)

    def choose(self, r: Array, weight: Array, least_gain: Array) -> Array:
        """The likeliest shape for each row of r (sets, d, n), or the normal unless ⟨ln q⟩ gains `least_gain`."""
        cells, rows = len(self._coarse), r.shape[0] * r.shape[1]
        index = np.clip((r + LIMIT) / (WIDTH * COARSE), 0, cells - 1).astype(np.intp)
        index += cells * np.arange(rows).reshape(*r.shape[:2], 1)
        counts = np.bincount(index.ravel(), np.broadcast_to(weight[:, None], r.shape).ravel(), cells * rows)
        score = (counts.astype(np.float32).reshape(rows, cells) @ self._coarse).reshape(*r.shape[:2], -1)
        score[..., 0] += least_gain[:, None]
        return score.argmax(-1)


@cache
def base_for(dim: int) -> BaseDistributions:
    """The defensive tail thins out with dimension, so that it takes about the same share of all draws."""
    return BaseDistributions(TUNING.defensive_share / max(dim, 8))
