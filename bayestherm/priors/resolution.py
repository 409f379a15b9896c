"""Points so near an edge of the prior that floating point hides from the likelihood where they are.

A prior with a pole can hold much of its mass there. That does no harm if L has settled to its value at the edge.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..arrays import Array
from .factor import LARGEST, SMALLEST
from .product import Prior

Move = Callable[[Array, float], Array]  # a point, and a share of the way across the zone, to another point
ULPS = 1e4  # the width of the zone at an edge, in steps of floating point
NARROW = 1e-9  # and at most this share of the range
DECADES = 1e20  # its width next to 0 and to infinity, as a factor
RARE = 6.0  # a zone that begins further out in z than this holds no prior mass to speak of, and is not tested
SETTLED = 1e-4  # the change in ln L across a zone


def unresolved(prior: Prior, z: Array, theta: Array, log_l: Array, evaluate: Callable[[Array], Array]) -> Array:
    """Whether ln L or ln π at each point may be far from its true value.

    Parameters
    ----------
    z, theta, log_l
        The points of a run.
    evaluate
        ln L of points. It is asked for two at each edge where the prior has a pole, and otherwise for none.
    """
    found = prior.rounded(z)
    for within, axes, move in _zones(prior, theta):
        rows = np.flatnonzero(within & (log_l > -np.inf))
        if not len(rows):
            continue
        settled = False
        if np.abs(z[rows][:, axes]).max(1).min() < RARE:
            best = theta[rows[log_l[rows].argmax()]]
            pair = np.array([move(best, 0.0), move(best, 1.0)])
            if np.all(prior.log_density(pair) > -np.inf):
                near, far = evaluate(pair).tolist()
                settled = abs(near - far) < SETTLED
        if not settled:
            found[rows] = True
    return found


def _zones(prior: Prior, theta: Array) -> Iterator[tuple[Array, slice, Move]]:
    """For each edge: the points in its zone, the axes that lead there, and how to move a point across the zone."""
    position = np.cumsum(prior.free) - 1
    in_simplex = np.zeros(prior.dim, dtype=bool)
    for shares in prior.layout.simplexes:
        axes = slice(position[shares.start], position[shares.stop] + 1)
        in_simplex[axes] = True
        step = np.spacing(1.0) * (shares.stop - shares.start)
        yield 1 - theta[:, axes].sum(1) < ULPS * step, axes, partial(_move_last_share, axes, step)
    outermost = {1: np.fmin.reduce(theta), -1: np.fmax.reduce(theta)}
    for axis, parameter in enumerate(prior.parameters):
        if parameter.kind != "continuous":
            continue
        low, high = parameter.bounds
        for edge, inward in [(low, 1)] if in_simplex[axis] else [(low, 1), (high, -1)]:
            if np.isinf(edge):
                ends = -inward * LARGEST, -inward * LARGEST / DECADES
            elif edge == 0 and (inward > 0 or np.isinf(low)):
                ends = inward * SMALLEST, inward * SMALLEST * DECADES
            else:
                step = np.spacing(abs(edge or low))
                ends = edge + inward * step, edge + inward * max(min(ULPS * step, NARROW * (high - low)), 2 * step)
            if inward * (ends[1] - outermost[inward][axis]) > 0:
                yield inward * (ends[1] - theta[:, axis]) > 0, slice(axis, axis + 1), partial(_move, axis, ends)


def _move(axis: int, ends: tuple[float, float], point: Array, share: float) -> Array:
    moved = point.copy()
    moved[axis] = ends[int(share)]
    return moved


def _move_last_share(axes: slice, step: float, point: Array, share: float) -> Array:
    moved = point.copy()
    moved[axes] *= (1 - step * ULPS**share) / point[axes].sum()
    return moved
