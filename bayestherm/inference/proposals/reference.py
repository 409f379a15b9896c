"""The proposal that knows nothing yet."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...arrays import Array, log_normal
from ..coordinates import Coordinates
from .mixture import Mixture
from .training import Training


@dataclass(frozen=True, eq=False)
class Reference:
    """A standard normal in the prior's own z, which for most proper priors is the prior exactly."""

    coordinates: Coordinates
    cost = 0.0

    def __len__(self) -> int:
        return 1

    def fit(self, data: Training, rng: np.random.Generator, grow: bool = False) -> Mixture:
        return Mixture.standard(self.coordinates).fit(data, rng, grow)

    def sample(self, u: Array) -> Array:
        return self.coordinates.from_prior(special.ndtri(u[:, 1:]))

    def log_prob(self, z: Array) -> Array:
        return log_normal(z) + np.square(z[:, self.coordinates.periodic]).sum(1) / 2
