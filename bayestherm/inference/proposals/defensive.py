"""Extra components for what a fit to the bulk leaves out: thin arms, lone heavy points and small modes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...arrays import Array, log_sum_exp
from ...evaluation import Points
from ..ladder import WeightedSamples
from ..optimisation import Mode
from .fitting import GOOD_ENOUGH
from .mixture import Mixture
from .regression import Frame, fit
from .training import MEMBER, Training, capped, responsibilities

OUTSIZED = 15.0  # target over proposal, at a point that the proposal all but misses


def with_defensive_twins(mixture: Mixture, data: Training) -> Mixture:
    """The proposal to draw from: with a twin of each ill-fitting component, fitted to where its weights are largest.

    A fit is slow to find a thin arm that it hardly draws from, and ln Z then comes out low. The twin leans into it.
    """
    responsibility, log_density = responsibilities(mixture.log_parts(data.z))
    tilt, twins, parents = np.exp(2 * data.gap(log_density)), [], []
    even = mixture.shares**0.6  # a small component needs as many points to be fitted as a large one
    even /= even.sum()
    for k in np.flatnonzero(data.misfit(log_density, responsibility) > GOOD_ENOUGH):
        if (own := data.share(responsibility[k])).enough:
            weight = capped(own.weight * tilt[responsibility[k] > MEMBER], 10 + len(data.z))
            twin = fit(own.z, weight, Frame.of(mixture.components[k]))[0]
            twins.append(replace(twin, scale=1.05 * twin.scale))
            parents.append(k)
    shares = np.r_[even, 0.25 * even[parents]]
    return Mixture((*mixture.components, *twins), shares / shares.sum())


def with_defensive_points(mixture: Mixture, samples: WeightedSamples, exponents: Array) -> Mixture:
    """Add components at heavy points that the mixture all but misses. Draws will show what lies there."""
    log_weight = samples.log_weights(exponents)
    log_z = log_sum_exp(log_weight)
    heavy = np.argpartition(-log_weight, min(300, len(log_weight) - 1))[:300]
    points, weight = samples.points[heavy], np.exp(log_weight[heavy] - log_z)
    log_target = points.log_density(exponents, samples.offset) - log_z
    for _ in range(3):
        log_parts = mixture.log_parts(points.z.T)
        ratio = np.exp(np.minimum(log_target - log_sum_exp(log_parts, 0), 50))
        harm = np.where(ratio > OUTSIZED, weight * ratio, 0)  # each point's share of the variance of the weights
        if harm.max() < 0.15 or weight @ (ratio > OUTSIZED) < 0.001:
            break
        worst = harm.argmax()
        patch = mixture.components[log_parts[:, worst].argmax()].around(points.z[worst])
        mixture = mixture.plus(Mixture.of(patch), np.clip(weight[worst], 0.02, 0.3))
    return mixture


class Peaks:
    """The modes that hold some of an ensemble's mass, with their Laplace approximations."""

    def __init__(self, modes: list[Mode], samples: WeightedSamples, exponents: Array) -> None:
        log_z = log_sum_exp(samples.log_weights(exponents))
        log_mass = np.array([mode.laplace(exponents, samples.offset)[2] - log_z for mode in modes])
        heavy = np.flatnonzero(log_mass >= min(-8, log_mass.max(initial=-np.inf)))
        self.laplace = [modes[k].component(exponents, samples.offset) for k in heavy]
        peaks = Points.join([samples.points[:0], *(modes[k].points[:1] for k in heavy)])
        self.z, self.log_height = peaks.z, peaks.log_density(exponents, samples.offset) - log_z
        self.mass = np.exp(np.minimum(log_mass[heavy], 20))

    def lost_by(self, mixture: Mixture, least_mass: float = 5e-4) -> Array:
        """The indices of those whose peak has an outsized weight."""
        excess = self.log_height - mixture.log_density(self.z)
        return np.flatnonzero((excess > 1.5 + 0.4 * np.sqrt(self.z.shape[1])) & (self.mass > least_mass))

    def added_to(self, mixture: Mixture) -> Mixture:
        if not len(lost := self.lost_by(mixture)):
            return mixture
        seeds = Mixture(tuple(self.laplace[k] for k in lost), self.mass[lost] / self.mass[lost].sum())
        return mixture.plus(seeds, np.clip(self.mass[lost].sum(), 0.03, 0.5))
