"""Local maxima by BFGS, from many starts in lockstep, so that each step is one batch of calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array

Height = Callable[[Array], Array]  # points (n, d) to their values (n,), which may be −inf
Slope = Callable[[Array], tuple[Array, Array]]  # points to their values and gradients

FIRST_DIFFERENCE = 1e-3  # in z, before any width is known
DIFFERENCE = 2e-4  # in widths, unless rounding asks for more
ROUNDING = 1e-13  # of a height, with room to spare
FIRST_REACH = 0.2  # a longer first step would leave a small basin
MOST_CHANGE = 1e6  # of the curvature, in one step
STALLS = 5  # steps without gain that end a climb
LEAST_CUT, MOST_GROWTH = 0.1, 2.0  # of a step's length, from one to the next


@dataclass(eq=False)
class Climbs:
    """Where each climb is, and its estimate root · rootᵀ of the inverse Hessian there."""

    z: Array
    height: Array
    root: Array

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, index: Array) -> Climbs:
        return Climbs(self.z[index], self.height[index], self.root[index])


def ascend(
    height: Height,
    z: Array,
    *,
    slope: Slope | None = None,
    tilt: Array | None = None,
    tolerance: float = 0.01,
    most_steps: int | None = None,
    most_calls: float = np.inf,
    finished: Callable[[Climbs], Array] | None = None,
) -> Climbs:
    """Climb a log density from each row of z, in coordinates where no mode is much wider than 1.

    Parameters
    ----------
    slope
        Gives the gradient too. Without it, differences do.
    tilt
        Climb k maximises the height plus tilt[k] · z.
    tolerance
        A climb ends when it expects to gain less.
    most_calls
        After so many, only the highest climb goes on.
    finished
        Says which climbs to abandon, as when they have run into a known mode.

    Returns
    -------
    The distinct end points, the highest first.
    """
    count, dim = z.shape
    climbs, gradient = _begin(height, z)
    tilt = np.zeros(z.shape) if tilt is None else tilt
    climbs.height += np.vecdot(tilt, z)
    gradient += tilt
    alive = np.isfinite(climbs.height)
    length, stalls = np.ones(count), np.zeros(count)
    for _ in range(most_steps or 60 + 10 * dim):
        pull = (climbs.root.mT @ gradient[..., None])[..., 0]
        moving = np.flatnonzero(alive & (stalls < STALLS))
        if most_calls < 0 and len(moving):
            moving = np.intersect1d(moving, np.where(alive, climbs.height, -np.inf).argmax())
        if not len(moving):
            break
        most_calls -= len(moving) * (dim + 1)
        root = climbs.root[moving]
        step = (root @ pull[moving, :, None])[..., 0] * length[moving, None]
        step /= np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1)
        ahead = climbs.z[moving] + step
        value, new = slope(ahead) if slope else _differences(height, ahead, root, np.abs(climbs.height[moving]).max())
        value, new = value + np.vecdot(tilt[moving], ahead), new + tilt[moving]
        gain, linear = value - climbs.height[moving], np.vecdot(step, gradient[moving]) + np.finfo(float).tiny
        better = gain > 0
        # The peak of the parabola through both ends says how much shorter a failed step should be.
        cut = np.maximum(linear / (2 * (linear - np.minimum(gain, 0))), LEAST_CUT)
        length[moving] = np.minimum(length[moving] * np.where(better, MOST_GROWTH / LEAST_CUT, cut), 1)
        little = np.where(better, gain, linear) < tolerance
        stalls[moving] = np.where(little, stalls[moving] + 1, 0)
        moved = moving[better]
        climbs.root[moved] = _updated(root[better], step[better], gradient[moved] - new[better])
        climbs.z[moved], climbs.height[moved], gradient[moved] = ahead[better], value[better], new[better]
        alive[moved] &= ~_shadowed(climbs, alive, moved)
        if finished is not None:
            alive[moved] &= ~finished(climbs[moved])
    order = np.flatnonzero(alive)
    return climbs[order[np.argsort(-climbs.height[order])]]


def _begin(height: Height, z: Array) -> tuple[Climbs, Array]:
    """The starts, with a width for each axis, and their gradients."""
    count, dim = z.shape
    offsets = FIRST_DIFFERENCE * np.vstack([np.zeros(dim), np.eye(dim), -np.eye(dim)])
    values = height((z[:, None] + offsets).reshape(-1, dim)).reshape(count, -1)
    with np.errstate(invalid="ignore"):
        ahead, behind = np.split(np.nan_to_num(values[:, 1:] - values[:, :1], posinf=0, neginf=0), 2, axis=1)
    gradient = (ahead - behind) / (2 * FIRST_DIFFERENCE)
    curvature = np.abs(ahead + behind) / FIRST_DIFFERENCE**2 + np.abs(gradient) / FIRST_REACH + 1
    return Climbs(z.copy(), values[:, 0].copy(), np.eye(dim) / np.sqrt(curvature)[:, None]), gradient


def _differences(height: Height, z: Array, root: Array, size: float) -> tuple[Array, Array]:
    """Values and gradients, by forward differences along each climb's own axes. `size` is that of the heights."""
    count, dim = z.shape
    step = np.clip(np.sqrt(ROUNDING * size), DIFFERENCE, FIRST_REACH)
    offsets = step * np.concatenate([np.zeros((count, 1, dim)), root.mT], 1)
    values = height((z[:, None] + offsets).reshape(-1, dim)).reshape(count, -1)
    with np.errstate(invalid="ignore"):
        rise = (values[:, 1:] - values[:, :1]) / step
    return values[:, 0], np.linalg.solve(root.mT, np.where(np.isfinite(rise), rise, 0)[..., None])[..., 0]


def _updated(root: Array, step: Array, fall: Array) -> Array:
    """The BFGS update in product form, given the fall of the gradient along a step.

    Widths that prove too small all grow together (Al-Baali 1998), which speeds the way down from a steep start.
    """
    along = np.vecdot(step, fall)[:, None]
    white = np.linalg.solve(root, step[..., None])[..., 0]
    expected = np.vecdot(white, white)[:, None]
    curved = (along > expected / MOST_CHANGE**2) & (along < expected * MOST_CHANGE)  # more is the edge of a cliff
    along = np.where(curved, along, 1)
    seen = (root.mT @ fall[..., None])[..., 0]
    growth = np.where(curved, np.sqrt(np.clip(along / (np.vecdot(seen, seen)[:, None] + 1e-300), 1, None)), np.inf)
    growth = np.minimum(growth, np.clip(1 / np.abs(root).max((1, 2))[:, None], 1, MOST_GROWTH))
    change = curved * (white / np.sqrt(expected * along + 1e-300) - growth * seen / along)
    return growth[..., None] * root + step[:, :, None] * change[:, None]


def _shadowed(climbs: Climbs, alive: Array, moved: Array) -> Array:
    """Whether each climb that moved is within one width of a higher one, by the widths of both."""
    others = np.flatnonzero(alive)
    if len(others) < 2:
        return np.zeros(len(moved), dtype=bool)
    gap = climbs.z[others] - climbs.z[moved, None]
    own = np.square(np.linalg.solve(climbs.root[moved], gap.mT)).sum(1)
    theirs = np.square(np.linalg.solve(climbs.root[others], gap.transpose(1, 2, 0))).sum(1).T
    return ((np.maximum(own, theirs) < 1) & (climbs.height[others] > climbs.height[moved, None])).any(1)
