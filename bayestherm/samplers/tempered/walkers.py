"""Ensembles of walkers on the rungs of a ladder, moved in lockstep by emcee's proposals."""

from __future__ import annotations

import numpy as np
from emcee import moves

from ...arrays import Array, log_normal
from ...evaluation import REFERENCE, Evaluator, Points

# A walker is a row: z, then the logarithms of what an ensemble's three powers act on, then ln |dθ/dz|.
Z, TERMS, JACOBIAN = slice(None, -4), slice(-4, -1), -1
ZERO = -1e200  # stands for ln 0, so that a power of 0 cancels it


class Anchor:
    """The normal in z from which exact draws fix the scale of Z. The standard one is a proper prior, or close to it."""

    def __init__(self, centre: Array, covariance: Array) -> None:
        self.centre, self.root = centre, np.linalg.cholesky(covariance)
        self.whiten, self.log_det = np.linalg.inv(self.root).T, np.log(np.diag(self.root)).sum()

    def draw(self, rng: np.random.Generator, *shape: int) -> Array:
        return self.centre + rng.normal(size=(*shape, len(self.centre))) @ self.root.T

    def walkers(self, points: Points) -> Array:
        """Rows for these points, with the anchor's density as the term of the REFERENCE ensemble."""
        own = log_normal((points.z - self.centre) @ self.whiten) - self.log_det - points.log_jacobian
        terms = np.maximum([own, points.log_prior, points.log_l], ZERO)
        return np.column_stack([points.z, terms.T, points.log_jacobian])


def energy(walkers: Array, powers: Array) -> Array:
    """powers · terms, for walkers of shape (..., n, columns) and powers of shape (..., 3)."""
    return (walkers[..., TERMS] @ powers[..., None])[..., 0]


class Mover:
    """Advances walkers of shape (rungs, walkers, columns) in place, with two batches of likelihood calls a step."""

    def __init__(self, evaluator: Evaluator, anchor: Anchor, rng: np.random.Generator) -> None:
        self.evaluator, self.anchor, self.rng, self.dim = evaluator, anchor, rng, evaluator.model.prior.dim
        self.legacy = np.random.RandomState(rng.integers(2**32, size=4))  # the kind that emcee takes
        best = 2.38 / np.sqrt(2 * self.dim)
        # Short steps follow curved ridges, and steps of 1 jump between modes.
        usual, short, jump = (moves.DEMove(*x) for x in ((0.2, best), (0.5, best / 4), (1e-5, 1.0)))
        self.cycle = [usual, short, usual, jump, usual, moves.StretchMove(), usual]
        for move in self.cycle:
            move.setup(np.empty((0, self.dim)))
        self.steps = 0

    def step(self, walkers: Array, powers: Array) -> Array:
        """Move each half of every ensemble with the help of the other half. Returns the share accepted per rung."""
        move = self.cycle[self.steps % len(self.cycle)]
        self.steps += 1
        exact = (powers == REFERENCE).all(1)  # this ensemble needs no chain
        halves = self.rng.permutation(walkers.shape[1]).reshape(2, -1)
        accepted = np.zeros(len(walkers))
        for half, other in (halves, halves[::-1]):
            old = walkers[:, half]
            z, log_factor = self._propose(move, old[..., Z], walkers[:, other, Z])
            z[exact] = self.anchor.draw(self.rng, exact.sum(), len(half))
            new = self.anchor.walkers(self.evaluator.points(z.reshape(-1, self.dim))).reshape(old.shape)
            change = new - old
            accept = self._accept(energy(change, powers) + change[..., JACOBIAN] + log_factor) | exact[:, None]
            walkers[:, half] = np.where(accept[..., None], new, old)
            accepted += accept.mean(1) / 2
        return accepted

    def _propose(self, move: moves.RedBlueMove, z: Array, others: Array) -> tuple[Array, Array]:
        if isinstance(move, moves.StretchMove):
            each = [move.get_proposal(own, [helpers], self.legacy) for own, helpers in zip(z, others, strict=True)]
            return np.array([x[0] for x in each]), np.array([x[1] for x in each])
        # A difference of two helpers does not depend on the walker, so one call serves all rungs, laid side by side.
        rungs, count, dim = z.shape
        helpers = others.transpose(1, 0, 2).reshape(count, -1)
        step, log_factor = move.get_proposal(np.zeros_like(helpers), [helpers], self.legacy)
        # Each rung needs a sign of its own: with one in common they grow correlated, and exchanges are then biased.
        sign = np.where(self.rng.random((rungs, count, 1)) < 0.5, -1.0, 1.0)
        return z + sign * step.reshape(count, rungs, dim).transpose(1, 0, 2), log_factor

    def exchange(self, walkers: Array, powers: Array, first: Array, second: Array) -> Array:
        """Offer swaps between disjoint pairs of rungs. A walker keeps its place in the ensemble, as its chain."""
        a, b = walkers[first], walkers[second]
        accept = self._accept(energy(b - a, powers[first] - powers[second]))[..., None]
        walkers[first], walkers[second] = np.where(accept, b, a), np.where(accept, a, b)
        return accept.mean((1, 2))

    def _accept(self, log_ratio: Array) -> Array:
        return log_ratio > -self.rng.standard_exponential(log_ratio.shape)
