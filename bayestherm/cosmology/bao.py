"""Baryon acoustic oscillations: distances in units of the sound horizon r_d."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import unknown
from .choice import Choice, cosmology_of
from .distances import Distances, Stage
from .expansion import SPEED_OF_LIGHT, Universes, Values
from .quadrature import Chebyshev, Direct
from .recombination import Recombination

KINDS = ("DM_over_rd", "DH_over_rd", "DV_over_rd", "DA_over_rd")
POWERS = np.array([1, 0, 2 / 3, 1])  # of D_M in each; the rest is D_H


class BAO(Distances):
    """Measurements of D_M/r_d, D_H/r_d, D_V/r_d and D_A/r_d.

    The last parameter is hr_d = h r_d, in Mpc, unless the cosmology is physical and gives r_d itself.

    Parameters
    ----------
    redshift, value
        Shape (N,).
    quantity
        What each value is: "DM_over_rd", "DH_over_rd", "DV_over_rd" or "DA_over_rd".
        Letter case is free, and "DM_over_rs", "D_M/r_d" and "DM" mean the first.
    covariance, cosmology, curvature, physical, normalised
        As for `Supernovae`.
    """

    def __init__(
        self,
        redshift: ArrayLike,
        value: ArrayLike,
        quantity: Sequence[str],
        covariance: ArrayLike,
        *,
        cosmology: Choice = "lcdm",
        curvature: bool = False,
        physical: bool = False,
        normalised: bool = True,
    ) -> None:
        expansion = cosmology_of(cosmology, curvature, physical)
        super().__init__(redshift, value, covariance, expansion, ("hr_d",), normalised)
        if isinstance(quantity, str) or len(quantity) != len(self.data):
            raise ValueError(f"Give one quantity for each of the {len(self.data)} data.")
        kinds = [kind_of_quantity(name) for name in quantity]
        if None in kinds:
            raise ValueError(unknown("quantity", list(quantity)[kinds.index(None)], KINDS))
        kind = np.array(kinds)
        self.quantity = tuple(KINDS[k] for k in kind)
        self._targets, self._index = np.unique(self._x, return_inverse=True)
        self._radial, self._volume = np.flatnonzero(kind == 1), np.flatnonzero(kind == 2)
        self._power = POWERS[kind, None]
        x, z = self._x, self.redshift
        factors = [x, 1 / (1 + z), np.cbrt(x * x * z / (1 + z)), x / (1 + z)]
        self._factor = SPEED_OF_LIGHT / 100 * np.choose(kind, factors)[:, None]
        self._calibrate()

    def _stage(self, nodes: int | None) -> Stage:
        rule = Direct(self._targets) if nodes is None else Chebyshev(nodes, self._targets[-1], self._targets)
        return Stage(rule, self._noise, self.data)

    def _rows(self, horizon: Array, distance: Array) -> tuple[Array, Array]:
        """Both at the redshift of each datum."""
        return horizon.take(self._index - len(self._targets), -2), distance.take(self._index, -2)

    def _observe(self, universes: Universes) -> tuple[Array, Array]:
        horizon, values = self._rows(universes.horizon, universes.distance)
        values[self._radial] = horizon[self._radial]
        values[self._volume] = np.cbrt(values[self._volume] ** 2 * horizon[self._volume])
        values *= self._factor
        values /= np.maximum(self._ruler(universes.values), 0)  # a ruler has a positive length
        return values, universes.horizon

    def _ruler(self, values: Values) -> Array:
        """h r_d, in Mpc."""
        if not self.cosmology.physical:
            return values["hr_d"]
        return values["H0"] / 100 * Recombination(self.cosmology, values).drag_horizon()

    def _differentiate(self, universes: Universes, values: Array) -> Array:
        horizon, distance = self._rows(universes.horizon, universes.distance)
        d_horizon, d_distance = self._rows(*universes.slopes())
        logarithmic = self._power * d_distance / distance + (1 - self._power) * d_horizon / horizon
        return np.concatenate([values * logarithmic, [-values / universes.values["hr_d"]]])


def kind_of_quantity(name: str) -> int | None:
    """The index in KINDS of a name, however it is spelt."""
    match = re.fullmatch(r"d([mhva])((over|/)?r(d|s|drag))?", re.sub(r"[_\s]", "", str(name).lower()))
    return "mhva".index(match[1]) if match else None
