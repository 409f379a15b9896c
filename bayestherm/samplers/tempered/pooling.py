"""All the rungs' samples as one weighted set, and thermodynamic integration as a check on it."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ...arrays import Array, log_sum_exp
from ...evaluation import POSTERIOR, REFERENCE, Points
from ...inference.mbar import mbar
from ...priors import Prior
from ...run.estimate import REPLICATES, Estimate, Source
from ...run.record import Support
from ..request import Draws
from .walkers import JACOBIAN, TERMS, ZERO, Z, energy

OUTERMOST = 0.003  # the most of any rung's ensemble that the truncated points may hold


class CombinedRungs:
    """A chain of shape (samples, rungs, walkers, columns), weighed by MBAR.

    Each part is a few walkers' whole histories on all the rungs, so errors include every correlation along them.
    """

    def __init__(self, chain: Array, powers: Array, guess: Array | None) -> None:
        self.chain, self.powers = chain, powers
        self.walkers = chain.transpose(2, 0, 1, 3).reshape(-1, chain.shape[-1])
        log_density = powers @ self.walkers[:, TERMS].T
        log_density += self.walkers[:, JACOBIAN]
        size, rungs = len(self.walkers), len(powers)
        edges = np.arange(REPLICATES + 1) * (size // REPLICATES)
        self.fit = fit = mbar(log_density, np.full(rungs, size // rungs), np.arange(rungs) == 0, edges, guess)
        weights = (np.exp(row + fit.log_weight - log_z) for row, log_z in zip(log_density, fit.log_z, strict=True))
        sums = np.array([fit.replicates.sums(weight) for weight in weights])
        self.log_z = fit.replicates.source.estimate(sums) + (fit.log_z - 1)  # to first order in the errors

    def draws(self, prior: Prior, support: Support) -> Draws:
        z, log_l = self.walkers[:, Z], self.walkers[:, TERMS][:, 2]
        theta, log_prior, log_jacobian = prior.forward(z)
        points = Points(z, theta, np.where(log_l > ZERO, log_l, -np.inf), log_prior, log_jacobian)
        return Draws(points, self.fit.log_weight, self.fit.replicates, support, self._truncated())

    def _truncated(self) -> Array:
        """The points with the most room around them. A state that leans on them is wider than the walkers went."""
        size, log_volume = len(self.walkers), self.fit.log_weight + self.walkers[:, JACOBIAN]
        lonely = np.argsort(-log_volume)[: size // 50]
        weight = np.exp(self.powers @ self.walkers[lonely, TERMS].T + log_volume[lonely] - self.fit.log_z[:, None])
        return np.isin(np.arange(size), lonely[weight.cumsum(1).max(0) <= OUTERMOST])


def integrate(chain: Array, lam: Array) -> Estimate:
    """ln Z = ∫ ⟨E⟩ dλ over rungs from the prior (λ = 0) to the posterior, where E is ln L under a proper prior.

    Near the prior ⟨E⟩ may be infinite, so the first step is the direct average ln⟨e^(λE)⟩, which also counts the
    region where L = 0. After it ⟨E⟩ is close to c − d/2λ: the steps are Hermite's rule for λ(⟨E⟩ − c) in ln λ,
    which is exact for that form, with slopes from d⟨E⟩/dλ = Var E.
    """
    E = energy(chain, POSTERIOR - REFERENCE).transpose(1, 2, 0).reshape(len(lam), REPLICATES, -1)
    centre = E[1:].mean((1, 2))[:, None]
    shift = _jackknife((E[1:] - centre[..., None]).mean(-1))
    mean, variance = centre + shift, _jackknife(((E[1:] - centre[..., None]) ** 2).mean(-1)) - shift**2
    first = log_sum_exp(lam[1] * E[0]) - np.log(E.shape[-1])
    with np.errstate(divide="ignore"):
        total = first.max() + np.log(_jackknife(np.exp(first - first.max())))
    for (a, mean_a, var_a), (b, mean_b, var_b) in pairwise(zip(lam[1:], mean, variance, strict=True)):
        c, h = mean_b + b * var_b, np.log(b / a)
        f_a, f_b = a * (mean_a - c), b * (mean_b - c)
        total += c * (b - a) + h / 2 * (f_a + f_b) + h**2 / 12 * (f_a + a**2 * var_a - f_b - b**2 * var_b)
    return Source.jackknife(REPLICATES).estimate(total)


def _jackknife(parts: Array) -> Array:
    """The mean of the last axis, followed by the means that each leave one part out."""
    total = parts.sum(-1, keepdims=True)
    return np.concatenate([total / REPLICATES, (total - parts) / (REPLICATES - 1)], -1)
