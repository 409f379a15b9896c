"""The expansion rate and distances of a universe (Hogg 1999). Arrays have redshifts first and universes second."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from .quadrature import Grid, Rule
from .relics import RELICS_TODAY

Values = Mapping[str, Array]  # of each parameter, in every universe

SPEED_OF_LIGHT = 299792.458  # km/s
PHYSICAL = ("H0", "ombh2", "omch2")
MIXED = (
    "One of these likelihoods takes {}, and another H0, ombh2 and omch2, so they would describe different universes. "
    "Give every one of them physical=True."
)


class Cosmology:
    """A family of expansion histories. A physical one has H0, ombh2 and omch2, and holds back to the big bang."""

    parameters: tuple[str, ...]
    physical: bool
    smooth = True  # whether it is known to be as easy to integrate as its stand-in
    chunk_size: int | None = 2048  # a point costs far less than a call, so batches are not worth cutting up

    def density(self, values: Values, grid: Grid) -> Array:
        """E²/(1 + z)², as a new array."""
        raise NotImplementedError

    @property
    def stand_in(self) -> LateTime:
        """The built-in cosmology on which the quadrature is calibrated."""
        return LateTime(("w0", "wa"))

    @property
    def exclusions(self) -> dict[str, str]:
        """The parameters that another likelihood of the same universe cannot have, and why."""
        return {name: MIXED.format(name) for name in ("omega_m", "hr_d") if self.physical}

    @property
    def references(self) -> tuple[str, ...]:
        return ("Lewis2000",) if self.physical else ()


class LateTime(Cosmology):
    """Matter, curvature and dark energy. With x = ln(1 + z) and w = w₀ + wₐ z/(1 + z),

    E² = Ω_m e^(3x) + Ω_k e^(2x) + (1 − Ω_m − Ω_k) exp(3 ∫ (1 + w) dx).
    """

    physical = False

    def __init__(self, extras: tuple[str, ...]) -> None:
        self.parameters = ("omega_m", *extras)

    def density(self, values: Values, grid: Grid) -> Array:
        return closed_by(dark_energy(values, grid), values, grid, self.physical)

    @property
    def stand_in(self) -> LateTime:
        return self


class Physical(Cosmology):
    """The same with photons and neutrinos, in terms of H₀, ω_b = Ω_b h² and ω_c = Ω_c h²."""

    physical = True

    def __init__(self, extras: tuple[str, ...]) -> None:
        self.parameters = (*PHYSICAL, *extras)

    def density(self, values: Values, grid: Grid) -> Array:
        return closed_by(dark_energy(values, grid), values, grid, self.physical)

    @property
    def stand_in(self) -> LateTime:
        return LateTime(self.parameters[len(PHYSICAL) :])


def dark_energy(values: Values, grid: Grid) -> Array:
    """ρ/(1 + z)² of dark energy, over its density today."""
    if "w0" not in values:
        return grid.vacuum
    exponent = grid.w0 * (values["w0"] + 1 / 3)
    if "wa" in values:
        exponent += grid.wa * values["wa"]
    return np.exp(exponent, out=exponent)


def closed_by(dark: Array, values: Values, grid: Grid, physical: bool) -> Array:
    """E²/(1 + z)², where dark energy that evolves as `dark` makes up the rest of today's critical density."""
    per_omega = (100 / values["H0"]) ** 2 if physical else 0.0
    omega_m = (values["ombh2"] + values["omch2"]) * per_omega if physical else values["omega_m"]
    density = (1 - omega_m - RELICS_TODAY * per_omega - values.get("omega_k", 0)) * dark
    density += grid.matter * omega_m
    if physical:
        density += grid.relics * per_omega
    if "omega_k" in values:
        density += values["omega_k"]
    return density


def by_name(names: tuple[str, ...], theta: Array) -> Values:
    return dict(zip(names, np.ascontiguousarray(theta.T), strict=True))


class Universes:
    """n universes on a rule's grid. Where E² < 0 the expansion has no history, and all is NaN.

    Attributes
    ----------
    horizon
        (1 + z)/E on the grid, which is dχ/dx.
    distance
        The transverse comoving distance D_M at the targets, in units of x c/H₀.
    """

    def __init__(self, cosmology: Cosmology, names: tuple[str, ...], theta: Array, rule: Rule) -> None:
        self.rule, self.theta, self.values = rule, theta, by_name(names, theta)
        density = cosmology.density(self.values, rule)
        self.horizon = np.reciprocal(np.sqrt(density, out=density), out=density)
        self.distance = self._radial = rule.mean(self.horizon)
        if "omega_k" in self.values:
            self._bend = self.values["omega_k"] * (self._radial * rule.targets) ** 2
            self._sinc = sinc(self._bend)
            self.distance = self._radial * self._sinc

    def slopes(self) -> tuple[Array, Array]:
        """The derivatives of `horizon` and of `distance`, with the parameters of `LateTime` on a new first axis."""
        rule, values = self.rule, self.values
        dark, omega_dark = dark_energy(values, rule), 1 - values["omega_m"] - values.get("omega_k", 0)
        density = [rule.matter - dark]
        density += [omega_dark * dark * getattr(rule, name) for name in ("w0", "wa") if name in values]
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


def sinc(t: Array) -> Array:
    """sinh √t / √t, which for t < 0 is sin √−t / √−t."""
    angle = np.sqrt(np.abs(t)) + 1e-100
    value = np.sinh(angle)
    np.sin(angle, out=value, where=t < 0)
    return value / angle
