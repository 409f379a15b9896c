"""Train mixtures of maps by adaptive importance sampling, and by sequential Monte Carlo where that stalls."""

from __future__ import annotations

from itertools import count

import numpy as np

from ...arrays import Array, log_sum_exp
from ...evaluation import POSTERIOR, Points
from ...inference.amis import Batch
from ...inference.gaps import find_gaps
from ...inference.kernels import Chains
from ...inference.kernels.crank_nicolson import CrankNicolson
from ...inference.laplace import Modes
from ...inference.proposals import Proposal, Training
from ...inference.proposals.mixture import Mixture
from ...inference.samples import TYPICAL, WeightedSamples
from ...inference.tuning import TUNING
from ...run.estimate import REPLICATES
from .rung import Rung, inside
from .search import Search

SNAPSHOTS = 4  # of chains, which a proposal is fitted to
OUTLIERS = 500  # points for each that the bulk leaves out
PROGRESS = 1.1  # the growth of the effective sample size in a round that is not wasted
FIT_WORK = {False: 8, True: 80}  # of a plain and of a growing fit, in scorings of its points under one component
USELESS = 0.02  # the efficiency below which a proposal cannot be trusted to show its own faults


class MapTrainer:
    least_chains = 256

    def __init__(self, search: Search, precision: float) -> None:
        self.search, self.precision = search, max(precision, TUNING.usual_precision)
        self.space, self.rng, self.evaluator, self.dim = search.space, search.rng, search.evaluator, search.space.dim
        self.work = 0.0
        self._ridges: Modes | None = None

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
            # Many small rounds adapt on fewer calls, but a fit's time grows with the dimension.
            most = max(wanted * max(1.5, self.dim / 8), (self.evaluator.calls - before) / 4)
            self.draw(rung, np.clip(missing, wanted / 2, most))
            ess = self._bulk(rung.samples, rung.exponents)
            covered = missed < self.precision / 3 or rounds > TUNING.patience
            if ess > self._wanted(rung, thorough) / 2 and rung.efficiency > USELESS and covered:
                break
            if stalls and ess < TUNING.least_ess(self.dim):  # a few points hold the weight, perhaps on an unknown mode
                self._climb_heaviest(rung)
            best, stalls = max(best, ess), stalls + (ess < PROGRESS * best)
            if stalls >= TUNING.patience:
                rung.chains = self.chains(rung, np.ones(1))
        rung.calls += self.evaluator.calls - before

    def _hard(self, rung: Rung) -> bool:
        return rung.efficiency < TUNING.easy_efficiency and self.dim <= TUNING.most_parents

    def _patch(self, rung: Rung, log_z: float) -> None:
        """Add normals along the ridges that a proposal misses, if it is intricate or has failed at the posterior."""
        proposal, samples, exponents = rung.proposal, rung.samples, rung.exponents
        mended = rung.mends > 0 and np.array_equal(exponents, POSTERIOR) and self.dim <= TUNING.most_parents
        if not (isinstance(proposal, Mixture) and (mended or (self._hard(rung) and rung.efficiency > 0))):
            return
        if self._ridges is None:
            intricate = np.count_nonzero(proposal.maps.cost) >= TUNING.intricate
            intricate &= rung.efficiency < TUNING.least_efficiency
            off_stem = not np.isclose(exponents[0] + exponents[1], 1) or exponents[2] > 1
            # Many separate modes explain a failure without any ridge, and the range alone is not worth the calls.
            if not (intricate or (mended and len(self.search.modes) < TUNING.intricate)) or off_stem:
                return
            self._ridges = self.search.ridges(TUNING.ridge_points)
        peaks, laplace = self._ridges.peaks, self._ridges.laplace(exponents, samples.offset)
        height = peaks.log_density(exponents, samples.offset) - log_z
        outlying = self._outlying(peaks.z, samples, exponents) if mended else 0
        lost = height + outlying - proposal.log_prob(peaks.z) > np.log(TUNING.gap_weights[0])
        lost &= height + laplace.log_mass - laplace.log_peak > 2 * np.log(TUNING.least_mode_share)
        if lost.any():
            patches = Mixture.normal(self.space.coordinates, peaks.z[lost], TUNING.patch_width * laplace.root[lost])
            rung.proposal = proposal.plus(patches, min(TUNING.patch_mass * lost.sum(), TUNING.most_seeded))

    def _wanted(self, rung: Rung, thorough: bool) -> float:
        """The effective points that a proposal should rest on. More are worth it where final draws would be many."""
        hardness = (1 - rung.efficiency / TUNING.easy_efficiency) * TUNING.effort(self.precision)
        wanted = max(2 * TUNING.least_ess(self.dim) + rung.proposal.cost, TUNING.hard_ess * hardness)
        if not thorough:
            return wanted
        tolerance = TUNING.tolerance(self.precision, rung.exponents)
        return max(wanted, TUNING.training_share * (1 - rung.efficiency) / tolerance**2) * (1 + rung.mends)

    @staticmethod
    def _bulk(samples: WeightedSamples, exponents: Array) -> float:
        """The effective sample size without the very heaviest weights, which would make it jump about."""
        return samples.ess(exponents, spare=len(samples.points) // OUTLIERS + 1)

    def draw(self, rung: Rung, calls: float) -> None:
        size = int(np.ceil(calls / inside(self.space, rung.proposal) / REPLICATES)) * REPLICATES
        batch = Batch.draw(self.space, rung.proposal, self.search.sobol.fresh(size, self.rng))
        own = WeightedSamples(batch.points, -batch.log_prob(rung.proposal))
        rung.efficiency = self._bulk(own, rung.exponents) / max(len(batch.points), 1)
        rung.add(batch)
        self.work += 2 * batch.points.z.size * sum(len(source.proposal) for source in rung.batches)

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
        data, missed = self._training(rung, log_target, thorough)
        grow = thorough or rung.efficiency < TUNING.least_efficiency
        self.work += data.z.size * (len(rung.proposal) + FIT_WORK[grow])
        rung.proposal = rung.proposal.fit(data, self.rng, grow)
        lost = heavy[self.left_out(rung, heavy, log_z, TUNING.gap_weights[0])]
        if len(lost) and isinstance(rung.proposal, Mixture):
            mass = np.exp(log_sum_exp(laplace.log_mass[lost]) - log_total)
            mass = np.clip(mass, TUNING.most_seeded / 10, TUNING.most_seeded)
            rung.proposal = rung.proposal.plus(laplace.mixture(coordinates, lost), mass)
        self._patch(rung, log_z)
        return missed

    def _training(self, rung: Rung, log_target: Array, thorough: bool) -> tuple[Training, float]:
        """The points to fit to, and the share of the ensemble that the proposal was seen to miss."""
        samples, exponents, proposal = rung.samples, rung.exponents, rung.proposal
        few = self.dim <= TUNING.most_parents
        if thorough and few:
            log_target = log_target + self._outlying(samples.points.z, samples, exponents)
        coordinates = self.space.coordinates
        data = Training.of(samples.points.z, log_target, samples.log_volume, coordinates, self.rng, proposal.cost)
        doubtful = self._hard(rung) or rung.mends or rung.chains is not None
        if not (thorough and (doubtful or few) and isinstance(proposal, Mixture)):
            return data, 0.0
        # A proposal that looks good can lack a thin arm too, but gets fewer scouts.
        effort = TUNING.effort(self.precision) * (1 if doubtful else min(self.dim / 8, 1) / 2)
        effort *= self.precision / TUNING.tolerance(self.precision, exponents)
        gaps, missed = find_gaps(self.space, samples, exponents, proposal, effort)
        if len(gaps):
            share = min(TUNING.gap_share, len(gaps) / float(data.ess))
            data = data.plus(gaps.z, gaps.log_density(exponents, samples.offset), share)
        return data, missed

    def _outlying(self, z: Array, samples: WeightedSamples, exponents: Array) -> Array:
        """ln of a factor on the target, so that far arms get as many draws as their part in a variance asks for."""
        wrap, weight = self.space.coordinates.wrap, samples.weights(exponents)
        heaviest = samples.points.z[weight.argmax()]
        mean = heaviest + weight @ wrap(samples.points.z - heaviest)
        variance = weight @ np.square(wrap(samples.points.z - mean)) + np.finfo(float).eps ** 2
        farthest = (np.square(wrap(z - mean)) / variance).max(1) / TUNING.outlying**2
        return np.log(np.clip(farthest, 1, TUNING.gap_weights[0]))

    def _fits(self, proposal: Proposal, rung: Rung) -> bool:
        """Whether a proposal is as good as a fit to the rung's points is likely to be."""
        samples, ess = rung.samples, rung.samples.ess(rung.exponents)
        if ess < TUNING.least_ess(1):
            return False
        typical = samples.draws(rung.exponents, TYPICAL, self.rng)
        gap = typical.log_density(rung.exponents, samples.offset) - proposal.log_prob(typical.z)
        # Its share of draws in order can be low even so.
        if self.space.symmetry is not None and inside(self.space, proposal) < 1 / 2:
            return False
        return bool(gap.var() / 2 < TUNING.good_misfit + min(self.dim**2 / 4 / ess, TUNING.good_misfit))

    def left_out(self, rung: Rung, modes: Array, log_z: float, weight: float) -> Array:
        """Whether a draw at each of these peaks would weigh as much as so many usual ones."""
        peaks = self.search.modes.peaks[modes]
        if not len(peaks):
            return np.zeros(0, dtype=bool)
        log_weight = peaks.log_density(rung.exponents, rung.samples.offset) - rung.proposal.log_prob(peaks.z) - log_z
        return log_weight > np.log(weight)

    def mend(self, rung: Rung, batches: list[Batch]) -> None:
        if rung.chains is None:
            rung.add(*batches)
            self._climb_heaviest(rung)
            if rung.mends > TUNING.most_mends:
                rung.chains = self.chains(rung, np.ones(1))
        self.settle(rung, thorough=True)
        self.refit(rung, thorough=True)

    def chains(self, rung: Rung, beta: Array) -> Chains:
        points = rung.samples.draws(rung.exponents, len(beta), self.rng)
        proposal = rung.proposal if isinstance(rung.proposal, Mixture) else Mixture.standard(self.space.coordinates)
        stride = 0.5 if rung.chains is None else rung.chains.stride
        return CrankNicolson(self.space, points, rung.exponents, proposal, beta, stride)

    def _move(self, rung: Rung, thorough: bool) -> None:
        """Fit, resample, and move the points until they have forgotten where they began and have stopped drifting."""
        for _ in range(TUNING.patience if thorough else 1):
            missed = self.refit(rung, thorough)
            size = max(self._wanted(rung, thorough) / SNAPSHOTS, TUNING.particles + 2 * TUNING.least_ess(self.dim))
            rung.chains = chains = self.chains(rung, np.ones(int(size)))
            marks, history, ratios = _marks(chains), [chains.points], [chains.log_ratio]
            while len(history) <= TUNING.most_moves:
                chains.step(self.rng, tune=True)
                history.append(chains.points)
                ratios.append(chains.log_ratio)
                change = ratios[-1] - ratios[len(ratios) // 2]
                settled = abs(change.mean()) < 2 * change.std() / np.sqrt(len(change))
                if len(history) > 2 * SNAPSHOTS and settled and _memory(marks, _marks(chains)) < TUNING.memory:
                    break
            rung.moves = len(history)
            snapshots = history[:: -(len(history) // (2 * SNAPSHOTS))][:SNAPSHOTS]
            rung.samples = chains.samples(Points.join(snapshots))
            if missed < self.precision / 3:
                break


def _marks(chains: Chains) -> Array:
    """As ranks of unit variance."""
    values = chains.marks
    ranks = values.argsort(0).argsort(0) / len(values) - 0.5
    return ranks / ranks[:, 0].std() * (np.ptp(np.maximum(values, -1e30), axis=0) > 0)


def _memory(then: Array, now: Array) -> float:
    correlation = (then * now).mean(0)
    return max(correlation[2:].mean(), *correlation[:2])
