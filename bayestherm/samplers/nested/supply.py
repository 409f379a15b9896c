"""New live points for dynesty, found in large batches and handed over one at a time.

A point drawn uniformly inside one contour is also uniform inside any later contour that it lies in.
So a batch serves many iterations, and little of it is wasted.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
from dynesty.bounding import Ellipsoid, MultiEllipsoid
from dynesty.internal_samplers import InternalSampler, SamplerReturn
from scipy import special

from ...arrays import Array, log_normal, log_sum_exp
from ...evaluation import Points
from .cube import Cube

BATCH = 0.25  # new points per batch, as a share of the live points
MOST_DRAWS = 20_000
BOUNDED_DIM = 10  # from here on ellipsoids cut off too much of a contour
REFIT = 1.0  # bounds are refitted when ln X has fallen by this
MARGIN, BOOTSTRAP = 1.25, 5
# Each kind is tried once the bound holds this many times the contour's volume. Many ellipsoids are slow to fit.
ROOMY = {Ellipsoid: 2.0, MultiEllipsoid: 10.0}


class Handover(InternalSampler):
    """dynesty's view of a supply. It rebuilds and copies its sampler, so the supply is held by a plain function."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.take = options["take"]

    @staticmethod
    def sample(args: SamplerReturn) -> SamplerReturn:
        return args

    def prepare_sampler(self, loglstar: float, nested_sampler: Any, **_: Any) -> list[SamplerReturn]:
        u, height = self.take(nested_sampler.live_u, nested_sampler.live_logl, loglstar)
        return [SamplerReturn(u, u, height, 1, [], None, None)]


class Supply:
    """Draws from dynesty's ellipsoids where that is cheaper than a walk. It keeps every point that it hands over."""

    def __init__(self, cube: Cube, first: Points, log_x: float, rng: np.random.Generator) -> None:
        self.cube, self.rng, self.dim = cube, rng, first.z.shape[1]
        self.batches, self.size = [first], len(first)
        self.taken, self.births = list(range(len(first))), [-np.inf] * len(first)
        self.queue: deque[tuple[int, Array, float]] = deque()
        self.log_x = log_x  # of the live points' contour. The caller keeps this up to date
        self.moves = 8 + 2 * self.dim  # accepted steps in a walk
        self.ellipsoids: list[Ellipsoid] = []  # none stands for the whole cube
        self.log_volume, self.fitted_at, self.scale = 0.0, 0.0, 2.38 / np.sqrt(2 * self.dim)

    def handover(self) -> Handover:
        return Handover(take=lambda *state: self._take(*state))

    def _take(self, live: Array, heights: Array, contour: float) -> tuple[Array, float]:
        """The next point inside the contour, and its height."""
        while True:
            while not self.queue:
                self._refill(live, heights, contour)
            index, u, height = self.queue.popleft()
            if height > contour:
                self.taken.append(index)
                self.births.append(contour)
                return u, height

    def points(self) -> Points:
        return Points.join(self.batches)[np.array(self.taken)]

    def _refill(self, live: Array, heights: Array, contour: float) -> None:
        if self.dim < BOUNDED_DIM and self.log_x < self.fitted_at - REFIT:
            self._fit(live)
        wanted, cost = int(BATCH * len(live)), np.exp(min(self.log_volume - self.log_x, 100))
        if cost < 4 * self.moves:
            points = self.cube.evaluate(special.ndtri(self._uniform(min(int(wanted * cost) + wanted // 4, MOST_DRAWS))))
        else:
            points = self._walk(special.ndtri(live), heights > contour, contour, 2 * wanted)
        height = self.cube.height(points)
        points, height = points[height > contour], height[height > contour]
        u = _inside(special.ndtr(self.cube.y(points.z)))
        self.queue.extend(zip(range(self.size, self.size + len(points)), u, height.tolist(), strict=True))
        self.batches.append(points)
        self.size += len(points)

    def _fit(self, live: Array) -> None:
        """An earlier bound stays valid, so a new one must be smaller to replace it."""
        self.fitted_at = self.log_x
        for kind, roomy in ROOMY.items():
            if self.log_volume - self.log_x < np.log(roomy):
                break
            bound = kind(self.dim)
            bound.update(live, rstate=self.rng, bootstrap=BOOTSTRAP)
            bound.scale_to_logvol(bound.logvol + np.log(MARGIN))
            if bound.logvol < self.log_volume:
                self.ellipsoids, self.log_volume = getattr(bound, "ells", [bound]), bound.logvol

    def _uniform(self, count: int) -> Array:
        """Up to `count` uniform points of the cube within the ellipsoids."""
        if not self.ellipsoids:
            return _inside(self.rng.random((count, self.dim)))
        log_volumes = np.array([ellipsoid.logvol for ellipsoid in self.ellipsoids])
        owner = self.rng.choice(len(log_volumes), count, p=np.exp(log_volumes - log_sum_exp(log_volumes)))
        u = self.rng.normal(size=(count, self.dim))
        u *= (self.rng.random(count) ** (1 / self.dim) / np.linalg.norm(u, axis=1))[:, None]
        for k, ellipsoid in enumerate(self.ellipsoids):
            u[owner == k] = ellipsoid.ctr + u[owner == k] @ ellipsoid.axes.T
        keep = ((u > 0) & (u < 1)).all(1)
        for k, ellipsoid in enumerate(self.ellipsoids[:-1]):  # where they overlap, only the first one draws
            keep &= (owner <= k) | (ellipsoid.distance_many(u) >= 1)
        return u[keep]

    def _walk(self, live: Array, above: Array, contour: float, count: int) -> Points:
        """Chains in y that start at live points and step along differences of the others (ter Braak 2006)."""
        starts = np.resize(self.rng.permutation(np.flatnonzero(above)), count)
        others, y = np.delete(live, starts, 0), live[starts]
        moved = steps = 0.0
        while steps < 40 * self.moves and (moved < self.moves or _remembers(live[starts], y, moved / self.moves)):
            pairs = self.rng.integers(len(others), size=(2, count))
            # Steps of many lengths suit curved contours, and a step of 1 jumps between modes.
            length = np.where(self.rng.random(count) < 0.1, 1, self.scale * np.exp(self.rng.normal(0, 0.5, count)))
            new = y + length[:, None] * (others[pairs[0]] - others[pairs[1]])
            allowed = log_normal(new) - log_normal(y) > -self.rng.standard_exponential(count)
            tried = np.flatnonzero(allowed & (pairs[0] != pairs[1]))
            accepted = tried[self.cube.height(self.cube.evaluate(new[tried])) > contour]
            y[accepted] = new[accepted]
            moved, steps = moved + len(accepted) / count, steps + 1
        self.scale = min(self.scale * np.exp(2 * (moved / steps - 0.25)), 1.0)
        return self.cube.evaluate(y)


def _remembers(start: Array, end: Array, lengths: float) -> bool:
    """Whether chains should go on. Separate modes never let them forget, so four times the usual length is the most."""
    start, end = start - start.mean(0), end - end.mean(0)
    correlation = (start * end).sum(0) / (np.linalg.norm(start, axis=0) * np.linalg.norm(end, axis=0) + 1e-300)
    return lengths < 4 and correlation.max() > 0.1 + 3 / np.sqrt(len(start))


def _inside(u: Array) -> Array:
    return np.clip(u, 1e-300, 1 - 2**-53)
