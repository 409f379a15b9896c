"""What the adapters share in turning a framework's prior into a normalised one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..model import Model
from ..priors import maps
from ..priors.factor import Factor
from ..priors.layout import Layout
from ..priors.normalisation import Constraint
from ..priors.tabulated import Tabulated

Function = Callable[[Array], Array]
NEGLIGIBLE = 1e-4  # in ln of a prior's mass
TRIALS = 5  # points at which a function must give the same for an array as for each number


def tabulated(log_density: Function, bounds: tuple[float, float], hints: Array, size: int = 1) -> Factor:
    """Independent parameters with any one density, which is normalised. The `hints` show where its mass lies."""
    return maps.Continuous(Tabulated(log_density, bounds, hints, normalise=True), np.zeros(size), np.ones(size))


class Weighting(Constraint):
    """A further factor of the prior, such as a cut. `function` gives its logarithm at many points of all parameters."""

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
