"""Temper and fit: a ladder of ensembles, each with a proposal that was trained on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ...arrays import Array, log_sum_exp, resample
from ...evaluation import POSTERIOR, REFERENCE, Points, powers
from ...inference.amis import Batch, pool
from ...inference.gaps import find_gaps
from ...inference.kernels import Chains
from ...inference.kernels.crank_nicolson import CrankNicolson
from ...inference.ladder import next_step
from ...inference.proposals import Proposal, Training
from ...inference.proposals.mixture import Mixture
from ...inference.samples import WeightedSamples
from ...inference.tuning import TUNING
from ...run.estimate import REPLICATES
from ...run.reliability import TRUNCATED_SHARE
from .search import Search

WINDOW = 8  # the batches that a rung remembers
TYPICAL = 128  # points that show how alike two ensembles are
SAME = 0.7  # the spread of log weights within which a rung serves another ensemble: half their spacing
SNAPSHOTS = 4  # of chains, which a proposal is fitted to
OUTLIERS = 500  # points for each that the bulk leaves out
PROGRESS = 1.1  # the growth of the effective sample size in a round that is not wasted
USELESS = 0.02  # the efficiency below which a proposal cannot be trusted to show its own faults


@dataclass(eq=False)
class Rung:
    exponents: Array
    proposal: Proposal
    samples: WeightedSamples
    batches: list[Batch] = field(default_factory=list)
    efficiency: float = 1.0  # the effective share of the last calls made for it
    inside: float = 1.0  # the share of its draws that cost a call
    chains: Chains | None = None  # where no proposal covers the ensemble
    moves: int = 1  # that the chains need to forget
    calls: int = 0
    mends: int = 0

    def add(self, *batches: Batch) -> None:
        self.batches = [*self.batches, *batches][-WINDOW:]
        self.samples = pool(self.batches)


@dataclass(eq=False)
class Stop:
    """An ensemble on a route, and the rung that serves it."""

    exponents: Array
    rung: Rung


class Exploration:
    def __init__(self, search: Search, precision: float) -> None:
        self.search, self.precision = search, max(precision, TUNING.usual_precision)
        self.space, self.rng, self.evaluator = search.space, search.rng, search.evaluator
        self.dim = self.space.dim
        self.rungs: list[Rung] = []

    def bottom(self, survey: Batch) -> Rung:
        """The prior, or the reference that stands in for an improper one."""
        rung = Rung(powers(1, 0) if self.space.prior.proper else REFERENCE, survey.proposal, pool([survey]), [survey])
        rung.inside = len(survey.points) / survey.count
        self.rungs.append(rung)
        return rung

    def reach_posterior(self, survey: Batch) -> list[Stop]:
        """The way to the posterior: from the prior, or straight from a lone mode if there are many parameters."""
        bottom, modes = self.bottom(survey), self.search.modes
        if self.dim > TUNING.most_cooled and len(modes) == 1:
            rung = Rung(POSTERIOR, modes.posterior.mixture(self.space.coordinates, np.arange(1)), bottom.samples)
            self._draw(rung, 2 * TUNING.least_ess(self.dim))
            # A normal fits if its log weights spread less than ln L does.
            spread = np.subtract(*np.quantile(rung.samples.log_weights(POSTERIOR).clip(-1e300), [0.975, 0.5])) / 2
            if spread < np.sqrt(self.dim / 2) / 2:
                return [self._settled(rung)]
        first = Stop(bottom.exponents, bottom)
        return [first, *self.walk(first, POSTERIOR, persist=True)]

    def begin_at(self, samples: WeightedSamples) -> list[Stop]:
        """Make the posterior's rung from someone else's draws of it, which serve only as a hint."""
        rung = Rung(POSTERIOR, Mixture.standard(self.space.coordinates), samples, efficiency=0.0)
        for _ in range(TUNING.patience):
            self.refit(rung)
        self._draw(rung, 2 * TUNING.least_ess(self.dim))
        return [self._settled(rung)] if rung.samples.ess(POSTERIOR) else []

    def walk(self, stop: Stop, end: Array, persist: bool = False) -> Iterator[Stop]:
        """The stops after one, up to the ensemble `end`. Unless told to persist, it stops short of an infinite Z."""
        while not np.array_equal(stop.exponents, end):
            exponents = self._towards(stop, end)
            ahead = self._serving(stop, exponents) or self.build(stop.rung, exponents)
            if not (persist or self.finite(ahead)):
                nearer = (Stop(stop.exponents + t * (exponents - stop.exponents), ahead.rung) for t in (0.6, 0.3))
                yield from list(filter(self.finite, nearer))[:1]
                return
            yield ahead
            stop = ahead

    def _towards(self, stop: Stop, end: Array) -> Array:
        start, samples = stop.exponents, stop.rung.samples
        # Just off the start, where L = 0 already excludes points even if the start is the prior.
        here, there = samples.log_weights(start + 1e-100 * (end - start)), samples.log_weights(end)
        keep = np.isfinite(here)
        step = next_step(here[keep], np.maximum(there[keep] - here[keep], -1e200), TUNING.overlap)
        return end if step == 1 else start + step * (end - start)

    def _typical(self, samples: WeightedSamples, exponents: Array) -> Points:
        return samples.points[resample(samples.weights(exponents), TYPICAL, self.rng)]

    def _serving(self, stop: Stop, exponents: Array) -> Stop | None:
        """The stop at an ensemble, if a rung serves it already. The posterior always has its own."""
        others = np.array([rung.exponents for rung in self.rungs])
        same = (others == exponents).all(1)
        if same.any():
            return Stop(exponents, self.rungs[same.argmax()])
        if np.array_equal(exponents, POSTERIOR):
            return None
        samples = stop.rung.samples
        # Each must be typical of the other, or a narrow phase would seem to serve a wide one.
        gap = (others - exponents) @ _centred(self._typical(samples, exponents).features)
        rung = self.rungs[gap.std(1).argmin()]
        if gap.std(1).min() > SAME:
            return None
        own = (rung.exponents - exponents) @ _centred(self._typical(rung.samples, rung.exponents).features)
        alike = own.std() < SAME and (rung.exponents[2] > 0) == (exponents[2] > 0)
        return Stop(exponents, rung) if alike else None

    def finite(self, stop: Stop) -> bool:
        """Whether the ensemble keeps clear of the limits of the prior's map."""
        samples = stop.rung.samples
        truncated = self.space.prior.truncated(samples.points.z)
        return not truncated.any() or bool(samples.weights(stop.exponents) @ truncated < TRUNCATED_SHARE / 10)

    def build(self, neighbour: Rung, exponents: Array, *batches: Batch) -> Stop:
        self.evaluator.report("exploring")
        rung = Rung(exponents, neighbour.proposal, neighbour.samples, neighbour.batches[-2:], neighbour.efficiency)
        rung.inside, rung.chains = max(neighbour.inside, USELESS), neighbour.chains
        if batches and rung.chains is None:
            rung.add(*batches)
        return self._settled(rung)

    def _settled(self, rung: Rung) -> Stop:
        self.settle(rung)
        self.rungs.append(rung)
        return Stop(rung.exponents, rung)

    def settle(self, rung: Rung, thorough: bool = False) -> None:
        """Fit and draw in turn, until the proposal rests on enough points. If it never does, chains take over."""
        before, best, stalls = self.evaluator.calls, 0.0, 0
        for rounds in count(1):
            if rung.chains is not None:
                self._move(rung, thorough)
                break
            missed = self.refit(rung, thorough)
            wanted = self._wanted(rung, thorough)
            missing = (wanted - self._bulk(rung.samples, rung.exponents)) / max(rung.efficiency, USELESS)
            most = max(1.5 * wanted, (self.evaluator.calls - before) / 4)
            self._draw(rung, np.clip(missing, wanted / 2, most))
            ess = self._bulk(rung.samples, rung.exponents)
            covered = missed < self.precision / 3 or rounds > TUNING.patience
            if ess > wanted / 2 and rung.efficiency > USELESS and covered:
                break
            if stalls and ess < TUNING.least_ess(self.dim):  # a few points hold the weight, perhaps on an unknown mode
                self._climb_heaviest(rung)
            best, stalls = max(best, ess), stalls + (ess < PROGRESS * best)
            if stalls >= TUNING.patience:
                self.start_chains(rung)
        rung.calls += self.evaluator.calls - before

    def _wanted(self, rung: Rung, thorough: bool) -> float:
        """The effective points that a proposal should rest on. More are worth it where final draws would be many."""
        hardness = (1 - rung.efficiency / TUNING.easy_efficiency) * TUNING.effort(self.precision) ** 2
        wanted = max(2 * TUNING.least_ess(self.dim) + rung.proposal.cost, TUNING.hard_ess * hardness)
        if not thorough:
            return wanted
        tolerance = self.precision * (1 if np.array_equal(rung.exponents, POSTERIOR) else TUNING.leeway)
        return max(wanted, TUNING.training_share * (1 - rung.efficiency) / tolerance**2) * (1 + rung.mends)

    @staticmethod
    def _bulk(samples: WeightedSamples, exponents: Array) -> float:
        """The effective sample size without the very heaviest weights, which would make it jump about."""
        return samples.ess(exponents, spare=len(samples.points) // OUTLIERS + 1)

    def _draw(self, rung: Rung, calls: float) -> None:
        size = int(np.ceil(calls / rung.inside / REPLICATES)) * REPLICATES
        batch = Batch.draw(self.space, rung.proposal, self.search.sobol.fresh(size, self.rng))
        rung.inside = max(len(batch.points) / size, USELESS)
        own = WeightedSamples(batch.points, -batch.log_prob(rung.proposal))
        rung.efficiency = self._bulk(own, rung.exponents) / max(len(batch.points), 1)
        rung.add(batch)

    def _climb_heaviest(self, rung: Rung) -> None:
        samples = rung.samples
        if self.dim <= TUNING.most_cooled:
            self.search.climb(samples.points[np.argsort(-samples.log_weights(rung.exponents))[:2]])

    def refit(self, rung: Rung, thorough: bool = False) -> float:
        """Take the modes' Laplace approximation if that is good. Otherwise fit, and add the modes that are left out.

        Returns the share of the ensemble that the old proposal was seen to miss, which only `thorough` looks for.
        """
        samples, exponents, coordinates = rung.samples, rung.exponents, self.space.coordinates
        log_target = samples.log_density(exponents)
        log_z = float(log_sum_exp(log_target + samples.log_volume))
        if log_z == -np.inf:
            return 0.0
        laplace = self.search.modes.laplace(exponents, samples.offset)
        log_total = np.logaddexp(log_z, log_sum_exp(laplace.log_mass))
        heavy = np.argsort(-laplace.log_mass)[: TUNING.most_components // 2]
        heavy = heavy[laplace.log_mass[heavy] > log_total + np.log(TUNING.least_mode_share)]
        normals = laplace.mixture(coordinates, heavy) if len(heavy) else None
        if normals is not None and self._fits(normals, rung):
            rung.proposal = normals
            return 0.0
        data = Training.of(samples.points.z, log_target, samples.log_volume, coordinates, self.rng, rung.proposal.cost)
        missed = 0.0
        hard = rung.efficiency < TUNING.easy_efficiency and self.dim <= TUNING.most_parents
        if thorough and hard and rung.chains is None and isinstance(rung.proposal, Mixture):
            gaps, missed = find_gaps(self.space, samples, exponents, rung.proposal, self.rng)
            if len(gaps):
                share = min(TUNING.gap_share, len(gaps) / float(data.ess))
                data = data.plus(gaps.z, gaps.log_density(exponents, samples.offset), share)
        rung.proposal = rung.proposal.fit(data, self.rng, thorough or rung.efficiency < TUNING.least_efficiency)
        lost = heavy[self._left_out(rung, heavy, log_z)]
        if len(lost) and isinstance(rung.proposal, Mixture):
            mass = np.exp(log_sum_exp(laplace.log_mass[lost]) - log_total)
            mass = np.clip(mass, TUNING.most_seeded / 10, TUNING.most_seeded)
            rung.proposal = rung.proposal.plus(laplace.mixture(coordinates, lost), mass)
        return missed

    def _fits(self, proposal: Proposal, rung: Rung) -> bool:
        """Whether a proposal is as good as a fit to the rung's points is likely to be."""
        samples, ess = rung.samples, rung.samples.ess(rung.exponents)
        if ess < TUNING.least_ess(1):
            return False
        typical = self._typical(samples, rung.exponents)
        gap = typical.log_density(rung.exponents, samples.offset) - proposal.log_prob(typical.z)
        return bool(gap.var() / 2 < TUNING.good_misfit + min(self.dim**2 / 4 / ess, TUNING.good_misfit))

    def _left_out(self, rung: Rung, modes: Array, log_z: float) -> Array:
        """Whether a draw at each of these peaks would weigh as much as ten usual ones."""
        peaks = self.search.modes.peaks[modes]
        if not len(peaks):
            return np.zeros(0, dtype=bool)
        log_weight = peaks.log_density(rung.exponents, rung.samples.offset) - rung.proposal.log_prob(peaks.z) - log_z
        return log_weight > np.log(10)

    def lacks_modes(self, first: int) -> bool:
        """Whether a mode from this index on matters at a rung, and is left out. A narrow one matters most when cold."""
        for rung in self.rungs:
            if rung.exponents[2] >= 1 and first < len(self.search.modes):
                log_z = float(log_sum_exp(rung.samples.log_weights(rung.exponents)))
                log_mass = self.search.modes.laplace(rung.exponents, rung.samples.offset).log_mass[first:]
                heavy = first + np.flatnonzero(log_mass > log_z + np.log(TUNING.least_mode_share))
                if self._left_out(rung, heavy, log_z).any():
                    return True
        return False

    def mend(self, stop: Stop, batches: list[Batch]) -> None:
        """Work again on an ensemble for which the final draws did badly, and learn from those."""
        self.evaluator.report("refitting")
        if not np.array_equal(stop.exponents, stop.rung.exponents):
            stop.rung = self.build(stop.rung, stop.exponents, *batches).rung
            return
        rung = stop.rung
        rung.mends += 1
        rung.calls += sum(len(batch.points) for batch in batches)
        if rung.chains is None:
            rung.add(*batches)
            self._climb_heaviest(rung)
            if rung.mends > TUNING.most_mends:
                self.start_chains(rung)
        self.settle(rung, thorough=True)
        self.refit(rung, thorough=True)

    def start_chains(self, rung: Rung) -> None:
        rung.chains = self.chains(rung, np.ones(REPLICATES))

    def chains(self, rung: Rung, beta: Array) -> Chains:
        """Chains on the way from a rung's proposal to its ensemble, which begin at draws of the latter."""
        samples = rung.samples
        points = samples.points[resample(samples.weights(rung.exponents), len(beta), self.rng)]
        stride = 0.5 if rung.chains is None else rung.chains.stride
        return CrankNicolson(self.space, points, rung.exponents, rung.proposal, beta, stride)

    def _move(self, rung: Rung, thorough: bool) -> None:
        """Sequential Monte Carlo: fit, resample, and move the points until they have forgotten where they began."""
        for _ in range(1 + thorough):
            self.refit(rung, thorough)
            size = max(self._wanted(rung, thorough) / 2, 2 * TUNING.least_ess(self.dim))
            rung.chains = chains = self.chains(rung, np.ones(int(size)))
            marks, history = _marks(chains), [chains.points]
            while len(history) <= TUNING.most_moves:
                chains.step(self.rng, tune=True)
                history.append(chains.points)
                if len(history) > SNAPSHOTS and _memory(marks, _marks(chains)) < TUNING.memory:
                    break
            rung.moves = len(history)
            snapshots = history[:: -max(len(history) // (SNAPSHOTS + 1), 1)][:SNAPSHOTS]
            rung.samples = WeightedSamples.of_weights(Points.join(snapshots), rung.exponents)


def _centred(features: Array) -> Array:
    return features - features[:, :1]


def _marks(chains: Chains) -> Array:
    """What a chain should forget: its place, its energy and its weight, as ranks."""
    values = np.c_[chains.points.z, chains.points.log_l, chains.log_ratio]
    ranks = values.argsort(0).argsort(0) / len(values) - 0.5
    return ranks / ranks[:, 0].std() * (np.ptp(np.maximum(values, -1e300), axis=0) > 0)


def _memory(then: Array, now: Array) -> float:
    correlation = (then * now).mean(0)
    return max(correlation[:-2].mean(), *correlation[-2:])
