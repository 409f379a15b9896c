"""The exploration's memory: every point so far, weighted against the mixture of all proposals so far."""

from __future__ import annotations

import numpy as np

from ...arrays import Array, effective_size, log_sum_exp
from ...evaluation import Evaluator, Points
from ...inference.ladder import WeightedSamples
from ...inference.proposals.mixture import Mixture
from ...inference.qmc import Sobol

Sources = list[tuple[Mixture, int]]


def no_points(dim: int) -> Points:
    return Points(np.empty((0, dim)), np.empty((0, dim)), *np.empty((3, 0)))


class Amis:
    def __init__(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        self.evaluator, self.rng, dim = evaluator, rng, evaluator.model.prior.dim
        self.sobol = Sobol(dim + 1, int(rng.integers(2**32)))
        self.samples = WeightedSamples(no_points(dim), np.empty(0), 0.0)
        self.sources: Sources = []

    def propose(self, proposal: Mixture, count: int) -> Array:
        return proposal.transform(self.sobol.points(self.sobol.shifts(1, self.rng), 0, count))

    def draw(self, proposal: Mixture, count: int) -> WeightedSamples:
        """Add new points, and return them weighted by their own proposal alone."""
        points = self.evaluator.points(self.propose(proposal, count))
        self.add(points, [(proposal, count)])
        return WeightedSamples(points, -proposal.log_density(points.z), self.samples.offset)

    def add(self, points: Points, sources: Sources) -> None:
        def log_density(z: Array, among: Sources) -> Array:
            return log_sum_exp(np.array([q.log_density(z) + np.log(n) for q, n in among]), 0)

        self.sources += sources
        earlier = np.logaddexp(-self.samples.log_volume, log_density(self.samples.points.z, sources))
        log_mixture = np.r_[earlier, log_density(points.z, self.sources)]
        points = Points.join([self.samples.points, points])
        self.samples = WeightedSamples(points, -log_mixture, points.top)

    def size(self, exponents: Array) -> float:
        return float(effective_size(self.samples.weights(exponents)))
