"""The expansion rate and distances of a universe of matter, curvature and dark energy (Hogg 1999)."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..errors import unknown
from .quadrature import Rule

SPEED_OF_LIGHT = 299792.458  # km/s
MODELS = {"lcdm": ("omega_m",), "wcdm": ("omega_m", "w0"), "w0wa": ("omega_m", "w0", "wa")}


def parameters_of(cosmology: str, curvature: bool) -> tuple[str, ...]:
    """The parameters of a model, whose name may be written as in a paper: ΛCDM, wCDM or w0waCDM."""
    key = str(cosmology).lower().replace("λ", "l").replace("w0wacdm", "w0wa")
    if key not in MODELS:
        raise ValueError(unknown("cosmology", cosmology, MODELS))
    return MODELS[key] + (("omega_k",) if curvature else ())


class Universes:
    """n universes on a rule's grid. Arrays have redshifts on the first axis and universes on the second.

    With x = ln(1 + z) and w = w₀ + wₐ z/(1 + z), there being no radiation,

        E² = Ω_m e^(3x) + Ω_k e^(2x) + (1 − Ω_m − Ω_k) exp(3 ∫ (1 + w) dx).

    Where E² < 0 the expansion has no history, and all is NaN.

    Attributes
    ----------
    horizon
        (1 + z)/E on the grid, which is dχ/dx.
    distance
        The transverse comoving distance D_M at the targets, in units of x c/H₀.
    """

    def __init__(self, names: tuple[str, ...], theta: Array, rule: Rule) -> None:
        self.rule, self.values = rule, dict(zip(names, np.ascontiguousarray(theta.T), strict=True))
        omega_m, w0, wa, omega_k = map(self.values.get, ("omega_m", "w0", "wa", "omega_k"))
        self._dark = rule.vacuum
        if w0 is not None:
            exponent = rule.w0 * (w0 + 1 / 3)
            if wa is not None:
                exponent += rule.wa * wa
            self._dark = np.exp(exponent, out=exponent)
        self._omega_dark = 1 - self.values["omega_m"] if omega_k is None else 1 - self.values["omega_m"] - omega_k
        density = self._omega_dark * self._dark
        density += rule.matter * omega_m
        if omega_k is not None:
            density += omega_k
        self.horizon = np.reciprocal(np.sqrt(density, out=density), out=density)
        self.distance = self._radial = rule.mean(self.horizon)
        if omega_k is not None:
            self._bend = omega_k * (self._radial * rule.targets) ** 2
            self._sinc = _sinc(self._bend)
            self.distance = self._radial * self._sinc

    def slopes(self) -> tuple[Array, Array]:
        """The derivatives of `horizon` and of `distance`, with the cosmological parameters on a new first axis."""
        rule, dark, values = self.rule, self._dark, self.values
        density = [rule.matter - dark]
        density += [self._omega_dark * dark * getattr(rule, name) for name in ("w0", "wa") if name in values]
        density += [1 - dark] if "omega_k" in values else []
        horizon = np.stack(density) * (-0.5 * self.horizon * self.horizon * self.horizon)
        distance = rule.mean(horizon)
        if "omega_k" in values:
            t, angle = self._bend, np.sqrt(np.abs(self._bend))
            cosine = np.where(t > 0, np.cosh(angle), np.cos(angle))
            sinc_slope = np.where(angle < 0.03, 1 / 6 + t / 60 + t * t / 1680, (cosine - self._sinc) / (2 * t))
            distance *= cosine
            distance[-1] += self._radial**3 * rule.targets**2 * sinc_slope
        return horizon, distance


def _sinc(t: Array) -> Array:
    """sinh √t / √t, which for t < 0 is sin √−t / √−t."""
    angle = np.sqrt(np.abs(t)) + 1e-100
    value = np.sinh(angle)
    np.sin(angle, out=value, where=t < 0)
    return value / angle
