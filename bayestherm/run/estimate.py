"""Numbers with errors. An error is always the spread of the same calculation over replicates."""

from __future__ import annotations

import operator
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array

REPLICATES = 32
ROUNDING = 1e-13  # a relative error below this comes from arithmetic, not from sampling
UNSEEN = 1e-6  # and is not printed, if it is smaller than this too
DIGITS = 16  # that a float holds
Shift = Callable[[Array, Array, Any, Any], Array]


@dataclass(frozen=True)
class Source:
    """One origin of noise, such as a run. Estimates that share a source are correlated; others are independent."""

    factor: float  # turns the replicates' sum of squares into a variance
    centred: bool = True
    origin: str = field(default_factory=lambda: secrets.token_hex(16))  # a name outlasts saving and pickling

    @classmethod
    def jackknife(cls, count: int) -> Source:
        return cls((count - 1) / count)

    @classmethod
    def bootstrap(cls, count: int) -> Source:
        return cls(1 / (count - 1))

    def estimate(self, stack: Array) -> Estimate:
        """The estimate from a stack whose last axis holds the value and then its replicates."""
        with np.errstate(invalid="ignore"):
            return Estimate(stack[..., 0], {self: stack[..., 1:] - stack[..., :1]})

    def variance(self, shifts: Array) -> Array:
        spread = shifts - shifts.mean(-1, keepdims=True) if self.centred else shifts
        return self.factor * np.vecdot(spread, spread)


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A number or array with its standard error.

    Arithmetic, indexing and `propagate` keep correlations, so the difference of two states of one run
    has its true error, which is often far smaller than either's.

    Attributes
    ----------
    value
        A number or an array.
    shifts
        The replicates behind `error`.
    """

    value: Any
    shifts: Mapping[Source, Array] = field(default_factory=dict)  # replicate − value, replicates on the last axis

    __array_ufunc__ = None  # makes `array * estimate` use our arithmetic

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", np.asarray(self.value, dtype=float)[()])

    @classmethod
    def quoted(cls, value: ArrayLike, error: ArrayLike) -> Estimate:
        """An estimate whose error is known, and independent of every other. An array's elements move together."""
        shift = np.broadcast_to(np.asarray(error, dtype=float), np.shape(value))
        return cls(value, {Source(1.0, centred=False): shift[..., None]})

    @property
    def error(self) -> Any:
        """The standard error: NaN where the value is NaN, and 0 where it is infinite."""
        with np.errstate(invalid="ignore", over="ignore"):
            size = np.abs(self.value)
            unit = np.where((size > 1e100) | ((size < 1e-100) & (size > 0)), size, 1.0)  # or squares leave the range
            variance = sum(source.variance(shifts / unit[..., None]) for source, shifts in self.shifts.items())
            error = unit * np.sqrt(variance + 0 * self.value)
            error = np.where(error > 0, np.maximum(error, np.spacing(size)), error)  # no finer than the float itself
            return np.where(np.isinf(self.value), 0.0, error)[()]

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.value)

    def as_dict(self) -> dict[str, Any]:
        """Value and error for JSON, with None for what is not finite."""
        both = {"value": self.value, "error": self.error}
        return {key: np.where(np.isfinite(x), x, np.array(None)).tolist() for key, x in both.items()}

    def _combine(self, other: Estimate | ArrayLike, op: Callable[[Any, Any], Any], shift: Shift) -> Estimate:
        """`shift(a, b, da, db)` is op(a + da, b + db) − op(a, b), in a form that keeps the digits of small shifts."""
        other = other if isinstance(other, Estimate) else Estimate(other)
        a, b = np.asarray(self.value)[..., None], np.asarray(other.value)[..., None]
        with np.errstate(invalid="ignore", divide="ignore"):
            value = np.asarray(op(self.value, other.value))
            shifts = {
                source: shift(a, b, self.shifts.get(source, 0), other.shifts.get(source, 0)) + 0 * value[..., None]
                for source in {**self.shifts, **other.shifts}
            }
        return Estimate(value, shifts)

    def __add__(self, other: Estimate | ArrayLike) -> Estimate:
        return self._combine(other, operator.add, lambda a, b, da, db: da + db)

    def __sub__(self, other: Estimate | ArrayLike) -> Estimate:
        return self._combine(other, operator.sub, lambda a, b, da, db: da - db)

    def __mul__(self, other: Estimate | ArrayLike) -> Estimate:
        return self._combine(other, operator.mul, lambda a, b, da, db: a * db + da * (b + db))

    def __truediv__(self, other: Estimate | ArrayLike) -> Estimate:
        return self._combine(other, operator.truediv, lambda a, b, da, db: (da - a / b * db) / (b + db))

    def __pow__(self, other: Estimate | ArrayLike) -> Estimate:
        return self._combine(other, operator.pow, lambda a, b, da, db: (a + da) ** (b + db) - a**b)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: ArrayLike) -> Estimate:
        return Estimate(other) - self

    def __rtruediv__(self, other: ArrayLike) -> Estimate:
        return Estimate(other) / self

    def __neg__(self) -> Estimate:
        return self * -1

    def __getitem__(self, index: Any) -> Estimate:
        leading = index if isinstance(index, tuple) else (index,)
        return Estimate(self.value[index], {s: x[(*leading, slice(None))] for s, x in self.shifts.items()})

    def __iter__(self) -> Iterator[Estimate]:
        return (self[i] for i in range(len(self.value)))

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, spec: str) -> str:
        if self.shape:
            order = np.arange(self.value.size).reshape(self.shape)
            values, errors = self.value.ravel(), self.error.ravel()
            return np.array2string(
                order, separator=", ", threshold=50, formatter={"int": lambda i: _text(values[i], errors[i], spec)}
            )
        return _text(self.value, self.error, spec)

    def __repr__(self) -> str:
        return format(self)


