"""A second coordinate for parameters with a flat prior: their place between its walls.

In z a ridge that runs into a wall bends away to infinity, and a fit loses its end. Between the walls it is simply
cut off, and draws that land outside cost no call. A posterior that hugs a wall on a log scale is easier in z.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from ...arrays import Array, log_normal

NONE = np.zeros(0, dtype=int)
OUTSIDE = 20.0  # a z beyond the reach of any flat prior


def between(z: Array, bounded: Array) -> tuple[Array, Array | float]:
    """Points (d, n) with the rows `walls` mapped to the unit interval, and ln |dx/dz|."""
    if not len(bounded):
        return z, 0.0
    x = z.copy()
    x[bounded] = special.ndtr(z[bounded])
    return x, log_normal(np.clip(z[bounded], -OUTSIDE, OUTSIDE).T)


def unbounded(x: Array, bounded: Array) -> Array:
    """The inverse of `between`, in place."""
    x[bounded] = np.clip(special.ndtri(np.clip(x[bounded], 0, 1)), -OUTSIDE, OUTSIDE)
    return x
