"""Reversible Metropolis kernels for switching, fitted to a pilot sample and then left alone."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, effective_size, log_normal, log_sum_exp, normalise, resample
from ..evaluation import Evaluator, Points

# The share of a point's position that a move renews. The first entry also draws a new component, so it can change mode.
STRIDES = np.array([1.0, 1.0, 0.5, 0.25, 0.1, 0.03])
TRIALS = 50  # moves of each stride, to learn which go furthest
MOST_COMPONENTS = 16


@dataclass(frozen=True, eq=False)
class Mixture:
    """Normal components in z: shares (k,), means (k, d) and Cholesky roots (k, d, d)."""

    share: Array
    mean: Array
    root: Array

    @cached_property
    def _whitener(self) -> tuple[Array, Array]:
        log_height = np.log(self.share) - np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(1)
        return np.linalg.inv(self.root).mT, log_height[:, None]

    def log_terms(self, z: Array) -> Array:
        """ln of each component's part of the density: shape (k, points)."""
        inverse, log_height = self._whitener
        return log_normal((z - self.mean[:, None]) @ inverse) + log_height

    def split(self) -> Mixture:
        """Each component cut in two across its longest axis."""
        axes, lengths, _ = np.linalg.svd(self.root)
        offset = 0.8 * axes[:, :, 0] * lengths[:, :1]
        mean = np.vstack([self.mean + offset, self.mean - offset])
        return Mixture(np.tile(self.share / 2, 2), mean, np.tile(0.7 * self.root, (2, 1, 1)))

    def padded(self) -> Mixture:
        """With wider copies and the prior added, so that no tail of the ensemble is a trap."""
        d = self.mean.shape[1]
        share = np.sqrt(self.share) / np.sqrt(self.share).sum()  # a small mode is proposed more often than it is due
        return Mixture(
            np.r_[0.85 * self.share, 0.12 * share, 0.03],
            np.vstack([self.mean, self.mean, np.zeros(d)]),
            np.vstack([self.root, (1 + 2 / np.sqrt(d)) * self.root, np.eye(d)[None]]),
        )


def fit(z: Array, weight: Array, earlier: Mixture | None) -> Mixture:
    """The mixture that fits weighted points best by Schwarz's criterion, growing from one normal or an earlier fit."""
    best, score = _maximise(z, weight, np.ones((1, len(z))), 1)
    rival = best.split() if earlier is None or len(earlier.share) == 1 else earlier
    while len(rival.share) <= MOST_COMPONENTS:
        rival, rival_score = _maximise(z, weight, normalise(rival.log_terms(z).T).T, 12)
        if rival_score <= score + 0.02:
            break
        best, score, rival = rival, rival_score, rival.split()
    return best


def _maximise(z: Array, weight: Array, membership: Array, rounds: int) -> tuple[Mixture, float]:
    """Expectation–maximisation. Returns the mixture, and its penalised log-likelihood per point."""
    d, size = z.shape[1], effective_size(weight)
    for _ in range(rounds):
        parts = membership * weight + 1e-100
        counts = effective_size(parts)
        keep = (counts >= min(2 * d + 5, counts.max())) & (parts.sum(1) > 1e-90)
        share, counts = parts[keep].sum(1), counts[keep, None, None]
        parts = parts[keep] / share[:, None]
        mean = parts @ z
        gap = z - mean[:, None]
        scatter = (gap * parts[..., None]).mT @ gap
        # A little of the diagonal keeps a matrix made from few points positive.
        scatter += np.eye(d) * (scatter * (1e-10 + (d / counts) ** 2) + 1e-30)
        mixture = Mixture(share / share.sum(), mean, np.linalg.cholesky(scatter))
        terms = mixture.log_terms(z)
        density = log_sum_exp(terms, 0)
        membership = np.exp(terms - density)
    return mixture, weight @ density - len(share) * (d + 1) * (d + 2) / 4 * np.log(size) / size


@dataclass(frozen=True, eq=False)
class Kernel:
    """Proposes Crank–Nicolson moves within a component of a mixture, or fresh draws from all of it.

    Every proposal is reversible under the mixture, so a Metropolis test of density/mixture makes the kernel
    reversible under any ensemble, as Crooks's relation needs.
    """

    mixture: Mixture
    chances: Array  # of each of STRIDES

    @classmethod
    def tuned(
        cls, evaluator: Evaluator, mixture: Mixture, sample: Points, power: Array, rng: np.random.Generator
    ) -> Kernel:
        """Favour the strides that carry `sample`, which holds TRIALS points for each of them, furthest."""
        kernel = cls(mixture.padded(), np.ones(len(STRIDES)))
        kinds = np.repeat(np.arange(len(STRIDES)), TRIALS)
        chance = kernel._propose(evaluator, sample, power, kinds, rng)[1]
        progress = (chance.reshape(-1, TRIALS).mean(1) * (1 - np.sqrt(1 - STRIDES**2)) + 1e-9) ** 3
        chances = 0.85 * progress / progress.sum() + 0.05 / len(STRIDES)
        chances[0] += 0.1
        return replace(kernel, chances=chances)

    def move(
        self, evaluator: Evaluator, points: Points, power: Array, rng: np.random.Generator
    ) -> tuple[Points, float]:
        """One Metropolis step of every point in the ensemble `power`, and the share that moved."""
        kinds = rng.choice(len(STRIDES), len(points), p=self.chances)
        proposed, chance = self._propose(evaluator, points, power, kinds, rng)
        accept = rng.random(len(points)) < chance
        for name in (field.name for field in fields(Points)):
            getattr(proposed, name)[~accept] = getattr(points, name)[~accept]
        return proposed, float(accept.mean())

    def _propose(
        self, evaluator: Evaluator, points: Points, power: Array, kinds: Array, rng: np.random.Generator
    ) -> tuple[Points, Array]:
        """A proposal for each point, and its chance of acceptance."""
        mixture, terms = self.mixture, self.mixture.log_terms(points.z)
        log_mixture = log_sum_exp(terms, 0)
        odds = np.where(kinds == 0, mixture.share[:, None], np.exp(terms - log_mixture))
        component = (odds.cumsum(0)[:-1] < rng.random(len(points))).sum(0)
        noise, stride, mean = rng.normal(size=points.z.shape), STRIDES[kinds, None], mixture.mean[component]
        for k, root in enumerate(mixture.root):
            noise[component == k] @= root.T
        proposed = evaluator.points(mean + np.sqrt(1 - stride**2) * (points.z - mean) + stride * noise)
        gain = proposed.log_density(power) - log_sum_exp(mixture.log_terms(proposed.z), 0)
        return proposed, np.exp(np.minimum(gain - (points.log_density(power) - log_mixture), 0))


def thinned(weight: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Indices and weights of a smaller sample, drawn by √weight so that it keeps the points of a light mode."""
    index, count = np.unique(resample(np.sqrt(weight), size, rng), return_counts=True)
    kept = count * np.sqrt(weight[index])
    return index, kept / kept.sum()
