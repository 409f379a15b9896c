"""A model's whole prior: the product of its factors, and its fixed values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import unknown
from . import maps
from .kinds import Improper, Joint, Periodic
from .table import PriorTable


@dataclass(frozen=True)
class Parameter:
    """A free parameter. Its kind is "continuous", "periodic" or "discrete"."""

    name: str
    label: str
    kind: str = "continuous"
    bounds: tuple[float, float] = (-np.inf, np.inf)


class Prior:
    """The prior of the free parameters, built from the dict that a `Model` takes. Arrays have shape (n, dim)."""

    def __init__(self, priors: Mapping[Any, Any], labels: Mapping[str, str]) -> None:
        self.names: list[str] = []  # fixed ones included, in the order that the likelihood takes them
        self.fixed: dict[str, float] = {}
        self.factors: list[tuple[slice, maps.Factor]] = []
        free: list[Parameter] = []
        for key, given in priors.items():
            names = key if isinstance(key, tuple) else (key,)
            self.names += names
            if not all(isinstance(name, str) for name in names) or len(set(self.names)) < len(self.names):
                raise ValueError(f"Parameter names must be distinct strings, which {key!r} is not.")
            if isinstance(given, Real) and np.isfinite(float(given)) and len(names) == 1:
                self.fixed[names[0]] = float(given)
                continue
            try:
                factor = _factor(given, len(names))
            except (TypeError, ValueError) as error:
                raise ValueError(f"The prior of {key!r}: {error}") from error
            self.factors.append((slice(len(free), len(free) + len(names)), factor))
            free += [Parameter(name, labels.get(name, name), factor.kind, factor.bounds) for name in names]
        for name in set(labels) - set(self.names):
            raise ValueError(unknown("parameter in labels:", name, self.names))
        self.parameters, self.dim = tuple(free), len(free)
        self.proper = all(factor.proper for _, factor in self.factors)
        self.flat = all(factor.flat for _, factor in self.factors)
        self.free = np.array([name not in self.fixed for name in self.names], dtype=bool)
        each = [factor for _, factor in self.factors for _ in range(factor.size)]
        self.reach = np.array([factor.reach for factor in each]).reshape(-1, 2).T
        self.inner = np.array([factor.inner for factor in each]).reshape(-1, 2).T

    @cached_property
    def table(self) -> PriorTable | None:
        return PriorTable.of(self.factors, self.dim)

    @cached_property
    def uniform_axes(self) -> Array:
        """Indices of the coordinates whose prior is uniform, periodic ones included."""
        axes = [np.arange(self.dim)[where] for where, factor in self.factors if isinstance(factor, maps.Uniform)]
        return np.concatenate([np.zeros(0, dtype=int), *axes])

    def forward(self, z: Array) -> tuple[Array, Array, Array]:
        """θ, ln π(θ) and ln |dθ/dz|. Beyond the maps' reach ln π is −inf."""
        inside = np.minimum(np.maximum(z, self.reach[0]), self.reach[1])
        theta, log_jacobian = np.empty_like(z), np.zeros(len(z))
        log_prior = np.where((inside == z).all(1), 0.0, -np.inf)
        for where, factor in self.factors:
            theta[:, where], density, stretch = factor.forward(inside[:, where])
            log_prior += density
            log_jacobian += stretch
        return theta, log_prior, np.where(log_prior > -np.inf, log_jacobian, 0.0)

    def inverse(self, theta: Array) -> Array:
        """z at θ, approximately. Raises NotImplementedError for a `Joint` prior."""
        return np.hstack([factor.inverse(theta[:, where]) for where, factor in self.factors])

    def truncated(self, z: Array) -> Array:
        """Whether each point lies so far out that an ensemble with weight there has no finite Z."""
        return ((z < self.inner[0]) | (z > self.inner[1])).any(1)

    def log_density(self, theta: Array) -> Array:
        return sum((factor.log_density(theta[:, where]) for where, factor in self.factors), np.zeros(len(theta)))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Exact, independent draws."""
        z = rng.normal(size=(size, self.dim))
        return np.hstack([np.empty((size, 0)), *(factor.draw(z[:, where]) for where, factor in self.factors)])

    def complete(self, theta: Array) -> Array:
        """A new array with the fixed values put in their places, as the likelihood takes it."""
        if not self.fixed:
            return np.array(theta, dtype=float, order="C")
        full = np.empty((len(theta), len(self.names)))
        full[:, self.free], full[:, ~self.free] = theta, list(self.fixed.values())
        return full


def _factor(given: Any, size: int) -> maps.Factor:
    if isinstance(given, Joint):
        return maps.Transformed(given, size)
    if type(given).__name__ == "multivariate_normal_frozen":
        if given.dim != size:
            raise ValueError(f"it has {given.dim} dimensions, so its key must be a tuple of {given.dim} names.")
        return maps.Normal(given.mean, np.linalg.cholesky(given.cov))
    if size != 1:
        raise ValueError("several names need bt.Joint or scipy.stats.multivariate_normal.")
    if isinstance(given, Periodic):
        return maps.Uniform(given.low, given.high, "periodic")
    if isinstance(given, Improper):
        return maps.Unnormalised(given)
    if hasattr(given, "iccdf"):
        given = _Renamed(given)
    if not hasattr(given, "ppf"):
        raise TypeError(
            f"{given!r} is neither a finite number nor a distribution. "
            "For a flat prior from a to b, write scipy.stats.uniform(a, b - a)."
        )
    low, high = given.support()
    if np.ndim(low) or not low < high:
        raise ValueError("the distribution's arguments must be valid scalars, with a positive scale.")
    family = getattr(getattr(given, "dist", None), "name", "")
    if family == "uniform":
        return maps.Uniform(float(low), float(high))
    if family == "norm":
        return maps.Normal(np.array([given.mean()]), np.array([[given.std()]]))
    return maps.Continuous(given) if hasattr(given, "logpdf") else maps.Discrete(given)


class _Renamed:
    """One of scipy's newer distribution objects, such as `stats.Normal()`, under the classic method names."""

    def __init__(self, new: Any) -> None:
        self.support, self.cdf, self.sf, self.ppf, self.isf = new.support, new.cdf, new.ccdf, new.icdf, new.iccdf
        with np.errstate(all="ignore"):
            discrete = hasattr(new, "pmf") and new.pmf(new.median()) > 0
        setattr(self, *(("logpmf", new.logpmf) if discrete else ("logpdf", new.logpdf)))
