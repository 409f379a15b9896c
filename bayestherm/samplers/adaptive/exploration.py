"""The exploration: find the modes, and fit each rung's proposal to the pool of all points so far."""

from __future__ import annotations

import numpy as np

from ...arrays import Array, effective_size, log_sum_exp
from ...evaluation import POSTERIOR, Evaluator, Points
from ..common import first_points
from .climb import Climber, Mode
from .fitting import improve
from .guards import with_modes, with_patches, with_scouts
from .ladder import Ladder, Rung, Witnesses
from .mixture import Mixture
from .pool import Pool
from .search import find_modes, leads
from .training import Training

LEAST_BASIS, BASIS_PER_TERM = 200, 5  # the effective points that a proposal should rest on
MOST_POINTS = 400_000  # a pool this large means that the proposals are not doing their job


class NoFit(Exception):
    """No proposal can follow the ensembles."""


def refit(
    proposal: Mixture, seen: Witnesses, power: Array, modes: list[Mode], effort: int, rng: np.random.Generator
) -> Mixture:
    """Fit a proposal to an ensemble. An effort of 0 only moves its components; more also splits them."""
    log_z = log_sum_exp(seen.log_weights(power))
    log_mass = np.array([mode.laplace(power, seen.offset)[2] - log_z for mode in modes])
    heavy = np.flatnonzero(log_mass >= min(-8, log_mass.max(initial=-np.inf)))
    laplace = [modes[k].component(power, seen.offset) for k in heavy]
    proposal = improve(
        proposal, Training.of(seen, power, max(effort, 1) ** 0.6 * _training_size(proposal), rng), laplace, effort
    )
    if laplace:
        peaks = Points.join([modes[k].points[:1] for k in heavy])
        log_height = peaks.log_density(power, seen.offset) - log_z
        proposal = with_modes(proposal, laplace, peaks.z, log_height, np.exp(np.minimum(log_mass[heavy], 20)))
    return with_patches(proposal, seen, power)


def _training_size(proposal: Mixture) -> float:
    return np.clip(10 * proposal.cost, 3000, 8000)


class Exploration(Ladder):
    def __init__(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        super().__init__(evaluator)
        self.pool, self.rng = Pool(evaluator, rng), rng
        self.modes: list[Mode] = []
        self.surveyed = False

    def witnesses(self, rung: Rung) -> Witnesses:
        return self.pool.seen

    def survey(self) -> None:
        """Draw from the prior, and climb from the promising points."""
        self.evaluator.report("surveying the prior")
        pool, rung = self.pool, self.bottom()
        points = pool.draw(rung.proposal, 2048 if self.dim <= 3 else 3072).points
        if np.isfinite(points.log_l).sum() < (wanted := 30 + 10 * self.dim):
            points = first_points(self.evaluator, lambda n: pool.propose(rung.proposal, n), wanted, 10 + self.dim)
            pool.add(points, [(rung.proposal, len(points))])
        self.search(points[leads(points, points.log_density(POSTERIOR, pool.seen.offset))], POSTERIOR)
        self.rungs.insert(0, rung)
        self.surveyed = True

    def begin_at(self, data: Training) -> None:
        """Make the posterior's rung from someone else's draws of it."""
        rung = Rung(POSTERIOR, improve(self.bottom().proposal, data, effort=3))
        if np.isfinite(self.pool.draw(with_scouts(rung.proposal, data), 256 + 32 * self.dim).points.log_l).any():
            self.settle(rung)
            self.rungs.append(rung)

    def search(self, starts: Points, power: Array) -> bool:
        """Climb from these points. Returns whether that found a new mode."""
        self.evaluator.report("searching for modes")
        found = find_modes(Climber(self.evaluator, power, self.pool.seen.offset), starts, self.modes)
        self.modes += found
        return bool(found)

    def build(self, neighbour: Rung, power: Array) -> Rung:
        self.evaluator.report("exploring")
        rung = Rung(power, neighbour.proposal, neighbour.efficiency)
        self.settle(rung)
        return rung

    def refit(self, rung: Rung, effort: int) -> None:
        rung.proposal = refit(rung.proposal, self.pool.seen, rung.power, self.modes, effort, self.rng)

    def scouting(self, rung: Rung) -> Mixture:
        return with_scouts(
            rung.proposal, Training.of(self.pool.seen, rung.power, _training_size(rung.proposal), self.rng)
        )

    def settle(self, rung: Rung, effort: int = 1) -> None:
        """Draw and fit in turn, until the proposal rests on enough points. A poor one needs more, to find out why."""

        def wanted() -> float:
            return basis * float(np.clip(0.9 / (rung.efficiency + 1e-9), 1, 2.5))

        self.refit(rung, effort - 1)
        for _ in range(5):
            basis = effort * min(LEAST_BASIS + BASIS_PER_TERM * rung.proposal.cost, 1000 + 60 * self.dim)
            missing = (wanted() - self.pool.size(rung.power)) / max(rung.efficiency, 0.3)
            count = 128 * int(np.ceil(np.clip(missing, 8 * self.dim, 2 * basis) / 128))
            fresh = self.pool.draw(self.scouting(rung), count)
            hit = np.isfinite(fresh.log_weights(rung.power)).any()
            rung.efficiency = float(effective_size(fresh.weights(rung.power))) / count if hit else 0.0
            size = self.pool.size(rung.power)
            if np.isfinite(self.pool.seen.points.log_l).sum() > MOST_POINTS:
                raise NoFit
            self.refit(rung, effort)
            if size > 0.6 * wanted() and rung.efficiency > 0.05:
                return
        if size < 20 + 5 * self.dim:
            raise NoFit

    def review(self, rungs: list[Rung]) -> None:
        """Go over the rungs again from the coldest, now that each has points from both sides."""
        self.evaluator.report("refining")
        main = next((rung for rung in rungs if np.array_equal(rung.power, POSTERIOR)), None)
        if main and self.search(self._unexplained(main), POSTERIOR):
            self.settle(main)
        for rung in sorted(rungs, key=lambda rung: -rung.power[2]):
            if rung is main:
                self.settle(rung, 2)
            elif rung is not self.rungs[0] or not self.surveyed:
                self.refit(rung, 1)

    def _unexplained(self, rung: Rung) -> Points:
        """The highest point of each component that holds no known mode as high."""
        seen = self.pool.seen
        heavy = np.argsort(-seen.weights(rung.power))[: int(3 * _training_size(rung.proposal))]
        points = Points.join([*(mode.points[:1] for mode in self.modes), seen.points[heavy]])
        order = np.argsort(
            -points.log_density(rung.power, seen.offset) - 0.5 * (np.arange(len(points)) < len(self.modes))
        )
        _, first = np.unique(rung.proposal.log_parts(points.z[order].T).argmax(0), return_index=True)
        best = order[np.sort(first)]
        return points[best[best >= len(self.modes)]]

    def mend(self, power: Array, effort: int) -> None:
        """Work again on the ensembles for which the final draws, now in the pool, did badly."""
        self.evaluator.report("mending")
        seen = self.pool.seen
        done: list[Rung] = []
        self.search(seen.points[np.unique(np.argsort(-seen.log_weights(power[0]))[:3])], POSTERIOR)
        for state in power:
            rung = self.nearest(seen, state)
            if rung not in done and rung.power[2] > 0 and len(done) < 2 + effort:
                self.settle(rung, effort)
                done.append(rung)
        for rung in self.rungs[self.surveyed :]:
            if rung not in done:
                self.refit(rung, 1)