def _text(value: float, error: float, spec: str) -> str:
    """`value ± error`, by default to the error's second digit."""
    if not np.isfinite(value):
        return str(value)
    if spec:
        return f"{value:{spec}} ± {error:{spec}}"
    if not np.isfinite(error):
        return f"{value:.6g} ± {error}"
    if error <= min(ROUNDING * abs(value), UNSEEN):
        whole_digits = len(f"{abs(value):.0f}")
        return f"{value + 0:.{np.clip(whole_digits + 3, 6, DIGITS)}g}"
    last = int(np.floor(np.log10(error))) - 1
    if -7 <= last <= 3:
        return f"{value:.{max(-last, 0)}f} ± {error:.{max(-last, 0)}f}"
    digits = np.clip(int(np.floor(np.log10(max(abs(value), error)))) - last, 1, DIGITS)
    return f"{value:.{digits}e} ± {error:.1e}"


def propagate(function: Callable[..., ArrayLike], *inputs: Estimate) -> Estimate:
    """Apply a function of plain numbers or arrays to estimates, and to each of their replicates.

    Parameters
    ----------
    function
        Takes one number or array for each input.
    inputs
        The estimates. Those from one run keep their correlation.

    Returns
    -------
    Estimate
        The function's value, with its error.

    Examples
    --------
    >>> log_z = bt.Estimate.quoted(0.0, 0.01)
    >>> print(bt.propagate(np.exp, log_z))
    1.000 ± 0.010
    """
    value = np.asarray(function(*(x.value for x in inputs)), dtype=float)
    counts = {source: shifts.shape[-1] for x in inputs for source, shifts in x.shifts.items()}

    def replicate(source: Source, r: int) -> Array:
        return (
            function(*(x.value + x.shifts[source][..., r] if source in x.shifts else x.value for x in inputs)) - value
        )

    with np.errstate(invalid="ignore", divide="ignore"):
        return Estimate(value, {s: np.stack([replicate(s, r) for r in range(n)], -1) for s, n in counts.items()})


def mean_of(draws: ArrayLike) -> Estimate:
    """The mean of independent draws (first axis), with jackknife replicates over blocks of them."""
    x = np.asarray(draws, dtype=float)
    count = min(len(x), 4 * REPLICATES)
    if count < 2:
        raise ValueError("A mean needs at least 2 draws to have an error.")
    edges = np.linspace(0, len(x), count + 1).astype(int)
    mean = x.mean(0)
    with np.errstate(invalid="ignore"):
        blocks = np.moveaxis(np.add.reduceat(x - mean, edges[:-1]), 0, -1)
    return Estimate(mean, {Source.jackknife(count): -blocks / (len(x) - np.diff(edges))})
