"""Order statistics, as a smooth map that is one to one."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..arrays import Array, log_normal
from .factor import DEEPEST, Factor, Mapped, clip


def ordered_scores(z: Array) -> Array:
    """Sorted standard normal deviates from independent ones, by Rényi's (1953) exponential spacings."""
    remaining = np.arange(z.shape[1], 0, -1)
    return -special.ndtri_exp(np.cumsum(special.log_ndtr(-z) / remaining, axis=1))


def unordered_scores(sorted_z: Array) -> Array:
    """The inverse of `ordered_scores`, which is NaN where a row is out of order."""
    remaining = np.arange(sorted_z.shape[1], 0, -1)
    spacings = np.diff(special.log_ndtr(-sorted_z), axis=1, prepend=0) * remaining
    return np.maximum(-special.ndtri_exp(spacings), -DEEPEST)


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

    def truncated(self, z: Array) -> Array:
        return (z < 1 - DEEPEST).any(1) | self.base.truncated(ordered_scores(z))

    def inverse(self, theta: Array) -> Array:
        return unordered_scores(self.base.inverse(theta))

    def log_density(self, theta: Array) -> Array:
        in_order = (np.diff(theta, axis=1) >= 0).all(1)
        return np.where(in_order, self.base.log_density(theta) + self.log_orders, -np.inf)
