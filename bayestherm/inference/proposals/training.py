"""Weighted points to fit a proposal to, and the measures of how well it fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Array, effective_size, normalise
from ..coordinates import Coordinates
from ..samples import clipped, thin
from ..tuning import TUNING

TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Weighted:
    """Weights that sum to 1 along the last axis, and the target's log density up to a constant."""

    weight: Array
    log_target: Array

    @cached_property
    def ess(self) -> Array:
        return effective_size(self.weight)

    def misfit(self, log_prob: Array) -> Array:
        """Roughly the divergence of a proposal from the target, in nats: half the variance of its log weights."""
        gap = self.log_target - log_prob
        gap -= np.vecdot(self.weight, gap)[..., None]
        return np.vecdot(self.weight, np.minimum(gap**2, TUNING.largest_log_weight**2)) / 2

    def score(self, log_prob: Array, cost: Array | float) -> Array:
        """Minus the divergence, up to a constant: the mean of two estimates.

        The penalised likelihood sees mass that leaks away, and the spread of the log weights cannot be overfitted.
        """
        return (np.vecdot(self.weight, log_prob) - cost / self.ess - self.misfit(log_prob)) / 2


@dataclass(frozen=True, eq=False)
class Training(Weighted):
    """A sample of one target."""

    z: Array  # (n, d)
    coordinates: Coordinates
    gradient: Array | None = None  # of `log_target`, if it is known
    curvature: Callable[[Array], Array] | None = None  # rows times minus its Hessian at the centre, at a call each

    @classmethod
    def of(
        cls,
        z: Array,
        log_target: Array,
        log_volume: Array,
        coordinates: Coordinates,
        rng: np.random.Generator,
        cost: float = 0.0,
    ) -> Training:
        """The points that matter most, with weights even enough to carry a fit of `cost` parameters."""
        log_weight = log_target + log_volume
        keep = np.flatnonzero(log_weight > -np.inf)
        least = TUNING.least_ess(coordinates.dim)
        wanted = min(2 * (least + cost), TUNING.most_clipped * len(keep))
        log_weight = clipped(log_weight[keep], max(wanted, min(least, len(keep) / 2), 1))
        weight = normalise(log_weight)
        most = max(TUNING.most_training_points, 2 * TUNING.training_points_per_ess * cost)
        index, weight = thin(
            weight, int(min(TUNING.training_points_per_ess * float(effective_size(weight)), most)), rng
        )
        return cls(weight / weight.sum(), log_target[keep[index]], z[keep[index]], coordinates)

    def plus(self, z: Array, log_target: Array, share: float) -> Training:
        """With further points, which share so much of the weight equally."""
        weight = np.r_[(1 - share) * self.weight, np.full(len(z), share / len(z))]
        return Training(weight, np.r_[self.log_target, log_target], np.vstack([self.z, z]), self.coordinates)

    @cached_property
    def both_coordinates(self) -> tuple[Array, Array]:
        """The points in z and then again in linear coordinates, shape (d, 2n), with ln |dx/dz|."""
        z = np.ascontiguousarray(self.z.T)
        x, log_stretch = self.coordinates.linear(z)
        return np.hstack([z, x]), np.r_[np.zeros(len(log_stretch)), log_stretch]

    def whole(self) -> Subsets:
        return Subsets(self.weight[None], self.log_target[None], self, np.arange(len(self.z))[None])

    def split(self, responsibility: Array, rng: np.random.Generator) -> Subsets:
        """Each component's part of the points and of the target."""
        if len(responsibility) == 1:
            return self.whole()
        weight = self.weight * responsibility
        size = min(TUNING.overlap_of_components * len(self.z) / len(weight), np.count_nonzero(weight > TINY, 1).max())
        index, weight = thin(weight, max(int(size), TUNING.least_ess(self.coordinates.dim)), rng)
        share = np.take_along_axis(responsibility, index, 1)
        return Subsets.of(weight, self.log_target[index] + np.log(share + TINY), self, index)


@dataclass(frozen=True, eq=False)
class Subsets(Weighted):
    """Several equally long selections from one sample, each with its own weights and target: shape (sets, m)."""

    source: Training
    index: Array

    @classmethod
    def of(cls, weight: Array, log_target: Array, source: Training, index: Array) -> Subsets:
        # Exact zeros, because denormal numbers in single precision are very slow.
        weight = (weight + TINY) / (weight + TINY).sum(1, keepdims=True)
        return cls(np.where(weight > 1e-12, weight, 0), log_target, source, index)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> Subsets:
        return Subsets(self.weight[rows], self.log_target[rows], self.source, self.index[rows])

    def scaled(self, share: Array) -> Subsets:
        """The part of each set that a component with this responsibility takes."""
        return Subsets.of(self.weight * share, self.log_target + np.log(share + TINY), self.source, self.index)

    def thinned(self, size: int, rng: np.random.Generator) -> Subsets:
        keep, weight = thin(self.weight, max(size, TUNING.least_ess(self.source.coordinates.dim)), rng)
        log_target, index = (np.take_along_axis(x, keep, 1) for x in (self.log_target, self.index))
        return Subsets.of(weight, log_target, self.source, index)

    @property
    def enough(self) -> Array:
        """Whether each set can carry a component."""
        return self.ess >= TUNING.least_component_ess(self.source.coordinates.dim)

    def points(self, linear: Array) -> tuple[Array, Array]:
        """Each set's points (sets, d, m) in the coordinates that it asks for, and ln |dx/dz|."""
        x, log_stretch = self.source.both_coordinates
        index = self.index + len(self.source.z) * linear[:, None]
        return x.take(index, axis=1).swapaxes(0, 1), log_stretch[index]

    def centred(self, linear: Array) -> tuple[Array, Array, Array]:
        """Each set's mean, its points less that, and ln |dx/dz|."""
        x, log_stretch = self.points(linear)
        coordinates = self.source.coordinates
        centre = np.vecdot(x, self.weight[:, None])
        centre[:, coordinates.periodic] = coordinates.circular_mean(x[:, coordinates.periodic], self.weight[:, None])
        return centre, coordinates.wrap(x - centre[:, :, None], axis=1), log_stretch
