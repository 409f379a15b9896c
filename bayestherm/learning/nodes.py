"""Quadrature nodes: a randomly shifted Sobol net, bent to follow a mixture of Student-t densities in z.

Averages over data need thousands of rough but unbiased integrals, where a run gives one precise integral.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..arrays import Array, effective_size, log_sum_exp, normalise, resample
from ..priors import Prior

BITS = 30
WIDE_SHARE, WIDE_SCALE = 0.1, 2.5  # one more component, which keeps the tails covered


@dataclass(frozen=True, eq=False)
class Nodes:
    z: Array
    theta: Array
    log_prior: Array
    log_mass: Array  # Σ mass · f ≈ ∫ π f dθ
    truncated: Array  # so far out that an integral with weight there does not converge
    copies: Array  # how many points of the net each stands for: those on one lattice site are merged


@dataclass(frozen=True, eq=False)
class Guide:
    """A mixture whose components are z = mean + root · t, with independent t of 4 degrees of freedom."""

    shares: Array
    means: Array
    roots: Array

    @classmethod
    def around(cls, z: Array) -> Guide:
        return cls(np.ones(1), z[None], np.eye(len(z))[None])

    def _log_parts(self, z: Array) -> Array:
        t = np.linalg.inv(self.roots) @ (z.T - self.means[:, :, None])
        constant = np.log(self.shares) - np.log(np.diagonal(self.roots, axis1=1, axis2=2) / 0.375).sum(1)
        return constant[:, None] - 2.5 * np.log((1 + t * t / 4).prod(1))

    def nodes(self, prior: Prior, size: int, rng: np.random.Generator) -> Nodes:
        u = ((_net(prior.dim, size) ^ rng.integers(2**BITS, size=prior.dim)) + 0.5) / 2**BITS
        a = np.sqrt(4 * u * (1 - u))
        t = np.copysign(2 * np.sqrt(np.maximum(np.cos(np.arccos(a) / 3) / a - 1, 0)), u - 0.5)
        part = np.searchsorted(np.cumsum(self.shares)[:-1], (np.arange(size) + rng.random()) / size)
        z = self.means[part] + np.einsum("mij,mj->mi", self.roots[part], t)
        theta, log_prior, log_jacobian = prior.forward(z)
        log_mass = log_prior + log_jacobian - log_sum_exp(self._log_parts(z), 0) - np.log(size)
        keep, copies = np.flatnonzero(log_prior > -np.inf), np.ones(size)
        if all(parameter.kind == "discrete" for parameter in prior.parameters):
            keep = keep[np.lexsort(theta[keep].T)]
            starts = np.flatnonzero(np.r_[True, np.diff(theta[keep], axis=0).any(1)])
            first, count = keep[starts], np.diff(np.r_[starts, len(keep)])
            z[first] = np.add.reduceat(z[keep], starts) / count[:, None]
            log_mass[first], copies[first], keep = np.logaddexp.reduceat(log_mass[keep], starts), count, first
        return Nodes(z[keep], theta[keep], log_prior[keep], log_mass[keep], prior.truncated(z[keep]), copies[keep])

    def refit(self, z: Array, weight: Array, components: int, rng: np.random.Generator) -> Guide:
        """The mixture that fits weighted points, by expectation–maximisation."""
        # A little of the old width stays, so that a few heavy points cannot collapse the guide.
        old = np.einsum("k,kij,klj->il", self.shares, self.roots, self.roots)
        whole = _fit(z, weight[None], old / effective_size(weight) ** 2 / 16)
        fit = whole
        if components > 1:
            cover = whole.roots[0] @ whole.roots[0].T
            centres = z[resample(weight, components, rng)]
            fit = Guide(np.full(components, 1 / components), centres, np.repeat(whole.roots / 2, components, 0))
            chosen = z[resample(weight, 1500, rng)]
            for _ in range(15):
                fit = _fit(chosen, normalise(fit._log_parts(chosen).T).T + 1e-12, cover / effective_size(weight) / 2)
        return Guide(
            np.r_[fit.shares * (1 - WIDE_SHARE), WIDE_SHARE],
            np.r_[fit.means, whole.means],
            np.r_[fit.roots, WIDE_SCALE * whole.roots],
        )


def _fit(z: Array, weights: Array, floor: Array) -> Guide:
    """One component for each row of weights."""
    totals = weights.sum(1)
    means = weights @ z / totals[:, None]
    gaps = z.T - means[:, :, None]
    covariances = (gaps * weights[:, None]) @ gaps.transpose(0, 2, 1) / totals[:, None, None]
    return Guide(totals / totals.sum(), means, 0.9 * np.linalg.cholesky(covariances + floor))


def temper(log_weight: Array, copies: Array, size: float) -> tuple[Array, float]:
    """The weights to the highest power, at most 1, that leaves `size` effective points; and that power."""
    finite = log_weight > -np.inf
    each = log_weight[finite] - np.log(copies[finite])
    each -= each.max()
    weight, power = np.zeros(len(copies)), 1.0
    for power in 0.5 ** np.arange(200.0):
        weight[finite] = copies[finite] * np.exp(np.maximum(power * each, -300))
        if weight.sum() ** 2 / (weight**2 / copies).sum() >= min(size, copies[finite].sum() / 2):
            break
    return weight / weight.sum(), power


@cache
def _net(dim: int, size: int) -> Array:
    from scipy.stats import qmc

    return (qmc.Sobol(dim, bits=BITS, rng=0).random(size) * 2**BITS).astype(np.int64)
