"""The weights of many ensembles at once, their sums over replicates, and the verdict on each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .record import Record

BLOCK = 2**16  # states × points handled at once: what stays in a processor's cache
CUT = -200.0  # weights below e^CUT of the largest are exactly 0, which also avoids slow denormal arithmetic
RIM_SHARE = 0.005
# Inside its range an engine has looked for trouble. Outside it the weights are the only witness, so more is asked.
LEAST_SIZE = {True: 30.0, False: 100.0}
LARGEST_SHARE = {True: 0.1, False: 0.025}


@dataclass(frozen=True, eq=False)
class Block:
    """A few states. Arrays have shape (states, points)."""

    rows: slice
    weight: Array  # the largest is 1
    log_scale: Array  # (states,), what was divided out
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
        self.centred = (record.theta - self.centre).T if J.any() else None
        self.prior_offset = (log_prior_offset + J @ self.centre) / T
        self.offset = self.prior_offset + lam * self.log_l_offset / T
        self.in_range = record.support.contains(T, lam) & ~J.any(1) & (not covolume)

    def __iter__(self) -> Iterator[Block]:
        step = max(1, BLOCK // len(self.log_volume))
        for start in range(0, len(self.T), step):
            rows = slice(start, start + step)
            T, lam = self.T[rows, None], self.lam[rows, None]
            exponent = np.hstack([lam / T, 1 / T]) @ self.columns[:2]
            if self.centred is not None:
                exponent += self.J[rows] / T @ self.centred
            weight = exponent + self.log_volume
            if self.has_zeros:
                weight -= np.where(lam > 0, 1e300, 0) * self.columns[3]
            top = weight.max(1, keepdims=True)
            weight -= top
            np.exp(np.maximum(weight, CUT, out=weight), out=weight)
            weight -= np.exp(CUT)
            yield Block(rows, weight, top[:, 0], exponent)

    def averages(self, terms: Callable[[Block], Iterator[Array]]) -> Array:
        """⟨f⟩ for each per-point f that `terms` yields: shape (states, terms, 1 + replicates)."""
        sums = self.record.replicates.sums
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.concatenate(
                [np.stack([sums(b.weight * f) for f in terms(b)], 1) / sums(b.weight)[:, None] for b in self]
            )

    def moments(self) -> Moments:
        with np.errstate(invalid="ignore", divide="ignore"):
            return Moments(*map(np.concatenate, zip(*map(self._moments, self), strict=True)))

    def _moments(self, block: Block) -> tuple[Array, ...]:
        record, weight, gap = self.record, block.weight, block.exponent
        sums = record.replicates.sums
        total = sums(weight)
        centre = np.vecdot(weight, gap)[:, None] / total[:, :1]
        gap -= centre
        work = weight * gap
        first = sums(work) / total
        work *= gap
        second = sums(work) / total
        # Heavy tails show as one point with a large share of Z or of the heat capacity.
        share = np.maximum(1, work.max(1) / np.maximum(second[:, 0], 1) / 2) / total[:, 0]
        log_l = sums(np.multiply(weight, self.columns[0], out=work)) / total
        size = total[:, 0] ** 2 / np.vecdot(weight, weight)
        in_range = self.in_range[block.rows]
        good = size >= np.where(in_range, LEAST_SIZE[True], LEAST_SIZE[False])
        good &= share <= np.where(in_range, LARGEST_SHARE[True], LARGEST_SHARE[False])
        good &= block.log_scale > -1e299
        if record.rim is not None:
            good &= weight[:, record.rim].sum(1) <= RIM_SHARE * total[:, 0]
        return np.log(total) + block.log_scale[:, None], centre + first, second - first**2, log_l, size, good


@dataclass(frozen=True, eq=False)
class Moments:
    """Per state, without the offsets. The first four have shape (states, 1 + replicates)."""

    log_z: Array
    mean: Array  # of −Φ_J/T
    variance: Array
    log_l: Array
    ess: Array
    good: Array
