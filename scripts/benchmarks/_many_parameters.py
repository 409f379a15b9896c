"""Synthetic problems of 16 to 2,000 parameters, with gradients. The first four are from Jia and Seljak (2020)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

import bayestherm as bt
from bayestherm.arrays import Array

from ._problem import LOG_2PI, Parts, Problem, log_normal

WIDTHS = np.geomspace(1e-3, 1, 2000)
CENTRES = np.random.default_rng(2000).normal(size=len(WIDTHS)) * np.hypot(1, WIDTHS)


def _parts(both: Callable[[Array], tuple[Array, Array]], priors: dict[str, Any]) -> Parts:
    return Parts(lambda x: both(x)[0], priors, value_and_grad=both)


def _box(half_width: float, size: int) -> bt.Vector:
    return bt.Vector(stats.uniform(-half_width, 2 * half_width), size)


def funnel16() -> Parts:
    def both(theta: Array) -> tuple[Array, Array]:
        v, x = theta[:, 0], theta[:, 1:]
        scaled = x * np.exp(-v)[:, None]
        chi2 = np.vecdot(x, scaled)
        return -0.5 * (v**2 + chi2 + 15 * v + 16 * LOG_2PI), np.column_stack([0.5 * (chi2 - 15) - v, -scaled])

    return _parts(both, {"v": stats.uniform(-4, 8), "x": _box(30, 15)})


def banana32() -> Parts:
    rotation = stats.special_ortho_group.rvs(32, random_state=0)

    def both(theta: Array) -> tuple[Array, Array]:
        x = theta @ rotation.T
        a, gap = x[:, ::2], x[:, ::2] ** 2 - x[:, 1::2]
        slope = np.stack([-400 * a * gap - 2 * (a - 1), 200 * gap], -1).reshape(x.shape)
        return -(100 * gap**2 + (a - 1) ** 2).sum(1), slope @ rotation

    return _parts(both, {"x": _box(15, 32)})


def cauchy48() -> Parts:
    def both(x: Array) -> tuple[Array, Array]:
        left, right = 1 / (1 + (x + 5) ** 2), 1 / (1 + (x - 5) ** 2)
        slope = -2 * ((x + 5) * left**2 + (x - 5) * right**2) / (left + right)
        return np.log((left + right) / (2 * np.pi)).sum(1), slope

    return _parts(both, {"x": _box(100, 48)})


def ring64() -> Parts:
    def both(x: Array) -> tuple[Array, Array]:
        gap = x**2 + np.roll(x, -1, 1) ** 2 - 2
        return -np.vecdot(gap, gap), -4 * x * (gap + np.roll(gap, 1, 1))

    return _parts(both, {"x": _box(5, 64)})


def many_well() -> Parts:
    """Sixteen double wells, so 65,536 modes (Midgley et al. 2023). The prior is a density of 1."""

    def both(x: Array) -> tuple[Array, Array]:
        a, b = x[:, ::2], x[:, 1::2]
        slope = np.stack([-4 * a**3 + 12 * a + 0.5, -b], -1).reshape(x.shape)
        return (-(a**4) + 6 * a**2 + a / 2 - b**2 / 2).sum(1), slope

    return _parts(both, {"x": bt.Vector(bt.Improper(), 32)})


def normals() -> Parts:
    """One measurement of each of 2,000 standard normals, with errors from 0.001 to 1."""
    constant = -np.log(WIDTHS).sum() - len(WIDTHS) * LOG_2PI / 2

    def both(x: Array) -> tuple[Array, Array]:
        gap = CENTRES - x
        slope = gap / WIDTHS**2
        return constant - np.vecdot(gap, slope) / 2, slope

    return _parts(both, {"x": bt.Vector(stats.norm(), len(WIDTHS))})


def normals_log_z(T: ArrayLike = 1.0, lam: ArrayLike = 1.0) -> Array:
    T, lam = np.asarray(T, dtype=float)[..., None], np.asarray(lam, dtype=float)[..., None]
    curvature = 1 + lam / WIDTHS**2
    peak = lam * CENTRES / WIDTHS**2 / curvature
    height = lam * log_normal(CENTRES, peak, WIDTHS) + log_normal(peak, 0, 1)
    return (height / T + 0.5 * np.log(2 * np.pi * T / curvature)).sum(-1)


SYNTHETIC = {
    "funnel16": Problem(funnel16, -63.4947, 1e-4),  # by quadrature
    "banana32": Problem(banana32, -127.3640, 1e-3),  # exact, but for the box
    "cauchy48": Problem(cauchy48, -254.6265, 1e-4),  # exact
    "ring64": Problem(ring64, -114.4918, 1e-4),  # by a transfer matrix
    "many_well": Problem(many_well, 164.6957, 1e-4),  # by quadrature
    "normals2000": Problem(normals, float(normals_log_z()), 0.0, normals_log_z),
}
