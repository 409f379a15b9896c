"""The weights of many ensembles at once, their sums over replicates, and the verdict on each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from . import reliability
from .record import MEMBER, Record
from .reliability import TRUNCATED_SHARE, Standard, Tally, Verdict

BLOCK = 2**16  # states × points handled at once: what stays in a processor's cache
GROUP = 64  # states that share one reading of the replicates, which would otherwise be most of the cost
CUT = -200.0  # weights below e^CUT of the largest are exactly 0, which also avoids slow denormal arithmetic
NAT = 1.0  # energies that spread less than this are judged against it
LEVEL = 0.01  # and those that differ by less than this are level
LARGEST_STRETCH = 0.03
EDGE_SHARE = 0.001  # the most that the outermost point may hold, outside the range, if it is also the heaviest
SPIKE_SLACK = 2.0  # one point may hold this many times more of the heat capacity than of Z


@dataclass(frozen=True, eq=False)
class Block:
    """A few states. Arrays have shape (states, points)."""

    rows: Array
    weight: Array  # the largest is 1
    exponent: Array  # −Φ_J/T, less its offset


class Ensembles:
    """The states (T, λ, J) of one record, flattened: T and λ of shape (n,), and J of shape (n, d)."""

    def __init__(self, record: Record, T: Array, lam: Array, J: Array, covolume: bool) -> None:
        self.record, self.T, self.lam, self.J = record, T, lam, J
        self.columns, (self.log_l_offset, log_prior_offset) = record.energies
        self.log_volume = self.columns[2] + record.log_covolume() if covolume else self.columns[2]
        if covolume and not np.isfinite(self.log_volume).any():
            raise ValueError(
                "det F = 0 at every point, so the covolume vanishes. "
                "bt.thermo.degeneracy names the directions that the data do not constrain."
            )
        self.has_zeros = bool(self.columns[3].any())
        # The peak of L alone may lie so far along a flat direction that it would cost the parameters their digits.
        self.best = np.argmax(record.log_l + self.columns[1])
        self.centre = record.theta[self.best]
        self.powers, self.features = np.c_[lam / T, 1 / T], self.columns[:2]  # their product is the exponent
        if (pushed := J.any(0)).any():
            self.powers = np.c_[self.powers, J[:, pushed] / T[:, None]]
            self.features = np.vstack([self.features, (record.theta[:, pushed] - self.centre[pushed]).T])
        self.prior_offset = (log_prior_offset + J @ self.centre) / T
        self.offset = self.prior_offset + lam * self.log_l_offset / T
        checked = (not record.reweighted) | (bool(record.settings.get("mildly")) & (T == 1) & (lam == 1))
        self.in_range = record.support.contains(T, lam) & ~J.any(1) & checked & (not covolume)
        # Heat opens up a prior's tails. A hierarchy has funnels there that no point enters, and fits of k fall short.
        self.heats_prior = (T > 1) & self.columns[1].any()

    def __iter__(self) -> Iterator[Block]:
        return self.blocks(np.arange(len(self.T)))

    def blocks(self, states: Array) -> Iterator[Block]:
        """These states, a few at a time."""
        step = max(1, BLOCK // len(self.log_volume))
        for start in range(0, len(states), step):
            rows = states[start : start + step]
            exponent = self.powers[rows] @ self.features
            log_weight = self._weigh(rows, slice(None), exponent)
            log_weight -= log_weight.max(1, keepdims=True)
            yield Block(rows, _exponentiate(log_weight), exponent)

    def _weigh(self, rows: Array, points: slice | Array, exponent: Array, out: Array | None = None) -> Array:
        """ln of the weights."""
        log_weight = np.add(exponent, self.log_volume[points], out=out)
        if self.has_zeros:
            np.subtract(log_weight, 1e300 * self.columns[3, points], out=log_weight, where=self.lam[rows, None] > 0)
        return log_weight

    def averages(self, terms: Callable[[Block], Iterator[Array]]) -> Array:
        """⟨f⟩ for each per-point f that `terms` yields: shape (states, terms, 1 + replicates)."""
        sums = self.record.replicates.sums
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.concatenate(
                [np.stack([sums(b.weight * f) for f in terms(b)], 1) / sums(b.weight)[:, None] for b in self]
            )

    def judge_averages(
        self,
        states: Array,
        deviations: Callable[[Block], Iterator[Array]],
        error: Array,
        unit: Array,
        inside: Standard,
        bounded: Array | bool = False,
    ) -> Array:
        """The verdict on each f − ⟨f⟩ that `deviations` yields, at these states. Arrays have shape (states, terms)."""
        verdict = np.zeros(error.shape, dtype=int)
        standard = inside.where(self.in_range, reliability.UNEXPLORED_AVERAGE)
        if inside is reliability.EXPLORED_AVERAGE:
            standard = standard.with_finite_variance(self.heats_prior)
        lenient = replace(standard, harmless_share=reliability.BOUNDED_SHARE).where(self.in_range, standard)
        bounded = np.broadcast_to(bounded, error.shape[1:])
        for block in self.blocks(states):
            rows = block.rows
            for i, gap in enumerate(deviations(block)):
                own = (lenient if bounded[i] else standard)[rows]
                verdict[rows, i] = reliability.judge_average(
                    block.weight, gap, self.record.truncated, own, error[rows, i], unit[rows, i]
                )
        return verdict

    def moments(self) -> Moments:
        groups = np.array_split(np.arange(len(self.T)), -(-len(self.T) // max(GROUP, BLOCK // len(self.log_volume))))
        with np.errstate(all="ignore"):
            moments = Moments(*map(np.concatenate, zip(*map(self._moments, groups), strict=True)))
        if self.record.from_prior and self.heats_prior.any():
            moments.verdict[self._prior_stretch() > LARGEST_STRETCH] = Verdict.TRUNCATED
        return moments

    def discordant(self, log_z: Array) -> Array:
        """Whether some run of a merged one holds more or less of each state's Z than its share, beyond its error.

        A run that does not reach a state adds next to nothing there, and the others' weights would look sound.
        """
        found, record = np.zeros(len(self.T), dtype=bool), self.record
        members = record.diagnostics["merged"] if MEMBER in record.columns else []
        chance = np.where(self.in_range, reliability.AGREEMENT, reliability.UNEXPLORED_AGREEMENT)
        for label, member in enumerate(members):
            with np.errstate(all="ignore"):
                part = self._part(np.flatnonzero(record.columns[MEMBER] == label), log_z[:, :1])
                held = record.replicates.source.estimate(part * np.exp(log_z[:, :1] - log_z))
            allowed = reliability.largest_pull(chance / len(members)) * held.error + reliability.SLACK / len(members)
            found |= np.abs(held.value - member["share"]) > allowed
        return found

    def _part(self, points: Array, log_unit: Array) -> Array:
        """What these points add to each state's Z, in that unit: shape (states, 1 + replicates)."""
        total = np.zeros(1)
        for tile in np.array_split(points, 1 + len(points) * GROUP // BLOCK):
            factors, features, sums = self.record.replicates.factors(tile), self.features[:, tile], []
            for rows in np.array_split(np.arange(len(self.T)), 1 + len(self.T) // GROUP):
                log_weight = self._weigh(rows, tile, self.powers[rows] @ features)
                sums.append(_exponentiate(log_weight - log_unit[rows]) @ factors)
            total = total + np.concatenate(sums)
        return total

    def _prior_stretch(self) -> Array:
        """The variance of ln π^(1/T − 1), by which a hot state reweights draws from the prior.

        It rests on the bulk. Checks of single weights pass the very runs that by chance have no point in the tails.
        """
        log_prior = self.columns[1]
        variance = [
            np.vecdot(b.weight, (log_prior - (b.weight @ log_prior / b.weight.sum(1))[:, None]) ** 2) / b.weight.sum(1)
            for b in self
        ]
        return np.maximum(1 - 1 / self.T, 0) ** 2 * np.concatenate(variance)

    def _moments(self, rows: Array) -> tuple[Array, ...]:
        top, centre = self._peaks(rows)
        (total, first, second, log_l), squares, cut, spike = self._sums(rows, top, centre)
        first, log_l = first / total, log_l / total
        variance = second / total - first**2
        mean, whole, shift = centre[:, None] + first, total[:, 0], first[:, 0]

        def weights(index: Array) -> Iterator[Array]:
            return (weight for block in self.blocks(rows[index]) for weight in block.weight)

        outside = reliability.UNEXPLORED.with_finite_variance(self.heats_prior[rows])
        standard = reliability.EXPLORED.where(self.in_range[rows], outside)
        verdict = reliability.judge(Tally(whole, squares, np.ones(len(rows)), cut[0]), weights, standard)
        verdict[top <= -1e299] = Verdict.FEW_POINTS  # L = 0 at every point
        # Weights that grow right up to the last point go on growing beyond it. The runs that by chance stop short
        # have the lightest tails and the worst answers, so no fit would catch them.
        outward = (verdict == Verdict.SOUND) & ~self.in_range[rows]
        outward &= (shift > LEVEL) & (EDGE_SHARE * whole < 1)
        for block in self.blocks(rows[outward]):
            at_edge = block.weight.argmax(1) == block.exponent.argmin(1)
            verdict[np.searchsorted(rows, block.rows[at_edge])] = Verdict.TRUNCATED

        # The spike was measured from the heaviest point and not from the mean. Its bound settles most cases.
        scale = whole * np.maximum(variance[:, 0], NAT)
        spike = (np.sqrt(spike) + np.abs(shift)) ** 2 / scale
        energy = reliability.EXPLORED_ENERGY.where(self.in_range[rows], reliability.UNEXPLORED_AVERAGE)
        doubt = (verdict == Verdict.SOUND) & (spike > energy.harmless_share)
        if doubt.any():
            again = self._terms(rows[doubt], top[doubt], mean[doubt, 0])
            spike[doubt] = np.max([terms[2].max(1) for _, terms in again], 0) / scale[doubt]
        # A heavy tail shows in the heat capacity before it shows in Z.
        verdict[doubt & (spike > SPIKE_SLACK * standard.largest_share)] = Verdict.HEAVY_TAIL
        cut_variance = cut[2] - 2 * shift * cut[1] + shift**2 * cut[0]
        settled = (spike <= energy.harmless_share) & (cut_variance <= TRUNCATED_SHARE * scale)
        return np.log(total) + top[:, None], mean, variance, log_l, whole**2 / squares, verdict, settled

    def _tiles(self, rows: Array) -> list[slice]:
        """Runs of points that are short enough for these states to share one pass over the replicates."""
        step = BLOCK // len(rows)
        return [slice(start, start + step) for start in range(0, len(self.log_volume), step)]

    def _peaks(self, rows: Array) -> tuple[Array, Array]:
        """ln of each state's largest weight, and the exponent at that point."""
        top, where = np.full(len(rows), -np.inf), np.zeros(len(rows), dtype=int)
        powers, each = self.powers[rows], np.arange(len(rows))
        for tile in self._tiles(rows):
            exponent = powers @ self.features[:, tile]
            log_weight = self._weigh(rows, tile, exponent, out=exponent)
            best = log_weight.argmax(1)
            value = log_weight[each, best]
            where, top = np.where(value > top, best + tile.start, where), np.maximum(top, value)
        return top, np.vecdot(powers, self.features[:, where].T)

    def _terms(self, rows: Array, top: Array, centre: Array) -> Iterator[tuple[slice, Array]]:
        """For each tile w, w gap, w gap² and w ln L, where gap = exponent − centre. The array is used again."""
        powers, space = self.powers[rows], np.empty(4 * min(BLOCK, len(rows) * len(self.log_volume)))
        for tile in self._tiles(rows):
            features = self.features[:, tile]
            terms = space[: 4 * len(rows) * features.shape[1]].reshape(4, len(rows), -1)
            gap = np.matmul(powers, features, out=terms[2])
            gap -= centre[:, None]
            weight = self._weigh(rows, tile, gap, out=terms[0])
            _exponentiate(np.subtract(weight, (top - centre)[:, None], out=weight))
            gap *= np.multiply(weight, gap, out=terms[1])
            np.multiply(weight, features[0], out=terms[3])
            yield tile, terms

    def _sums(self, rows: Array, top: Array, centre: Array) -> tuple[Array, Array, Array, Array]:
        """The terms' sums with replicates, Σ w², the first three over the truncated points, and the largest w gap²."""
        record, sums = self.record, np.zeros((1, 1, 1))
        squares, spike = np.zeros((2, len(rows)))
        truncated = np.zeros((3, len(rows)))
        for tile, terms in self._terms(rows, top, centre):
            sums = sums + record.replicates.partial_sums(terms, tile)
            squares += np.vecdot(terms[0], terms[0])
            spike = np.maximum(spike, terms[2].max(1))
            if record.truncated is not None and record.truncated[tile].any():
                truncated += terms[:3, :, record.truncated[tile]].sum(-1)
        return sums, squares, truncated, spike


def _exponentiate(log_weight: Array) -> Array:
    np.exp(np.clip(log_weight, CUT, 0, out=log_weight), out=log_weight)
    log_weight -= np.exp(CUT)
    return log_weight


@dataclass(frozen=True, eq=False)
class Moments:
    """Per state, without the offsets. The first four have shape (states, 1 + replicates)."""

    log_z: Array
    mean: Array  # of −Φ_J/T
    variance: Array
    log_l: Array
    ess: Array
    verdict: Array  # on the weights
    settled: Array  # whether cheap bounds show that the energy's mean and variance are sound too
