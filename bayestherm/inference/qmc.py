"""Streams of quasi-random points: one scrambled Sobol sequence, and a random digital shift for each stream."""

from __future__ import annotations

import numpy as np
from scipy.stats import qmc

from ..arrays import Array

BITS = 30


class Sobol:
    def __init__(self, dim: int, seed: int) -> None:
        self.dim, self.seed, self._engine = dim, seed, qmc.Sobol(dim, bits=BITS, rng=seed)
        self._digits = np.empty((0, dim), dtype=np.uint32)

    def shifts(self, count: int, rng: np.random.Generator) -> Array:
        return rng.integers(2**BITS, size=(count, self.dim), dtype=np.uint32)

    def points(self, shifts: Array, start: int, stop: int) -> Array:
        """Points `start:stop` of each stream, one stream after another. Each point is uniform in the open cube."""
        while len(self._digits) < stop:
            more = self._engine.random(max(len(self._digits), 256)) * 2**BITS
            self._digits = np.r_[self._digits, more.astype(np.uint32)]
        return ((self._digits[start:stop] ^ shifts[:, None]).reshape(-1, self.dim) + 0.5) / 2**BITS

    def fresh(self, count: int, rng: np.random.Generator) -> Array:
        """The first points of a new stream."""
        return self.points(self.shifts(1, rng), 0, count)
