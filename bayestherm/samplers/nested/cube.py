"""The unit cube that dynesty works in, and what the nested points miss of its far corners."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from ...arrays import Array, log_normal
from ...evaluation import POSTERIOR, Evaluator, Points
from ...run.replicates import Bootstrap
from ..request import Draws

EDGE = 7.5  # normal deviates beyond this have lost their digits in the cube
SPREAD = 1.5  # an improper prior starts from a logistic of this scale in z, whose tails reach any scale of θ
RARE, STRETCH, MOST_SCOUTS = 1e-3, 2.5, 2000
TAIL_SHARE = 0.1  # the most of a tight budget that goes to the tails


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

    def _log_tail(self, y: Array) -> Array:
        """ln of the prior mass further out than each point, in any coordinate that tempering widens."""
        return np.log(2 * self.open.sum()) + special.log_ndtr(-np.abs(y[:, self.open]).max(1))

    def with_tails(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Sample afresh the tails that hold less than RARE of a contour's prior mass, and mark them truncated.

        A nested run has next to no points there, so its weights cannot show that an ensemble is wider than the prior.
        Stretching one coordinate of the run's points gives a quadrature that can.
        """
        assert isinstance(draws.replicates, Bootstrap) and draws.truncated is not None
        points, y = draws.points, self.y(draws.points.z)
        log_mass, height = draws.log_weight + self.log_density(points.z), self.height(points)
        order = np.argsort(height)
        log_x = np.logaddexp.accumulate(log_mass[order][::-1])[::-1]

        def rare(points: Points) -> Array:
            place = np.minimum(np.searchsorted(height[order], self.height(points)), len(y) - 1)
            return self._log_tail(self.y(points.z)) - log_x[place] < np.log(RARE)

        far, which = y.copy(), (np.arange(len(y)), rng.choice(np.flatnonzero(self.open), len(y)))
        far[which] *= STRETCH
        outermost = np.abs(far[which]) >= np.abs(far[:, self.open]).max(1)
        kept = np.flatnonzero(outermost & (self._log_tail(far) < np.log(RARE)))
        evaluator = self.evaluator
        affordable = min(evaluator.calls_left, np.inf if evaluator.time_left else TAIL_SHARE * evaluator.calls)
        chosen = rng.permutation(kept)[: int(min(MOST_SCOUTS, affordable))]
        if not len(chosen):
            return draws
        with evaluator.holding_back(0, seconds=-np.inf):  # even past max_time, or hot states would pass unchecked
            tails = self.evaluate(far[chosen])
        log_weight = log_mass[chosen] + log_normal(far[chosen]) - log_normal(y[chosen]) - self.log_density(tails.z)
        log_weight += np.log(STRETCH * self.open.sum() * len(kept) / len(chosen))
        return replace(
            draws,
            points=Points.join([points, tails]),
            log_weight=np.where(np.r_[~rare(points), rare(tails)], np.r_[draws.log_weight, log_weight], -np.inf),
            replicates=Bootstrap(np.pad(draws.replicates.changes, ((0, len(tails)), (0, 0)))),
            truncated=np.pad(draws.truncated, (0, len(tails)), constant_values=True),
        )
