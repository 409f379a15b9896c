"""The maps of independent parameters. Each handles any number of them as one array."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import special

from ..arrays import LOG_2PI, Array, log_normal
from .derivatives import STEP, Weights, difference, elementwise_slopes
from .factor import (
    DEEPEST,
    REACH,
    UNTRUNCATED_REACH,
    Elementwise,
    Factor,
    Mapped,
    clip,
    interior,
    log_product,
    narrow,
    row_sums,
)
from .kinds import Improper
from .lattice import Lattice
from .line import Unbounded
from .tabulated import Tabulated


class Normal(Elementwise):
    """θ = mean + sd · z."""

    def __init__(self, standard: None, mean: Array, sd: Array) -> None:
        super().__init__(standard, mean, sd)
        self.mean, self.sd = self.placement = narrow(mean), narrow(sd)
        self.log_scale = log_product(self.sd, self.size)

    def forward(self, z: Array) -> Mapped:
        theta = self.sd * z
        theta += self.mean
        return theta, log_normal(z) - self.log_scale, np.full(len(z), self.log_scale)

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        gradient = self.sd * weights.theta
        if np.any(weights.density):
            gradient -= weights.density * z
        return gradient

    def inverse(self, theta: Array) -> Array:
        return (theta - self.mean) / self.sd

    def log_density(self, theta: Array) -> Array:
        return log_normal(self.inverse(theta)) - self.log_scale


class Uniform(Elementwise):
    flat = True
    reach = (-13.0, 13.0)  # down to 1e-38 of the width from an edge, where powers of θ do not yet overflow
    inner = (-12.0, 12.0)

    def __init__(self, kind: str, low: Array, high: Array) -> None:
        super().__init__(kind, low, high)
        low, high = narrow(low), narrow(high)
        self.kind, self.bounds, self.width = kind, (low, high), high - low
        self.log_scale = log_product(self.width, self.size)
        self.inside = np.nextafter(low, high), np.nextafter(high, low)
        self.placement = low, self.width

    def forward(self, z: Array) -> Mapped:
        low, high = self.bounds
        gap = self.width * special.ndtr(-np.abs(z))  # measured from the nearer edge, where it keeps its digits
        theta = clip(np.where(z < 0, low + gap, high - gap), *self.inside)
        return theta, np.full(len(z), -self.log_scale), log_normal(z) + self.log_scale

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        return self.width * np.exp(-0.5 * (z * z + LOG_2PI)) * weights.theta - weights.jacobian * z

    def inverse(self, theta: Array) -> Array:
        below, above = theta - self.bounds[0], self.bounds[1] - theta
        z = np.maximum(special.ndtri(np.minimum(below, above) / self.width), self.reach[0])
        return np.where(below < above, z, -z)

    def log_density(self, theta: Array) -> Array:
        inside = (theta >= self.bounds[0]) & (theta <= self.bounds[1])
        return np.where(inside.all(1), -self.log_scale, -np.inf)


class Continuous(Elementwise):
    """θ = loc + scale · x, where x has any tabulated distribution."""

    def __init__(self, standard: Tabulated, loc: Array, scale: Array) -> None:
        super().__init__(standard, loc, scale)
        loc, scale = self.placement = narrow(loc), narrow(scale)
        self.loc, self.scale, self.log_scale = loc, scale, log_product(scale, self.size)
        self.bounds = loc + scale * standard.bounds[0], loc + scale * standard.bounds[1]
        self.inside, self.reach, self.inner = interior(*self.bounds), standard.reach, standard.inner

    def forward(self, z: Array) -> Mapped:
        x, log_prior, log_jacobian = self.standard.forward(z)
        theta = clip(self.loc + self.scale * x, *self.inside)
        return theta, row_sums(log_prior) - self.log_scale, row_sums(log_jacobian) + self.log_scale

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        stretch, log_prior, log_jacobian = elementwise_slopes(self.standard.forward, z)
        return weights.combine(self.scale * stretch, log_prior, log_jacobian)

    def inverse(self, theta: Array) -> Array:
        return self.standard.inverse((theta - self.loc) / self.scale)

    def log_density(self, theta: Array) -> Array:
        inside = (theta >= self.bounds[0]) & (theta <= self.bounds[1])
        x = clip((theta - self.loc) / self.scale, *interior(*self.standard.bounds))
        return row_sums(np.where(inside, self.standard.log_density(x), -np.inf)) - self.log_scale


class Discrete(Elementwise):
    """θ = loc + k, where k has any distribution on the integers."""

    kind = "discrete"

    def __init__(self, standard: Lattice, loc: Array) -> None:
        super().__init__(standard, loc)
        self.loc, self.reach, self.inner = loc, standard.reach, standard.inner
        self.bounds = loc + standard.bounds[0], loc + standard.bounds[1]

    def forward(self, z: Array) -> Mapped:
        k, log_prior, log_jacobian = self.standard.forward(z)
        return self.loc + k, row_sums(log_prior), row_sums(log_jacobian)

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        return weights.jacobian * self.standard.log_jacobian_slope(z)

    def inverse(self, theta: Array) -> Array:
        return self.standard.inverse(np.round(theta - self.loc))

    def log_density(self, theta: Array) -> Array:
        k = np.round(theta - self.loc)
        return row_sums(np.where(self.loc + k == theta, self.standard.log_density(k), -np.inf))


class Listed(Factor):
    """θ = loc + one of a sorted list of values, whose place in the list has a distribution on the integers."""

    kind = "discrete"

    def __init__(self, standard: Lattice, values: Array, loc: Array) -> None:
        self.place, self.values, self.loc = Discrete(standard, np.zeros(loc.shape[-1])), values, loc
        self.size, self.reach, self.bounds = self.place.size, standard.reach, (loc + values[0], loc + values[-1])

    def forward(self, z: Array) -> Mapped:
        place, log_prior, log_jacobian = self.place.forward(z)
        return self.loc + self.values[place.astype(int)], log_prior, log_jacobian

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        return self.place.pull_back(z, theta, weights)

    def _place(self, theta: Array) -> Array:
        return np.searchsorted((self.values[1:] + self.values[:-1]) / 2, theta - self.loc)

    def inverse(self, theta: Array) -> Array:
        return self.place.inverse(self._place(theta))

    def log_density(self, theta: Array) -> Array:
        place = self._place(theta)
        return np.where((self.loc + self.values[place] == theta).all(1), self.place.log_density(place), -np.inf)


class Quantiles(Factor):
    """A distribution by its own quantile function, for shapes that are too many to tabulate."""

    def __init__(self, distribution: Any, size: int, discrete: bool) -> None:
        self.distribution, self.size, self.bounds = distribution, size, distribution.support()
        self.kind = "discrete" if discrete else "continuous"
        self.inside = self.bounds if discrete else interior(*self.bounds)
        far = 8.0 if discrete else DEEPEST  # discrete quantiles of the upper tail are taken at 1 − p
        self.reach, self.inner = (-DEEPEST, far), (1 - DEEPEST, far - 1)

    def _quantiles(self, z: Array) -> Array:
        tail = special.ndtr(-np.abs(z))
        # NaN marks the half that each call need not compute. Root finders complain of tails where θ has no digits left.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            lower = self.distribution.ppf(np.where(z < 0, tail, np.nan))
            upper = self.distribution.isf(np.where(z < 0, np.nan, tail))
        return np.where(z < 0, lower, upper)

    def forward(self, z: Array) -> Mapped:
        theta = clip(self._quantiles(z), *self.inside)
        log_prior = self.log_density(theta)
        return theta, log_prior, log_normal(z) - log_prior

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        if self.kind == "discrete":
            return -weights.jacobian * z
        with np.errstate(all="ignore"):
            stretch = np.exp(-0.5 * (z * z + LOG_2PI) - self.distribution.logpdf(theta))
            stretch[~np.isfinite(stretch)] = 0
            ends = self.distribution.logpdf(np.array([theta + STEP * stretch, theta - STEP * stretch]))
        log_prior = difference(ends) / (2 * STEP)
        return weights.combine(stretch, log_prior, -z - log_prior)

    def rounded(self, z: Array) -> Array:
        theta = self._quantiles(z)
        return (clip(theta, *self.inside) != theta).any(1)

    def inverse(self, theta: Array) -> Array:
        below, above = self.distribution.cdf(theta), self.distribution.sf(theta)
        if self.kind == "discrete":
            half = np.exp(self.distribution.logpmf(theta)) / 2
            below, above = below - half, above + half
        return np.where(below < above, special.ndtri(below), -special.ndtri(above))

    def log_density(self, theta: Array) -> Array:
        function = self.distribution.logpmf if self.kind == "discrete" else self.distribution.logpdf
        with np.errstate(all="ignore"):
            value = row_sums(function(theta))
        return np.where(value < np.inf, value, -np.inf)


class Unnormalised(Factor):
    """An improper prior. z is a scaled unbounded coordinate, so its normal is only a place to start."""

    proper = False

    def __init__(self, prior: Improper, size: int = 1) -> None:
        self.prior, self.size, self.bounds, self.flat = prior, size, prior.bounds, prior.log_density is None
        low, high = prior.bounds
        guesses = (prior.start, low / 2 + high / 2, low + prior.scale, high - prior.scale, 0.0)
        self.start = next(x for x in guesses if x is not None and np.isfinite(x))
        self.kind = "continuous" if prior.spacing is None else "discrete"
        # A lattice is rounded from the whole line and then cut, so that its end points keep full cells.
        self.line = Unbounded(prior.bounds if prior.spacing is None else (-np.inf, np.inf), self.start, prior.scale)
        self.middle = float(self.line.of(np.array(self.start)))
        ends = np.clip(self.line.limits - self.middle + [1, -1], -REACH, REACH)
        self.reach, self.inner = tuple(ends), tuple(UNTRUNCATED_REACH * ends)

    def _elements(self, z: Array) -> Mapped:
        theta, log_stretch = self.line.theta(self.middle + z)
        spacing = self.prior.spacing
        if spacing is not None:
            theta = self.start + spacing * np.round((theta - self.start) / spacing)
            log_stretch = log_stretch - np.log(spacing)
        return theta, self._log_densities(theta), log_stretch

    def forward(self, z: Array) -> Mapped:
        theta, log_prior, log_stretch = self._elements(z)
        return theta, row_sums(log_prior), row_sums(log_stretch)

    def pull_back(self, z: Array, theta: Array, weights: Weights) -> Array:
        stretch, log_prior, log_jacobian = elementwise_slopes(self._elements, z)
        if self.kind == "discrete":
            return weights.jacobian * log_jacobian
        return weights.combine(stretch, log_prior, log_jacobian)

    def inverse(self, theta: Array) -> Array:
        return self.line.of(theta) - self.middle

    def log_density(self, theta: Array) -> Array:
        return row_sums(self._log_densities(theta))

    def _log_densities(self, theta: Array) -> Array:
        inside = (theta >= self.bounds[0]) & (theta <= self.bounds[1])
        value = np.where(inside, 0.0, -np.inf)
        if self.prior.log_density is not None:
            value[inside] = self.prior.log_density(theta[inside])
        return value
