"""Expansion histories from outside: a user's E(z), or one of astropy's classes."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..arrays import Array
from .expansion import PHYSICAL, Cosmology, Values, closed_by
from .quadrature import Grid

Point = Mapping[str, float]

SAME = 1e-10  # the relative difference between a batch and a single point that rounding explains
UNIT_TODAY = 1e-3  # how far E(0) may be from 1
VECTOR_NAMES = {"theta", "θ", "params", "parameters", "pars"}


class Outside(Cosmology):
    """Code that is sure to work for one universe, and is far quicker if it happens to broadcast over many.

    So each batch is tried whole, and believed if one of its universes comes out the same when it is done alone.
    """

    smooth = False
    chunk_size: int | None = None
    _once_is_enough = _proven = False

    def _one(self, point: Point, grid: Grid) -> Array:
        """The density of one universe, as a column."""
        raise NotImplementedError

    def _many(self, values: Values, grid: Grid) -> Array:
        raise NotImplementedError

    def density(self, values: Values, grid: Grid) -> Array:
        count = len(next(iter(values.values())))

        def alone(i: int) -> Array:
            return self._one({name: column[i] for name, column in values.items()}, grid)

        with suppress(Exception):  # a true fault is raised again below, at a single point
            batch = np.array(np.broadcast_to(self._many(values, grid), (grid.size, count)))
            if self._proven:
                return batch
            last = np.flatnonzero(np.isfinite(batch).all(0))[-1]
            if np.allclose(batch[:, last, None], alone(last), rtol=SAME, atol=0):
                self._proven = self._once_is_enough
                return batch
        return np.hstack([np.empty((grid.size, 0)), *map(alone, range(count))])


class Rate(Outside):
    """E(z, a, b, …), or E(z, θ) with the attribute `parameters`. It gets redshifts in rising order from 0."""

    def __init__(self, function: Callable[..., Any], curvature: bool, physical: bool) -> None:
        self._function, self._packed, self.physical = function, hasattr(function, "parameters"), physical
        self._own = tuple(function.parameters) if self._packed else _arguments(function)  # type: ignore[attr-defined]
        if curvature and "omega_k" not in self._own:
            raise ValueError("With curvature, E(z) must take omega_k and include its term, omega_k (1 + z)².")
        self.parameters = tuple(dict.fromkeys(PHYSICAL * physical + self._own))

    def _rate(self, z: Array, values: Values | Point) -> Array:
        own = {name: np.array(values[name])[()] for name in self._own}  # copies, which the function may change
        if self._packed:
            return np.asarray(self._function(z.copy(), np.array(list(own.values()))), dtype=float)
        return np.asarray(self._function(z.copy(), **own), dtype=float)

    def _one(self, point: Point, grid: Grid) -> Array:
        z = grid.ordered[0]
        rate = self._rate(z, point)
        if rate.shape != z.shape:
            raise ValueError(f"E(z) must return one value for each of its {len(z)} redshifts, not shape {rate.shape}.")
        return _density(rate[:, None], grid)

    def _many(self, values: Values, grid: Grid) -> Array:
        return _density(self._rate(grid.ordered[0][:, None], values), grid)


def _arguments(function: Callable[..., Any]) -> tuple[str, ...]:
    """The arguments after the redshift. One that has a default is left at it."""
    after_z = list(inspect.signature(function).parameters.values())[1:]
    names = tuple(x.name for x in after_z if x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD))
    if not names or (len(names) == 1 and names[0] in VECTOR_NAMES):
        raise ValueError(
            "The parameters of the expansion need names. Write E(z, omega_m, w), or keep E(z, theta) and set "
            "E.parameters = ['omega_m', 'w']."
        )
    return names


def _density(rate: Array, grid: Grid) -> Array:
    wrong = np.abs(rate[0] - 1) > UNIT_TODAY
    if wrong.any():
        raise ValueError(f"E(z) is H(z)/H₀, so it must be 1 at z = 0, but it is {rate[0][wrong][0]:.6g}.")
    return np.where(rate > 0, rate * rate, np.nan)[grid.ordered[1]] * grid.vacuum


class AstropyClass(Outside):
    """A subclass of astropy's FLRW. Om0 is omega_m, Ode0 gives way to omega_k, and dark energy keeps its names."""

    def __init__(self, family: Any, curvature: bool, physical: bool) -> None:
        from astropy.cosmology import FLRW

        if not issubclass(family, FLRW):
            raise TypeError(f"A class for cosmology must derive from astropy's FLRW, which {family.__name__} does not.")
        self._family, self.physical, self._curved = family, physical, "Ode0" in family.parameters
        if curvature and not self._curved:
            raise ValueError(f"{family.__name__} is flat. For curvature, choose a class that takes Ode0.")
        self._dark = tuple(name for name in family.parameters if name not in FLRW.parameters)
        self._template: Any = None
        if family.__module__.startswith("astropy."):  # whose classes differ only in their dark energy
            self._once_is_enough, self.chunk_size = True, Cosmology.chunk_size
        self.parameters = (*(PHYSICAL if physical else ["omega_m"]), *self._dark, *["omega_k"] * self._curved)

    def _instance(self, point: Point) -> Any:
        """It has no radiation. A physical cosmology adds its own, and takes only the dark energy from here."""
        omega_m = point.get("omega_m", 0.3)
        curved = {"Ode0": 1 - omega_m - point["omega_k"]} if self._curved else {}
        return self._family(H0=70.0, Om0=omega_m, **curved, **{name: point[name] for name in self._dark})

    def _closed(self, instance: Any, values: Any, grid: Grid, physical: bool) -> Array:
        return closed_by(np.asarray(instance.de_density_scale(grid.z)) * grid.vacuum, values, grid, physical)

    def _one(self, point: Point, grid: Grid) -> Array:
        instance = self._instance(point)
        own = instance.efunc(grid.z) ** 2 * grid.vacuum
        if not self.physical:
            return own
        standard = self._closed(instance, {**point, "omega_m": instance.Om0}, grid, physical=False)
        if not np.allclose(own, standard, equal_nan=True) and np.isfinite(own).all():
            raise ValueError(
                f"{self._family.__name__} changes more than the dark energy, so radiation cannot be added to it. "
                "For physical=True, write its E(z) as a function."
            )
        return self._closed(instance, point, grid, physical=True)

    def _many(self, values: Values, grid: Grid) -> Array:
        # An instance takes single numbers and is slow to make, but its formulas broadcast.
        if self._template is None:
            # Unlike any universe of the batch, so that the check notices whatever fails to follow the new values.
            self._template = self._instance({name: abs(column[0]) + 0.1 for name, column in values.items()})
        instance = copy.copy(self._template)
        vars(instance).update({prefix + name: values[name] for name in self._dark for prefix in ("", "_")})
        return self._closed(instance, values, grid, self.physical)

    @property
    def references(self) -> tuple[str, ...]:
        return (*super().references, "Astropy2022")
