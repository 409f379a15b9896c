"""The priors that scipy.stats cannot express."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Array

MOST_ELEMENTS = 100_000


@dataclass(frozen=True)
class Periodic:
    """A uniform prior on a circle, such as a phase. Summaries of the parameter are circular."""

    low: float = 0.0
    high: float = 2 * np.pi

    def __post_init__(self) -> None:
        if not -np.inf < self.low < self.high < np.inf:
            raise ValueError(f"A periodic prior needs finite low < high, not {self.low} and {self.high}.")


@dataclass(frozen=True)
class Improper:
    """A prior that need not integrate to 1. The posterior must.

    Parameters
    ----------
    log_density
        ln π of an array of values. The default is a density of 1.
    bounds
        The range of the parameter.
    start, scale
        Where the search begins, and its first width. They change the cost and not the answer.
    spacing
        Makes the parameter discrete, on the lattice `start + k * spacing`; π is then a weight per point.
    """

    log_density: Callable[[Array], Array] | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    start: float | None = None
    scale: float = 1.0
    spacing: float | None = None

    def __post_init__(self) -> None:
        low, high = self.bounds
        if not low < high or not self.scale > 0 or (self.spacing is not None and not self.spacing > 0):
            raise ValueError("An improper prior needs bounds with low < high, and a positive scale and spacing.")
        if self.start is not None and not low < self.start < high:
            raise ValueError(f"start = {self.start} must lie strictly inside the bounds {self.bounds}.")


@dataclass(frozen=True)
class Joint:
    """A proper prior on several dependent parameters. Its key in the model is the tuple of their names.

    Parameters
    ----------
    transform
        Maps uniform points of the unit cube, shape (n, k), to draws from the prior, shape (n, k).
        It may be many to one, as a sort is.
    log_density
        The normalised ln π of such draws, shape (n,).
    """

    transform: Callable[[Array], Array]
    log_density: Callable[[Array], Array]


@dataclass(frozen=True)
class Vector:
    """Independent parameters under one name.

    Parameters
    ----------
    prior
        The prior of each element: a distribution, whose arguments may be arrays of length `size`, `Periodic`,
        `Improper`, `Density`, or fixed values.
    size
        The number of elements.
    """

    prior: Any
    size: int

    def __post_init__(self) -> None:
        _check_size(self.size)


@dataclass(frozen=True)
class Ordered:
    """A vector in rising order: the order statistics of independent draws.

    Parameters
    ----------
    prior
        The continuous distribution of each draw.
    size
        The number of elements. The density is size! times that of the draws.
    """

    prior: Any
    size: int

    def __post_init__(self) -> None:
        _check_size(self.size)


@dataclass(frozen=True)
class Conditional:
    """A prior that depends on other parameters, as in a hierarchy.

    Parameters
    ----------
    function
        Returns a scipy.stats distribution. Its arguments are named after parameters, and have a row for each of n
        points: a number has shape (n, 1), and a vector (n, k).
    size
        Makes it a vector, whose elements are independent given those parameters.
    """

    function: Callable[..., Any]
    size: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.function) or hasattr(self.function, "ppf"):
            raise TypeError("bt.Conditional takes a function of other parameters, such as lambda mu: stats.norm(mu).")
        if self.size is not None:
            _check_size(self.size)


@dataclass(frozen=True)
class LKJ:
    """A correlation matrix R with density ∝ det(R)^(η − 1), after Lewandowski, Kurowicka and Joe (2009).

    Parameters
    ----------
    size
        The number of rows. The parameters are the entries above the diagonal, row by row.
    eta
        1 is uniform over correlation matrices, and larger values favour weak correlations.
    """

    size: int
    eta: float = 1.0

    def __post_init__(self) -> None:
        _check_size(self.size, 2, int(MOST_ELEMENTS**0.5))
        if not 0 < self.eta < np.inf:
            raise ValueError(f"eta must be positive, not {self.eta}.")


@dataclass(frozen=True)
class Density:
    """A proper prior given only by its log density, which is normalised for you.

    Parameters
    ----------
    log_density
        ln π up to a constant. It takes shape (n,) for one parameter, or (n, k) for several, and returns shape (n,).
    bounds
        (low, high), which may be infinite; or a finite pair for each of several parameters.
    """

    log_density: Callable[[Array], Array]
    bounds: Any

    def __post_init__(self) -> None:
        bounds = np.asarray(self.bounds, dtype=float)
        if bounds.ndim not in (1, 2) or bounds.shape[-1] != 2 or not np.all(bounds[..., 0] < bounds[..., 1]):
            raise ValueError(f"bounds must be (low, high) with low < high, or a list of such; not {self.bounds!r:.80}.")
        if bounds.ndim == 2 and not np.isfinite(bounds).all():
            raise ValueError("A density of several parameters needs finite bounds.")


@dataclass(frozen=True)
class Posterior:
    """The posterior of an earlier run, as the prior of its free parameters.

    Its density is exactly Lπ/Z, so the earlier likelihood is called at every point.

    Parameters
    ----------
    run
        The earlier run.
    model
        Its model, if the run was loaded from a file.
    """

    run: Any
    model: Any = None

    def __post_init__(self) -> None:
        if not hasattr(self.run, "require_model"):
            raise TypeError(f"bt.Posterior takes a run, from bt.sample or bt.load, not {self.run!r:.80}.")


def _check_size(size: Any, least: int = 1, most: int = MOST_ELEMENTS) -> None:
    if not isinstance(size, Integral) or isinstance(size, bool) or not least <= int(size) <= most:
        raise ValueError(f"size must be a whole number from {least} to {most:,}, not {size!r:.80}.")
