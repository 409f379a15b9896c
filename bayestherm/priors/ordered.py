"""Order statistics, as a smooth map that is one to one."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..arrays import Array, log_normal
from .derivatives import Weights
from .factor import DEEPEST, Factor, Mapped, clip, sums_from_the_end


def ordered_scores(z: Array) -> Array:
    """Sorted standard normal deviates from independent ones, by Rényi's (1953) exponential spacings."""
    remaining = np.arange(z.shape[1], 0, -1)
    return -special.ndtri_exp(np.cumsum(special.log_ndtr(-z) / remaining, axis=1))


def unordered_scores(sorted_z: Array) -> Array:
    """The inverse of `ordered_scores`, which is NaN where a row is out of order."""
    remaining = np.arange(sorted_z.shape[1], 0, -1)
    spacings = np.diff(special.log_ndtr(-sorted_z), axis=1, prepend=0) * remaining
    return np.maximum(-special.ndtri_exp(spacings), -DEEPEST)


def _mills_ratio(z: Array) -> Array:
    """The normal tail above z over the density at z, up to a constant."""
    return special.erfcx(z / np.sqrt(2))


class Sorted(Factor):
    """Independent parameters with one prior, put in rising order."""

    reach = (-DEEPEST, np.inf)

    def __init__(self, base: Factor) -> None:
        self.base, self.size, self.bounds, self.flat = base, base.size, base.bounds, base.flat
        self.log_orders = special.gammaln(self.size + 1)

    def forward(self, z: Array) -> Mapped:
        scores = ordered_scores(z)
        inside = clip(scores, *self.base.reach)
        theta, log_prior, log_jacobian = self.base.forward(inside)
        log_prior = np.where((inside == scores).all(1), log_prior + self.log_orders, -np.inf)
        return theta, log_prior, log_jacobian + log_normal(z) - log_normal(scores) - self.log_orders

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        scores = clip(ordered_scores(z), -DEEPEST, np.inf)
        by_scores = self.base.pull_back(clip(scores, *self.base.reach), theta, weights) + weights.jacobian * scores
        by_spacings = sums_from_the_end(by_scores * _mills_ratio(scores))
        return by_spacings / (_mills_ratio(z) * np.arange(self.size, 0, -1)) - weights.jacobian * z

    def truncated(self, z: Array) -> Array:
        return (z < 1 - DEEPEST).any(1) | self.base.truncated(ordered_scores(z))

    def inverse(self, theta: Array) -> Array:
        return unordered_scores(self.base.inverse(theta))

    def log_density(self, theta: Array) -> Array:
        in_order = (np.diff(theta, axis=1) >= 0).all(1)
        return np.where(in_order, self.base.log_density(theta) + self.log_orders, -np.inf)
