"""The search for modes, which tempering alone misses when they are narrow."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Array
from ...evaluation import Points
from .climb import Climber, Mode

PROBES = np.array([0.03, 0.12, 0.3, 0.5, 0.7, 0.9])
MOST_STARTS = 128
SURPRISES = 12


def leads(survey: Points, height: Array) -> Array:
    """Indices of promising starts, most promising first: local peaks, and points where L is oddly high."""
    finite = np.flatnonzero(np.isfinite(height))
    points, height, d = survey[finite], height[finite], survey.z.shape[1]
    count = min(2 * d + 6, len(points) - 1)
    if count < 2:
        return finite
    near = KDTree(points.z).query(points.z, count + 1)[1][:, 1:]
    # The prior's slope in z would hide a peak of L near its edge.
    peaks = np.flatnonzero((height > height[near].max(1)) | (points.log_l > points.log_l[near].max(1)))
    peaks = peaks[np.argsort(-height[peaks])]
    surprise = _surprise(points, near)
    odd = np.argsort(-surprise)[:SURPRISES]
    odd = odd[surprise[odd] > 6]
    rank = np.r_[np.arange(len(peaks)), np.arange(len(odd)) + 0.5]
    order = np.r_[height.argmax(), np.r_[peaks, odd][np.argsort(rank)]]
    return finite[list(dict.fromkeys(order))][:MOST_STARTS]


def _surprise(points: Points, near: Array) -> Array:
    """How far ln L stands above a smooth trend, in units of its neighbours' scatter about that trend.

    The flank of a narrow mode is rarely a peak among sparse points, but it does break the trend of a wide one.
    """
    n, d = points.z.shape
    i, k = np.triu_indices(d) if d * d < n / 4 else (np.arange(d), np.arange(d))
    log_l, residuals = points.log_l - np.median(points.log_l), []
    for x in (points.theta, points.z):
        low, middle, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
        x = np.clip((x - middle) / np.where(high > low, high - low, 1), -30, 30)
        design, weight = (
            np.c_[np.ones(n), x, x[:, i] * x[:, k]],
            1 / (1 + np.abs(log_l / (np.median(np.abs(log_l)) + 1e-9))),
        )
        for _ in range(5):  # reweighted, so that the odd points do not bend the trend
            weighted = design.T * weight
            gram = weighted @ design
            residual = log_l - design @ np.linalg.solve(gram + 1e-10 * np.diag(np.diag(gram) + 1e-9), weighted @ log_l)
            weight = 1 / (1 + (residual / (2 * np.median(np.abs(residual)) + 1e-9)) ** 2)
        residuals.append(residual)
    residual = min(residuals, key=lambda r: np.median(np.abs(r)))
    level = np.median(residual[near], axis=1)
    return (residual - level) / (np.median(np.abs(residual[near] - level[:, None]), axis=1) + 0.02)


def _apart(climber: Climber, z: Array, f: Array, known: list[Mode]) -> Array:
    """Whether a valley parts each start from the nearest higher start or mode."""
    goals = np.concatenate([z, *(mode.points.z[:1] for mode in known)])
    heights = np.concatenate([f, *(mode.points[:1].log_density(climber.power, climber.offset) for mode in known)])
    higher = (heights > f[:, None]) | (np.arange(len(goals)) >= len(z))
    distance = np.where(higher, np.linalg.norm(goals - z[:, None], axis=2), np.inf)
    tested, apart = np.flatnonzero(higher.any(1)), np.ones(len(z), dtype=bool)
    goal = distance[tested].argmin(1)
    between = climber.height(z[tested, None] + PROBES[:, None] * (goals[goal] - z[tested])[:, None])
    line = np.c_[f[tested], between, heights[goal]]
    rim = np.minimum(np.maximum.accumulate(line, 1), np.maximum.accumulate(line[:, ::-1], 1)[:, ::-1])
    apart[tested] = (line < rim - 0.01).any(1)
    return apart


def find_modes(climber: Climber, starts: Points, known: list[Mode]) -> list[Mode]:
    """New modes, from starts in order of promise."""
    d = starts.z.shape[1]
    budget = 2500 + 60 * d
    most = max(3, budget // (12 * (d + 3)))
    starts = starts[: 3 * most]
    f = starts.log_density(climber.power, climber.offset)
    chosen = np.flatnonzero(_apart(climber, starts.z, f, known))[:most]
    if not len(chosen):
        return []
    z, f, root = climber.ascend(starts.z[chosen], f[chosen], known, budget / 2)
    log_mass = f + np.linalg.slogdet(root)[1]
    worth = np.argsort(-log_mass)[: max(2, budget // (d * (d + 3)))]
    worth = worth[log_mass[worth] > log_mass.max(initial=-np.inf) - 200 - 10 * d]
    modes: list[Mode] = []
    for mode in climber.polish(z[worth], root[worth], rounds=3 if len(worth) <= 2 or d < 4 else 2):
        if not any(other.holds(mode.points.z[:1])[0] for other in known + modes):
            modes.append(mode)
    return modes
