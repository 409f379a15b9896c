"""Priors that are cut or reweighted, and so must be normalised again."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from ..arrays import Array, log_normal, log_sum_exp
from .factor import Factor, Mapped
from .layout import Layout

NETS, FIRST_POINTS = 16, 512  # independent Sobol sequences, and the points that each starts with
PRECISION = 5e-4  # of the logarithm of the integral: far below what a run aims for
MOST_POINTS, MOST_SINGLE_POINTS, MOST_NUMBERS = 2**21, 2**18, 2**24
LEAST_HITS = 100


def log_mean(weights: Callable[[Array], tuple[Array, Array]], dim: int, most: int) -> tuple[float, float, float, int]:
    """ln of the ratio of two means over standard normal z, by randomised quasi-Monte Carlo.

    Parameters
    ----------
    weights
        ln of the numerator's and of the denominator's terms at points z.

    Returns
    -------
    tuple
        The value, its standard error, the effective number of points in the numerator, and the number drawn.
    """
    from scipy.stats import qmc

    nets = [qmc.Sobol(dim, seed=seed) for seed in range(NETS)]
    sums, count = np.full((3, NETS), -np.inf), 0
    while True:
        size = count or FIRST_POINTS
        for i, net in enumerate(nets):
            above, below = weights(special.ndtri(net.random(size) + 2.0**-31))
            sums[:, i] = np.logaddexp(sums[:, i], log_sum_exp(np.array([above, below, 2 * above])))
        count += size
        total = log_sum_exp(sums)
        with np.errstate(invalid="ignore"):
            shares = np.exp(sums[0] - total[0]) - np.exp(sums[1] - total[1])
            hits = np.nan_to_num(np.exp(2 * total[0] - total[2]))
        # Every net may count the same number of points and yet be off by a fraction of one.
        error = np.hypot(np.sqrt(NETS) * shares.std(ddof=1), 1 / max(hits, 1))
        if error < PRECISION or 2 * count * NETS > min(most, MOST_NUMBERS / dim):
            return total[0] - total[1], error, hits, count * NETS


class Constraint:
    """Where a user's condition holds, at points of the free parameters."""

    too_rare = (
        "The constraint holds at only {} draws from the prior, too few to normalise it. "
        "Narrow the priors, or build the condition into them with bt.Ordered, bt.Conditional or bt.Joint."
    )

    def __init__(self, function: Callable[[Array], object], vectorized: bool, layout: Layout) -> None:
        self.function, self.vectorized, self.layout = function, vectorized, layout

    def __call__(self, theta: Array) -> Array:
        full = self.layout.complete(theta)
        try:
            holds = np.asarray(self.function(full) if self.vectorized else [self.function(point) for point in full])
        except Exception as error:  # users' own code may raise anything
            raise ValueError(f"The constraint raised {error!r}. The model has vectorized={self.vectorized}.") from error
        if holds.shape != (len(theta),) or holds.dtype != bool:
            raise ValueError(
                f"The constraint must give one True or False for each point, but for {len(theta)} points gave shape "
                f"{holds.shape} of {holds.dtype}. The model has vectorized={self.vectorized}."
            )
        return holds

    def cut(self, theta: Array, log_prior: Array) -> Array:
        """ln π, with −inf where the condition fails. It is not asked outside the prior."""
        allowed = log_prior > -np.inf
        if allowed.any():
            allowed[allowed] = self(theta[allowed])
        return np.where(allowed, log_prior, -np.inf)

    def log_share(self, forward: Callable[[Array], Mapped], dim: int) -> tuple[float, float]:
        """ln of the share of a proper prior in which the condition holds, and its standard error."""

        def weights(z: Array) -> tuple[Array, Array]:
            theta, log_prior, log_jacobian = forward(z)
            log_weight = log_prior + log_jacobian - log_normal(z)
            return self.cut(theta, log_weight), log_weight

        value, error, hits, count = log_mean(weights, dim, MOST_POINTS if self.vectorized else MOST_SINGLE_POINTS)
        if hits < LEAST_HITS:
            raise ValueError(self.too_rare.format(f"{hits:.0f} of {count:,}"))
        return value, error


class Reweighted(Factor):
    """A density of several parameters within a box, which is normalised here."""

    def __init__(self, box: Factor, log_density: Callable[[Array], Array]) -> None:
        self.box, self.function, self.log_norm = box, log_density, 0.0
        self.size, self.bounds, self.reach, self.inner = box.size, box.bounds, box.reach, box.inner

        def weights(z: Array) -> tuple[Array, Array]:
            _, log_prior, log_jacobian = self.forward(z)
            return log_prior + log_jacobian - log_normal(z), np.zeros(len(z))

        self.log_norm, self.log_error, hits, count = log_mean(weights, self.size, MOST_POINTS)
        if hits < LEAST_HITS:
            raise ValueError(
                f"its mass lies at only {hits:.0f} of {count:,} points of the box, too few to normalise it. "
                "Narrow the bounds."
            )

    def forward(self, z: Array) -> Mapped:
        theta, _, log_jacobian = self.box.forward(z)
        return theta, self.log_density(theta), log_jacobian

    def inverse(self, theta: Array) -> Array:
        return self.box.inverse(theta)

    def log_density(self, theta: Array) -> Array:
        value = self.box.log_density(theta)
        inside = value > -np.inf
        with np.errstate(all="ignore"):
            own = np.asarray(self.function(theta[inside]), dtype=float)
        if own.shape != (inside.sum(),):
            raise ValueError(f"log_density must map shape {theta[inside].shape} to one number a row, not {own.shape}.")
        value[inside] = np.where(own < np.inf, own - self.log_norm, -np.inf)
        return value
