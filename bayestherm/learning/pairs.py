"""The sum over pairs of data of t_ij = ln[⟨r_ij⟩/(⟨r_i⟩⟨r_j⟩)], where r is the inverse of their density.

With u_i = r_i/⟨r_i⟩ − 1 and c_ij = ⟨u_i u_j⟩, independent data have t_ij = ln(1 + c_ij). The sum of c_ij is
⟨(Σu)² − Σu²⟩, which costs only points × N. What is left, about −c²/2, is of one sign and so is easy to sample.
Errors come from each point's first-order effect on the sum, averaged over the run's replicates.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..run.estimate import Estimate
from .reweighting import ImportanceLoo, Posterior
from .terms import Correlated, coupling

ALL_PAIRS = 400  # up to this many data no pair is skipped
GROUP = 128  # beyond it, this many of the most influential meet all the others, which meet within groups this large
CHECKED = 16  # pairs among this many of the most influential are reweighted one by one, so their tails are seen
MOST_COUPLED = 8192  # and so are up to this many pairs with correlated noise


@dataclass
class Block:
    """A rectangle of pairs, each of which stands for `weight` ordered pairs."""

    rows: slice
    columns: slice
    weight: float
    c: Array


class PairSum:
    """Σ t_ij over ordered pairs of the trusted data, but for the pairs in `listed`, which are left to the caller."""

    def __init__(self, posterior: Posterior, drops: ImportanceLoo) -> None:
        self.posterior, self.terms = posterior, posterior.terms
        trusted = np.flatnonzero(drops.trusted)
        ranked = trusted[np.argsort(-(drops.loss.value + drops.mean.value)[trusted])]
        self.order, self.blocks = _layout(ranked, everything=isinstance(self.terms, Correlated))
        self.loss = drops.loss.value[self.order]
        self.skipped = np.zeros_like(self.blocks[0].c, dtype=bool)
        self.skipped[:CHECKED, :CHECKED] = True
        self.noise = _Noise(self.terms, self.order) if isinstance(self.terms, Correlated) else None
        self._gather()
        if self.noise:
            self.noise.skip_strongest(self.skipped)
        self.listed = self.order[np.argwhere(np.triu(self.skipped, 1))]

    def _sweep(self) -> Iterator[tuple[slice, Array, Array]]:
        """Ranges of points, with u and the terms."""
        for rows, values in self.posterior:
            u = self.terms.singles(values).take(self.order, axis=1)
            u += self.loss
            np.exp(np.negative(u, out=u), out=u)
            u -= 1
            yield rows, u, values

    def _gather(self) -> None:
        self.linear, self.row_sums = np.empty(len(self.posterior.weight)), np.zeros(len(self.order))
        for rows, u, values in self._sweep():
            weight, total = self.posterior.weight[rows], u.sum(1)
            self.linear[rows] = total**2 - np.vecdot(u, u)
            self.row_sums += (weight * total) @ u - np.einsum("m,mi,mi->i", weight, u, u)
            root = np.sqrt(weight, dtype=np.float32)[:, None]
            scaled = u.astype(np.float32) * root  # single precision is ample for the remainder
            for block in self.blocks:
                block.c += scaled[:, block.rows].T @ scaled[:, block.columns]
            if self.noise:
                self.noise.gather(weight, scaled + root, values)

    def total(self) -> Estimate:
        value, variance = float(self.posterior.weight @ self.linear), 0.0
        slopes, pull = [], 2 * self.row_sums
        for block in self.blocks:
            c = block.c
            if block.rows == block.columns:
                np.fill_diagonal(c, 0)
            counted = ~self.skipped if block is self.blocks[0] else True
            rest = np.log1p(c * counted) - c
            value += block.weight * rest.sum()
            if block.rows == block.columns and block.weight > 1 and rest.size:
                variance += 2 * block.weight * (block.weight - 1) * rest.size * rest.var()
            slope = block.weight * (counted / (1 + c * counted) - 1)
            if block.rows == block.columns:
                np.fill_diagonal(slope, 0)
            pull[block.rows] += (slope * c).sum(1)
            pull[block.columns] += (slope * c).sum(0)
            slopes.append(slope.astype(np.float32))
        if self.noise:
            value += self.noise.total(self.blocks[0].c, ~self.skipped)
            variance += self.noise.neglected**2
        effect = self.linear.copy()
        for rows, u, values in self._sweep():
            effect[rows] -= u @ pull
            single = u.astype(np.float32)
            for block, slope in zip(self.blocks, slopes, strict=True):
                effect[rows] += np.vecdot(single[:, block.columns] @ slope.T, single[:, block.rows])
            if self.noise:
                effect[rows] += self.noise.effect(single + 1, values)
        spread = self.posterior.average(effect)
        return spread - spread.value + Estimate.quoted(value, np.sqrt(variance))


def _layout(ranked: Array, everything: bool) -> tuple[Array, list[Block]]:
    """An order of the data, and the blocks of pairs in that order. The first holds the most influential."""

    def block(rows: slice, columns: slice, weight: float) -> Block:
        return Block(rows, columns, weight, np.zeros((len(ranked[rows]), len(ranked[columns]))))

    if everything or len(ranked) <= ALL_PAIRS:
        return ranked, [block(slice(None), slice(None), 1)]
    head, rest = slice(GROUP), ranked[GROUP:]
    count = len(rest) // GROUP
    groups = [rest[first::count] for first in range(count)]  # dealt in turn, so that the groups are alike
    edges = GROUP + np.cumsum([0, *map(len, groups)])
    weight = len(rest) * (len(rest) - 1) / sum(len(group) * (len(group) - 1) for group in groups)
    within = [block(span, span, weight) for span in map(slice, edges[:-1], edges[1:])]
    return np.concatenate([ranked[head], *groups]), [block(head, head, 1), block(head, slice(GROUP, None), 2), *within]


class _Noise:
    """What correlated noise adds to t_ij: ln⟨e^δ⟩ under the weights r_i r_j, which is ⟨δ⟩ if δ varies little."""

    def __init__(self, terms: Correlated, order: Array) -> None:
        self.terms, self.order, rho = terms, order, terms.rho[np.ix_(order, order)]
        self.constant, self.square, self.cross = coupling(rho)
        self.squares, self.products = np.zeros_like(rho), np.zeros_like(rho)
        self.moments = np.zeros((2, len(rho)))

    def gather(self, weight: Array, scaled: Array, values: Array) -> None:
        z = self.terms.pulls(values)[:, self.order]
        self.moments += weight @ z, weight @ z**2
        single = z.astype(np.float32)
        once = scaled * single
        self.products += once.T @ once
        self.squares += (once * single).T @ scaled

    def skip_strongest(self, skipped: Array) -> None:
        """Mark the pairs whose δ varies most, until the others' ½ Var δ is too small to matter."""
        mean, square = self.moments
        variance = np.maximum(square - mean**2, 0)
        half = variance[:, None] * (self.cross**2 * square + 4 * self.square**2 * square[:, None])
        lost = np.where(skipped, 0, np.triu(half + half.T, 1)).ravel()
        ranked = np.argsort(-lost)[:MOST_COUPLED]
        ranked = ranked[lost.sum() - np.cumsum(lost[ranked]) + lost[ranked] > 1e-3]
        skipped.flat[ranked] = True
        skipped |= skipped.T
        self.neglected = lost.sum() - lost[ranked].sum()

    def total(self, c: Array, counted: Array) -> float:
        share = counted / (1 + c * counted)
        varying = share * (self.square * (self.squares + self.squares.T) + self.cross * self.products)
        self.slopes = [(share * x).astype(np.float32) for x in (-varying, 2 * self.square, self.cross)]
        return float((counted * self.constant + varying).sum())

    def effect(self, ratio: Array, values: Array) -> Array:
        single = self.terms.pulls(values)[:, self.order].astype(np.float32)
        once = ratio * single
        sides = ((ratio, ratio), (once * single, ratio), (once, once))
        return np.sum([np.vecdot(a @ slope, b) for (a, b), slope in zip(sides, self.slopes, strict=True)], 0)
