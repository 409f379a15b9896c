"""What dropping one or two data does to the likelihood: it divides L by their density given the rest."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import ZERO, Model

BLOCK = 2**17  # points × data handled at once
MOST_CORRELATED = 5000  # data; their pairs take a dozen N × N matrices
UNMATCHED = (
    "the pointwise terms do not add up to ln L, so they were read as conditional densities p(x_i | the rest, θ), "
    "which do not give the density of a pair. For correlated Gaussian data use bt.likelihoods.GaussianNoise. "
    "F and S are right only if ln L is a normalised density, which cannot be checked."
)


class Unavailable(Exception):
    """A quantity cannot be had, for the reason given."""


def tile_size(width: int) -> int:
    """How many points to handle at once, if each has `width` numbers."""
    return int(np.clip(BLOCK // max(width, 1), 48, 1024))


def slices(points: int, width: int) -> Iterator[slice]:
    """Ranges of points, a tile at a time."""
    step = tile_size(width)
    return (slice(start, start + step) for start in range(0, points, step))


def pointwise(model: Model, theta: Array, count: int | None = None) -> Array:
    """ln q(x_i|θ), checked as ln L is: shape (points, data)."""
    assert model.pointwise is not None
    values = model.call(model.pointwise, theta, (count,), "The pointwise likelihood")
    if not (values.min() > ZERO and values.max() < np.inf):
        bad = values == np.inf if model.nan_is_zero else ~(values < np.inf)
        if bad.any():
            point, datum = np.unravel_index(bad.argmax(), bad.shape)
            raise ValueError(
                f"The pointwise likelihood returned {values[point, datum]} at {model.describe(theta[point])}. "
                "Return -inf where a datum is impossible."
            )
        values[~(values > ZERO)] = -np.inf
    return values


class Terms:
    """Data whose terms come from `model.pointwise`, judged at a few points θ. Arrays have shape (points, data)."""

    def __init__(self, model: Model, theta: Array) -> None:
        self.model = model
        first = pointwise(model, theta)
        self.count = first.shape[1]
        # The densities of independent data multiply to L, apart from a constant that ln L may have left out.
        with np.errstate(invalid="ignore"):
            gap = self._whole(theta, first) - model.log_l(theta)
            self.matched = bool(np.ptp(gap) < 0.01)
        self.missing = float(gap.mean()) if self.matched else 0.0  # what ln L lacks to be a density
        if not self.matched and not getattr(model.log_likelihood, "normalised", True):
            self.missing = np.nan

    def _whole(self, theta: Array, singles: Array) -> Array:
        """The normalised ln L."""
        return singles.sum(1)

    def require_pairs(self) -> None:
        if not self.matched:
            raise Unavailable(UNMATCHED)
        if self.count < 2:
            raise Unavailable("it leaves out two data, and there is only one.")

    def evaluate(self, theta: Array) -> Array:
        """One number for each datum, from which `singles` and `pairs` follow."""
        return pointwise(self.model, theta, self.count)

    def singles(self, values: Array) -> Array:
        """ln p(x_i | the rest, θ)."""
        return values

    def pairs(self, values: Array, i: Array, j: Array) -> Array:
        """ln p(x_i, x_j | the rest, θ)."""
        return values[:, i] + values[:, j]

    def without(self, values: Array, dropped: int) -> Array:
        """`singles` of the data set that lacks one datum, whose own column is 0."""
        return np.where(np.arange(self.count) == dropped, 0.0, values)

    def remainder(self, theta: Array, dropped: list[int]) -> Array:
        """ln L of the data that are left, with the same constant as ln L has."""
        if not self.matched:
            return self._divided(theta, dropped)
        values = self.evaluate(theta)  # summed afresh, since the dropped terms may be −inf
        values[:, dropped] = 0
        return values.sum(1) - self.missing

    def _divided(self, theta: Array, dropped: list[int]) -> Array:
        values, i, j = self.evaluate(theta), np.array(dropped[:1]), np.array(dropped[1:])
        with np.errstate(invalid="ignore"):
            term = (self.pairs(values, i, j) if len(j) else self.singles(values)[:, i])[:, 0]
        return self.model.log_l(theta) - np.where(term > -np.inf, term, 0)


class Correlated(Terms):
    """Data of which some have Gaussian noise of precision matrix P. For those, `evaluate` gives the pulls z.

    With ρ = P_ij/√(P_ii P_jj), a pair's density is the product of its two conditionals times e^(−δ), where
    δ = constant + square·(z_i² + z_j²) + cross·z_i z_j.
    """

    def __init__(self, model: Model, theta: Array, parts: list[tuple[Any, Array, slice]]) -> None:
        self.parts = parts  # each a likelihood, its columns of θ and its data
        super().__init__(model, theta)
        self.coupled = np.zeros(self.count, dtype=bool)
        for *_, data in parts:
            self.coupled[data] = True
        self.peak = (pointwise(model, theta[:1]) + self.pulls(self.evaluate(theta[:1])) ** 2 / 2)[0]

    def _whole(self, theta: Array, singles: Array) -> Array:
        total, full = singles.sum(1), self.model.prior.complete(theta)
        for part, columns, data in self.parts:
            total += part(full[:, columns]) + (not part.normalised) * part.log_normalisation - singles[:, data].sum(1)
        return total

    @cached_property
    def rho(self) -> Array:
        rho = np.zeros((self.count, self.count))
        for part, _, data in self.parts:
            precision = part.precision()
            root = np.sqrt(np.diag(precision))
            rho[data, data] = precision / root / root[:, None]
        np.fill_diagonal(rho, 0)
        return rho

    def require_pairs(self) -> None:
        super().require_pairs()
        if self.count > MOST_CORRELATED:
            raise Unavailable(f"with correlated noise it takes up to {MOST_CORRELATED:,} data, not {self.count:,}.")
        if np.abs(self.rho).max() > 1 - 1e-9:
            raise Unavailable("two of the data alone fix an offset, so the others cannot predict them.")

    def evaluate(self, theta: Array) -> Array:
        values = np.empty((len(theta), self.count)) if self.coupled.all() else super().evaluate(theta)
        full = self.model.prior.complete(theta)
        for part, columns, data in self.parts:
            values[:, data] = part.pulls(full[:, columns])
        return values

    def pulls(self, values: Array) -> Array:
        return np.where(self.coupled, values, 0)

    def singles(self, values: Array) -> Array:
        return np.where(self.coupled, self.peak - values**2 / 2, values)

    def _delta(self, values: Array, i: Array, j: Array) -> Array:
        (constant, square, cross), z = coupling(self.rho[i, j]), self.pulls(values)
        a, b = z[:, i], z[:, j]
        return constant + square * (a * a + b * b) + cross * a * b

    def pairs(self, values: Array, i: Array, j: Array) -> Array:
        return super().pairs(self.singles(values), i, j) - self._delta(values, i, j)

    def without(self, values: Array, dropped: int) -> Array:
        delta = self._delta(values, np.array([dropped]), np.arange(self.count))
        return super().without(self.singles(values) - delta, dropped)

    def remainder(self, theta: Array, dropped: list[int]) -> Array:
        if not self.matched or self.coupled[dropped].all():
            return self._divided(theta, dropped)
        # An independent datum is left out of a fresh sum, as its term may be −inf.
        singles, coupled = pointwise(self.model, theta), [i for i in dropped if self.coupled[i]]
        impossible = np.isinf(singles[:, self.coupled]).any(1)
        singles[:, [i for i in dropped if i not in coupled]] = 0
        with np.errstate(invalid="ignore"):
            return np.where(
                impossible, -np.inf, self._whole(theta, singles) - singles[:, coupled].sum(1) - self.missing
            )


def coupling(rho: Array) -> tuple[Array, Array, Array]:
    """The coefficients (constant, square, cross) of δ."""
    rest = 1 - rho**2
    return -np.log(rest) / 2, rho**2 / rest / 2, -rho / rest


def terms_of(model: Model, theta: Array) -> Terms:
    """The terms of a model, judged at a few points of its posterior."""
    if model.pointwise is None:
        raise ValueError(
            "Leaving data out needs each datum's term. Pass pointwise=f to bt.Model, where f(θ) returns ln q(x_i|θ) "
            "for all the data, or build the likelihood with bt.likelihoods.GaussianNoise, which supplies it."
        )
    parts, start, point = [], 0, model.prior.complete(theta[:1])
    if getattr(model.pointwise, "__self__", None) is model.log_likelihood:
        for part, columns in _leaves(model.log_likelihood, np.arange(len(model.names))):
            own = point[:, columns]
            batched = model.vectorized if part is model.log_likelihood else getattr(part, "vectorized", False)
            stop = start + np.size(part.pointwise(own if batched else own[0]))
            if hasattr(part, "pulls") and not part.independent:
                parts.append((part, columns, slice(start, stop)))
            start = stop
    return Correlated(model, theta, parts) if parts else Terms(model, theta)


def _leaves(likelihood: Any, columns: Array) -> list[tuple[Any, Array]]:
    """The likelihoods that a sum is made of, each with its columns of θ."""
    if not hasattr(likelihood, "pieces"):
        return [(likelihood, columns)]
    return [leaf for part, own in likelihood.pieces() for leaf in _leaves(part, columns[own])]
