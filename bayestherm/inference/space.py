"""The model as proposals, kernels and optimisers see it: on their coordinates, with one copy of each symmetric mode."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..evaluation import Evaluator, Points
from .coordinates import Coordinates
from .symmetry import Symmetry


class Space:
    """Its points have z in the `coordinates`, and the Jacobian from there to θ.

    Under a symmetry z stays where the components are in order, and stands for all K! labellings. θ is one of them
    at random, so that the run shows them all, and is right even if the likelihood proves not quite symmetric.
    """

    def __init__(self, evaluator: Evaluator, rng: np.random.Generator, circles: bool = True) -> None:
        self.evaluator, self.rng, self.prior = evaluator, rng, evaluator.model.prior
        self.dim = self.prior.dim
        self.coordinates = Coordinates.of(self.prior) if circles else Coordinates.unbounded(self.dim)
        self.symmetry: Symmetry | None = None

    def points(self, z: Array, cut: bool = True) -> Points:
        """Evaluate the model. Rows of NaN cost no call, and nor do those out of order unless `cut` is False."""
        valid = np.isfinite(z[:, 0])
        if valid.all():
            return self._points(z, cut)
        found = self._points(z[valid], cut)
        nowhere = np.zeros((1, self.dim))
        lost = Points(nowhere, nowhere, np.array([-np.inf]), np.array([-np.inf]), np.zeros(1))
        return Points.join([lost, found])[np.cumsum(valid) * valid]

    def _points(self, z: Array, cut: bool) -> Points:
        if not len(z):
            return Points(z, z, *np.empty((3, 0)))
        normal, log_stretch = self.coordinates.to_prior(z)
        if self.symmetry is None:
            return self._charted(self.evaluator.points(normal), log_stretch)
        theta, log_prior, log_jacobian = self.prior.forward(normal)
        if cut:
            log_prior[~self.symmetry.in_order(theta)] = -np.inf
            theta = self.symmetry.shuffled(theta, self.rng)
        inside = log_prior > -np.inf
        if cut and self.prior.constraint is not None:
            log_prior[inside] = self.prior.log_density(theta[inside])
            inside = log_prior > -np.inf
        log_l = np.full(len(z), -np.inf)
        log_l[inside] = self.evaluator.log_l(theta[inside])
        found = Points(normal, theta, log_l, log_prior, log_jacobian + self.symmetry.log_copies)
        return self._charted(found, log_stretch)

    def _charted(self, points: Points, log_stretch: Array | float) -> Points:
        if not len(self.coordinates.periodic):
            return points
        return replace(points, z=self.coordinates.from_prior(points.z), log_jacobian=points.log_jacobian + log_stretch)

    def share_inside(self, z: Array) -> float:
        """Of some draws, the share that would cost a call."""
        valid = z[np.isfinite(z[:, 0])]
        if self.symmetry is None and self.prior.constraint is None:
            return len(valid) / len(z)
        theta, log_prior, _ = self.prior.forward(self.coordinates.to_prior(valid)[0])
        in_order = True if self.symmetry is None else self.symmetry.in_order(theta)
        return np.count_nonzero((log_prior > -np.inf) & in_order) / len(z)

    def placed(self, theta: Array, log_l: Array) -> Points:
        """Points that were evaluated elsewhere, at no calls. Those that the prior cannot place have ln L = −inf."""
        normal = self.prior.inverse(theta if self.symmetry is None else self.symmetry.ordered(theta))
        found = np.isfinite(normal.sum(1))
        z = self.coordinates.from_prior(np.where(found[:, None], normal, 0))
        normal, log_stretch = self.coordinates.to_prior(z)
        _, log_prior, log_jacobian = self.prior.forward(normal)
        log_prior[~found] = -np.inf
        log_jacobian += log_stretch + (0 if self.symmetry is None else self.symmetry.log_copies)
        return Points(z, theta, np.where(log_prior > -np.inf, log_l, -np.inf), log_prior, log_jacobian)

    def slopes(self, z: Array, exponents: Array) -> tuple[Points, Array]:
        """Points in any order of their components, and the gradient of an ensemble's log density at each."""
        normal, log_stretch = self.coordinates.to_prior(z)
        points, gradient = self.evaluator.points_and_gradients(normal)
        reference, density, likelihood = exponents
        with np.errstate(all="ignore"):
            gradient *= likelihood
            gradient += self.prior.pull_back(points.z, points.theta, np.zeros(z.shape), density, 1 - reference)
            gradient -= reference * normal
            gradient[~np.isfinite(gradient.sum(1))] = 0
        periodic = self.coordinates.periodic
        gradient[:, periodic] += normal[:, periodic]
        gradient[:, periodic] *= np.exp(normal[:, periodic] ** 2 / 2)
        if self.symmetry is not None:
            points = replace(points, log_jacobian=points.log_jacobian + self.symmetry.log_copies)
        return self._charted(points, log_stretch), gradient
