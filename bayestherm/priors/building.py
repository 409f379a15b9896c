"""From what a user writes for one key of a model's priors to factors."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Array
from . import maps, multivariate
from .conditional import Dependent
from .distributions import factors_of
from .factor import Factor
from .joint import Transformed
from .kinds import LKJ, Conditional, Density, Improper, Joint, Ordered, Periodic, Posterior, Vector
from .normalisation import Reweighted
from .ordered import Sorted
from .posterior import Updated
from .tabulated import Tabulated

SEARCH_POINTS = 4001  # at which a density that comes without quantiles is first looked at
SEARCH_DECADES = 9


@dataclass(frozen=True)
class Entry:
    """One prior. `shape` is that of its value, if it goes by a single name."""

    factors: list[Factor]
    shape: tuple[int, ...] = ()
    fixed: list[float] = field(default_factory=list)
    simplex: bool = False

    @property
    def count(self) -> int:
        """How many numbers the likelihood sees."""
        return sum(factor.size for factor in self.factors) + len(self.fixed) + self.simplex


def build(given: Any, names: int) -> Entry:
    """The entry for a prior whose key holds this many names."""
    if isinstance(given, Factor):  # an adapter's
        return Entry([given], (given.size,) if given.size > 1 else ())
    if isinstance(given, Joint):
        return Entry([Transformed(given, names)])
    if isinstance(given, Vector):
        return _vector(given.prior, given.size, (given.size,))
    if isinstance(given, Conditional):
        shape = () if given.size is None else (given.size,)
        return Entry([Dependent(given, given.size or names)], shape)
    if isinstance(given, Posterior):
        factor = Updated(given)
        return Entry([factor], (factor.size,) if factor.size > 1 else ())
    if isinstance(given, LKJ):
        return Entry([multivariate.Correlations(given.size, given.eta)], (given.size, given.size))
    if isinstance(given, Ordered):
        return Entry([_ordered(given)], (given.size,))
    if isinstance(given, Density) and np.ndim(given.bounds) == 2:
        box = maps.Uniform("continuous", *np.array(given.bounds, dtype=float).T)
        return Entry([Reweighted(box, given.log_density)], (box.size,))
    family = type(given).__name__.removesuffix("_frozen")
    if family == "dirichlet":
        return _dirichlet(given.alpha)
    if family in ("multivariate_normal", "multivariate_t"):
        return Entry([_elliptical(given)], (given.dim,) if given.dim > 1 else ())
    return _vector(given, 1, ())


def _vector(given: Any, size: int, shape: tuple[int, ...]) -> Entry:
    """Independent parameters with one prior."""
    if isinstance(given, Real) or (shape and isinstance(given, np.ndarray | list)):
        values = np.asarray(given, dtype=float)
        if not np.isfinite(values).all() or values.shape not in ((), (size,)):
            raise ValueError(f"a fixed value must be finite, and fit a size of {size}, which {given!r:.80} does not.")
        return Entry([], shape, fixed=np.broadcast_to(values, size).tolist())
    if isinstance(given, Periodic):
        return Entry([maps.Uniform("periodic", np.full(size, given.low), np.full(size, given.high))], shape)
    if isinstance(given, Improper):
        return Entry([maps.Unnormalised(given, size)], shape)
    if isinstance(given, Density) and np.ndim(given.bounds) == 1:
        return Entry([maps.Continuous(_tabulate(given), np.zeros(size), np.ones(size))], shape)
    if shape and not (hasattr(given, "ppf") or hasattr(given, "iccdf")):
        raise TypeError(f"its elements need a prior of one variable, not {given!r:.80}. bt.Conditional takes size=.")
    return Entry(factors_of(given, size), shape)


def _tabulate(given: Density) -> Tabulated:
    low, high = map(float, given.bounds)
    if np.isfinite(high - low):
        hints = np.linspace(low, high, SEARCH_POINTS)
    else:
        anchor = next(x for x in (low, high, 0.0) if np.isfinite(x))
        hints = anchor + np.sinh(np.linspace(-1, 1, SEARCH_POINTS) * np.arcsinh(10.0**SEARCH_DECADES))
    return Tabulated(partial(_elementwise, given.log_density), (low, high), hints, normalise=True)


def _elementwise(log_density: Any, x: Array) -> Array:
    value = np.asarray(log_density(x.ravel()), dtype=float)
    if value.shape != (x.size,):
        raise ValueError(f"log_density must map shape {(x.size,)} to the same shape, not {value.shape}.")
    return value.reshape(x.shape)


def _ordered(given: Ordered) -> Factor:
    if hasattr(given.prior, "support") and np.ndim(given.prior.support()[0]):
        raise ValueError("bt.Ordered needs one distribution for all its elements. For others, use constraint=.")
    one = _vector(given.prior, 1, (1,)).factors
    if not (one and isinstance(one[0], maps.Normal | maps.Uniform | maps.Continuous) and one[0].kind == "continuous"):
        raise ValueError("bt.Ordered needs a proper, continuous prior of one variable.")
    return Sorted(type(one[0]).join(one * given.size))  # type: ignore[arg-type]


def _dirichlet(alpha: Array) -> Entry:
    if len(alpha) < 2:
        raise ValueError("a Dirichlet needs at least two shares.")
    return Entry([multivariate.Simplex(np.array(alpha, dtype=float))], (len(alpha),), simplex=True)


def _elliptical(given: Any) -> Factor:
    normal = not hasattr(given, "df")
    mean, matrix = (given.mean, given.cov) if normal else (given.loc, given.shape)
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("its matrix must be positive definite.") from None
    if normal:
        return multivariate.MultivariateNormal(mean, root)
    return multivariate.Student(float(given.df), mean, root)
