"""What dropping one or two data does to the likelihood: it divides L by their density given the rest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..arrays import LOG_2PI, Array
from ..model import ZERO, Model

BLOCK = 2**17  # points × data handled at once


def slices(points: int, width: int) -> Iterator[slice]:
    """Ranges of points, each few enough to hold `width` numbers for every one."""
    step = int(np.clip(BLOCK // max(width, 1), 48, 2048))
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
    """Data whose terms come from `model.pointwise`. Arrays have shape (points, data)."""

    def __init__(self, model: Model, theta: Array) -> None:
        self.model = model
        first = pointwise(model, theta)
        self.count = first.shape[1]
        # Independent data add up to ln L, apart from a constant that ln L may have left out.
        gap = first.sum(1) - model.log_l(theta)
        self.independent = bool(np.ptp(gap) < 0.01)
        self.has_pairs = self.independent
        self.missing = float(gap.mean()) if self.independent else 0.0  # what ln L lacks to be a density
        if not self.independent and not getattr(model.log_likelihood, "normalised", True):
            self.missing = np.nan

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
        values = self.evaluate(theta)
        if self.independent:  # summed afresh, since the dropped terms may be −inf
            values[:, dropped] = 0
            return values.sum(1) - self.missing
        i, j = np.array(dropped[:1]), np.array(dropped[1:])
        term = (self.pairs(values, i, j) if len(j) else self.singles(values)[:, i])[:, 0]
        return self.model.log_l(theta) - np.where(term > -np.inf, term, 0)


class Correlated(Terms):
    """Gaussian data with the precision matrix P. The numbers kept are z_i = (P·residual)_i/√P_ii.

    With ρ = P_ij/√(P_ii P_jj), a pair's density is the product of its two conditionals times e^(−δ), where
    δ = constant + square·(z_i² + z_j²) + cross·z_i z_j.
    """

    def __init__(self, model: Model, precision: Array) -> None:
        self.model, self.count, self.independent, self.has_pairs = model, len(precision), False, True
        self.noise = model.log_likelihood
        self.missing = 0.0 if self.noise.normalised else self.noise.log_normalisation
        self.root = np.sqrt(np.diag(precision))
        self.peak = np.log(self.root) - LOG_2PI / 2
        self.rho = precision / self.root / self.root[:, None]
        np.fill_diagonal(self.rho, 0)

    def evaluate(self, theta: Array) -> Array:
        return self.model.call(self.noise.pulls, theta, (self.count,), "The prediction")

    def singles(self, values: Array) -> Array:
        return self.peak - values**2 / 2

    def pairs(self, values: Array, i: Array, j: Array) -> Array:
        constant, square, cross = coupling(self.rho[i, j])
        a, b = values[:, i], values[:, j]
        return self.peak[i] + self.peak[j] - constant - (square + 0.5) * (a * a + b * b) - cross * a * b

    def without(self, values: Array, dropped: int) -> Array:
        both = self.pairs(values, np.full(self.count, dropped), np.arange(self.count))
        return super().without(both - self.singles(values)[:, [dropped]], dropped)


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
    own = getattr(model.pointwise, "__self__", None) is model.log_likelihood
    if own and hasattr(model.log_likelihood, "pulls") and (precision := model.log_likelihood.precision()).ndim == 2:
        return Correlated(model, precision)
    return Terms(model, theta)
