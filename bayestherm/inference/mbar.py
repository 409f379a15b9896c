"""Volume weights for points pooled from many states: the multistate Bennett acceptance ratio (Shirts & Chodera 2008).

With f_k = −ln Z_k, a point's weight is w = 1/Σ_k N_k q_k e^(f_k), and the unknown f minimise the convex function
−Σ_n ln w_n − Σ_k N_k f_k. The input is read in small blocks and never copied.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..arrays import Array
from ..run.replicates import Jackknife

BLOCK = 2**16  # states × points handled at once
FLOOR = -40.0  # ln of the least share of a point. Products of two stay clear of slow denormal numbers.
PILOT = 64  # points per state in the subsample that finds the starting values
MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class Mbar:
    log_weight: Array  # (points,), such that Σ w f ≈ ∫ f in the measure of the densities
    replicates: Jackknife
    log_z: Array  # (states,)
    connected: bool  # False where some state overlaps too little with the known ones. Then trust nothing.


def mbar(log_density: Array, counts: Array, known: Array, edges: Array, guess: Array | None = None) -> Mbar:
    """Fit the states' normalisations and weigh the points.

    Parameters
    ----------
    log_density
        ln q_k of every point in every state, shape (states, points). It may be −inf, but not in all states at once.
    counts
        How many draws each state had: at least 1. A known state's draws outside the prior may be left out.
    known
        Which states have Z = 1: at least one.
    edges
        Part r is the points `edges[r]:edges[r + 1]`. Parts are independent, and share each state's draws equally.
    guess
        Rough values of ln Z, which save time.
    """
    counts, free = np.asarray(counts, dtype=float), ~np.asarray(known, dtype=bool)
    size = log_density.shape[1]
    if free.all() or not (counts > 0).all() or counts.sum() < size - 0.5 or edges[-1] != size:
        raise ValueError("MBAR needs a known state, and positive counts and edges that both account for every point.")
    f = np.where(free, -(log_density.max(1) if guess is None else guess), 0.0)
    if guess is None and free.any() and size > 4 * (few := PILOT * len(f)):
        # Steps of the golden ratio spread evenly over any layout of the points.
        pilot = log_density[:, np.sort((np.arange(few) * (5**0.5 - 1) / 2 % 1 * size).astype(int))]
        f = _minimise(pilot, counts * few / size, free, np.array([0, few]), f, 1e-2).f
    fit = _minimise(log_density, counts, free, edges, f, 1e-6)
    inverse = np.linalg.inv(fit.curvature(free, 1e-12 * counts))
    # One Newton step gives the f that each part alone would find, and so the change of its points' weights.
    shifts = np.zeros_like(fit.shares)
    shifts[:, free] = (fit.shares.sum(0) - len(shifts) * fit.shares)[:, free] @ inverse
    gain = np.empty(size)
    for part, where, share, _ in _shares(log_density, fit.f + np.log(counts), edges):
        gain[where] = 1 - shifts[part].astype(np.float32) @ share
    connected = fit.converged and bool((np.diag(inverse) < 1).all())
    return Mbar(fit.log_weight, Jackknife(np.asarray(edges), gain), -fit.f, connected)


def _shares(log_density: Array, log_scale: Array, edges: Array) -> Iterator[tuple[int, slice, Array, Array]]:
    """For each block: its part, its points, every state's share of each point, and the points' ln w."""
    step = max(BLOCK // len(log_scale), 256)
    for part, (first, last) in enumerate(pairwise(edges)):
        for start in range(first, last, step):
            where = slice(start, min(start + step, last))
            terms = log_density[:, where] + log_scale[:, None]
            top = terms.max(0)
            terms -= top
            share = np.maximum(terms, FLOOR, out=terms).astype(np.float32)
            total = np.exp(share, out=share).sum(0)
            share /= total
            yield part, where, share, -top - np.log(total)


class _Fit:
    """The weights at given f, and the derivatives of the function to minimise."""

    converged = False

    def __init__(self, log_density: Array, counts: Array, edges: Array, f: Array) -> None:
        self.f, self.log_weight = f, np.empty(log_density.shape[1])
        self.shares, self.overlap = np.zeros((len(edges) - 1, len(f))), np.zeros((len(f), len(f)))
        for part, where, share, log_weight in _shares(log_density, f + np.log(counts), edges):
            self.log_weight[where] = log_weight
            self.shares[part] += share.sum(1)
            self.overlap += share @ share.T
        self.gradient = self.shares.sum(0) - counts
        np.fill_diagonal(self.overlap, 0)

    def curvature(self, free: Array, ridge: Array) -> Array:
        """The Hessian, with its diagonal summed from the overlaps so that nothing cancels."""
        return (np.diag(self.overlap.sum(1) + ridge) - self.overlap)[np.ix_(free, free)]


def _minimise(log_density: Array, counts: Array, free: Array, edges: Array, f: Array, tolerance: float) -> _Fit:
    """Newton's method with Levenberg's damping, until the step left is √tolerance standard errors."""
    fit, damping, expected = _Fit(log_density, counts, edges, f), 1e-9, np.inf
    for _ in range(MOST_STEPS):
        step = np.zeros(len(f))
        step[free] = -np.linalg.solve(fit.curvature(free, damping * counts), fit.gradient[free])
        before, expected = expected, -step @ fit.gradient
        stalled = before / 2 < expected < 1e-2  # at the limit of single precision
        if (expected < tolerance or stalled) and damping < 1e-4:
            fit.converged = True
            break
        trial = _Fit(log_density, counts, edges, fit.f + step)
        fall = (trial.log_weight - fit.log_weight).sum() + counts @ step
        # Close to the minimum the fall is lost in rounding, and Newton's step is safe.
        if fall > 0.1 * expected or np.abs(step).max() < 0.05:
            fit, damping = trial, max(damping / 8, 1e-9)
        else:
            damping = max(8 * damping, 1e-3)
    return fit
