"""The final points: fresh quasi-random draws from frozen proposals, as many as the precision needs.

Only these enter the result. Points that a proposal was fitted to would bias ln Z low.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array, normalise
from ...evaluation import Evaluator, Points
from ...inference.ladder import Rung
from ...inference.proposals.mixture import Mixture
from ...inference.qmc import Sobol
from ...run.estimate import REPLICATES
from ...run.record import Support
from ...run.replicates import Jackknife
from ..request import Draws
from .amis import Amis, no_points

PLANNING_POINTS, PLANNING_STATES = 20_000, 48


class Production:
    """Each replicate has one stream of points for each proposal, `counts[k]` long."""

    def __init__(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        self.evaluator, self.rng = evaluator, rng
        self.clear()

    def clear(self) -> None:
        self.resume([], [], [], np.zeros(0, dtype=int), int(self.rng.integers(2**32)))

    def resume(
        self, rungs: list[Rung], proposals: list[Mixture], shifts: list[Array], counts: Array, seed: int
    ) -> None:
        dim = self.evaluator.model.prior.dim
        self.rungs, self.proposals, self.shifts, self.counts = rungs, proposals, shifts, counts
        self.sobol, self.points, self.replicate = Sobol(dim + 1, seed), no_points(dim), np.zeros(0, dtype=int)
        self.log_q = np.empty((len(proposals), 0), dtype=np.float32)

    def include(self, rungs: list[Rung], proposals: list[Mixture]) -> None:
        self.rungs += rungs
        self.proposals += proposals
        self.shifts += [self.sobol.shifts(REPLICATES, self.rng) for _ in proposals]
        self.counts = np.r_[self.counts, np.zeros(len(proposals), dtype=int)]
        self.log_q = np.r_[self.log_q, log_densities(proposals, self.points.z)]

    def add(self, points: Points, replicate: Array) -> None:
        self.points, self.replicate = Points.join([self.points, points]), np.r_[self.replicate, replicate]
        self.log_q = np.c_[self.log_q, log_densities(self.proposals, points.z)]

    def draw(self, counts: Array) -> None:
        """Lengthen the streams to `counts`."""
        if len(grown := np.flatnonzero(counts > self.counts)):
            z = [
                self.proposals[k].transform(self.sobol.points(self.shifts[k], self.counts[k], counts[k])) for k in grown
            ]
            labels = [np.repeat(np.arange(REPLICATES), counts[k] - self.counts[k]) for k in grown]
            self.add(self.evaluator.points(np.concatenate(z)), np.concatenate(labels))
            self.counts = np.maximum(counts, self.counts)

    def affordable(self, counts: Array) -> Array:
        """`counts`, or as far towards them as the calls that are left allow."""
        more = counts - self.counts
        return self.counts + (more * min(1, self.evaluator.calls_left / max(REPLICATES * more.sum(), 1))).astype(int)

    def retire(self, amis: Amis) -> None:
        """Hand the points to the exploration, to fit better proposals to, and start again."""
        amis.add(self.points, [(q, REPLICATES * int(n)) for q, n in zip(self.proposals, self.counts, strict=True) if n])
        self.clear()

    def _log_mixture(self) -> Array:
        log_mixture = np.empty(len(self.points))
        used = self.counts > 0
        for start in range(0, len(log_mixture), 2**14):
            log_q = self.log_q[used, start : start + 2**14]
            top = log_q.max(0)
            log_mixture[start : start + 2**14] = np.log(REPLICATES * self.counts[used] @ np.exp(log_q - top)) + top
        return log_mixture

    def draws(self, support: Support) -> Draws:
        order = np.argsort(self.replicate, kind="stable")
        edges = np.arange(REPLICATES + 1) * self.counts.sum()
        return Draws(self.points[order], -self._log_mixture()[order], Jackknife(edges), support)

    def plan(self, exponents: Array, excess: Array) -> tuple[Array, float]:
        """The next stream lengths, and the further calls expected in all, given each ensemble's excess variance."""
        # An excess is noisy, and quasi-random errors fall faster than 1/√n: go only part of the way each time.
        worst = np.argsort(-excess)[: min(PLANNING_STATES, np.count_nonzero(excess > 0.9))]
        step = np.clip(np.minimum(1.1 * excess[worst], np.maximum(1.5, excess[worst] ** 0.7)), 1.1, 4)
        counts = np.ceil(self._cheapest(exponents[worst], step)).astype(int)
        return counts, REPLICATES * (counts - self.counts).sum() * max(1, (excess[worst[0]] - 1) / (step[0] - 1))

    def _cheapest(self, exponents: Array, excess: Array) -> Array:
        """Stream lengths that divide each variance by its `excess`. The worst ensemble gets what helps it most."""
        log_mixture = self._log_mixture()
        # Plan on a subsample that keeps the points that matter to any of these variances.
        few = np.arange(0, len(log_mixture), 1 + len(log_mixture) * len(exponents) // 2**23)
        weight = normalise(self.points[few].log_density(exponents, self.points.top) - log_mixture[few])
        square = np.nan_to_num(weight**2 / np.vecdot(weight, weight)[:, None], nan=1 / len(few))
        chance = np.minimum(1, square.mean(0) * PLANNING_POINTS)
        keep = np.flatnonzero(self.rng.random(len(chance)) < chance)
        square = square[:, keep] / chance[keep]
        square *= (excess / square.sum(1))[:, None]
        density = REPLICATES * np.exp(np.minimum(self.log_q[:, few[keep]] - log_mixture[few[keep]], 30))
        counts, cover = self.counts.astype(float), np.ones(len(keep))
        for _ in range(200 + 20 * len(exponents)):
            variance = square @ (1 / cover)
            if variance[worst := variance.argmax()] <= 1:
                break
            gain = density @ (square[worst] / cover**2)
            k = gain.argmax()
            more = max(min(variance[worst] - 0.99, 0.1 * variance[worst]) / gain[k], 0.5)
            counts[k] += more
            cover += more * density[k]
        return counts


def log_densities(proposals: list[Mixture], z: Array) -> Array:
    """Shape (proposals, points), in single precision to save memory."""
    log_q = np.empty((len(proposals), len(z)), dtype=np.float32)
    for row, proposal in zip(log_q, proposals, strict=True):
        row[:] = proposal.log_density(z)
    return log_q
