"""The search for modes, which tempering alone misses when they are narrow."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..evaluation import POSTERIOR, Points
from .optimisation import Mode, Optimiser

PROBES = np.array([0.03, 0.12, 0.3, 0.5, 0.7, 0.9])
FOREST, HITS = 12, 4


def _apart(optimiser: Optimiser, z: Array, f: Array, known: list[Mode], first: int) -> Array:
    """Whether a valley parts each start, from the `first` on, from the nearest higher start or mode."""
    goals = np.concatenate([z, *(mode.points.z[:1] for mode in known)])
    heights = np.concatenate([f, [mode.height(optimiser.offset) for mode in known]])
    higher = (heights > f[:, None]) | (np.arange(len(goals)) >= len(z))
    higher[:first] = False
    if not higher.any():
        return np.ones(len(z) - first, dtype=bool)
    distance = np.where(higher, np.linalg.norm(goals - z[:, None], axis=2), np.inf)
    tested, apart = np.flatnonzero(higher.any(1)), np.ones(len(z), dtype=bool)
    rule = distance[tested].argmin(1)
    apart[tested] = _valley(optimiser, z[tested], f[tested], goals[rule], heights[rule])
    return apart[first:]


def _valley(optimiser: Optimiser, z: Array, f: Array, goals: Array, heights: Array) -> Array:
    """Whether the height dips on the straight way from each point to its goal."""
    line = np.c_[f, optimiser.height(z[:, None] + PROBES[:, None] * (goals - z)[:, None]), heights]
    ridge = np.minimum(np.maximum.accumulate(line, 1), np.maximum.accumulate(line[:, ::-1], 1)[:, ::-1])
    return (line < ridge - 0.01).any(1)


def saturated(optimiser: Optimiser, survey: Points, modes: list[Mode]) -> bool:
    """Whether a survey has been long enough. In a forest of peaks, as of a periodogram, it may not have been.

    If the best peak so far was hit only once or twice, a better one may not have been hit at all.
    """
    if len(modes) < FOREST:
        return True
    peaks = Points.join([mode.points[:1] for mode in modes])
    level = peaks.log_l + peaks.log_prior
    if np.count_nonzero(level > level.max() - 0.05) >= 2 * HITS:  # copies by a symmetry, or points of one crest
        return True
    volume = np.array([np.linalg.slogdet(mode.root)[1] for mode in modes])
    level[volume > np.median(volume) + 1] = -np.inf  # a broad mode says nothing of how well narrow ones are found
    best, f = modes[level.argmax()], survey.log_density(POSTERIOR, optimiser.offset)
    high = np.argsort(-f)[:100]
    near = high[np.argsort(np.square(best.whiten(survey.z[high])).sum(1))[: 2 * HITS]]
    parted = _valley(
        optimiser, survey.z[near], f[near], best.points.z[:1], np.full(len(near), best.height(optimiser.offset))
    )
    return bool(np.count_nonzero(~parted) >= HITS)


def find_modes(optimiser: Optimiser, starts: Points, known: list[Mode], odd: int = 0) -> list[Mode]:
    """New modes, from starts in order of promise.

    The first `odd` starts are climbed regardless: from the far flank of a mode, no valley shows on the way to the next.
    """
    d = starts.z.shape[1]
    budget = 2500 + 60 * d
    affordable = max(3, budget // (12 * (d + 3)))
    starts = starts[: 3 * affordable]
    odd = min(odd, len(starts))
    f = starts.log_density(POSTERIOR, optimiser.offset)
    chosen = np.flatnonzero(np.r_[np.ones(odd, dtype=bool), _apart(optimiser, starts.z, f, known, odd)])[:affordable]
    if not len(chosen):
        return []
    z, f, root = optimiser.ascend(starts.z[chosen], f[chosen], known, budget / 2)
    log_mass = f + np.linalg.slogdet(root)[1]
    worth = np.argsort(-log_mass)[: max(2, budget // (d * (d + 3)))]
    worth = worth[log_mass[worth] > log_mass.max(initial=-np.inf) - 200 - 10 * d]
    modes: list[Mode] = []
    for mode in optimiser.polish(z[worth], root[worth], rounds=3 if len(worth) <= 2 or d < 4 else 2):
        peak, height = mode.points.z[:1], mode.height(optimiser.offset)
        if not any(other.holds(peak, height, optimiser.offset)[0] for other in known + modes):
            modes.append(mode)
    return modes
