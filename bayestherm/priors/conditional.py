"""A prior whose distribution depends on other parameters."""

from __future__ import annotations

import inspect

import numpy as np

from ..arrays import Array
from .derivatives import Weights, batches
from .distributions import factors_of
from .factor import Factor, Mapped
from .kinds import Conditional
from .parents import Parents


class Dependent(Factor):
    """It has no map of its own. Given the values of its `parents` at some points, it makes the factor for those."""

    parents: Parents

    def __init__(self, prior: Conditional, size: int) -> None:
        self.function, self.size = prior.function, size
        arguments = inspect.signature(prior.function).parameters.values()
        self.names = [argument.name for argument in arguments if argument.default is argument.empty]

    def given(self, values: Array) -> Factor:
        with np.errstate(all="ignore"):
            distribution = self.function(**self.parents.named(values))
            if not (hasattr(distribution, "ppf") or hasattr(distribution, "iccdf")):
                raise ValueError(f"its function must return a distribution of one variable, not {distribution!r:.80}.")
            return factors_of(distribution, self.size, len(values))[0]

    def differentiate(self, points: Array, z: Array, theta: Array, weights: Weights) -> tuple[Array, Array]:
        """The gradient in this factor's z, and that in all the free parameters by way of its parents."""
        values = self.parents.of(points)
        factor, steps = self.given(values), self.parents.steps(values)
        by_values = np.zeros(values.shape)
        for batch in batches(len(self.parents.moving), z.size + values.size):
            columns = self.parents.moving[batch]
            moves = steps * (columns[:, None, None] == np.arange(values.shape[1]))
            displaced = self.given(np.concatenate([values + moves, values - moves]).reshape(-1, values.shape[1]))
            by_values[:, columns] = _change(factor, displaced, len(batch), z, theta, weights) / (2 * steps[:, columns])
        return factor.pull_back(z, theta, weights), self.parents.free_part(by_values)

    def try_out(self, parents: Parents, values: Array, z: Array) -> Array:
        """θ at draws of the parents, which also show the kind and range of the distribution."""
        self.parents = parents
        factor = self.given(values)
        with np.errstate(all="ignore"):
            theta, log_prior, _ = factor.forward(z)
        invalid = np.isnan(theta).any(1) | np.isnan(log_prior)
        if invalid.any():
            named = parents.named(values[invalid])
            place = ", ".join(f"{name} = {value[0].squeeze()}" for name, value in named.items())
            raise ValueError(f"its distribution has invalid arguments at {place}. Is a scale negative there?")
        self.kind, self.reach, self.inner = factor.kind, factor.reach, factor.inner
        low, high = (np.broadcast_to(end, z.shape) for end in factor.bounds)
        self.bounds = (
            np.where((low == low[0]).all(0), low[0], -np.inf),
            np.where((high == high[0]).all(0), high[0], np.inf),
        )
        return theta


def _change(factor: Factor, displaced: Factor, moves: int, z: Array, theta: Array, weights: Weights) -> Array:
    """How the weighted function changes at fixed z between the two ends of each move of the parents: (n, moves)."""
    if factor.placement is None or displaced.placement is None:
        return weights.change(*displaced.forward(np.tile(z, (2 * moves, 1))))
    loc, scale = factor.placement
    by_scale = (weights.theta * (theta - loc) + (weights.jacobian - weights.density)) / scale
    change = np.zeros((len(z), moves))
    for column, slope in zip(displaced.placement, (weights.theta, by_scale), strict=True):
        if column.ndim == 2 and len(column) > 1:  # otherwise it does not depend on the parents
            ahead, behind = column.reshape(2, moves, *z.shape)
            change += np.vecdot(ahead - behind, slope).T
    return change


def finite_forward(factor: Factor, z: Array) -> Mapped:
    """`forward`, with π = 0 where the parents are so extreme that the distribution's arguments overflow."""
    with np.errstate(all="ignore"):
        theta, log_prior, log_jacobian = factor.forward(z)
        finite = np.isfinite(log_prior + log_jacobian + theta.sum(1))
    if finite.all():
        return theta, log_prior, log_jacobian
    return np.where(finite[:, None], theta, 0), np.where(finite, log_prior, -np.inf), np.where(finite, log_jacobian, 0)
