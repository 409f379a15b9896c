"""A prior whose distribution depends on other parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from .derivatives import Weights, batches
from .distributions import factors_of
from .factor import Factor, Mapped
from .freezing import with_quick_families
from .kinds import Conditional
from .moves import Moves
from .parents import Parents

FEW_PARENTS = 4  # up to this many are simply moved one at a time
PATTERN_POINTS = 8  # at which to see which elements follow which parent
ROUNDING = 1e-5  # allows for a function that computes in single precision
ROWS = "It gets many points at once, one to a row: write x[:, :1] for x[0], and x.sum(1, keepdims=True) for x.sum()."
ONE_VARIABLE = "And its distribution must be of one variable, not a Dirichlet or a multivariate normal."


class Dependent(Factor):
    """It has no map of its own. Given the values of its `parents` at some points, it makes the factor for those."""

    parents: Parents
    trials: Array  # some values of the parents

    def __init__(self, prior: Conditional, size: int) -> None:
        self.function, self.size = prior.function, size
        arguments = inspect.signature(prior.function).parameters.values()
        named = [argument.name for argument in arguments if argument.default is argument.empty]
        self.names: list[str] = getattr(prior.function, "parameters", named)  # an adapter's need not be identifiers

    def given(self, values: Array) -> Factor:
        return self._factor(with_quick_families(self.function), values)

    def _factor(self, function: Callable[..., Any], values: Array) -> Factor:
        with np.errstate(all="ignore"):
            distribution = function(**self.parents.named(values))
            if isinstance(distribution, Factor):
                return distribution
            if not (hasattr(distribution, "ppf") or hasattr(distribution, "iccdf")):
                raise ValueError(f"its function must return a distribution of one variable, not {distribution!r:.80}.")
            return factors_of(distribution, self.size, len(values))[0]

    def try_out(self, parents: Parents, values: Array, z: Array) -> Array:
        """θ at draws of the parents, which also show the kind and range of the distribution."""
        self.parents, self.trials = parents, values[:PATTERN_POINTS].copy()
        factor = self._factor(self._as_written, values)
        with np.errstate(all="ignore"):
            theta, log_prior, _ = factor.forward(z)
        invalid = np.isnan(theta).any(1) | np.isnan(log_prior)
        if invalid.any():
            named = parents.named(values[invalid])
            place = ", ".join(f"{name} = {value[0].squeeze()}" for name, value in named.items())
            raise ValueError(f"its distribution has invalid arguments at {place}. Is a scale negative there?")
        self._require_separate_rows(values, z, theta)
        self.kind, self.reach, self.inner = factor.kind, factor.reach, factor.inner
        low, high = (np.broadcast_to(end, z.shape) for end in factor.bounds)
        self.bounds = (
            np.where((low == low[0]).all(0), low[0], -np.inf),
            np.where((high == high[0]).all(0), high[0], np.inf),
        )
        return theta

    def _as_written(self, **values: Array) -> Any:
        """The function with SciPy's own checks of the arguments."""
        try:
            return self.function(**values)
        except Exception as error:  # users' own code may raise anything
            raise ValueError(f"its function raised {error!r}. {ROWS} {ONE_VARIABLE}") from error

    def _require_separate_rows(self, values: Array, z: Array, theta: Array) -> None:
        """`x[0]` or `x.sum()` would make each point's prior depend on the others in its batch."""
        rows = slice(len(z) // 2, len(z) // 2 + PATTERN_POINTS)
        with np.errstate(all="ignore"):
            apart = self.given(values[rows]).forward(z[rows])[0]
            spread = np.abs(apart - np.median(apart, axis=0)).max(0)
            if (np.abs(apart - theta[rows]) > ROUNDING * (np.abs(apart) + spread)).any():
                raise ValueError(f"its distribution at one point depends on the other points, or is random. {ROWS}")

    def differentiate(self, values: Array, z: Array, theta: Array, weights: Weights) -> tuple[Array, Array]:
        """The gradient of the weighted function in this factor's z, and in its parents' values at fixed z."""
        factor, steps, moves = self.given(values), self.parents.steps(values), self._moves
        slopes = _by_placement(factor, theta, weights)
        change = np.zeros((len(z), len(moves.columns)))
        for batch in batches(len(moves), z.size + values.size):
            displaced = self.given(moves.displace(values, steps, batch))
            if slopes is None:
                change[:, batch] = weights.change(*displaced.forward(np.tile(z, (2 * len(batch), 1))))
                continue
            for shifts, slope in zip(_shifts(displaced, len(batch), len(z)), slopes, strict=True):
                change += moves.collect(batch, shifts, slope)
        by_values = np.zeros(values.shape)
        by_values[:, moves.columns] = change / (2 * steps[:, moves.columns])
        return factor.pull_back(z, theta, weights), by_values

    @cached_property
    def _moves(self) -> Moves:
        values, moves = self.trials, Moves.separate(self.parents.moving)
        # A discrete parent may choose which of the others an element follows.
        if len(moves) <= FEW_PARENTS or self.parents.any_discrete or self.given(values).placement is None:
            return moves
        follows = np.zeros((len(moves), self.size), dtype=bool)
        for batch in batches(len(moves), len(values) * self.size + values.size):
            displaced = self.given(moves.displace(values, self.parents.steps(values), batch))
            for shifts in _shifts(displaced, len(batch), len(values)):
                follows[batch] |= (shifts != 0).any(1)
        return Moves.shared(moves.columns, follows)


def _by_placement(factor: Factor, theta: Array, weights: Weights) -> tuple[Array, Array] | None:
    """The slopes of the weighted function by the location and the scale of each element, if nothing else varies."""
    if factor.placement is None:
        return None
    loc, scale = factor.placement
    by_scale = theta - loc
    by_scale *= weights.theta
    by_scale += weights.jacobian - weights.density
    by_scale /= scale
    return weights.theta, by_scale


def _shifts(displaced: Factor, moves: int, points: int) -> list[Array]:
    """How the location and the scale differ between the ends of each move: shape (moves, points, 1 or size)."""
    assert displaced.placement is not None
    return [
        np.subtract(*column.reshape(2, moves, points, -1))
        if column.ndim == 2 and len(column) > 1
        else np.zeros((moves, points, 1))
        for column in displaced.placement
    ]


def finite_forward(factor: Factor, z: Array) -> Mapped:
    """`forward`, with π = 0 where the parents are so extreme that the distribution's arguments overflow."""
    with np.errstate(all="ignore"):
        theta, log_prior, log_jacobian = factor.forward(z)
        finite = np.isfinite(log_prior + log_jacobian + theta.sum(1))
    if finite.all():
        return theta, log_prior, log_jacobian
    return np.where(finite[:, None], theta, 0), np.where(finite, log_prior, -np.inf), np.where(finite, log_jacobian, 0)
