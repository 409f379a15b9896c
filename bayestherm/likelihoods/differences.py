"""Jacobians by finite differences, with steps that find each parameter's own scale."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array

Function = Callable[[Array], Array]
ACCURACY = 1e-9  # relative; enough to tell a degenerate direction from a weak one
ROUNDS = 8
MOST_CHANGE = 1e4  # of a step in one round


def jacobian(function: Function, theta: Array, centre: Array, unit: Array) -> Array:
    """∂f/∂θ, of shape (n, d, N), given θ (n, d), f(θ) (n, N) and the size of a change that matters in each f (N,).

    A step is rescaled until rounding and curvature are both small, so no scale is assumed.
    Where f is not finite on one side, or raises there, the difference is taken on the other.
    """
    with np.errstate(all="ignore"):
        return np.stack([_partial(function, theta, centre, unit, j) for j in range(theta.shape[1])], 1)


def _partial(function: Function, theta: Array, centre: Array, unit: Array, j: int) -> Array:
    epsilon = float(np.finfo(centre.dtype).eps)
    best, least = np.full(centre.shape, np.nan), np.full(len(theta), np.inf)
    rows, step = np.arange(len(theta)), epsilon ** (1 / 3) * np.where(theta[:, j] == 0, 1, np.abs(theta[:, j]))
    size = _length(centre / unit) + 1
    for _ in range(ROUNDS):
        x = theta[rows, j]
        step = (np.abs(x) + np.maximum(step, np.spacing(np.abs(x)))) - np.abs(x)  # so that x ± step is exact
        first, second = _stencil(function, theta[rows], centre[rows], step, j)
        change, bend = _length(first / unit), _length(second / unit)
        signal = np.maximum(change, 1e-300)
        rounding = epsilon * size[rows] / signal
        curvature = np.maximum(np.maximum(bend - 4 * epsilon * size[rows], 0) / signal, change / size[rows]) ** 2
        unseen = (change == 0) & (bend == 0)  # f is flat here, unless a longer step finds a clear slope
        error = np.where(unseen & (least[rows] == np.inf), 0.1, np.minimum(rounding + curvature, 1e300))
        better = error < least[rows]
        best[rows[better]], least[rows[better]] = (first / step[:, None])[better], error[better]

        # Rounding falls as 1/step and curvature grows as step².
        factor = np.nan_to_num((rounding / curvature) ** (1 / 3), nan=0.0).clip(1 / MOST_CHANGE, MOST_CHANGE)
        flat = unseen & (x != 0) & (step > 0.01 * np.maximum(np.abs(x), 1))
        step = np.where(unseen, np.maximum(step * factor, epsilon ** (1 / 3)), step * factor)
        again = ~(error <= ACCURACY) & ~flat & ((factor < 0.5) | (factor > 2))
        rows, step = rows[again], step[again]
        if not len(rows):
            break
    return best


def _length(x: Array) -> Array:
    return np.sqrt(np.vecdot(x, x))


def _stencil(function: Function, theta: Array, centre: Array, step: Array, j: int) -> tuple[Array, Array]:
    """h f′ and h² f″, from three points."""

    def change(rows: Array | slice, shift: Array) -> Array:
        moved = theta[rows].copy()
        moved[:, j] += shift
        return _or_nan(function, moved, centre.shape[1]) - centre[rows]

    up, down = change(slice(None), step), change(slice(None), -step)
    first, second = (up - down) / 2, up + down
    has_up, has_down = (np.asarray(np.isfinite(side).all(1)) for side in (up, down))
    for near, edge, sign in ((up, has_up & ~has_down, 1), (down, has_down & ~has_up, -1)):
        if edge.any():
            second[edge] = change(edge, 2 * sign * step[edge]) - 2 * near[edge]
            first[edge] = sign * (near[edge] - second[edge] / 2)
    return first, second


def _or_nan(function: Function, theta: Array, size: int) -> Array:
    """A step may leave the function's domain, where it is free to raise."""
    try:
        return function(theta)
    except Exception:
        if len(theta) == 1:
            return np.full((1, size), np.nan)
        return np.concatenate([_or_nan(function, half, size) for half in np.array_split(theta, 2)])
