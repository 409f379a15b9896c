"""Small numerical helpers for log space."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LOG_2PI = float(np.log(2 * np.pi))


def log_sum_exp(x: Array, axis: int = -1) -> Array:
    """ln Σ exp(x). Several times faster than scipy's on the small arrays of an inner loop."""
    top = np.max(x, axis=axis, keepdims=True, initial=-np.inf)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)


def normalise(log_weight: Array) -> Array:
    """Weights that sum to 1 along the last axis."""
    weight = np.exp(log_weight - log_weight.max(-1, keepdims=True))
    return weight / weight.sum(-1, keepdims=True)


def effective_size(weight: Array) -> Array:
    """Kish's effective sample size, along the last axis."""
    return weight.sum(-1) ** 2 / np.vecdot(weight, weight)


def log_normal(z: Array) -> Array:
    """ln of the standard normal density of each row."""
    return -0.5 * (np.vecdot(z, z) + z.shape[-1] * LOG_2PI)


def resample(weight: Array, size: int, rng: np.random.Generator) -> Array:
    """Indices of equally weighted draws: systematic resampling, in random order."""
    total = np.cumsum(weight)
    return rng.permutation(np.searchsorted(total, (np.arange(size) + rng.random()) / size * total[-1]))
