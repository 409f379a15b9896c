"""The search for modes from given starts. Tempering alone misses those that are narrow."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..evaluation import POSTERIOR, Points
from .laplace import Modes
from .optimisation import Climbs, ascend
from .space import Space
from .tuning import TUNING

PROBES = np.array([0.03, 0.12, 0.3, 0.5, 0.7, 0.9])  # along the way from a start to a higher point
LEAST_DIP = 0.01
USUAL_STEPS = 12  # of a climb
LOST = 200.0  # nats of mass below the best, at which a mode matters at no temperature where it is still a mode


class Multistart:
    """The modes found so far."""

    def __init__(self, space: Space) -> None:
        self.space, self.modes = space, Modes.none(space.dim)
        self.climbing_calls = 0
        self._slope = self.slope if space.evaluator.model.has_gradient else None

    def height(self, z: Array) -> Array:
        return self.space.points(z, cut=False).log_density(POSTERIOR)

    def slope(self, z: Array) -> tuple[Array, Array]:
        points, gradient = self.space.slopes(z, POSTERIOR)
        return points.log_density(POSTERIOR), gradient

    def climb(self, starts: Points, regardless: int = 0, calls: float = 0) -> Modes:
        """Add the modes above these starts, which come in order of promise. Returns those that are new.

        A start is passed over if no valley parts it from a higher point, except for the first `regardless`:
        from the far flank of a narrow mode, none shows on the way to a wide one.
        """
        space, dim = self.space, self.space.dim
        calls = calls or TUNING.climb_calls
        affordable = max(2, int(calls) // (USUAL_STEPS * (dim + 3)))
        starts = starts[np.isfinite(starts.log_l)][: 3 * affordable]
        chosen = np.flatnonzero(self._apart(starts, regardless))[:affordable]
        if not len(chosen):
            return Modes.none(dim)
        before = space.evaluator.calls
        ends = ascend(self.height, starts.z[chosen], slope=self._slope, most_calls=calls, finished=self._known)
        self.climbing_calls += space.evaluator.calls - before
        log_mass = ends.height + np.linalg.slogdet(ends.root)[1]
        worth = np.argsort(-log_mass)[: max(2, int(calls) // (dim * (dim + 3)))]
        best = np.r_[log_mass, self.modes.posterior.log_mass].max(initial=-np.inf)
        worth = worth[log_mass[worth] > best - LOST]
        return self.add(ends[worth])

    def add(self, ends: Climbs) -> Modes:
        """Measure maxima, and keep those that are new."""
        if not len(ends):
            return Modes.none(self.space.dim)
        z, root = self._in_order(self.space.coordinates.wrap(ends.z), ends.root)
        found = Modes.polished(self.space, z, root)
        found = found[np.isfinite(found.peaks.log_l)]
        found = found[np.argsort(-found.posterior.log_peak)]
        both = Modes.join([self.modes, found])
        held = both.holds(found.peaks.z, found.posterior.log_peak, self.space.coordinates)
        earlier = np.arange(len(both))[:, None] < len(self.modes) + np.arange(len(found))
        found = found[~(held & earlier).any(0)]
        self.modes = Modes.join([self.modes, found])
        return found

    def ridges(self, count: int) -> Modes:
        """Points all over the posterior's ridges, and the widths there, by randomised maximum likelihood.

        Each maximises L under a prior that is moved to a random draw of itself (Oliver et al. 1996).
        """
        space = self.space
        start = space.coordinates.from_prior(space.rng.normal(size=(count, space.dim)))
        tilt = start.copy()
        tilt[:, space.coordinates.periodic] = 0
        ends = ascend(self.height, start, slope=self._slope, tilt=tilt, most_steps=TUNING.ridge_steps)
        return Modes.polished(space, *self._in_order(space.coordinates.wrap(ends.z), ends.root), rounds=1)

    def _in_order(self, z: Array, root: Array) -> tuple[Array, Array]:
        """Maxima and their widths, with exchangeable components put in order."""
        space, (count, dim) = self.space, z.shape
        if space.symmetry is None:
            return z, root
        step = 1e-4
        around = (z[:, None] + step * np.concatenate([np.zeros((count, 1, dim)), root.mT], 1)).reshape(-1, dim)
        theta = space.prior.forward(space.coordinates.to_prior(around)[0])[0]
        moved = space.placed(theta, np.zeros(len(theta))).z.reshape(count, -1, dim)
        axes = space.coordinates.wrap(moved[:, 1:] - moved[:, :1]).mT / step
        # Where components coincide, or the prior cannot be inverted, the old widths are as good a guess.
        sound = np.abs(np.linalg.slogdet(axes)[1] - np.linalg.slogdet(root)[1]) < dim
        return moved[:, 0], np.where(sound[:, None, None], axes, root)

    def _known(self, climbs: Climbs) -> Array:
        return self.modes.holds(climbs.z, climbs.height, self.space.coordinates).sum(0) > 0

    def _apart(self, starts: Points, regardless: int) -> Array:
        """Whether the height dips on the straight way from each start to the nearest higher start or mode."""
        goals = Points.join([starts, self.modes.peaks])
        heights, count = goals.log_density(POSTERIOR), len(starts)
        higher = heights > heights[:count, None]
        higher[:regardless] = False
        tested, apart = np.flatnonzero(higher.any(1)), np.ones(count, dtype=bool)
        if len(tested):
            gaps = self.space.coordinates.wrap(goals.z - starts.z[tested, None])
            goal = np.where(higher[tested], np.vecdot(gaps, gaps), np.inf).argmin(1)
            way = starts.z[tested, None] + PROBES[:, None] * gaps[np.arange(len(tested)), goal, None]
            between = self.height(way.reshape(-1, self.space.dim)).reshape(len(tested), -1)
            line = np.c_[heights[tested], between, heights[goal]]
            ridge = np.minimum(np.maximum.accumulate(line, 1), np.maximum.accumulate(line[:, ::-1], 1)[:, ::-1])
            apart[tested] = (line < ridge - LEAST_DIP).any(1)
        return apart
