"""The weights of many ensembles at once, their sums over replicates, and the verdict on each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .record import Record

BLOCK = 2**16  # states × points handled at once: what stays in a processor's cache
GROUP = 64  # states that share one reading of the replicates, which would otherwise be most of the cost
CUT = -200.0  # weights below e^CUT of the largest are exactly 0, which also avoids slow denormal arithmetic
TRUNCATED_SHARE = 0.005
LARGEST_STRETCH = 0.03
# Inside its range an engine has looked for trouble. Outside it the weights are the only evidence, so more is asked.
LEAST_SIZE = {True: 30.0, False: 100.0}
LARGEST_SHARE = {True: 0.1, False: 0.025}


@dataclass(frozen=True, eq=False)
class Block:
    """A few states. Arrays have shape (states, points)."""

    rows: slice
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
        self.centre = record.theta[np.argmax(record.log_l)]
        self.powers, self.features = np.c_[lam / T, 1 / T], self.columns[:2]  # their product is the exponent
        if (pushed := J.any(0)).any():
            self.powers = np.c_[self.powers, J[:, pushed] / T[:, None]]
            self.features = np.vstack([self.features, (record.theta[:, pushed] - self.centre[pushed]).T])
        self.prior_offset = (log_prior_offset + J @ self.centre) / T
        self.offset = self.prior_offset + lam * self.log_l_offset / T
        self.in_range = record.support.contains(T, lam) & ~J.any(1) & (not covolume)

    def __iter__(self) -> Iterator[Block]:
        step = max(1, BLOCK // len(self.log_volume))
        for start in range(0, len(self.T), step):
            rows = slice(start, start + step)
            exponent = self.powers[rows] @ self.features
            log_weight = self._weigh(rows, slice(None), exponent)
            log_weight -= log_weight.max(1, keepdims=True)
            yield Block(rows, _exponentiate(log_weight), exponent)

    def _weigh(self, rows: Array | slice, points: slice, exponent: Array, out: Array | None = None) -> Array:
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

    def moments(self) -> Moments:
        groups = np.array_split(np.arange(len(self.T)), -(-len(self.T) // max(GROUP, BLOCK // len(self.log_volume))))
        with np.errstate(all="ignore"):
            moments = Moments(*map(np.concatenate, zip(*map(self._moments, groups), strict=True)))
        if self.record.from_prior and self.columns[1].any() and (self.T > 1).any():
            moments.good[self._prior_stretch() > LARGEST_STRETCH] = False
        return moments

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
        (total, first, second, log_l), squares, truncated, spike = self._sums(rows, top, centre)
        first, log_l = first / total, log_l / total
        variance = second / total - first**2
        mean, whole = centre[:, None] + first, total[:, 0]
        size, in_range = whole**2 / squares, self.in_range[rows]
        good = (size >= np.where(in_range, LEAST_SIZE[True], LEAST_SIZE[False])) & (top > -1e299)
        # Heavy tails show as one point with a large share of Z or of the heat capacity.
        allowed = whole * np.where(in_range, LARGEST_SHARE[True], LARGEST_SHARE[False])
        good &= (allowed >= 1) & (truncated <= TRUNCATED_SHARE * whole)
        allowed *= 2 * np.maximum(variance[:, 0], 1)
        # The spike was measured from the heaviest point and not from the mean. Its bound settles most cases.
        if (doubt := good & ((np.sqrt(spike) + np.abs(first[:, 0])) ** 2 > allowed)).any():
            again = self._terms(rows[doubt], top[doubt], mean[doubt, 0])
            good[doubt] = np.max([terms[2].max(1) for _, terms in again], 0) <= allowed[doubt]
        return np.log(total) + top[:, None], mean, variance, log_l, size, good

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
        """The terms' sums with their replicates, Σ w², Σ w of the truncated points, and the largest w gap²."""
        record, sums = self.record, np.zeros((1, 1, 1))
        squares, truncated, spike = np.zeros((3, len(rows)))
        for tile, terms in self._terms(rows, top, centre):
            sums = sums + record.replicates.partial_sums(terms, tile)
            squares += np.vecdot(terms[0], terms[0])
            spike = np.maximum(spike, terms[2].max(1))
            if record.truncated is not None and record.truncated[tile].any():
                truncated += terms[0] @ record.truncated[tile]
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
    good: Array
