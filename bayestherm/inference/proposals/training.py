"""Weighted points to fit a proposal to, and the measures of how well it fits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array, effective_size, log_sum_exp, normalise
from ..ladder import WeightedSamples

MEMBER = 0.01  # the least responsibility with which a point counts towards a component


@dataclass(frozen=True)
class Training:
    """Points (d, n), weights that sum to 1, and the target's log density at them up to a constant."""

    z: Array
    weight: Array
    log_target: Array
    bounded: Array  # the coordinates with a flat prior

    @classmethod
    def of(cls, samples: WeightedSamples, exponents: Array, most: float, rng: np.random.Generator) -> Training:
        """At most about `most` points of an ensemble, thinned where the weights are small."""
        log_target = samples.points.log_density(exponents, samples.offset)
        weight = capped(normalise(log_target + samples.log_volume), 20 + 4 * samples.points.z.shape[1])
        level = 0.02 / effective_size(weight)
        while (expected := np.minimum(weight / level, 1).sum()) > 1.05 * most:
            level *= expected / most
        keep = np.flatnonzero(np.diff(np.floor(np.cumsum(np.minimum(weight / level, 1)) + rng.random()), prepend=0))
        weight = np.maximum(weight[keep], level)
        return cls(
            np.ascontiguousarray(samples.points.z[keep].T), weight / weight.sum(), log_target[keep], samples.bounded
        )

    @cached_property
    def size(self) -> float:
        return float(effective_size(self.weight))

    @property
    def enough(self) -> bool:
        return len(self.weight) > 0 and self.size >= 10 + 3 * len(self.z)

    def share(self, responsibility: Array) -> Training:
        """One component's part of the points and of the target."""
        keep = np.flatnonzero(responsibility > MEMBER)
        weight = self.weight[keep] * responsibility[keep]
        return Training(
            self.z[:, keep], weight / weight.sum(), self.log_target[keep] + np.log(responsibility[keep]), self.bounded
        )

    def gap(self, log_density: Array) -> Array:
        """The log weights that a proposal would give these points, about their mean."""
        gap = self.log_target - log_density
        return np.clip(gap - self.weight @ gap, -10, 10)

    def misfit(self, log_density: Array, responsibility: Array | None = None) -> Array:
        """Roughly the divergence from the target, within each component: half the variance of the log weights."""
        gap, weight = self.gap(log_density), self.weight if responsibility is None else responsibility * self.weight
        mass = weight.sum(-1) + 1e-300
        return (weight @ gap**2 / mass - (weight @ gap / mass) ** 2) / 2

    def score(self, log_density: Array, cost: float) -> float:
        """Minus the divergence from the target, up to a constant: the mean of two estimates.

        The penalised likelihood sees mass that leaks away, and the spread of the log weights cannot be overfitted.
        """
        return float(self.weight @ log_density - cost / self.size - self.misfit(log_density)) / 2


def responsibilities(log_parts: Array) -> tuple[Array, Array]:
    """Each component's share of each point, and the mixture's log density."""
    total = log_sum_exp(log_parts, 0)
    return np.exp(log_parts - total), total


def capped(weight: Array, count: int) -> Array:
    """Weights of which none holds over 1/count: a few outsized ones should pull a fit, not collapse it."""
    ordered = np.sort(weight[weight > 0])[::-1]
    count = min(count, len(ordered))
    caps = np.cumsum(ordered[::-1])[::-1][:count] / (count - np.arange(count))
    weight = np.minimum(weight, caps[np.argmax(ordered[:count] <= caps)])
    return weight / weight.sum()
