"""A few of a run's points that stand for all of them, for when each point costs a sweep over many data.

The points are drawn with unequal probabilities. Their weights are then adjusted, in every replicate, to give the whole
run's low moments of ln L and θ (Deville & Särndal 1992). With many data, those carry nearly all of each datum's term.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..run.replicates import Replicates

POINTS_PER_MOMENT = 50  # with fewer, the adjustment would fit the noise and hide it from the replicates
MOST_ADJUSTMENT = 0.8  # of a weight. More is a sign of tails so heavy that moments mean little
TILE = 2**12


def thin(theta: Array, log_l: Array, weight: Array, replicates: Replicates, size: int) -> tuple[Array, Array] | None:
    """The indices of about `size` points, and their weights with replicates; or None if no few can stand for all."""
    level = _standardised(log_l, weight)
    theta = _standardised(theta, weight)
    spread = 1 + level**2  # the capacity is a variance of ln L, so the tails count for more
    chance = np.minimum(size * weight * spread / (weight @ spread), 1)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(weight)) < chance)
    first, second = np.triu_indices(theta.shape[1])
    products = slice(None if len(first) * POINTS_PER_MOMENT <= size else 0)

    def moments(rows: Array) -> Array:
        x = theta[rows]
        return np.c_[level[rows, None] ** np.arange(3), x, x[:, first[products]] * x[:, second[products]]]

    def weights(rows: Array) -> Array:
        return weight[rows, None] * replicates.factors(rows)

    tiles = np.array_split(np.arange(len(weight)), 1 + len(weight) // TILE)
    wanted = sum(moments(rows).T @ weights(rows) for rows in tiles)
    features, drawn = moments(kept), weights(kept) / chance[kept, None]
    freedom = features * (drawn[:, 0] / spread[kept])[:, None]
    adjustment = freedom @ np.linalg.lstsq(features.T @ freedom, wanted - features.T @ drawn, rcond=1e-10)[0]
    if not np.all(np.abs(adjustment[:, 0]) < MOST_ADJUSTMENT * drawn[:, 0]):
        return None
    return kept, drawn + adjustment


def _standardised(x: Array, weight: Array) -> Array:
    gap = x - weight @ x
    return gap / (np.sqrt(weight @ gap**2) + np.finfo(float).tiny)
