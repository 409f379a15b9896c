"""A prior whose distribution depends on other parameters."""

from __future__ import annotations

import inspect
from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from .distributions import factors_of
from .factor import Factor, Mapped
from .kinds import Conditional


class Dependent(Factor):
    """It has no map of its own. Given the values of its `parents` at some points, it makes the factor for those."""

    def __init__(self, prior: Conditional, size: int) -> None:
        self.function, self.size = prior.function, size
        arguments = inspect.signature(prior.function).parameters.values()
        self.parents = [argument.name for argument in arguments if argument.default is argument.empty]

    def given(self, values: Mapping[str, Array], rows: int) -> Factor:
        with np.errstate(all="ignore"):
            distribution = self.function(**{name: values[name] for name in self.parents})
            if not (hasattr(distribution, "ppf") or hasattr(distribution, "iccdf")):
                raise ValueError(f"its function must return a distribution of one variable, not {distribution!r:.80}.")
            return factors_of(distribution, self.size, rows)[0]

    def try_out(self, values: Mapping[str, Array], z: Array) -> Array:
        """θ at draws of the parents, which also show the kind and range of the distribution."""
        factor = self.given(values, len(z))
        with np.errstate(all="ignore"):
            theta, log_prior, _ = factor.forward(z)
        invalid = np.isnan(theta).any(1) | np.isnan(log_prior)
        if invalid.any():
            place = ", ".join(f"{name} = {values[name][invalid.argmax()].squeeze()}" for name in self.parents)
            raise ValueError(f"its distribution has invalid arguments at {place}. Is a scale negative there?")
        self.kind, self.reach, self.inner = factor.kind, factor.reach, factor.inner
        low, high = (np.broadcast_to(end, z.shape) for end in factor.bounds)
        self.bounds = (
            np.where((low == low[0]).all(0), low[0], -np.inf),
            np.where((high == high[0]).all(0), high[0], np.inf),
        )
        return theta


def finite_forward(factor: Factor, z: Array) -> Mapped:
    """`forward`, with π = 0 where the parents are so extreme that the distribution's arguments overflow."""
    with np.errstate(all="ignore"):
        theta, log_prior, log_jacobian = factor.forward(z)
        finite = np.isfinite(log_prior + log_jacobian + theta.sum(1))
    if finite.all():
        return theta, log_prior, log_jacobian
    return np.where(finite[:, None], theta, 0), np.where(finite, log_prior, -np.inf), np.where(finite, log_jacobian, 0)
