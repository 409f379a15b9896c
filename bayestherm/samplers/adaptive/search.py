"""The search for modes, which tempering alone misses when they are narrow."""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from ...evaluation import POSTERIOR, Points
from .climb import Climber, Mode

PROBES = np.array([0.03, 0.12, 0.3, 0.5, 0.7, 0.9])


def _apart(climber: Climber, z: Array, f: Array, known: list[Mode], first: int) -> Array:
    """Whether a valley parts each start, from the `first` on, from the nearest higher start or mode."""
    goals = np.concatenate([z, *(mode.points.z[:1] for mode in known)])
    heights = np.concatenate([f, [mode.height(climber.offset) for mode in known]])
    higher = (heights > f[:, None]) | (np.arange(len(goals)) >= len(z))
    higher[:first] = False
    if not higher.any():
        return np.ones(len(z) - first, dtype=bool)
    distance = np.where(higher, np.linalg.norm(goals - z[:, None], axis=2), np.inf)
    tested, apart = np.flatnonzero(higher.any(1)), np.ones(len(z), dtype=bool)
    goal = distance[tested].argmin(1)
    between = climber.height(z[tested, None] + PROBES[:, None] * (goals[goal] - z[tested])[:, None])
    line = np.c_[f[tested], between, heights[goal]]
    rim = np.minimum(np.maximum.accumulate(line, 1), np.maximum.accumulate(line[:, ::-1], 1)[:, ::-1])
    apart[tested] = (line < rim - 0.01).any(1)
    return apart[first:]


def find_modes(climber: Climber, starts: Points, known: list[Mode], odd: int = 0) -> list[Mode]:
    """New modes, from starts in order of promise.

    The first `odd` starts are climbed regardless: from the far flank of a mode, no valley shows on the way to the next.
    """
    d = starts.z.shape[1]
    budget = 2500 + 60 * d
    affordable = max(3, budget // (12 * (d + 3)))
    starts = starts[: 3 * affordable]
    f = starts.log_density(POSTERIOR, climber.offset)
    chosen = np.flatnonzero(np.r_[np.ones(odd, dtype=bool), _apart(climber, starts.z, f, known, odd)])[:affordable]
    if not len(chosen):
        return []
    z, f, root = climber.ascend(starts.z[chosen], f[chosen], known, budget / 2)
    log_mass = f + np.linalg.slogdet(root)[1]
    worth = np.argsort(-log_mass)[: max(2, budget // (d * (d + 3)))]
    worth = worth[log_mass[worth] > log_mass.max(initial=-np.inf) - 200 - 10 * d]
    modes: list[Mode] = []
    for mode in climber.polish(z[worth], root[worth], rounds=3 if len(worth) <= 2 or d < 4 else 2):
        peak, height = mode.points.z[:1], mode.height(climber.offset)
        if not any(other.holds(peak, height, climber.offset)[0] for other in known + modes):
            modes.append(mode)
    return modes
