"""The exploration: find the modes, and fit each rung's proposal to the pool of all points so far."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ...arrays import Array, effective_size
from ...evaluation import POSTERIOR, Evaluator, OutOfCalls, Points
from ...inference import starting_points
from ...inference.ladder import Ladder, Rung, WeightedSamples
from ...inference.multistart import find_modes, saturated
from ...inference.optimisation import Mode, Optimiser
from ...inference.proposals.defensive import Peaks, with_defensive_points, with_defensive_twins
from ...inference.proposals.fitting import improve
from ...inference.proposals.mixture import Mixture
from ...inference.proposals.training import Training
from ...inference.proposals.triangular import TriangularMap
from ..common import first_points
from .amis import Amis

LEAST_BASIS, BASIS_PER_TERM = 200, 5  # the effective points that a proposal should rest on
SURVEY, MIDDLE, COMB = 3072, 1024, 4096  # points drawn in search of modes; few dimensions need fewer
LONGEST_SURVEY = 100_000
SWEEPS, CLIMBS, ATTEMPTS = 4, 2, 8
MOST_POINTS = 400_000  # a pool this large means that the proposals are not doing their job


class NoFit(Exception):
    """No proposal can follow the ensembles."""


def refit(
    proposal: Mixture,
    samples: WeightedSamples,
    exponents: Array,
    modes: list[Mode],
    effort: int,
    rng: np.random.Generator,
) -> Mixture:
    """Fit a proposal to an ensemble. An effort of 0 only moves its components; more also splits them."""
    peaks = Peaks(modes, samples, exponents)
    data = Training.of(samples, exponents, max(effort, 1) ** 0.6 * _training_size(proposal), rng)
    return with_defensive_points(peaks.added_to(improve(proposal, data, peaks.laplace, effort)), samples, exponents)


def _training_size(proposal: Mixture) -> float:
    return np.clip(10 * proposal.cost, 3000, 8000)


class Exploration(Ladder):
    def __init__(self, evaluator: Evaluator, rng: np.random.Generator, thoroughness: float) -> None:
        super().__init__(evaluator)
        self.amis, self.rng, self.thoroughness = Amis(evaluator, rng), rng, thoroughness
        self.modes: list[Mode] = []
        self.surveyed = False

    def samples_for(self, rung: Rung) -> WeightedSamples:
        return self.amis.samples

    def _looks(self, usual: int) -> int:
        """A small budget keeps most of its calls for the rest."""
        return int(min(usual * self.thoroughness, max(self.evaluator.calls_left / 4, min(usual, 2048))))

    def survey(self) -> None:
        """Draw from the prior, and climb from the promising points."""
        self.evaluator.report("surveying the prior")
        amis, rung = self.amis, self.bottom()
        points = amis.draw(rung.proposal, self._looks(SURVEY if self.dim > 3 else 2048)).points
        if np.isfinite(points.log_l).sum() < (wanted := 30 + 10 * self.dim):
            points = first_points(self.evaluator, lambda n: amis.propose(rung.proposal, n), wanted, 10 + self.dim)
            amis.add(points, [(rung.proposal, len(points))])
        if self.dim > 4:  # in many dimensions a prior never draws near its centre, which is where people expect modes
            middle = Mixture.of(TriangularMap.normal(np.zeros(self.dim), 0.45 * np.eye(self.dim)))
            points = Points.join([points, amis.draw(middle, self._looks(MIDDLE)).points])
        self.search(points[starting_points.in_survey(points, points.log_density(POSTERIOR, amis.samples.offset))])
        self._search_forest(points, rung)
        self.rungs.insert(0, rung)
        self.surveyed = True

    def _search_forest(self, points: Points, bottom: Rung) -> None:
        """Among very many peaks, double the survey until it is unlikely to have missed the best."""
        amis, proposal = self.amis, bottom.proposal
        while len(points) < min(LONGEST_SURVEY, self.evaluator.calls_left / 8):
            if saturated(Optimiser(self.evaluator, amis.samples.offset), points, self.modes):
                return
            if proposal is bottom.proposal:
                # Gentle cooling settles the parameters that all peaks share, and leaves the others free.
                steps = (bottom.exponents + t * (POSTERIOR - bottom.exponents) for t in np.geomspace(1, 1e-9, 60))
                warm = next(
                    (exponents for exponents in steps if amis.size(exponents) > len(points) / 20), bottom.exponents
                )
                data = Training.of(amis.samples, warm, 3000, self.rng)
                proposal = proposal.plus(improve(proposal, data, effort=0), 0.75)
            fresh = amis.draw(proposal, len(points)).points
            self.search(fresh[np.argsort(-fresh.log_density(POSTERIOR, amis.samples.offset))[:100]])
            points = Points.join([points, fresh])

    def begin_at(self, data: Training) -> None:
        """Make the posterior's rung from someone else's draws of it."""
        rung = Rung(POSTERIOR, improve(self.bottom().proposal, data, effort=3))
        if np.isfinite(
            self.amis.draw(with_defensive_twins(rung.proposal, data), 256 + 32 * self.dim).points.log_l
        ).any():
            self.settle(rung)
            self.rungs.append(rung)

    def search(self, starts: Points, odd: int = 0) -> bool:
        """Climb from these points. Returns whether that found a new mode."""
        self.evaluator.report("searching for modes")
        found = find_modes(Optimiser(self.evaluator, self.amis.samples.offset), starts, self.modes, odd)
        self.modes += found
        if len(beyond := starting_points.across_seams(found, self.evaluator.model.prior.parameters)):
            starts = self.evaluator.points(beyond)
            starts = starts[np.isfinite(starts.log_l)]
            self.modes += find_modes(
                Optimiser(self.evaluator, self.amis.samples.offset), starts, self.modes, len(starts)
            )
        return bool(found)

    def search_heaviest(self, samples: WeightedSamples, exponents: Array) -> bool:
        return self.search(samples.points[np.argsort(-samples.log_weights(exponents))[:3]])

    def draw_around_modes(self) -> None:
        """Draw more points on the way from the prior, from a few to some tens of widths around the known modes."""
        stem = [r.proposal for r in self.rungs if r.exponents[1] == 1 and self.dim / 40**2 < r.exponents[2] < 0.5]
        if stem:
            shares = np.concatenate([q.shares for q in stem]) / len(stem)
            self.amis.draw(
                Mixture(tuple(c for q in stem for c in q.components), shares),
                self._looks(COMB if self.dim > 2 else 256),
            )

    def search_outliers(self, points: Points) -> bool:
        """Look among these points for signs of more modes. Returns whether there is one that the proposals lack."""
        known = len(self.modes)
        tried: list[int] = []
        with suppress(OutOfCalls):  # a finished run must not be lost to a last look
            for _ in range(SWEEPS):
                odd = [k for k in starting_points.around(self.modes, points) if k not in tried]
                tried += odd[:CLIMBS]
                if not (odd and self.search(points[odd], min(CLIMBS, len(odd)))):
                    break
        new, samples = self.modes[known:], self.amis.samples
        # A narrow mode matters most when cold. Heated, its Laplace approximation would be a wild extrapolation.
        cold = [rung for rung in self.rungs if rung.exponents[2] >= 1] if new else []
        return any(Peaks(new, samples, rung.exponents).lost_by(rung.proposal, 0.003).size for rung in cold)

    def build(self, neighbour: Rung, exponents: Array) -> Rung:
        self.evaluator.report("exploring")
        rung = Rung(exponents, neighbour.proposal, neighbour.efficiency)
        self.settle(rung)
        return rung

    def refit(self, rung: Rung, effort: int) -> None:
        rung.proposal = refit(rung.proposal, self.amis.samples, rung.exponents, self.modes, effort, self.rng)

    def defended(self, rung: Rung) -> Mixture:
        return with_defensive_twins(
            rung.proposal, Training.of(self.amis.samples, rung.exponents, _training_size(rung.proposal), self.rng)
        )

    def settle(self, rung: Rung, effort: int = 1) -> None:
        """Draw and fit in turn, until the proposal rests on enough points. A poor one needs more, to find out why."""

        def wanted() -> float:
            return basis * float(np.clip(0.9 / (rung.efficiency + 1e-9), 1, 2.5))

        self.refit(rung, effort - 1)
        for attempt in range(ATTEMPTS):
            basis = effort * min(LEAST_BASIS + BASIS_PER_TERM * rung.proposal.cost, 1000 + 60 * self.dim)
            missing = (wanted() - self.amis.size(rung.exponents)) / max(rung.efficiency, 0.3)
            count = 128 * int(np.ceil(np.clip(missing, 8 * self.dim, 2 * basis) / 128))
            fresh = self.amis.draw(self.defended(rung), count)
            hit = np.isfinite(fresh.log_weights(rung.exponents)).any()
            rung.efficiency = float(effective_size(fresh.weights(rung.exponents))) / count if hit else 0.0
            size = self.amis.size(rung.exponents)
            if attempt and size < 20 + 5 * self.dim:  # a few points hold the weight, perhaps on an unknown mode
                self.search_heaviest(self.amis.samples, rung.exponents)
            if np.isfinite(self.amis.samples.points.log_l).sum() > MOST_POINTS:
                raise NoFit
            self.refit(rung, effort)
            if (size > 0.6 * wanted() and rung.efficiency > 0.05) or (attempt >= 4 and size >= 20 + 5 * self.dim):
                return
        raise NoFit

    def review(self, rungs: list[Rung]) -> None:
        """Go over the rungs again from the coldest, now that each has points from both sides."""
        self.evaluator.report("refining")
        main = next((rung for rung in rungs if np.array_equal(rung.exponents, POSTERIOR)), None)
        if main and self.search(self._unexplained(main)) | self.search_outliers(self.amis.samples.points):
            self.settle(main)
        for rung in sorted(rungs, key=lambda rung: -rung.exponents[2]):
            if rung is main:
                self.settle(rung, 2)
            elif rung is not self.rungs[0] or not self.surveyed:
                self.refit(rung, 1)

    def _unexplained(self, rung: Rung) -> Points:
        """The highest point of each component that holds no known mode as high."""
        samples = self.amis.samples
        heavy = np.argsort(-samples.weights(rung.exponents))[: int(3 * _training_size(rung.proposal))]
        points = Points.join([*(mode.points[:1] for mode in self.modes), samples.points[heavy]])
        order = np.argsort(
            -points.log_density(rung.exponents, samples.offset) - 0.5 * (np.arange(len(points)) < len(self.modes))
        )
        _, first = np.unique(rung.proposal.log_parts(points.z[order].T).argmax(0), return_index=True)
        best = order[np.sort(first)]
        return points[best[best >= len(self.modes)]]

    def mend(self, exponents: Array, effort: int) -> None:
        """Work again on the ensembles for which the final draws, now in the pool, did badly."""
        self.evaluator.report("mending")
        samples = self.amis.samples
        done: list[Rung] = []
        self.search_heaviest(samples, exponents[0])
        for state in exponents:
            rung = self.nearest(samples, state)
            if rung not in done and rung.exponents[2] > 0 and len(done) < 2 + effort:
                self.settle(rung, effort)
                done.append(rung)
        for rung in self.rungs[self.surveyed :]:
            if rung not in done:
                self.refit(rung, 1)
