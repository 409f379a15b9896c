"""Adaptive multiple importance sampling (Cornuet et al. 2012): batches weighted against all their proposals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array, log_sum_exp
from ..evaluation import Points
from .proposals import Proposal
from .samples import WeightedSamples
from .space import Space


@dataclass(frozen=True, eq=False)
class Batch:
    """What came of `count` draws from a proposal. Those outside the prior are left out."""

    points: Points
    proposal: Proposal
    count: float
    log_copies: Array | float = 0.0  # of a point that stands for others, which were dropped
    _scores: dict[Proposal, Array] = field(default_factory=dict)

    @classmethod
    def draw(cls, space: Space, proposal: Proposal, u: Array) -> Batch:
        points = space.points(proposal.sample(u))
        inside = points.log_prior > -np.inf
        return cls(points if inside.all() else points[inside], proposal, len(u))

    def log_prob(self, proposal: Proposal) -> Array:
        """A point is scored under a proposal once."""
        if proposal not in self._scores:
            self._scores[proposal] = proposal.log_prob(self.points.z)
        return self._scores[proposal]


def pool(batches: Sequence[Batch]) -> WeightedSamples:
    """The points of all batches, with deterministic-mixture weights."""
    log_volume = []
    for batch in batches:
        log_parts = np.array([batch.log_prob(source.proposal) + np.log(source.count) for source in batches])
        log_volume.append(batch.log_copies - log_sum_exp(log_parts, 0))
    return WeightedSamples(Points.join([batch.points for batch in batches]), np.concatenate(log_volume))
