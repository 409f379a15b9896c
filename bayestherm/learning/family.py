"""A statistical model before any data: a density for one datum, priors and a simulator."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import unknown
from ..model import Function, Model

Point = Mapping[str, ArrayLike] | ArrayLike
LARGEST_SIZE = 20_000


class Family:
    """Independent data from q(x|θ), at any sample size.

    Parameters
    ----------
    log_density
        `log_density(theta, x)` is the normalised ln q of each datum in x, whose first axis runs over the data.
        θ has shape (d,) and the result (N,); or (n, d) and (n, N) if `vectorized`, which is much faster.
    priors
        As for `bt.Model`.
    simulate
        `simulate(theta, N, rng)` returns N data for one θ of shape (d,), drawn with the NumPy generator `rng`.
    fisher
        The Fisher matrix of one datum, called like a model's. Without it, it is estimated from simulations.
    """

    def __init__(
        self,
        log_density: Callable[[Array, Array], Any],
        priors: Mapping[Any, Any],
        simulate: Callable[[Array, int, np.random.Generator], ArrayLike],
        vectorized: bool = False,
        *,
        fisher: Function | None = None,
    ) -> None:
        if not (callable(log_density) and callable(simulate) and isinstance(priors, Mapping)):
            raise TypeError("A family takes log_density(theta, x), a dict of priors, then simulate(theta, N, rng).")
        self.log_density, self.simulate = log_density, simulate
        self.one = Model(np.sum, priors, vectorized, fisher=fisher)  # holds the prior and one datum's Fisher matrix
        self.prior = self.one.prior

    def __repr__(self) -> str:
        return f"Family({', '.join(self.one.names)})"

    def model(self, x: ArrayLike) -> Model:
        """The model of the data x, with its pointwise terms."""
        data, model = np.asarray(x), copy.copy(self.one)  # a copy shares the prior's maps, which are slow to build
        log_density, fisher = self.log_density, self.one.fisher
        model.pointwise = lambda theta: log_density(theta, data)
        model.log_likelihood = lambda theta: np.sum(log_density(theta, data), axis=-1)
        model.fisher = fisher and (lambda theta: len(data) * np.asarray(fisher(theta)))
        return model

    def draw(self, theta: Array, size: int, rng: np.random.Generator) -> Array:
        """Simulated data at one point of the free parameters."""
        data = np.asarray(self.simulate(self.prior.complete(theta[None])[0], size, rng))
        if data.shape[:1] != (size,):
            raise ValueError(f"simulate must return {size} data along its first axis, not shape {data.shape}.")
        return data


def free_points(model: Model, given: Point) -> Array:
    """Values of the free parameters, by name or along the last axis, as an array of shape (..., free)."""
    names = [parameter.name for parameter in model.prior.parameters]
    if isinstance(given, Mapping):
        for name in set(given) - set(names):
            raise ValueError(unknown("free parameter", name, names))
        if absent := [name for name in names if name not in given]:
            raise ValueError(f"Give a value for {', '.join(absent)} too.")
        theta = np.stack(np.broadcast_arrays(*(np.asarray(given[name], dtype=float) for name in names)), -1)
    else:
        theta = np.asarray(given, dtype=float)
        if len(names) == 1 and theta.shape[-1:] != (1,):
            theta = theta[..., None]
    if theta.shape[-1:] != (len(names),) or not np.isfinite(theta).all():
        raise ValueError(f"Give finite values for {', '.join(names)}, by name or on the last axis; not {given!r:.80}.")
    return theta


def checked_sizes(family: Family, sizes: ArrayLike, least: int) -> Array:
    """Sample sizes at which a family can be averaged over data."""
    if not isinstance(family, Family):
        raise TypeError("Averages over data need a family: bt.learning.Family(log_density, priors, simulate).")
    size = np.asarray(sizes, dtype=float)
    if not (size.size and np.all((size >= least) & (size <= LARGEST_SIZE) & (size == np.round(size)))):
        raise ValueError(f"Sample sizes must be whole numbers from {least} to {LARGEST_SIZE:,}, not {sizes!r:.80}.")
    if not family.prior.dim:
        raise ValueError("A family with no free parameter learns nothing: its capacity and entropy are 0.")
    return size.astype(int)
