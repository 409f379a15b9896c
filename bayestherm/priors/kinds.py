"""The priors that scipy.stats cannot express."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array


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
    log_density
        The normalised ln π of such draws, shape (n,).
    """

    transform: Callable[[Array], Array]
    log_density: Callable[[Array], Array]
