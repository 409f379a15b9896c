"""The map of each kind of prior from z to θ.

The engines weight by the exact density and Jacobian, so a map that makes z only nearly normal costs no accuracy.
"""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array, log_normal
from .kinds import Improper, Joint

REACH = 69.0  # maps span 30 decades on either side of the prior's bulk
UNTRUNCATED_REACH = 0.85  # weight beyond this share of a map's reach means that the integral does not converge


class Factor:
    """An independent factor of the prior, on `size` parameters. Arrays have shape (n, size)."""

    size = 1
    kind = "continuous"
    proper = True
    flat = False
    bounds = (-np.inf, np.inf)
    reach = (-np.inf, np.inf)  # z outside this range is never used
    inner = (-np.inf, np.inf)  # z outside this range counts as truncated

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        """θ, ln π(θ) and ln |dθ/dz|."""
        raise NotImplementedError

    def inverse(self, theta: Array) -> Array:
        """z at θ. It only guides an engine, so it may be approximate."""
        grid = np.linspace(max(self.reach[0], -37), min(self.reach[1], 37), 20_001)[:, None]
        return np.interp(theta, self.forward(grid)[0][:, 0], grid[:, 0])

    def log_density(self, theta: Array) -> Array:
        raise NotImplementedError

    def draw(self, z: Array) -> Array:
        """Exact draws from the prior, given standard normal ones."""
        return self.forward(z)[0]


class Normal(Factor):
    """θ = mean + root · z, in any number of dimensions."""

    def __init__(self, mean: Array, root: Array) -> None:
        self.mean, self.root, self.size = mean, root, len(mean)
        self.log_det = np.log(np.diag(root)).sum()

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        return self.mean + z @ self.root.T, log_normal(z) - self.log_det, np.full(len(z), self.log_det)

    def inverse(self, theta: Array) -> Array:
        return np.linalg.solve(self.root, (theta - self.mean).T).T

    def log_density(self, theta: Array) -> Array:
        return log_normal(self.inverse(theta)) - self.log_det


class Uniform(Factor):
    flat = True
    reach = (-13.0, 13.0)  # down to 1e-38 of the width from an edge, where powers of θ do not yet overflow
    inner = (-12.0, 12.0)

    def __init__(self, low: float, high: float, kind: str = "continuous") -> None:
        self.bounds, self.kind, self.log_width = (low, high), kind, np.log(high - low)
        self.inside = np.nextafter(low, high), np.nextafter(high, low)

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        low, high = self.bounds
        gap = (high - low) * special.ndtr(-np.abs(z))  # measured from the nearer edge, where it keeps its digits
        theta = np.where(z < 0, np.maximum(low + gap, self.inside[0]), np.minimum(high - gap, self.inside[1]))
        return theta, np.full(len(z), -self.log_width), log_normal(z) + self.log_width

    def log_density(self, theta: Array) -> Array:
        return np.where((theta[:, 0] >= self.bounds[0]) & (theta[:, 0] <= self.bounds[1]), -self.log_width, -np.inf)


class Unbounded:
    """A coordinate y that runs over the whole line while θ crosses its range, logarithmic towards each end."""

    def __init__(self, bounds: tuple[float, float], centre: float, scale: float) -> None:
        (self.low, self.high), self.centre, self.scale = bounds, centre, scale
        self.sides = (bool(np.isfinite(self.low)), bool(np.isfinite(self.high)))

    def of(self, theta: Array) -> Array:
        if not any(self.sides):
            return np.arcsinh((theta - self.centre) / self.scale)
        above = np.log(theta - self.low) if self.sides[0] else np.zeros_like(theta)
        return above - (np.log(self.high - theta) if self.sides[1] else 0)

    def theta(self, y: Array) -> tuple[Array, Array]:
        """θ and ln dθ/dy."""
        if not any(self.sides):
            return self.centre + self.scale * np.sinh(y), np.log(self.scale * np.cosh(y))
        if not all(self.sides):
            return (self.low + np.exp(y), y) if self.sides[0] else (self.high - np.exp(-y), -y)
        gap = (self.high - self.low) * special.expit(-np.abs(y))
        return np.where(y < 0, self.low + gap, self.high - gap), np.log(gap) + special.log_expit(np.abs(y))

    def limits(self) -> Array:
        """The range of y in which floating point still tells θ from its bounds."""
        ends = np.array([self.low, self.high])
        with np.errstate(invalid="ignore"):
            inside = ends + np.array([1, -1]) * np.maximum(4 * np.spacing(np.abs(ends)), 1e-300)
        return self.of(np.where(self.sides, inside, [-1e150, 1e150]))


