"""What the engines ask of a proposal."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from ...arrays import Array
from .training import Training


class Proposal(Protocol):
    """A density in the engines' coordinates. It may integrate to less than 1: the rest of its draws are NaN."""

    def __len__(self) -> int:
        """The number of its components."""

    @property
    def cost(self) -> float:
        """The effective number of parameters that were fitted."""

    def fit(self, data: Training, rng: np.random.Generator, grow: bool = False) -> Proposal:
        """A better proposal for these points, found from this one. `grow` lets it become more complex."""

    def sample(self, u: Array) -> Array:
        """Draws of shape (n, d), from points (n, d + 1) of the unit cube."""

    def log_prob(self, z: Array) -> Array:
        """The log density at points of shape (n, d)."""
