"""ln Z of many data sets at once, whole and with one or two data dropped, by self-checking quadrature."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, log_sum_exp
from ..run.reliability import TRUNCATED_SHARE, Standard, Tally, judge
from .family import Family
from .nodes import Guide, Nodes, on_lattice
from .terms import pointwise

MOST_PARAMETERS = 6
FLOOR = -200.0  # stands for ln q = −inf, so that dividing by q restores the region that a datum ruled out
ROWS = 16  # large sets pair this many of the most influential data with all others, and as many of the rest
WATCHED = 8  # drops whose weights are checked
PROGRESS = 0.7  # a step has stalled unless it cuts the excess of the largest log weight to this share
MOST_TERMS = 2**25  # nodes × data in one integral


@dataclass(frozen=True, eq=False)
class Sets:
    """Simulated data sets of one size."""

    data: Array  # (sets, N, ...)
    log_l: Array  # at the truth of each
    log_prior: Array

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: slice | list[int]) -> Sets:
        return Sets(self.data[rows], self.log_l[rows], self.log_prior[rows])


def simulate(family: Family, truth: Array | None, count: int, size: int, rng: np.random.Generator) -> Sets:
    """Data sets at one truth, or each at its own draw from the prior."""
    truths, each = (family.prior.draw(count, rng), size) if truth is None else (truth[None], count * size)
    data = [family.draw(theta, each, rng) for theta in truths]
    log_q = [pointwise(family.model(x), theta[None], each) for x, theta in zip(data, truths, strict=True)]
    log_prior = np.broadcast_to(family.prior.log_density(truths), count)
    return Sets(np.reshape(data, (count, size, *data[0].shape[1:])), np.reshape(log_q, (count, -1)).sum(1), log_prior)


class Integrals:
    """Data sets on common nodes. Arrays have shape (sets, data, nodes), or lack some of those axes."""

    def __init__(self, family: Family, sets: Sets, nodes: Nodes, rng: np.random.Generator) -> None:
        self.nodes, (count, self.size) = nodes, sets.data.shape[:2]
        joined = family.model(sets.data.reshape(count * self.size, *sets.data.shape[2:]))
        terms = np.ascontiguousarray(pointwise(joined, nodes.theta, count * self.size).T).reshape(count, self.size, -1)
        self.log_l = terms.sum(1)
        # A truth more probable than every node shows that the nodes have missed a mode.
        self.found = (self.log_l + nodes.log_prior).max(1) > sets.log_l + sets.log_prior - 3
        top = np.maximum(terms.max(2), -1e30)
        np.minimum(np.subtract(top[..., None], terms, out=terms), -FLOOR, out=terms)
        log_weight = nodes.log_mass - terms.sum(1)
        scale = log_sum_exp(log_weight)
        self.root = np.exp(np.maximum(log_weight - scale[:, None], 3 * FLOOR) / 2)  # √(posterior weight)
        self.ratios = np.exp(terms, out=terms)
        mean = np.einsum("snm,sm->sn", self.ratios, self.root**2)
        self.ratios *= self.root[:, None]
        self.ratios /= mean[..., None]  # √weight · r/⟨r⟩, with r = 1/q
        self.found &= np.log(mean).max(1) < -FLOOR / 2  # or else the floor has cut into the posterior
        self.log_z, self.loss = scale + top.sum(1), (np.log(mean) - top).mean(1)
        self._pair_up(rng)

    def _pair_up(self, rng: np.random.Generator) -> None:
        """⟨r_i r_j⟩/(⟨r_i⟩⟨r_j⟩) for the data i in `rows` and every j."""
        each = np.arange(len(self.root))[:, None]
        if self.size <= 4 * ROWS:
            self.rows, chosen = np.arange(self.size) + 0 * each, self.ratios
        else:
            spaced = ROWS + ((np.arange(ROWS) + rng.random()) * (self.size - ROWS) / ROWS).astype(int)
            self.rows = np.argsort(-np.vecdot(self.ratios, self.ratios))[:, np.r_[:ROWS, spaced]]
            chosen = self.ratios[each, self.rows]
        self.products = chosen @ self.ratios.transpose(0, 2, 1)
        self.logs = np.log(np.maximum(self.products, 1e-300))

    @property
    def curvature(self) -> Array:
        """L₀ − 2L₁ + L₂: the mean over pairs of ln `products`."""
        n, each = self.size, np.arange(len(self.root))[:, None]
        counts = np.ones_like(self.logs)
        counts[each, np.arange(self.rows.shape[1]), self.rows] = 0
        if self.rows.shape[1] == n:
            return (counts * self.logs).sum((1, 2)) / (n * (n - 1))
        rest = np.ones((len(each), n))
        rest[each, self.rows[:, :ROWS]] = 0
        head = (counts * self.logs)[:, :ROWS].sum(1)
        # Among the rest, the part linear in the covariances is summed exactly, and the small remainder is sampled.
        total = np.einsum("sn,snm->sm", rest, self.ratios) - (n - ROWS) * self.root
        linear = np.vecdot(total, total) - np.vecdot(rest, np.vecdot(self.ratios, self.ratios) - 1)
        remainder = (counts * rest[:, None] * (self.logs - self.products + 1))[:, ROWS:].sum((1, 2))
        return (np.vecdot(head, 1 + rest) + linear + remainder * (n - ROWS) / ROWS) / (n * (n - 1))

    @cached_property
    def watched(self) -> Array:
        """The posterior, then those without the data that matter most: shape (sets, 1 + WATCHED, nodes)."""
        each, strength = np.arange(len(self.root))[:, None], np.abs(self.logs)
        row = np.argsort(-strength.max(2))[:, :WATCHED]
        i, j = self.rows[each, row], strength[each, row].argmax(2)
        weight = self.ratios[each, i] * np.where((i == j)[..., None], self.root[:, None], self.ratios[each, j])
        weight = np.concatenate([self.root[:, None] ** 2, weight], 1) + 1e-150
        return weight / weight.sum(2, keepdims=True)

    @property
    def converges(self) -> Array:
        return (self.watched @ self.nodes.truncated).max(1) <= TRUNCATED_SHARE

    def good(self, base: int) -> Array:
        """Whether enough nodes stand behind each set's integrals."""
        weight, copies = self.watched, self.nodes.copies
        each = weight / copies  # a merged node stands for that many equal ones
        tally = Tally(weight.sum(2), np.vecdot(weight, each), each.max(2), weight @ self.nodes.truncated)
        least_size = np.r_[base / 6, np.full(weight.shape[1] - 1, base / 24)]

        def terms(index: Array) -> Iterator[Array]:
            return (np.repeat(row, copies.astype(int)) for row in each.reshape(-1, len(copies))[index])

        return self.found & ~judge(tally, terms, Standard(least_size, largest_share=1.0)).any(1)

    def envelope(self) -> Array:
        """ln of the nodes' weights in the mean of all these posteriors, which is what the next nodes should follow."""
        log_weight = self.log_l + self.nodes.log_mass
        total = log_sum_exp(log_weight)
        if not np.isfinite(total).all():
            return np.log(self.root**2).max(0)
        others = self.watched[:, 1:].mean(1)
        with np.errstate(divide="ignore"):
            return log_sum_exp(np.r_[log_weight - total[:, None], np.log(others * (others > 1e-12))], 0)


