"""Where to put the next rung of a ladder of ensembles."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, normalise
from .samples import largest_step

SLIVER = 0.8  # a step that would cover this much of the way left goes all of it


def next_step(log_weight: Array, slope: Array, overlap: float) -> float:
    """How far to go towards another ensemble, from 0 to 1, for a given Bhattacharyya coefficient with this one.

    Parameters
    ----------
    log_weight
        Of points in this ensemble, all finite.
    slope
        The other ensemble's log density less this one's, at those points.
    """
    root = np.sqrt(normalise(log_weight))
    step = largest_step(lambda t: root @ np.sqrt(normalise(log_weight + t * slope)) > overlap)
    return 1.0 if step > SLIVER and overlap < root @ np.sqrt(normalise(log_weight + slope)) / SLIVER**0.5 else step
