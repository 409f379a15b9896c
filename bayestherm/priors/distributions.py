"""SciPy's distributions of one variable, old and new, as factors."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array
from . import maps
from .factor import Factor, narrow
from .lattice import Lattice
from .tabulated import Tabulated

MOST_SHAPES = 32  # each distinct shape is tabulated, so a vector with more of them goes by its quantile function
HINTS = special.ndtr(np.arange(-6, 6.1, 0.5))  # the quantiles from which a table starts
INVALID = "the distribution's arguments must be valid numbers, with a positive scale."


def factors_of(given: Any, size: int, rows: int | None = None) -> list[Factor]:
    """Factors for `size` independent parameters, with a distribution whose arguments may be arrays.

    With `rows`, arguments of shape (rows, size) may differ from point to point, and are not checked.
    """
    if hasattr(given, "iccdf"):
        return [_new_style(given, size, rows)]
    if not hasattr(given, "ppf") and hasattr(given, "rvs"):
        name = type(given).__name__.removesuffix("_frozen").removesuffix("_gen")
        raise TypeError(
            f"{name} is not supported as given. Of several variables, SciPy's multivariate_normal, multivariate_t and "
            "dirichlet are, with their arguments. For others use bt.LKJ, bt.Density or bt.Joint."
        )
    if not hasattr(given, "ppf"):
        raise TypeError(
            f"{given!r} is neither a finite number nor a distribution. "
            "For a flat prior from a to b, write scipy.stats.uniform(a, b - a)."
        )
    family, shapes, loc, scale = _arguments(given)
    _check_shape(np.broadcast_shapes(*map(np.shape, (*shapes, loc, scale))), size, rows)
    if rows is None:
        with np.errstate(invalid="ignore"):
            low, high = given.support()
        if not np.all((low <= high) & np.isfinite(loc) & np.isfinite(scale)):
            raise ValueError(INVALID)
    loc, scale = _columns(size, loc, scale)
    if _is_builtin(family) and family.name == "norm":
        return [maps.Normal(None, loc, scale)]
    if _is_builtin(family) and family.name == "uniform":
        return [maps.Uniform("continuous", *_columns(size, loc, narrow(loc) + narrow(scale)))]
    if _is_builtin(family) and family.name == "vonmises":  # its density repeats for ever, so take one turn
        return factors_of(_stats().vonmises_line(*shapes, loc=loc, scale=scale), size, rows)
    if family.name == "poisson_binom":  # its one argument is a list
        return [maps.Discrete(_lattice(family(*_given(given)[:1])), loc)]
    if all(np.size(shape) == 1 and np.ndim(shape) < 2 for shape in shapes):
        return [_scaled(family, tuple(float(np.squeeze(shape)) for shape in shapes), loc, scale)]
    if rows is None:
        each = list(zip(*(shape.tolist() for shape in _columns(size, *shapes)), strict=True))
        if len(set(each)) <= MOST_SHAPES:
            return [_scaled(family, own, loc[[i]], scale[[i]]) for i, own in enumerate(each)]
    return [maps.Quantiles(given, size, discrete=hasattr(family, "logpmf"))]


def _check_shape(shape: tuple[int, ...], size: int, rows: int | None) -> None:
    wanted = (size,) if rows is None else (rows, size)
    if len(shape) > len(wanted) or any(n not in (1, m) for n, m in zip(shape[::-1], wanted[::-1], strict=False)):
        if rows is not None:
            raise ValueError(
                f"for {rows} points its distribution has shape {shape}, which does not fit {wanted}. Give the right "
                "size=. Each argument has a row for each point, so index a vector as x[:, i:j]."
            )
        raise ValueError(
            f"the distribution's arguments have shape {shape}, which does not fit a size of {size}. "
            f"For a vector, write bt.Vector(distribution, {shape[-1]})."
        )


def _columns(size: int, *arguments: Any) -> list[Array]:
    """Each argument with one entry for each parameter on its last axis."""
    arrays = [np.array(argument, dtype=float) for argument in arguments]
    return [np.broadcast_to(array, (*array.shape[:-1], size)) for array in arrays]


def _given(frozen: Any) -> list[Any]:
    """A classic distribution's shapes, location and scale, however they were passed."""
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    return [given[name] for name in names]


def _arguments(given: Any) -> tuple[Any, list[Any], Any, Any]:
    """The family of a classic distribution, its shapes, its location and its scale."""
    if not hasattr(given, "dist"):  # not frozen, which will do if it has no shapes
        if given.shapes:
            raise ValueError(f"the distribution needs its arguments: {given.shapes}.")
        return given, [], 0.0, 1.0
    *shapes, loc, scale = _given(given)
    return given.dist, [] if given.dist.name == "poisson_binom" else shapes, loc, scale


def _is_builtin(family: Any) -> bool:
    """Whether this is one of SciPy's named families, which its name then identifies."""
    return type(family) is type(getattr(_stats(), family.name, None))


