"""Hamiltonian Monte Carlo that follows the proposal's normal exactly, as a rotation (Shahbaba et al. 2014).

Only the target's difference from the proposal kicks, so that with a good proposal two steps make a whole trajectory.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array, log_normal
from ...evaluation import Points
from ..proposals.conditional_normal import ConditionalNormal
from ..space import Space
from ..tuning import TUNING
from .chains import Chains

ACCEPTANCE = 0.7
TURN = np.pi / 2  # after which a normal has forgotten where it was
JITTER = (0.5, 1.25)  # of each chain's step. Short ones get through a funnel's neck
FINE_SHARE, FINER = 0.5, 4  # in a hierarchy so many trajectories take so many times the steps, to get into its funnel
FARTHEST = 1e3  # in widths: a trajectory that goes further has diverged


class Hamiltonian(Chains):
    """The stride is the angle of one step. `gradient` is that of the ensemble's log density in z, at each chain."""

    def __init__(
        self,
        space: Space,
        points: Points,
        exponents: Array,
        proposal: ConditionalNormal,
        beta: Array | float = 1.0,
        stride: float = 0.5,
    ) -> None:
        points, self.gradient = space.slopes(points.z, exponents)
        super().__init__(space, points, exponents, proposal, beta, stride)
        self.use(proposal)

    def use(self, proposal: ConditionalNormal) -> None:
        """Go on under another proposal, at no calls."""
        self.proposal = proposal
        self._y, log_prob = proposal.whiten(self.points.z)
        self._force = proposal.forward(self._y).pull_back(self.gradient) + self._y
        self.log_ratio = self.points.log_density(self.exponents, self.offset) - log_prob

    def copy(self, source: Array) -> None:
        """Put each chain where the one with this index is."""
        self.points, self.gradient = self.points[source], self.gradient[source]
        self.use(self.proposal)

    @property
    def _hierarchical(self) -> bool:
        return len(self.proposal.leading) > 0

    @property
    def steps(self) -> float:
        return self._usual_steps * (1 + self._hierarchical * FINE_SHARE * (FINER - 1))

    @property
    def _usual_steps(self) -> int:
        return int(np.clip(np.round(TURN / self.stride), 1, TUNING.most_leapfrogs))

    def step(self, rng: np.random.Generator, tune: bool = False) -> None:
        y, force = self._y, self._force
        momentum = rng.standard_normal(y.shape)
        energy = log_normal(y) + log_normal(momentum)
        fine = self._hierarchical and rng.random() < FINE_SHARE
        steps = self._usual_steps * (FINER if fine else 1)
        angle = (
            min(self.stride, TURN / self._usual_steps)
            / (FINER / 1.5 if fine else 1)
            * rng.uniform(*JITTER, (len(y), 1))
        )
        cos, sin, kick = np.cos(angle), np.sin(angle), self.beta[:, None] * angle
        lost = np.zeros(len(y), dtype=bool)
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(steps):
                momentum += force * (kick if k else kick / 2)
                y, momentum = cos * y + sin * momentum, cos * momentum - sin * y
                lost |= ~(np.vecdot(y, y) < FARTHEST**2)
                y[lost] = momentum[lost] = 0
                image = self.proposal.forward(y)
                points, gradient = self.space.slopes(image.z, self.exponents)
                force = image.pull_back(gradient) + y
            momentum += force * (kick / 2)
            log_odds = np.where(lost, -np.inf, log_normal(y) + log_normal(momentum) - energy)
        log_ratio = points.log_density(self.exponents, self.offset) - image.log_prob
        taken = self._accept(points, log_ratio, log_odds, rng)
        self._y[taken], self._force[taken] = y[taken], force[taken]
        self.gradient = np.where(taken[:, None], gradient, self.gradient)
        if tune and not fine:
            rate = taken.mean()
            self.stride = min(self.stride * (np.exp(rate - ACCEPTANCE) if rate > 0.1 else 1 / 3), TURN)
