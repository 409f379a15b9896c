"""Points with volume weights, which stand for any ensemble that they cover."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, effective_size, normalise, resample
from ..evaluation import Points

TYPICAL = 128  # draws that show how alike two densities are
LARGEST_RATIO = 300.0  # in logarithm, of weights that are summed with their squares
LEAST_LOG_STEP = -100.0
LOG_STEP_TOLERANCE = 0.07


@dataclass(frozen=True, eq=False)
class WeightedSamples:
    points: Points
    log_volume: Array

    @classmethod
    def of_weights(cls, points: Points, exponents: Array, weight: Array | float = 1.0) -> WeightedSamples:
        """From points that have these weights in one ensemble."""
        log_density = points.log_density(exponents, points.top)
        with np.errstate(divide="ignore", invalid="ignore"):
            return cls(points, np.where(log_density > -np.inf, np.log(weight) - log_density, -np.inf))

    @property
    def offset(self) -> float:
        """What is taken from ln L, so that a huge constant costs no digits."""
        return self.points.top

    def log_density(self, exponents: Array) -> Array:
        return self.points.log_density(exponents, self.offset)

    def log_weights(self, exponents: Array) -> Array:
        return self.log_density(exponents) + self.log_volume

    def weights(self, exponents: Array) -> Array:
        return normalise(self.log_weights(exponents))

    def draws(self, exponents: Array, size: int, rng: np.random.Generator) -> Points:
        return self.points[resample(self.weights(exponents), size, rng)]

    def ess(self, exponents: Array, spare: int = 0) -> float:
        """The effective sample size, which is 0 if the ensemble vanishes at every point.

        The `spare` heaviest points count only as much as the next, for a measure of the bulk.
        """
        log_weight = self.log_weights(exponents)
        if np.isfinite(log_weight).sum() <= spare:
            return 0.0
        if spare:
            log_weight = np.minimum(log_weight, np.partition(log_weight, -spare - 1)[-spare - 1])
        return float(effective_size(normalise(log_weight)))


def largest_step(acceptable: Callable[[float], bool | Array]) -> float:
    """The largest acceptable number in (0, 1], to a few per cent. Smaller ones must be acceptable too."""
    if acceptable(1.0):
        return 1.0
    low, high = -1.0, 0.0  # logarithms
    while low > LEAST_LOG_STEP and not acceptable(np.exp(low)):
        low, high = 2 * low, low
    while high - low > LOG_STEP_TOLERANCE:
        middle = (low + high) / 2
        low, high = (middle, high) if acceptable(np.exp(middle)) else (low, middle)
    return float(np.exp(low))


def clipped(log_weight: Array, ess: float) -> Array:
    """Finite log weights, with the largest cut down as little as leaves this effective sample size.

    A fit to them moves part of the way to the target, where a fit to a few points would collapse
    (Koblents & Míguez 2015).
    """
    ordered = np.sort(log_weight)
    weight = np.exp(
        np.maximum(ordered - ordered[-int(min(ess, len(ordered)))], -LARGEST_RATIO).clip(None, LARGEST_RATIO)
    )
    above = np.arange(len(weight))[::-1]
    sizes = (weight.cumsum() + above * weight) ** 2 / (np.square(weight).cumsum() + above * weight**2)
    return np.minimum(log_weight, ordered[max(int(np.sum(sizes >= ess)) - 1, 0)])


def thin(weight: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The indices and new weights of `size` points along the last axis, by priority sampling (Duffield et al. 2007).

    Heavy points are all kept, so that this adds far less noise than resampling.
    """
    count = weight.shape[-1]
    if size >= count:
        return np.broadcast_to(np.arange(count), weight.shape), weight
    priority = weight / (1 - rng.random(count))
    order = np.argpartition(priority, count - size - 1)
    index = order[..., count - size :]
    threshold = np.take_along_axis(priority, order[..., count - size - 1, None], -1)
    return index, np.maximum(np.take_along_axis(weight, index, -1), threshold)
