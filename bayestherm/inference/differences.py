"""The gradient and Hessian of a function by central differences, from one batch of d² + d + 1 points."""

from __future__ import annotations

import numpy as np

from ..arrays import Array


def stencil(dim: int, step: float) -> Array:
    """The offsets to evaluate at. The first is 0."""
    axes = step * np.eye(dim)
    i, j = np.triu_indices(dim, 1)
    offsets = np.vstack([axes, axes[i] + axes[j]])
    return np.vstack([np.zeros(dim), offsets, -offsets])


def derivatives(values: Array, dim: int, step: float) -> tuple[Array, Array]:
    """From values (..., stencil), the gradients (..., d) and Hessians (..., d, d). Not finite next to a wall."""
    i, j = np.triu_indices(dim, 1)
    hessian = np.empty((*values.shape[:-1], dim, dim))
    with np.errstate(invalid="ignore"):
        ahead, behind = np.split(values[..., 1:] - values[..., :1], 2, axis=-1)
        bends, mixed = np.split((ahead + behind) / step**2, [dim], axis=-1)
        hessian[..., np.arange(dim), np.arange(dim)] = bends
        hessian[..., i, j] = hessian[..., j, i] = (mixed - bends[..., i] - bends[..., j]) / 2
        return (ahead - behind)[..., :dim] / (2 * step), hessian
