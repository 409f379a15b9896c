"""Where a proposal misses mass, found by chains that seek large weights.

Draws from a proposal cannot show what it never reaches, such as the far ends of thin ridges. Chains on p²/q go there.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array, log_sum_exp, resample
from ..evaluation import Points
from .kernels.crank_nicolson import CrankNicolson
from .proposals.mixture import Mixture
from .samples import WeightedSamples
from .space import Space
from .tuning import TUNING

PILOT = 8  # draws of the ensemble for each scout, among which the scouts begin
STRIDE = 0.3


class Scouts(CrankNicolson):
    """Chains on p · w, where w = p/(Z q) is kept between 1 and a cap."""

    log_z = 0.0

    def log_weight(self, log_ratio: Array) -> Array:
        return np.clip(log_ratio - self.log_z, 0, np.log(TUNING.gap_weights[1]))

    def _energy(self, log_ratio: Array) -> Array:
        return log_ratio + self.log_weight(log_ratio)


def find_gaps(
    space: Space, samples: WeightedSamples, exponents: Array, proposal: Mixture, effort: float
) -> tuple[Points, float]:
    """Points that the proposal all but misses, and roughly the share of the ensemble that lies there."""
    log_weight = samples.log_weights(exponents)
    log_z = float(log_sum_exp(log_weight))
    rng, count = space.rng, int(np.ceil(effort * TUNING.scouts))
    least, cap = TUNING.gap_weights
    pilot = samples.draws(exponents, PILOT * count, rng)
    scouts = Scouts(space, pilot, exponents, proposal)
    log_z += exponents[2] * (samples.offset - scouts.offset)
    starts = pilot[resample(np.exp(np.clip(scouts.log_ratio - log_z, 0, np.log(cap))), count, rng)]
    log_z += exponents[2] * (scouts.offset - starts.top)
    scouts = Scouts(space, starts, exponents, proposal, stride=STRIDE)
    scouts.log_z = log_z
    found, weights = [], []
    for _ in range(TUNING.scout_moves):
        before = scouts.points.z
        scouts.step(rng)
        weights.append(np.exp(scouts.log_weight(scouts.log_ratio)))
        found.append(scouts.points[(scouts.points.z != before).any(1) & (weights[-1] > least)])
    late = np.concatenate(weights[len(weights) // 2 :])
    return Points.join(found), float(np.sum((late > cap / 2) / late) / np.sum(1 / late))