class Continuous(Factor):
    """Any continuous distribution: a spline through its quantiles, continued straight where they run out.

    Quantile functions are slow, and most fail in the far tails, which hot ensembles and distant posteriors reach.
    """

    def __init__(self, distribution: Any) -> None:
        from scipy.interpolate import CubicSpline, PchipInterpolator

        self.distribution, self.bounds = distribution, tuple(map(float, distribution.support()))  # type: ignore[assignment]
        z = np.concatenate([np.arange(-36, -6, 1.0), np.arange(-6, 6, 0.05), np.arange(6, 37, 1.0)])
        quartiles = self.draw(np.array([[-0.674], [0.0], [0.674]]))[:, 0]
        self.line = Unbounded(self.bounds, quartiles[1], (quartiles[2] - quartiles[0]) / 2)
        lowest, highest = self.line.limits()
        with np.errstate(all="ignore"):
            theta = self._quantiles(z)
            y = self.line.of(theta)
            step = np.diff(y, prepend=-np.inf) > 0
            tail = np.where(z < 0, distribution.cdf(theta), distribution.sf(theta))
            good = step & (y > lowest) & (y < highest) & (np.abs(np.log(tail) - special.log_ndtr(-np.abs(z))) < 0.01)
        z, y = z[good], y[good]
        self.spline = CubicSpline(z, y)
        if (self.spline(np.linspace(z[0], z[-1], 30_000), 1) <= 0).any():
            self.spline = PchipInterpolator(z, y)
        self.slopes = np.diff(y)[[0, -1]] / np.diff(z)[[0, -1]]
        middle, bulk = np.interp(0, z, y), np.interp([-7, 7], z, y)
        ends = np.clip([min(middle - REACH, bulk[0] - 20), max(middle + REACH, bulk[1] + 20)], lowest, highest)
        far_z, far_y = (
            np.r_[z[0] - 1e3 / self.slopes[0], z, z[-1] + 1e3 / self.slopes[1]],
            np.r_[y[0] - 1e3, y, y[-1] + 1e3],
        )
        self.reach = tuple(np.interp(ends, far_y, far_z))
        self.inner = tuple(np.interp(ends + np.array([1, -1]) * min(10, np.ptp(ends) / 10), far_y, far_z))

    def _quantiles(self, z: Array) -> Array:
        """Quantiles at z, or NaN in the far tails for a distribution that gives up there."""
        theta, bulk = np.full(len(z), np.nan), np.abs(z) <= 6.01
        theta[bulk] = self.draw(z[bulk])
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ArithmeticError, RuntimeError, ValueError):
            theta[~bulk] = self.draw(z[~bulk])
        return theta

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        known = np.clip(z[:, 0], self.spline.x[0], self.spline.x[-1])
        beyond = z[:, 0] - known
        slope = np.where(beyond == 0, self.spline(known, 1), self.slopes[(beyond > 0).astype(int)])
        theta, log_stretch = self.line.theta(self.spline(known) + slope * beyond)
        return theta[:, None], self.log_density(theta[:, None]), log_stretch + np.log(slope + 1e-300)

    def log_density(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            value = self.distribution.logpdf(theta[:, 0])
        return np.where(value < np.inf, value, -np.inf)

    def draw(self, z: Array) -> Array:
        theta, tail = np.empty_like(z), special.ndtr(-np.abs(z))
        theta[z < 0], theta[z >= 0] = self.distribution.ppf(tail[z < 0]), self.distribution.isf(tail[z >= 0])
        return theta


class Discrete(Factor):
    """A discrete distribution. Each value takes a slice of z, and integrals over θ become sums."""

    kind = "discrete"
    reach, inner = (-7.5, 7.5), (-7.0, 7.0)

    def __init__(self, distribution: Any) -> None:
        self.distribution, self.bounds = distribution, tuple(map(float, distribution.support()))  # type: ignore[assignment]

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        theta = np.asarray(self.distribution.ppf(special.ndtr(z)), dtype=float)
        log_prior = self.log_density(theta)
        return theta, log_prior, log_normal(z) - log_prior

    def log_density(self, theta: Array) -> Array:
        return self.distribution.logpmf(theta[:, 0])


class Unnormalised(Factor):
    """An improper prior. z is a scaled unbounded coordinate, so its normal is only a place to start."""

    proper = False

    def __init__(self, prior: Improper) -> None:
        self.prior, self.bounds, self.flat = prior, prior.bounds, prior.log_density is None
        low, high = prior.bounds
        guesses = (prior.start, low / 2 + high / 2, low + prior.scale, high - prior.scale, 0.0)
        self.start = next(x for x in guesses if x is not None and np.isfinite(x))
        self.kind = "continuous" if prior.spacing is None else "discrete"
        # A lattice is rounded from the whole line and then cut, so that its end points keep full cells.
        self.line = Unbounded(prior.bounds if prior.spacing is None else (-np.inf, np.inf), self.start, prior.scale)
        self.middle = float(self.line.of(np.array(self.start)))
        ends = np.clip(self.line.limits() - self.middle, -REACH, REACH)
        self.reach, self.inner = tuple(ends), tuple(UNTRUNCATED_REACH * ends)

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        theta, log_stretch = self.line.theta(self.middle + z)
        if (spacing := self.prior.spacing) is not None:
            theta = self.start + spacing * np.round((theta - self.start) / spacing)
            log_stretch = log_stretch - np.log(spacing)
        return theta, self.log_density(theta), log_stretch[:, 0]

    def inverse(self, theta: Array) -> Array:
        return self.line.of(theta) - self.middle

    def log_density(self, theta: Array) -> Array:
        x = theta[:, 0]
        inside = (x >= self.bounds[0]) & (x <= self.bounds[1])
        value = np.where(inside, 0.0, -np.inf)
        if self.prior.log_density is not None:
            value[inside] = self.prior.log_density(x[inside])
        return value

    def draw(self, z: Array) -> Array:
        raise ValueError("An improper prior has no draws, because it cannot be normalised. Give it a finite range.")


class Transformed(Factor):
    """A user's transform of the unit cube, with its density."""

    reach, inner = (-8.0, 8.0), (-7.5, 7.5)  # Φ rounds to 1 soon after

    def __init__(self, prior: Joint, size: int) -> None:
        self.prior, self.size = prior, size
        self._check()

    def _check(self) -> None:
        """A density that does not belong to the transform would spoil every entropy without a trace."""
        z = np.random.default_rng(0).normal(size=(9, 1, self.size))
        steps = 1e-4 * np.eye(self.size)
        ahead, behind = (self.draw((z + s).reshape(-1, self.size)).reshape(9, self.size, -1) for s in (steps, -steps))
        gap = np.median(np.abs(np.linalg.slogdet((ahead - behind) / 2e-4)[1] - self.forward(z[:, 0])[2]))
        if not gap < 1e-3:
            raise ValueError(
                f"log_density is off by {gap:.3g} from the density of the transform's draws. It must be normalised."
            )

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        theta = self.draw(z)
        log_prior = self.log_density(theta)
        return theta, log_prior, log_normal(z) - log_prior

    def inverse(self, theta: Array) -> Array:
        raise NotImplementedError("A Joint prior has no inverse transform.")

    def log_density(self, theta: Array) -> Array:
        value = np.asarray(self.prior.log_density(theta), dtype=float)
        if value.shape != (len(theta),):
            raise ValueError(f"log_density must map shape {theta.shape} to {(len(theta),)}, not {value.shape}.")
        return value

    def draw(self, z: Array) -> Array:
        theta = np.asarray(self.prior.transform(special.ndtr(z)), dtype=float)
        if theta.shape != z.shape:
            raise ValueError(f"transform must map shape {z.shape} to the same shape, not {theta.shape}.")
        return theta