def _scaled(family: Any, shapes: tuple[float, ...], loc: Array, scale: Array) -> Factor:
    standard = standard_of(family.name, *shapes) if _is_builtin(family) else _standard(family, shapes)
    if isinstance(standard, Tabulated):
        return maps.Continuous(standard, loc, scale)
    if hasattr(family, "xk"):
        return maps.Listed(standard, family.xk, loc)
    return maps.Discrete(standard, loc)


@lru_cache(maxsize=256)
def standard_of(name: str, *shapes: float) -> Any:
    """The map of one of SciPy's families, at location 0 and scale 1. Equal priors share it."""
    return _standard.__wrapped__(getattr(_stats(), name), shapes)


@lru_cache(maxsize=32)
def _standard(family: Any, shapes: tuple[float, ...]) -> Tabulated | Lattice:
    if hasattr(family, "xk"):  # listed values, which need not be whole: the lattice counts them
        return Lattice(partial(_log_listed, family.pk), (0, len(family.pk) - 1), 0)
    if hasattr(family, "logpmf"):
        return _lattice(family(*shapes))
    low, high = map(float, family.support(*shapes))
    hints = _quantiles(lambda u: family.ppf(u, *shapes))
    if hasattr(family, "_hbins"):  # a histogram, whose lightest bins no quantile falls in
        hints = np.r_[hints, (family._hbins[1:] + family._hbins[:-1]) / 2]
    return Tabulated(_LogPdf(family, shapes, hints), (low, high), hints)


def _log_listed(probabilities: Array, index: Array) -> Array:
    return np.log(probabilities[index.astype(int)])


def _lattice(distribution: Any) -> Lattice:
    low, high = map(float, distribution.support())
    guess = np.clip(0.0, low, high)
    with np.errstate(all="ignore"):
        if not distribution.logpmf(guess) > -np.inf:
            guess = distribution.median()
    return Lattice(distribution.logpmf, (low, high), guess)


def _quantiles(function: Callable[[Array], Array]) -> Array:
    """Points across a distribution: its quantiles, as far as it has them, and an even grid between them."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        x = function(HINTS[8:-8])
        with contextlib.suppress(ArithmeticError, RuntimeError, ValueError):
            x = function(HINTS)
    # Most of the mass may have rounded onto an edge, or overflowed.
    return np.r_[x[np.isfinite(x)], [] if len(np.unique(x[np.abs(x) < 1e100])) > 8 else [-1, -0.5, 0.25, 0.5, 1, 2]]


class _LogPdf:
    """A family's `_logpdf`, the method that subclasses define, without the checks that make `logpdf` slow."""

    def __init__(self, family: Any, shapes: tuple[float, ...], trial: Array) -> None:
        self.family, self.shapes, self.direct = family, shapes, True
        low, high = family.support(*shapes)
        x = trial[(trial > low) & (trial < high)]
        with np.errstate(all="ignore"):
            try:
                self.direct = np.allclose(self(x), family.logpdf(x, *shapes), rtol=1e-12, atol=1e-12)
            except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
                self.direct = False  # it wants its shapes as arrays of the length of x

    def __call__(self, x: Array) -> Array:
        function = self.family._logpdf if self.direct else self.family.logpdf
        return np.reshape(function(x.ravel(), *map(np.float64, self.shapes)), x.shape)


def _new_style(given: Any, size: int, rows: int | None) -> Factor:
    """One of SciPy's newer distribution objects, such as `stats.Normal()` or `stats.Mixture`."""
    if isinstance(given, type):
        raise TypeError(f"the distribution needs its arguments: write {given.__name__}(...).")
    low, high = given.support()
    _check_shape(np.shape(low), size, rows)
    if rows is None and not np.all(low <= high):
        raise ValueError(INVALID)
    if isinstance(given, _stats().Normal):
        return maps.Normal(None, *_columns(size, given.mu, given.sigma))
    if isinstance(given, _stats().Uniform):
        return maps.Uniform("continuous", *_columns(size, low, high))
    discrete = any(parent.__name__ == "DiscreteDistribution" for parent in type(given).__mro__)
    if np.ndim(low):
        return maps.Quantiles(_Renamed(given), size, discrete)
    if discrete:
        return maps.Discrete(_new_standard(given, discrete), np.zeros(size))
    return maps.Continuous(_new_standard(given, discrete), np.zeros(size), np.ones(size))


@lru_cache(maxsize=32)
def _new_standard(given: Any, discrete: bool) -> Any:
    if discrete:
        return _lattice(given)
    low, high = map(float, given.support())
    hints = [_quantiles(part.icdf) for part in getattr(given, "components", [given])]
    return Tabulated(given.logpdf, (low, high), np.concatenate(hints))


class _Renamed:
    """A newer distribution object under the classic method names."""

    def __init__(self, new: Any) -> None:
        self.support, self.cdf, self.sf, self.ppf, self.isf = new.support, new.cdf, new.ccdf, new.icdf, new.iccdf
        self.logpdf, self.logpmf = new.logpdf, getattr(new, "logpmf", None)


def _stats() -> Any:
    from scipy import stats

    return stats
