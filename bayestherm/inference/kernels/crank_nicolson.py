"""MCMC for many chains at once, preconditioned by each one's proposal."""

from __future__ import annotations

import numpy as np
from scipy import special

from ...arrays import Array
from ...evaluation import Evaluator, Points
from ..proposals.mixture import Mixture
from ..proposals.training import responsibilities

LEAPS = 0.1  # the share of moves that are fresh draws from the proposal, which carry chains between modes
ACCEPTANCE = 0.3


class Chains:
    """Chains on one ensemble. Each move leaves the proposal invariant, so only their ratio decides on it.

    A chain picks a component by its responsibility, and takes a Crank–Nicolson step in that component's noise.
    """

    def __init__(self, points: Points, exponents: Array, proposal: Mixture, offset: float, stride: float = 0.5) -> None:
        self.points, self.exponents, self.proposal, self.offset, self.stride = (
            points,
            exponents,
            proposal,
            offset,
            stride,
        )
        self.responsibility, self.log_ratio = self._weigh(points)

    def _weigh(self, points: Points) -> tuple[Array, Array]:
        responsibility, log_q = responsibilities(self.proposal.log_parts(points.z.T))
        return responsibility, points.log_density(self.exponents, self.offset) - log_q

    def propose(self, rng: np.random.Generator) -> Array:
        z, count = self.points.z.T.copy(), len(self.points)
        self._leaping = rng.random(count) < LEAPS
        odds = np.where(self._leaping, self.proposal.shares[:, None], self.responsibility)
        which = np.minimum((odds.cumsum(0) < rng.random(count)).sum(0), len(odds) - 1)
        # A spread of strides, because no one suits both the bulk and the tails. Some move few coordinates, but far.
        stride = np.minimum(self.stride * np.exp(0.6 * rng.normal(size=count)), 1)
        few = rng.random(count) < 0.3
        stride = np.where(few, rng.random(z.shape) < np.maximum(stride**2, 1 / len(z)), stride)
        stride[:, self._leaping] = 1
        for k in np.unique(which):
            component, own = self.proposal.components[k], which == k
            base = special.ndtri(np.clip(component.to_uniform(z[:, own]), 1e-15, 1 - 1e-15))
            base = np.sqrt(1 - stride[:, own] ** 2) * base + stride[:, own] * rng.normal(size=base.shape)
            z[:, own] = component.transform(special.ndtr(base))
        return z.T

    def decide(self, proposed: Points, rng: np.random.Generator, tune: bool) -> None:
        responsibility, log_ratio = self._weigh(proposed)
        taken = np.log(rng.random(len(proposed))) < log_ratio - self.log_ratio
        index = np.arange(len(taken)) + len(taken) * taken
        self.points = Points.join([self.points, proposed])[index]
        self.responsibility = np.where(taken, responsibility, self.responsibility)
        self.log_ratio = np.where(taken, log_ratio, self.log_ratio)
        if tune:
            self.stride = float(np.clip(self.stride * np.exp(taken[~self._leaping].mean() - ACCEPTANCE), 1e-3, 1))


def step(evaluator: Evaluator, groups: list[Chains], rng: np.random.Generator, tune: bool = False) -> None:
    """One move of every chain, in one batch of calls."""
    proposed = evaluator.points(np.concatenate([chains.propose(rng) for chains in groups]))
    edges = np.cumsum([0, *(len(chains.points) for chains in groups)])
    for chains, start, stop in zip(groups, edges, edges[1:], strict=False):
        chains.decide(proposed[start:stop], rng, tune)
