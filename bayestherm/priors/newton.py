"""Numerical inverses of a map from z to θ, for many points at once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array

Map = Callable[[Array], Array]
STEP = 1e-4  # of differences in z
LONGEST = 1.5  # move of any coordinate in one iteration
CONVERGED = 1e-7  # the last move
ITERATIONS = 40
BLOCK = 2**20  # numbers in the Jacobians that are held at once


def jacobians(function: Map, z: Array, step: float = STEP) -> Array:
    """∂θ/∂z by central differences: shape (n, θ, z)."""
    n, size = z.shape
    steps = step * np.eye(size)
    ahead, behind = (function((z[:, None] + s).reshape(-1, size)).reshape(n, size, size) for s in (steps, -steps))
    return (ahead - behind).transpose(0, 2, 1) / (2 * step)


def solve(function: Map, theta: Array, start: Array, reach: float) -> Array:
    """z within ±`reach` at which the function gives θ, by damped Newton steps. Rows that fail are NaN."""
    rows = max(1, BLOCK // theta.shape[1] ** 2)
    with np.errstate(all="ignore"):
        parts = [_solve(function, theta[i : i + rows], start[i : i + rows], reach) for i in range(0, len(theta), rows)]
    return np.vstack([theta[:0], *parts])


def _solve(function: Map, theta: Array, start: Array, reach: float) -> Array:
    found, z, active = np.full(theta.shape, np.nan), np.array(start), np.arange(len(theta))
    for _ in range(ITERATIONS):
        slopes, miss = jacobians(function, z), theta[active] - function(z)
        regular = np.isfinite(np.linalg.slogdet(slopes)[1]) & np.isfinite(miss).all(1)
        z, active = z[regular], active[regular]
        move = np.linalg.solve(slopes[regular], miss[regular, :, None])[..., 0]
        # Each coordinate is held back by itself, so that those of a triangular map settle one after another.
        z = np.clip(z + np.clip(move, -LONGEST, LONGEST), -reach, reach)
        # Far out, the cube has too few digits for more.
        done = (np.abs(move) < CONVERGED + 1e-15 * np.exp(z**2 / 2)).all(1)
        found[active[done]] = z[done]
        z, active = z[~done], active[~done]
        if not len(active):
            break
    return found
