"""What the engine does where no proposal fits: sequential Monte Carlo, then long chains bridged to the proposals.

A bridge needs a proposal only to overlap its ensemble, not to cover its tails.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...arrays import Array, resample
from ...evaluation import POSTERIOR, REFERENCE, Evaluator, Points
from ...inference.kernels.crank_nicolson import Chains, step
from ...inference.ladder import Ladder, Rung, WeightedSamples
from ...inference.mbar import mbar
from ...inference.optimisation import Mode
from ...inference.proposals.mixture import Mixture
from ...run.estimate import REPLICATES, Estimate
from ..common import first_points
from ..request import Draws, Request
from .exploration import Exploration, refit
from .routes import cover
from .stopping import StoppingRule

MEMORY = 0.3  # particles move until their correlation with where they began is below this
MOST_MOVES = 100
SEARCH_CALLS = 50_000  # kept back for climbs between rounds
MOST_ENTRIES = 3e7  # states × points that are kept


class ParticleLadder(Ladder):
    """A ladder whose rungs are populated by resampling a neighbour's particles and moving them."""

    def __init__(self, evaluator: Evaluator, modes: list[Mode], rng: np.random.Generator) -> None:
        super().__init__(evaluator)
        self.modes, self.rng, self.count = modes, rng, 512 + 16 * self.dim
        self.stride, self.moves = 0.5, 1
        rung = self.bottom()
        points = first_points(evaluator, lambda n: rng.normal(size=(n, self.dim)), 2 * self.count, 10 + self.dim)
        self.offset = max([points.log_l.max(), *(mode.points.log_l[0] for mode in modes)])
        self.rungs.append(replace(rung, particles=WeightedSamples.of_weights(points, REFERENCE, 1.0, self.offset)))

    def samples_for(self, rung: Rung) -> WeightedSamples:
        assert rung.particles is not None
        return rung.particles

    def chains(self, rung: Rung, count: int) -> Chains:
        samples = self.samples_for(rung)
        points = samples.points[resample(samples.weights(rung.exponents), count, self.rng)]
        return Chains(points, rung.exponents, rung.proposal, self.offset, self.stride)

    def build(self, neighbour: Rung, exponents: Array) -> Rung:
        self.evaluator.report("moving particles")
        rung = replace(neighbour, exponents=exponents)
        rung.proposal = refit(rung.proposal, self.samples_for(rung), exponents, [], 0, self.rng)
        rung.proposal = self._seeded(rung)
        chains = self.chains(rung, self.count)
        history: list[Points] = []
        marks = _marks(chains)
        while len(history) < 4 or (_memory(marks, _marks(chains)) > MEMORY and len(history) < MOST_MOVES):
            step(self.evaluator, [chains], self.rng, tune=True)
            history.append(chains.points)
        self.stride, self.moves = chains.stride, max(self.moves, len(history))
        # A few snapshots, far enough apart to add something.
        rung.particles = WeightedSamples.of_weights(
            Points.join(history[:: -(len(history) // 4)][:4]), exponents, 1.0, self.offset
        )
        rung.proposal = refit(rung.proposal, rung.particles, exponents, [], 1, self.rng)
        return rung

    def learn(self, samples: WeightedSamples) -> None:
        """Refit every rung to a sample that covers them all."""
        for rung in self.rungs:
            rung.particles, rung.proposal = (
                samples,
                refit(rung.proposal, samples, rung.exponents, self.modes, 2, self.rng),
            )

    def _seeded(self, rung: Rung) -> Mixture:
        """The proposal, with a little of each known mode so that leaps can reach it."""
        if not self.modes:
            return rung.proposal
        heavy = sorted(self.modes, key=lambda mode: -mode.laplace(rung.exponents, self.offset)[2])[:8]
        seeds = tuple(mode.component(rung.exponents, self.offset) for mode in heavy)
        return rung.proposal.plus(Mixture(seeds, np.full(len(seeds), 1 / len(seeds))), 0.1)


def _marks(chains: Chains) -> Array:
    """What a chain should forget: its place, its energy and its weight, as ranks."""
    values = np.c_[chains.points.z, chains.points.log_l, chains.log_ratio]
    ranks = values.argsort(0).argsort(0) / len(values) - 0.5
    return ranks * 12**0.5 * (np.ptp(np.maximum(values, -1e300), axis=0) > 0)


def _memory(then: Array, now: Array) -> float:
    correlation = (then * now).mean(0)
    return max(correlation[:-2].mean(), *correlation[-2:])


def bridge_with_mcmc(exploration: Exploration, request: Request) -> Draws:
    """Ever longer rounds, each with proposals and starting points from all of the one before.

    Chains that have not settled agree with each other, so a round counts only if it also agrees with that one.
    """
    evaluator, rng = exploration.evaluator, exploration.rng
    ladder = ParticleLadder(evaluator, exploration.modes, rng)
    rule = StoppingRule(cover(ladder, request.support), evaluator.model, request.precision)
    widths = [REPLICATES * (6 if np.array_equal(rung.exponents, POSTERIOR) else 1) for rung in ladder.rungs]
    most = max(MOST_ENTRIES // (4 * sum(widths) * len(widths)), 32)
    gap, cost = max(ladder.moves // 4, 1), 2.25 * sum(widths)  # the most calls for a step, with burn-in and draws
    steps, before = 16 * gap, Estimate(np.nan)
    while True:
        groups = [ladder.chains(rung, width) for rung, width in zip(ladder.rungs, widths, strict=True)]
        for _ in range(steps // 4):  # lets chains that began as copies part
            step(evaluator, groups, rng, tune=True)
        length = int(min(most, steps // gap))
        draws = _bridge([_snapshot(evaluator, groups, steps // length, rng) for _ in range(length)], groups, rule)
        diagnostics = rule.judge(draws)
        diagnostics, before = diagnostics.given(before), diagnostics.log_z
        if diagnostics.met and not draws.fault:
            return draws
        if (affordable := (evaluator.calls_left - SEARCH_CALLS) / cost) < steps:
            return draws if draws.fault else rule.cut_short(draws, diagnostics, f"max_calls = {evaluator.max_calls:,}")
        evaluator.report(
            "bridging", before[0], evaluator.calls + cost * min(steps * diagnostics.excess.max(), affordable)
        )
        steps = int(min(steps * np.clip(1.2 * diagnostics.excess.max(), 1.5, 3), affordable))
        samples = WeightedSamples(draws.points, draws.log_weight, ladder.offset)
        exploration.search_heaviest(samples, POSTERIOR)
        exploration.search_outliers(samples.points)
        ladder.learn(samples)


def _snapshot(evaluator: Evaluator, groups: list[Chains], steps: int, rng: np.random.Generator) -> Points:
    """The chains after some steps, and as many fresh draws from their proposals."""
    for _ in range(steps):
        step(evaluator, groups, rng)
    fresh = [c.proposal.transform(rng.random((len(c.points), c.points.z.shape[1] + 1))) for c in groups]
    return Points.join([*(c.points for c in groups), evaluator.points(np.concatenate(fresh))])


def _bridge(snapshots: list[Points], groups: list[Chains], rule: StoppingRule) -> Draws:
    """MBAR over the chains' ensembles and their proposals, whose normalisations are known."""
    points = Points.join(snapshots)
    # Every group is a multiple of REPLICATES long, so this keeps each chain in one replicate.
    points = points[np.argsort(np.arange(len(points)) % REPLICATES, kind="stable")]
    log_density = np.empty((2 * len(groups), len(points)))
    for k, chains in enumerate(groups):
        log_density[k] = points.log_density(chains.exponents, chains.offset)
        log_density[len(groups) + k] = chains.proposal.log_density(points.z)
    counts = np.tile([len(chains.points) * len(snapshots) for chains in groups], 2)
    known = np.arange(len(counts)) >= len(groups)
    fit = mbar(log_density, counts, known, np.arange(REPLICATES + 1) * len(points) // REPLICATES)
    fault = None if fit.connected else "the chains of neighbouring ensembles do not overlap. Allow more calls."
    notes = {"method": "MCMC with bridge sampling", "rungs": len(groups)}
    return Draws(points, fit.log_weight, fit.replicates, rule.support, fault=fault, diagnostics=notes)
