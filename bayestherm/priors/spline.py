"""A rising curve through knots, with a slope and an inverse in closed form."""

from __future__ import annotations

import numpy as np

from ..arrays import Array

STEEPEST = 4.0  # at a jump of the density, a slope is held within this factor of its segment's mean slope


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
        self.z_start, self.y_start = np.r_[z[0], z], np.r_[y[0], y]
        self.width, self.height = np.r_[1, np.diff(z), 1], np.r_[first, np.diff(y), last]
        self.left = np.r_[1, ratios[:, 0], 1]
        self.bend = np.r_[0, ratios.sum(1) - 2, 0]

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """y and dy/dz."""
        i = self.z.searchsorted(z)
        width, height, left, bend = self.width[i], self.height[i], self.left[i], self.bend[i]
        t = (z - self.z_start[i]) / width
        rest = 1 - t
        numerator = t * (left + t * (1 - left))
        denominator = 1 + bend * t * rest
        slope = (left + t * (2 * (1 - left) + bend * t)) / denominator**2
        return self.y_start[i] + height * numerator / denominator, slope * height / width

    def inverse(self, y: Array) -> Array:
        i = self.y.searchsorted(y)
        share, left, bend = (y - self.y_start[i]) / self.height[i], self.left[i], self.bend[i]
        a, b = 1 - left + share * bend, left - share * bend
        t = 2 * share / (b + np.sqrt(b * b + 4 * a * share))
        return self.z_start[i] + t * self.width[i]
