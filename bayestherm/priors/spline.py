"""A rising curve through knots, with a slope and an inverse in closed form."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arrays import Array

STEEPEST = 4.0  # at a jump of the density, a slope is held within this factor of its segment's mean slope
BULK, CELL = 4.0, 2.0**-6  # the reach and step of a grid in z that holds about one knot a cell, or none
MANY = 1000  # points, from which that grid pays


class Spline:
    """The rational quadratic spline of Gregory and Delbourgo (1982), continued straight at both ends.

    Parameters
    ----------
    z, y
        The knots, both rising.
    slopes
        dy/dz at the two ends of each segment, shape (segments, 2).
    """

    def __init__(self, z: Array, y: Array, slopes: Array) -> None:
        mean = np.diff(y) / np.diff(z)
        ratios = np.clip(slopes / mean[:, None], 1 / STEEPEST, STEEPEST)
        first, last = mean[0] * ratios[0, 0], mean[-1] * ratios[-1, 1]
        self.z, self.y = z, y
        # The straight ends are segments of unit width, which points simply run out of.
        starts = np.r_[z[0], z], np.r_[y[0], y]
        sizes = np.r_[1, np.diff(z), 1], np.r_[first, np.diff(y), last]
        self.segments = np.array([*starts, *sizes, np.r_[1, ratios[:, 0], 1], np.r_[0, ratios.sum(1) - 2, 0]])
        below = z.searchsorted(np.arange(-BULK, BULK, CELL))
        self._first = np.r_[0, below]  # the segment in which each cell of a grid begins
        self._crowded = np.r_[True, np.diff(below) > 1, True]
        self._ends = np.r_[z, np.inf]

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """y and dy/dz."""
        return _evaluate(self.segments, self._find(z), z)

    def _find(self, z: Array) -> Array:
        """The segment of each point. For many points, a look-up on a grid is several times quicker than bisection."""
        if z.size < MANY:
            return self.z.searchsorted(z)
        cell = np.fmin(np.fmax(z / CELL + (BULK / CELL + 1), 0), len(self._first) - 1).astype(np.intp)
        i, crowded = self._first.take(cell), self._crowded.take(cell)
        i += z > self._ends.take(i)
        i[crowded] = self.z.searchsorted(z[crowded])
        return i

    def inverse(self, y: Array) -> Array:
        z_start, y_start, width, height, left, bend = self.segments.take(self.y.searchsorted(y), axis=1)
        share = (y - y_start) / height
        a, b = 1 - left + share * bend, left - share * bend
        t = 2 * share / (b + np.sqrt(b * b + 4 * a * share))
        return z_start + t * width


class Splines:
    """One spline for each column, evaluated together. Their knots are searched in one list, end to end."""

    def __init__(self, splines: Sequence[Spline]) -> None:
        places = {spline: k for k, spline in enumerate(dict.fromkeys(splines))}
        self.far = max(np.abs(spline.z).max() for spline in places) + 1
        self.offsets = 3 * self.far * np.array([places[spline] for spline in splines])
        self.knots = np.concatenate([np.r_[own.z, 1.5 * self.far] + 3 * self.far * k for own, k in places.items()])
        self.segments = np.hstack([spline.segments for spline in places])

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """y and dy/dz."""
        keys = np.fmin(np.fmax(z, -self.far), self.far) + self.offsets
        return _evaluate(self.segments, self.knots.searchsorted(keys), z)


def _evaluate(segments: Array, index: Array, z: Array) -> tuple[Array, Array]:
    z_start, y_start, width, height, left, bend = (row[index] for row in segments)
    t = (z - z_start) / width
    rise, bent = t * (1 - left), t * bend
    middle = left + rise
    denominator = 1 + bent * (1 - t)
    height /= denominator
    return y_start + height * t * middle, height * (middle + rise + bent * t) / (denominator * width)
