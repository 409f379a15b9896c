"""Type Ia supernovae, or any other standard candles."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..likelihoods.base import in_blocks
from .choice import Choice, cosmology_of
from .distances import Compressed, Distances, Stage
from .expansion import SPEED_OF_LIGHT, Universes
from .quadrature import Chebyshev, Direct

MAGNITUDES = 5 / np.log(10)  # per e-fold of distance


class Supernovae(Distances):
    """Distance moduli μ = 5 log₁₀(D_L/10 pc), where D_L = (1 + z_hel) D_M(z).

    Parameters
    ----------
    redshift, modulus
        Shape (N,). With `offset`, apparent magnitudes serve as well as moduli.
    covariance
        A variance, N variances, or an N × N matrix.
    cosmology, curvature
        "lcdm" takes omega_m, "wcdm" adds w0, and "w0wa" adds wa. Curvature adds omega_k after those.
        Or a function E(z, a, b, …) = H/H₀, whose further arguments name the parameters, or an astropy cosmology class.
    physical
        Take H0, ombh2 and omch2 in place of omega_m, and include radiation and a massive neutrino.
    offset
        Integrate out a constant in magnitude, which absorbs H₀ and the absolute magnitude.
    h0
        The Hubble constant in km/s/Mpc. It matters only without `offset`, and where H0 is not a parameter.
    calibrators
        For each supernova its modulus from another rung of the distance ladder, such as Cepheids, or else NaN.
        These fix the absolute magnitude, and H0 becomes a parameter.
    heliocentric
        The redshifts z_hel, if they are not `redshift`.
    normalised
        False gives ln L = −χ²/2.

    Attributes
    ----------
    redshift, data, sigma
        The Hubble diagram.
    in_flow
        Which supernovae have their distance from the cosmology: all but the calibrators.
    nodes
        The number of Chebyshev nodes that these data need.
    """

    def __init__(
        self,
        redshift: ArrayLike,
        modulus: ArrayLike,
        covariance: ArrayLike,
        *,
        cosmology: Choice = "lcdm",
        curvature: bool = False,
        physical: bool = False,
        offset: bool = True,
        h0: float = 70.0,
        heliocentric: ArrayLike | None = None,
        calibrators: ArrayLike | None = None,
        normalised: bool = True,
    ) -> None:
        expansion, scale = cosmology_of(cosmology, curvature, physical), () if calibrators is None else ("H0",)
        super().__init__(redshift, modulus, covariance, expansion, scale, normalised, offset)
        if not 0 < h0 < np.inf:
            raise ValueError(f"h0 must be a positive number of km/s/Mpc, not {h0}.")
        self.h0 = h0
        known = np.full(len(self.data), np.nan) if calibrators is None else np.asarray(calibrators, dtype=float)
        if known.shape != self.data.shape or np.isinf(known).any():
            raise ValueError(f"`calibrators` needs a modulus or NaN for each of the {len(self.data)} supernovae.")
        self.in_flow = np.isnan(known)
        zero = self._zero(self._x, self.redshift if heliocentric is None else self._redshifts(heliocentric))
        self._anchor = np.where(self.in_flow, zero, known)
        self._calibrate()

    def modulus(self, theta: ArrayLike, redshift: ArrayLike) -> Array:
        """μ at any positive redshifts, for the curve of a Hubble diagram: shape (..., redshifts)."""
        z = np.ravel(np.asarray(redshift, dtype=float))
        if not (z.size and np.all((z > 0) & (z < np.inf))):
            raise ValueError("A distance modulus needs positive, finite redshifts.")
        rule = Direct(np.log1p(z))

        def block(x: Array) -> Array:
            with np.errstate(all="ignore"):
                return self._observe(self._universes(x, rule))[0].T + self._zero(np.log1p(z), z)

        return self._apply(lambda x: in_blocks(block, x, rule.size), theta)

    def _zero(self, x: Array, heliocentric: Array) -> Array:
        """The part of μ that no parameter changes."""
        return 25 + 5 * np.log10((1 + heliocentric) * x * SPEED_OF_LIGHT / self.h0)

    def _stage(self, nodes: int | None) -> Stage:
        if nodes is None:
            return Stage(Direct(self._x), self._noise, self.data, self._anchor, self.in_flow)
        rule = Chebyshev(nodes, self._x.max())
        interpolation = rule.interpolation(self._x) * self.in_flow[:, None]
        return Compressed(rule, self._noise, self.data, self._anchor, interpolation)

    def _observe(self, universes: Universes) -> tuple[Array, Array]:
        values = np.log(np.abs(universes.distance))  # D_M < 0 beyond the antipode of a closed universe
        if "H0" in universes.values:
            values -= np.log(universes.values["H0"] / self.h0)
        values *= MAGNITUDES
        return values, values

    def _differentiate(self, universes: Universes, values: Array) -> Array:
        slopes = universes.slopes()[1] * (MAGNITUDES / universes.distance)
        if "H0" not in universes.values:
            return slopes
        return np.concatenate([slopes, [np.broadcast_to(-MAGNITUDES / universes.values["H0"], values.shape)]])
