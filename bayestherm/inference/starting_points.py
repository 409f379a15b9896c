"""Where to start a search for modes: at local peaks, and where L is oddly high.

The flank of a narrow mode is rarely a peak among sparse points, but it does break the trend of a wide one.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array
from ..evaluation import POSTERIOR, Points
from ..priors import Parameter
from .optimisation import Mode

MOST_STARTS = 128
SURPRISES, LEAST_SURPRISE = 12, 6.0
SHELL = 800  # points that share one trend
MOST_SHELLS, MOST_PAIRS = 64, 2**22  # the second counts points × modes
ROUGH = 0.2  # the relative error of a Laplace approximation, far from its mode


def in_survey(survey: Points, height: Array) -> Array:
    """Indices of promising starts among draws from the prior, the most promising first."""
    finite = np.flatnonzero(np.isfinite(height))
    points, height, d = survey[finite], height[finite], survey.z.shape[1]
    count = min(2 * d + 6, len(points) - 1)
    if count < 2:
        return finite
    near = KDTree(points.z).query(points.z, count + 1)[1][:, 1:]
    # The prior's slope in z would hide a peak of L near its edge.
    peaks = np.flatnonzero((height > height[near].max(1)) | (points.log_l > points.log_l[near].max(1)))
    peaks = peaks[np.argsort(-height[peaks])]
    residual = _residual(points)
    odd = _oddest(_surprise(residual, residual[near]))
    rank = np.r_[np.arange(len(peaks)), np.arange(len(odd)) + 0.5]
    order = np.r_[height.argmax(), np.r_[peaks, odd][np.argsort(rank)]]
    return finite[list(dict.fromkeys(order))][:MOST_STARTS]


def around(modes: list[Mode], points: Points) -> Array:
    """Indices of odd points in shells around the known modes, where a neighbour too close for the survey would be."""
    if not modes:
        return np.zeros(0, dtype=int)
    finite = np.flatnonzero(np.isfinite(points.log_l))
    finite = finite[:: 1 + len(finite) * len(modes) // MOST_PAIRS]
    points, d, surprise = points[finite], points.z.shape[1], np.zeros(len(finite))
    excess, fall = np.array([_against(mode, points) for mode in modes]).swapaxes(0, 1)
    owner, could = excess.argmin(0), excess < 3 + ROUGH * fall
    # Where a second known mode could account for a point, it would stand out from the trend of the first.
    owner[could.sum(0) > could[owner, np.arange(len(owner))]] = -1
    size = max(SHELL, 20 * d, len(points) // MOST_SHELLS)
    for k, mode in enumerate(modes):
        if len(own := np.flatnonzero(owner == k)) < 30 * d:
            continue
        for shell in np.array_split(own[np.argsort(fall[k, own])], max(len(own) // size, 1)):
            residual, y = _residual(points[shell]), mode.whiten(points.z[shell])
            high = np.argsort(-residual)[:SURPRISES]
            near = np.argpartition(np.vecdot(y, y) - 2 * y[high] @ y.T, 2 * d + 7)[:, : 2 * d + 7]
            surprise[shell[high]] = _surprise(residual[high], residual[near])
    return finite[_oddest(surprise)]


def across_seams(modes: list[Mode], parameters: Sequence[Parameter]) -> Array:
    """Points just across the seam of a periodic parameter from the highest modes, where it may cut them in two."""
    starts = []
    for mode in sorted(modes, key=lambda mode: -mode.height(0))[:2]:
        peak, width = mode.points.z[0], np.linalg.norm(mode.root, axis=1)
        for j, parameter in enumerate(parameters):
            if parameter.kind == "periodic" and abs(peak[j]) + 5 * width[j] > 2:
                starts.append(np.where(np.arange(len(peak)) == j, -np.sign(peak[j]) * max(abs(peak[j]), 2.5), peak))
    return np.array(starts)


def _against(mode: Mode, points: Points) -> Array:
    """Each point's height above the mode's Gaussian, and that Gaussian's fall: in z or in θ, whichever is closer."""
    peak, d = mode.points[:1], points.z.shape[1]
    shape, rise = mode.component(POSTERIOR, peak.top), points.log_l - peak.log_l + points.log_prior - peak.log_prior
    step = mode.points.theta[1 : d + 1] - mode.points.theta[d + 1 : 2 * d + 1]
    unit = np.abs(step).max(0) + 1e-300
    slope = np.linalg.pinv(step / unit) @ (mode.points.z[1 : d + 1] - mode.points.z[d + 1 : 2 * d + 1])
    straight = peak.z + np.clip((points.theta - peak.theta) / unit, -1e50, 1e50) @ slope
    fall = np.array([np.square(shape.whiten(x.T)[0]).sum(0) / 2 for x in (points.z, straight)])
    excess = fall + np.array([rise + points.log_jacobian - peak.log_jacobian, rise])
    return np.where(np.abs(excess[0]) < np.abs(excess[1]), [excess[0], fall[0]], [excess[1], fall[1]])


def _oddest(surprise: Array) -> Array:
    odd = np.argsort(-surprise)[:SURPRISES]
    return odd[surprise[odd] > LEAST_SURPRISE]


def _surprise(residual: Array, neighbours: Array) -> Array:
    """How far a residual stands above its neighbours', in units of their scatter."""
    level = np.median(neighbours, axis=1)
    return (residual - level) / (np.median(np.abs(neighbours - level[:, None]), axis=1) + 0.02)


def _residual(points: Points) -> Array:
    """ln L less a quadratic trend, in θ or in z, whichever fits better."""
    n, d = points.z.shape
    i, k = np.triu_indices(d) if d * d < n / 4 else (np.arange(d), np.arange(d))
    log_l, residuals = points.log_l - np.median(points.log_l), []
    for x in (points.theta, points.z):
        low, middle, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
        x = np.clip((x - middle) / np.where(high > low, high - low, 1), -30, 30)
        design, weight = np.c_[np.ones(n), x, x[:, i] * x[:, k]], 1 / (1 + np.abs(log_l) / _typical(log_l))
        for _ in range(5):  # reweighted, so that the odd points do not bend the trend
            weighted = design.T * weight
            gram = weighted @ design
            residual = log_l - design @ np.linalg.solve(gram + 1e-10 * np.diag(np.diag(gram) + 1e-9), weighted @ log_l)
            weight = 1 / (1 + (residual / (2 * _typical(residual))) ** 2)
        residuals.append(residual)
    return min(residuals, key=_typical)


def _typical(x: Array) -> float:
    return np.partition(np.abs(x), len(x) // 2)[len(x) // 2] + 1e-9
