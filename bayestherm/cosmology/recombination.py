"""The sound horizon, and the angle that it subtends on the CMB.

Distances are integrals of the cosmology's own expansion rate. Only the redshifts of last scattering and of the end of
baryon drag are fitted, to CAMB (Lewis et al. 2000), by scripts/calibrate_recombination.py. The fit is in ω_b and the
total density at recombination, so it allows for a little dark energy then.
"""

from __future__ import annotations

import json
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ..arrays import Array
from ..bundled import DATA
from .expansion import SPEED_OF_LIGHT, Cosmology, Values, sinc
from .quadrature import Grid
from .relics import PHOTONS

PIVOT = 1090.0  # the redshift at which the density is taken
LATEST = 900.0  # a redshift after both epochs, in any universe of the fit
EDGE = (1 + LATEST) ** -0.5  # the same in u = √a, in which conformal time grows almost evenly
NODES = {True: (14, 40), False: (64, 400)}  # before and after LATEST, by whether the expansion is known to be smooth
LEAST_RADIATION = 0.5  # of the standard amount. An expansion with less has left it out


class _Early(Grid):
    """Chebyshev nodes in u from the big bang to EDGE, and then the pivot."""

    def __init__(self, count: int) -> None:
        unit = chebyshev.chebpts1(count)
        self.u = EDGE * (1 + unit[:, None]) / 2
        super().__init__(np.append(-2 * np.log(self.u), np.log1p(PIVOT)))
        series = np.linalg.inv(chebyshev.chebvander(unit, count - 1))
        self._integrals = chebyshev.chebint(series, lbnd=-1, scl=EDGE / 2)

    def since_big_bang(self, integrand: Array, z: Array | float) -> Array:
        """∫ du up to each universe's own redshift."""
        return chebyshev.chebval(2 / (EDGE * np.sqrt(1 + z)) - 1, self._integrals @ integrand, tensor=False)


class _Late(Grid):
    """Gauss–Legendre nodes in u from EDGE to today, with their weights in x."""

    def __init__(self, count: int) -> None:
        unit, weights = legendre.leggauss(count)
        u = EDGE + (1 - EDGE) * (1 + unit) / 2
        super().__init__(-2 * np.log(u))
        self.weights = weights * (1 - EDGE) / u


@cache
def _grids(smooth: bool) -> tuple[_Early, _Late]:
    early, late = NODES[smooth]
    return _Early(early), _Late(late)


@cache
def _fit() -> dict[str, Any]:
    stored = json.loads((DATA / "recombination.json").read_text(encoding="utf-8"))
    return {key: np.array(stored[key]) for key in ("ranges", "z_star", "z_drag")}


def basis(ombh2: Array, total: Array, ranges: Array, degree: int) -> list[Array]:
    """Chebyshev polynomials in the logarithm of each density, which is held within its range: (degree + 1, n) each."""
    scaled = [np.interp(np.log(x), np.log(ends), [-1, 1]) for x, ends in zip((ombh2, total), ranges, strict=True)]
    return [chebyshev.chebvander(x, degree).T for x in scaled]


class Recombination:
    """n universes of a physical cosmology. Lengths are comoving, in Mpc."""

    def __init__(self, cosmology: Cosmology, values: Values) -> None:
        self._cosmology, self._values = cosmology, values
        self._early, self._late = _grids(cosmology.smooth)
        density, h2 = cosmology.density(values, self._early), (values["H0"] / 100) ** 2
        self._require_radiation(density[0] * h2)
        self.total = density[-1] * h2 / (1 + PIVOT)  # the ω_m that alone would give the density at the pivot
        self._hubble_length = SPEED_OF_LIGHT / values["H0"]
        self._time = 2 / (self._early.u * np.sqrt(density[:-1]))  # dη/du, in units of 1/H₀
        loading = 3 / 4 * values["ombh2"] / PHOTONS * self._early.u**2
        self._sound = self._time / np.sqrt(3 + 3 * loading)

    def _require_radiation(self, earliest: Array) -> None:
        # A density below 0 is a universe without a big bang, which is no mistake.
        if ((earliest > 0) & (earliest < LEAST_RADIATION * self._early.relics[0])).any():
            raise ValueError(
                "This expansion has no radiation era, so its sound horizon would be wrong. With physical=True, E(z) "
                "must hold back to the big bang: build it on bayestherm.cosmology.matter_and_radiation."
            )

    def redshift(self, epoch: str) -> Array:
        """That of "z_star", last scattering, or of "z_drag"."""
        coefficients = _fit()[epoch]
        baryons, total = basis(self._values["ombh2"], self.total, _fit()["ranges"], len(coefficients) - 1)
        return np.maximum(np.einsum("in,in->n", baryons, coefficients @ total), LATEST)

    def drag_horizon(self) -> Array:
        """r_d, the ruler of BAO."""
        return self._hubble_length * self._early.since_big_bang(self._sound, self.redshift("z_drag"))

    def acoustic_angle(self) -> Array:
        """θ* = r_s(z*)/D_M(z*), in radians."""
        early, z = self._early, self.redshift("z_star")
        distance = self._late.weights @ (1 / np.sqrt(self._cosmology.density(self._values, self._late)))
        distance += early.since_big_bang(self._time, LATEST) - early.since_big_bang(self._time, z)
        if "omega_k" in self._values:
            distance *= sinc(self._values["omega_k"] * distance**2)
        return early.since_big_bang(self._sound, z) / np.abs(distance)
