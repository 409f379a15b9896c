"""The one test of whether a weighted sum can be trusted, with its error bar.

The terms of the sum are the weights w for ln Z, and w |f − ⟨f⟩| for an average of f. The test asks that enough of them
count, that those at the limit of what was explored do not, and that their tail is light (Vehtari et al. 2024).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any

import numpy as np

from ..arrays import Array, normalise
from .estimate import REPLICATES

TRUNCATED_SHARE = 0.005
LEAST_DOMINANCE = 0.05  # of Σ terms². The largest term of a tail with k > 0.7 all but always holds more
FAINTEST = 1e-4  # of the largest term. Smaller ones were drawn for other states, and would push the tail into the bulk
SHORTEST_TAIL = 5
FINITE_VARIANCE = 0.5  # the Pareto shape below which the central limit theorem holds
PRIOR_POINTS = 10  # the weight with which a fit is drawn towards that shape
TRUNCATED_ERRORS = 3.0  # standard errors of an average that the extremes of a chain may hold
MOST_TRUNCATED = 0.2  # and the share of it that they may hold at most
MOST_LEVERAGE = 1e4  # their share of an average over their share of the weight. A divergence gives far more
RANGE_SLACK = 1.5  # how far a fitted shape may exceed the one that the tail's range implies
AGREEMENT, UNEXPLORED_AGREEMENT = 1e-4, 1e-2  # the chance that sound runs are held to disagree, in and out of range
SLACK = 1e-3  # a difference between runs that does not matter, in ln Z or in units of a parameter's spread


class Verdict(IntEnum):
    """Why a sum cannot be trusted. Only SOUND is false."""

    SOUND = 0
    FEW_POINTS = 1
    HEAVY_TAIL = 2
    TRUNCATED = 3


@dataclass(frozen=True)
class Standard:
    """What is asked of the terms. Each field is a number, or an array with one for each sum."""

    least_size: Any = 30.0  # Kish's effective number of terms
    largest_share: Any = 0.1  # of one term in the sum
    largest_k: Any = 0.7
    harmless_share: Any = 0.01  # if no term holds more, the tail's shape does not matter
    truncated_share: Any = TRUNCATED_SHARE

    def __getitem__(self, index: Array) -> Standard:
        """The standard for some of the sums, if every field is an array."""
        return Standard(*(getattr(self, field.name)[index] for field in fields(self)))

    def where(self, condition: Array, otherwise: Standard) -> Standard:
        """This standard where the condition holds, and the other elsewhere."""
        names = [field.name for field in fields(self)]
        return Standard(*(np.where(condition, getattr(self, name), getattr(otherwise, name)) for name in names))

    def with_finite_variance(self, condition: Array) -> Standard:
        """This standard, but where the condition holds the terms must have a variance."""
        return replace(self, largest_k=FINITE_VARIANCE).where(condition, self)


# Inside its range an engine has looked for trouble. Outside it the weights are the only evidence, so more is asked.
EXPLORED = Standard()
UNEXPLORED = Standard(least_size=100.0, largest_share=0.025, largest_k=0.6, harmless_share=0.003)
# The terms of an average are less even than the weights, so fewer of them count.
EXPLORED_AVERAGE = Standard(least_size=10.0, largest_share=0.25)
UNEXPLORED_AVERAGE = Standard(least_size=100.0, largest_share=0.04, largest_k=0.6)
BOUNDED_SHARE = 0.05  # is harmless in the average of what has bounds: that is finite, whatever the shape of its tail
# The energy has all its moments wherever Z is finite nearby, and engines check them.
EXPLORED_ENERGY = replace(EXPLORED_AVERAGE, largest_k=1.0, harmless_share=0.1)


@dataclass(frozen=True, eq=False)
class Tally:
    """All that the test needs of most sums. It can be gathered a few points at a time, with `+`."""

    total: Array
    squares: Array
    largest: Array
    truncated: Array  # the part of the total at the limit of what was explored

    @classmethod
    def of(cls, terms: Array, truncated: Array | None = None) -> Tally:
        """From terms that are not negative, on the last axis, and the mask of the truncated points."""
        total = terms.sum(-1)
        cut = np.zeros_like(total) if truncated is None else terms[..., truncated].sum(-1)
        return cls(total, np.einsum("...i,...i->...", terms, terms), terms.max(-1), cut)

    def __add__(self, other: Tally) -> Tally:
        largest = np.maximum(self.largest, other.largest)
        return Tally(self.total + other.total, self.squares + other.squares, largest, self.truncated + other.truncated)


def judge(tally: Tally, terms: Callable[[Array], Iterable[Array]], standard: Standard = EXPLORED) -> Array:
    """The `Verdict` on each of many sums.

    Parameters
    ----------
    tally
        The sums, in an array of any shape.
    terms
        Given flat indices into that array, yields the terms of each of those sums. It is asked only for the few whose
        largest term matters both to the sum and to its error.
    standard
        What is asked of them.

    Returns
    -------
    An array of integers with the tally's shape, 0 where the sum is sound.
    """
    enough = (tally.total > 0) & (tally.total**2 >= standard.least_size * tally.squares)
    enough &= tally.largest <= standard.largest_share * tally.total
    verdict = np.where(enough, Verdict.SOUND, Verdict.FEW_POINTS)
    verdict[tally.truncated > standard.truncated_share * tally.total] = Verdict.TRUNCATED
    matters = tally.largest > standard.harmless_share * tally.total
    matters &= tally.largest**2 > LEAST_DOMINANCE * tally.squares
    doubtful = np.flatnonzero(matters & (verdict == Verdict.SOUND))
    if len(doubtful):
        shapes = np.array([pareto_k(row) for row in terms(doubtful)])
        heavy = shapes > np.broadcast_to(standard.largest_k, verdict.shape).flat[doubtful]
        verdict.flat[doubtful[heavy]] = Verdict.HEAVY_TAIL
    return verdict


def judge_weights(weights: Array, truncated: Array | None = None, standard: Standard = EXPLORED) -> Array:
    """`judge` for terms that are all at hand: shape (..., points) gives (...)."""
    rows = weights.reshape(-1, weights.shape[-1])
    return judge(Tally.of(weights, truncated), lambda index: rows[index], standard)


def judge_average(
    weights: Array, deviations: Array, truncated: Array | None, standard: Standard, error: Array, unit: Array | float
) -> Array:
    """`judge` for averages ⟨f⟩, whose weights have passed.

    Parameters
    ----------
    weights, deviations
        w and f − ⟨f⟩, which broadcast to shape (averages, points).
    truncated, standard
        As for `judge_weights`.
    error
        The standard error of each average.
    unit
        A natural size of f, such as the step of a count. An average that spreads less is judged against this.

    Returns
    -------
    The verdicts, of shape (averages,).
    """
    with np.errstate(all="ignore"):
        whole = weights.sum(-1)
        terms = weights * deviations
        np.abs(terms, out=terms)
        scale = np.maximum(terms.sum(-1), unit * whole) + np.finfo(float).tiny
        terms /= scale[:, None]
        tally = replace(Tally.of(terms, truncated), total=np.ones(len(terms)))
        # An engine marks the extremes of its chains as truncated, and those hold some of any spread.
        cut = 0.0 if truncated is None else weights[..., truncated].sum(-1) / whole
        allowed = np.minimum(TRUNCATED_ERRORS * error * whole / scale, np.minimum(MOST_LEVERAGE * cut, MOST_TRUNCATED))
        standard = replace(standard, truncated_share=np.fmax(allowed, TRUNCATED_SHARE))
        return judge(tally, lambda index: terms[index], standard)


def largest_pull(chance: Any) -> Any:
    """The number of standard errors, themselves estimated from replicates, that a difference exceeds this rarely."""
    from scipy import special

    return -special.stdtrit(REPLICATES - 1, chance / 2)


def pareto_k(terms: Array) -> float:
    """The shape k of the generalised Pareto distribution that fits the largest terms.

    Above ½ their variance is infinite, above 0.7 no practical number of them gives the sum, and above 1 it diverges.

    Parameters
    ----------
    terms
        Weights, or other terms that are not negative. Of the n that count, the largest min(n/5, 3√n) are fitted.

    Returns
    -------
    k, which is −inf if the largest terms are all equal, and +inf if too few count to have a tail.
    """
    terms = terms[terms > FAINTEST * terms.max()]
    start = max(len(terms) - tail_length(len(terms)) - 1, 0)
    return float(tail_shapes(np.sort(np.partition(terms, start)[None, start:]))[0]) if len(terms) else np.inf


def tail_length(count: int) -> int:
    """How many of this many terms form their tail."""
    return int(np.ceil(min(count / 5, 3 * np.sqrt(count))))


def tail_shapes(top: Array) -> Array:
    """`pareto_k` for each row, which holds the terms of a tail and the one before it, in rising order."""
    count = top.shape[1] - 1
    if count < SHORTEST_TAIL:
        return np.full(len(top), np.inf)
    excess = top[:, 1:] / top[:, :1] - 1
    ties = (excess <= 1e-9).sum(1)  # with the threshold. They are no part of the tail
    shapes = np.full(len(top), -np.inf)
    for tied in np.unique(ties[ties < count]):
        shapes[ties == tied] = _fit_shapes(excess[ties == tied, tied:])
    # A step among nearly equal terms fits a large k. A true tail of that shape would span a factor of count^k.
    implied = np.log(top[:, -1] / top[:, 0]) / np.log(count)
    return np.minimum(shapes, np.maximum(RANGE_SLACK * implied, FINITE_VARIANCE))


def _fit_shapes(excess: Array) -> Array:
    """The estimate of Zhang & Stephens (2009) from rows of sorted excesses: a mean over a grid in b = −k/σ."""
    count = excess.shape[1]
    nodes = 30 + int(np.sqrt(count))
    quartile = excess[:, [max(int(count / 4 + 0.5) - 1, 0)]]
    b = 1 / excess[:, -1:] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    b[b == 0] = 1e-100  # the profile has a limit there, but no value
    terms = -b[:, :, None] * excess[:, None]
    k = np.log1p(terms, out=terms) @ np.full(count, 1 / count)
    weight = normalise(count * (np.log(-b / k) - k))
    shape = np.log1p(-np.vecdot(weight, b)[:, None] * excess).mean(1)
    return (count * shape + PRIOR_POINTS * FINITE_VARIANCE) / (count + PRIOR_POINTS)
