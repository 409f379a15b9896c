"""The unit cube that dynesty works in, and what the nested points miss of its far corners."""

from __future__ import annotations

import numpy as np
from scipy import special

from ...arrays import Array, log_normal
from ...evaluation import POSTERIOR, Evaluator, Points

EDGE = 7.5  # normal deviates beyond this have lost their digits in the cube
SPREAD = 1.5  # an improper prior starts from a logistic of this scale in z, whose tails reach any scale of θ
RARE, STRETCH, MOST_SCOUTS = 1e-4, 2.5, 2000


class Cube:
    """Each coordinate is u = Φ(y), and z = y under a proper prior."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.prior = evaluator, evaluator.model.prior
        factors = [factor for _, factor in self.prior.factors for _ in range(factor.size)]
        self.improper = np.array([not factor.proper for factor in factors])
        self.open = np.array([not (factor.flat and factor.proper) for factor in factors])  # tempering changes these

    def z(self, y: Array) -> Array:
        if self.prior.proper:
            return y
        return np.where(self.improper, SPREAD * (special.log_ndtr(y) - special.log_ndtr(-y)), y)

    def y(self, z: Array) -> Array:
        if self.prior.proper:
            return z
        return np.where(self.improper, -np.sign(z) * special.ndtri_exp(special.log_expit(-np.abs(z) / SPREAD)), z)

    def log_density(self, z: Array) -> Array:
        """Of uniform points of the cube, in z."""
        x = z[:, self.improper] / SPREAD
        return log_normal(z[:, ~self.improper]) + (special.log_expit(x) + special.log_expit(-x) - np.log(SPREAD)).sum(1)

    def evaluate(self, y: Array) -> Points:
        return self.evaluator.points(self.z(y))

    def height(self, points: Points) -> Array:
        """What the points are nested by: ln L, or under an improper prior the whole posterior's density in the cube."""
        return points.log_l if self.prior.proper else points.log_density(POSTERIOR) - self.log_density(points.z)

    def scouts(self, points: Points, log_mass: Array, rng: np.random.Generator) -> tuple[Points, Array]:
        """Points, with their volumes in z, in tails that hold about RARE of any contour's prior mass.

        A nested run has next to no points there, so its weights cannot show that an ensemble is wider than the prior.
        Stretching one coordinate of the run's points gives a quadrature that can.
        """
        y, rows = self.y(points.z).copy(), np.arange(len(points))
        columns = rng.choice(np.flatnonzero(self.open), len(y))
        y[rows, columns] *= STRETCH
        far = np.abs(y[rows, columns])
        log_tail = np.log(2 * self.open.sum()) + special.log_ndtr(-far)
        kept = np.flatnonzero((log_tail < np.log(RARE)) & (far >= np.abs(y[:, self.open]).max(1)))
        chosen = rng.permutation(kept)[: int(min(MOST_SCOUTS, self.evaluator.calls_left))]
        if not len(chosen):
            return points[:0], np.empty(0)
        scouts, order = self.evaluate(y[chosen]), np.argsort(height := self.height(points))
        log_x = np.logaddexp.accumulate(log_mass[order][::-1])[::-1]
        enclosed = log_x[np.minimum(np.searchsorted(height[order], self.height(scouts)), len(y) - 1)]
        log_volume = log_mass[chosen] + log_normal(y[chosen]) - log_normal(self.y(points.z[chosen]))
        log_volume += np.log(STRETCH * self.open.sum() * len(kept) / len(chosen)) - self.log_density(scouts.z)
        rare = log_tail[chosen] - enclosed < np.log(RARE)
        return scouts[rare], log_volume[rare]
