"""What every kernel has: chains on the path q^(1−β) p^β from a proposal q to an ensemble p."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...arrays import Array
from ...evaluation import Points
from ..samples import WeightedSamples
from ..space import Space


class Chains:
    """A new kernel is a subclass with a `step`. Chain i is at `beta[i]`, and has moved with the stride `stride`."""

    def __init__(
        self,
        space: Space,
        points: Points,
        exponents: Array,
        proposal: Any,
        beta: Array | float = 1.0,
        stride: float = 0.5,
    ) -> None:
        self.space, self.points, self.exponents, self.proposal = space, points, exponents, proposal
        self.beta, self.stride, self.offset = np.broadcast_to(beta, len(points)), stride, points.top
        self.log_ratio = points.log_density(exponents, self.offset) - proposal.log_prob(points.z)

    @property
    def steps(self) -> float:
        """The calls that one move of one chain costs, on average."""
        return 1

    def step(self, rng: np.random.Generator, tune: bool = False) -> None:
        """Move every chain once. `tune` adapts the stride, and so spoils detailed balance."""
        raise NotImplementedError

    @property
    def marks(self) -> Array:
        """What each chain should forget: its weight, its energy and its place."""
        return np.c_[self.log_ratio, self.points.log_l - self.offset, self.points.z].astype(np.float32)

    def samples(self, points: Points) -> WeightedSamples:
        """Points of these chains at β = 1, with volumes that add up to a rough Z."""
        log_z = np.median(self.log_ratio) - min(self.log_ratio.var() / 2, self.log_ratio.std())
        return WeightedSamples(points, log_z - np.log(len(points)) - points.log_density(self.exponents, self.offset))

    def _energy(self, log_ratio: Array) -> Array:
        """ln of the chains' density over the proposal's."""
        return self.beta * log_ratio

    def _accept(self, proposed: Points, log_ratio: Array, log_odds: Array, rng: np.random.Generator) -> Array:
        """The Metropolis test, given what besides the change in ln(p/q) counts for each move. Returns those taken."""
        with np.errstate(invalid="ignore"):
            taken = (
                np.log(rng.random(len(proposed))) < self._energy(log_ratio) - self._energy(self.log_ratio) + log_odds
            )
        taken &= proposed.log_prior > -np.inf
        self.points = Points.join([self.points, proposed])[np.arange(len(taken)) + len(taken) * taken]
        self.log_ratio = np.where(taken, log_ratio, self.log_ratio)
        return taken