@dataclass(frozen=True, eq=False)
class Rule:
    """Nodes that suit most data sets of one size, which is what lets many share one call of the likelihood."""

    family: Family
    guide: Guide
    nodes: int
    grow: bool = False  # whether the guide may gain components

    @classmethod
    def prepare(cls, family: Family, truth: Array | None, size: int, rng: np.random.Generator) -> Rule:
        prior = family.prior
        centre = np.zeros(prior.dim)
        for where, factor in prior.factors:
            if truth is not None and not factor.proper:
                with np.errstate(all="ignore"):
                    centre[where] = np.nan_to_num(factor.inverse(truth[None, where])[0], posinf=0, neginf=0)
        rule = cls(family, Guide.around(centre), _base(family))
        if truth is None:
            return rule
        pilot = simulate(family, truth, int(np.clip(2**22 // (rule.nodes * size), 4, 48)), size, rng)
        return rule._adapt(pilot, rng, effort=3, fitted=False)[0]

    def batch(self, size: int) -> int:
        """How many sets to integrate at once."""
        nodes = 64 if on_lattice(self.family.prior) else self.nodes
        return int(np.clip(2**19 // (nodes * size), 1, 32))

    def integrate(self, sets: Sets, rng: np.random.Generator) -> Iterator[tuple[Array, Array, Integrals]]:
        """(Which sets, their rows in the integrals, the integrals). A set that no nodes suit is never yielded."""
        shared = Integrals(self.family, sets, self.guide.nodes(self.family.prior, self.nodes, rng), rng)
        good = shared.good(_base(self.family))
        yield np.flatnonzero(good), np.flatnonzero(good), shared
        for index in np.flatnonzero(~good).tolist():
            own = replace(self, nodes=max(self.nodes // 2, _base(self.family)))._adapt(sets[[index]], rng, effort=6)[1]
            if own is not None:
                yield np.array([index]), np.array([0]), own

    def _adapt(
        self, sets: Sets, rng: np.random.Generator, effort: int, fitted: bool = True
    ) -> tuple[Rule, Integrals | None]:
        """Move the nodes until they suit nearly all the sets. Whenever that stalls, add components or nodes."""
        rule, base, last = self, _base(self.family), np.inf
        for _ in range(60):
            nodes = rule.guide.nodes(self.family.prior, rule.nodes, rng)
            integrals = Integrals(self.family, sets, nodes, rng)
            if fitted and integrals.good(base).mean() > 0.9:
                return rule, integrals
            if not integrals.converges.any():
                break
            guide, excess = rule.guide.refit(nodes.net, integrals.envelope(), base / 8, rule.grow, rng)
            if excess >= PROGRESS * last:
                effort -= 1
                if effort < 0 or 2 * rule.nodes * sets.data.shape[0] * integrals.size > MOST_TERMS:
                    break
                rule = replace(rule, nodes=2 * rule.nodes) if rule.grow else replace(rule, grow=True)
            rule = replace(rule, guide=guide)
            last, fitted = excess, fitted or excess == 0
        return rule, None


def _base(family: Family) -> int:
    return 256 * 2 ** min(family.prior.dim, 3)
