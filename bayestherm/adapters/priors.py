"""What the adapters share in turning a framework's prior into a normalised one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array, log_normal, log_sum_exp
from ..model import Model
from ..priors import maps
from ..priors.factor import Factor, Mapped
from ..priors.layout import Layout
from ..priors.normalisation import Constraint
from ..priors.tabulated import Tabulated

Function = Callable[[Array], Array]
NEGLIGIBLE = 1e-4  # in ln of a prior's mass
TAIL = (4.75, 8.0)  # normal deviates: from where a million draws end, to where a probability near 1 has no digits left
TAIL_POINTS = 16  # for each parameter, and at least for 256 of them
MOST_IN_TAIL = 0.003  # of a prior's mass, unless that is within the errors
TRIALS = 5  # points at which a function must give the same for an array as for each number


def tabulated(log_density: Function, bounds: tuple[float, float], hints: Array, size: int = 1) -> Factor:
    """Independent parameters with any one density, which is normalised. The `hints` show where its mass lies."""
    return maps.Continuous(Tabulated(log_density, bounds, hints, normalise=True), np.zeros(size), np.ones(size))


class Weighting(Constraint):
    """A further factor of the prior, such as a cut. `function` gives its logarithm at many points of all parameters."""

    too_rare = (
        "The prior's further terms leave its mass at only {} draws, too few to normalise it, and it may be infinite. "
        "State them in the parameters' own distributions, or narrow those."
    )

    def __init__(self, function: Function, layout: Layout, vectorized: bool = True) -> None:
        super().__init__(function, vectorized, layout)

    def _log_weight(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            log_weight = np.asarray(self.function(self.layout.complete(theta)), dtype=float)
        if not (log_weight < np.inf).all():
            point = self.layout.complete(theta)[np.argmin(log_weight < np.inf)].tolist()
            raise ValueError(
                f"A term of the prior is NaN or +inf at {dict(zip(self.layout.names, point, strict=True))}."
            )
        return log_weight

    def __call__(self, theta: Array) -> Array:
        return self._log_weight(theta) > -np.inf

    def cut(self, theta: Array, log_prior: Array) -> Array:
        weighted, inside = log_prior.copy(), log_prior > -np.inf
        if inside.any():
            weighted[inside] += self._log_weight(theta[inside])
        return weighted

    def log_share(self, forward: Callable[[Array], Mapped], dim: int) -> tuple[float, float]:
        """A factor may grow without bound, as 1/σ does. Draws then miss much of the mass, or all of an infinite one."""
        value, error = super().log_share(forward, dim)
        log_tails = self._log_tails(forward, dim)
        if log_sum_exp(log_tails) > value + np.log(max(MOST_IN_TAIL, 4 * error)):
            name = np.array(self.layout.names)[self.layout.free][log_tails.argmax()]
            raise ValueError(
                f"The prior's further terms put its mass far in the tail of {str(name)!r}, so it cannot be normalised "
                "and may be infinite. Bound that parameter, or state the terms in its own distribution."
            )
        return value, error

    def _log_tails(self, forward: Callable[[Array], Mapped], dim: int) -> Array:
        """ln of the mass in both tails of each parameter."""
        rng, count = np.random.default_rng(0), TAIL_POINTS * max(256 // dim, 1)
        depth = np.linspace(*TAIL, count // 2)
        log_tails = np.empty(dim)
        for axis in range(dim):
            z = rng.normal(size=(count, dim))
            z[:, axis] = np.r_[-depth, depth]
            theta, log_prior, log_jacobian = forward(z)
            log_weight = self.cut(theta, log_prior + log_jacobian) - log_normal(np.delete(z, axis, 1))
            log_tails[axis] = log_sum_exp(log_weight) + np.log(2 * np.ptp(TAIL) / count)
        return log_tails


def normalise(model: Model, weighting: Weighting | None, log_mass: float = 0.0) -> Model:
    """The model, with its prior weighted and normalised again, and a note of the mass that the framework gave it.

    `log_mass` is that of the framework's prior before the weighting.
    """
    prior = model.prior
    if weighting is not None:
        prior.constrain(weighting)
        prior.flat = False
    log_mass += prior.log_share
    if abs(log_mass) > NEGLIGIBLE:
        model.notes["log_prior_mass"] = float(log_mass)
    return model


def takes_arrays(function: Callable[[Array], object], points: Array) -> bool:
    """Whether a user's function of one point gives the same for a column of values of each parameter."""
    points = points[:TRIALS]
    with np.errstate(all="ignore"):
        each = np.array([function(point) for point in points], dtype=float)
        try:
            together = np.array(function(points.T), dtype=float).T
        except Exception:  # users' code objects to arrays in its own ways
            return False
    return together.shape == each.shape and np.allclose(together, each, rtol=1e-12, atol=0, equal_nan=True)


class OverRows:
    """A function of one point as one of many. If `at_once`, it gets all of them, with a column for each point."""

    def __init__(self, function: Callable[[Array], object], at_once: bool) -> None:
        self.function, self.at_once = function, at_once

    def __call__(self, points: Array) -> Array:
        if self.at_once:
            return np.array(self.function(points.T), dtype=float).T
        return np.array([self.function(point) for point in points], dtype=float)
