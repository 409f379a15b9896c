"""Preconditioned Crank–Nicolson moves (Cotter et al. 2013) in the base variables of a mixture of maps."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..proposals.fitting import responsibilities
from .chains import Chains

ACCEPTANCE = 0.3
LEAPS = 0.1  # the least share of moves that are fresh draws, which carry chains between modes
SPARSE = 0.3  # the share of moves that change few coordinates, but far
STRIDE_SPREAD = 0.6  # in its logarithm. No one stride suits both the bulk and the tails
SHORT, SHORTEST = 0.4, 0.05  # the share of moves that are up to so much shorter, to reach what the proposal misses
EDGE = 1e-15


class CrankNicolson(Chains):
    """A chain picks a component by its responsibility, and moves within that."""

    most_leaps = 0.6

    def step(self, rng: np.random.Generator, tune: bool = False) -> None:
        mixture, z = self.proposal, self.points.z
        count, dim = z.shape
        # A long stride means a good proposal, and then fresh draws forget fastest.
        leaping = rng.random(count) < max(LEAPS, self.most_leaps * self.stride**2)
        which = np.zeros(count, dtype=int)
        if len(mixture) > 1:
            odds = np.where(leaping, mixture.shares[:, None], responsibilities(mixture.log_parts(z))[0])
            which = (odds.cumsum(0)[:-1] < rng.random(count)).sum(0)
        stride = np.minimum(self.stride * np.exp(STRIDE_SPREAD * rng.normal(size=(count, 1))), 1)
        stride *= np.where(rng.random((count, 1)) < SHORT, SHORTEST ** rng.random((count, 1)), 1)
        sparse = rng.random((count, 1)) < SPARSE
        stride = np.where(sparse, rng.random(z.shape) < np.maximum(stride**2, 1 / dim), stride)
        stride[leaping] = 1
        base = special.ndtri(np.clip(mixture.to_uniform(z, which), EDGE, 1 - EDGE))
        base = np.sqrt(1 - stride**2) * base + stride * rng.normal(size=z.shape)
        proposed = self.space.points(mixture.from_uniform(special.ndtr(base), which))
        log_ratio = proposed.log_density(self.exponents, self.offset) - mixture.log_prob(proposed.z)
        taken = self._accept(proposed, log_ratio, np.zeros(count), rng)
        if tune and not np.all(leaping):
            self.stride = float(np.clip(self.stride * np.exp(taken[~leaping].mean() - ACCEPTANCE), 1e-3, 1))
