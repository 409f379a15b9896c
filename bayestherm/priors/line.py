"""A range of θ, stretched over the whole line."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from .factor import clip, interior


class Unbounded:
    """A coordinate y that runs over the whole line while θ crosses its range, logarithmic towards each end.

    y goes on beyond its `limits`, where floating point no longer tells θ from its bound. θ then stays put.
    """

    def __init__(self, bounds: tuple[float, float], centre: float, scale: float) -> None:
        (self.low, self.high), self.centre, self.scale = bounds, centre, scale
        self.sides = (bool(np.isfinite(self.low)), bool(np.isfinite(self.high)))
        self.limits = self.of(np.array(interior(*bounds)))

    def of(self, theta: Array) -> Array:
        if not any(self.sides):
            return np.arcsinh((theta - self.centre) / self.scale)
        above = np.log(theta - self.low) if self.sides[0] else np.zeros_like(theta)
        return above - (np.log(self.high - theta) if self.sides[1] else 0)

    def theta(self, y: Array) -> tuple[Array, Array]:
        """θ and ln dθ/dy."""
        held, distance = clip(y, *self.limits), np.abs(y)
        if not any(self.sides):
            log_cosh = distance + np.log1p(np.exp(-2 * distance)) - np.log(2)
            return self.centre + self.scale * np.sinh(held), np.log(self.scale) + log_cosh
        if not all(self.sides):
            return (self.low + np.exp(held), y) if self.sides[0] else (self.high - np.exp(-held), -y)
        width = self.high - self.low
        odds = np.exp(-np.abs(held))
        gap = width * odds / (1 + odds)
        log_stretch = np.log(width) - distance - 2 * np.log1p(np.exp(-distance))
        return np.where(y < 0, self.low + gap, self.high - gap), log_stretch
