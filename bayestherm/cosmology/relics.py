"""The photons and neutrinos of the standard model, with one neutrino of 0.06 eV, as Planck and DESI assume."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import laguerre
from numpy.typing import ArrayLike

from ..arrays import Array

T_CMB = 2.7255  # K
N_EFF = 3.044
NEUTRINO_MASS = 0.06  # eV
BOLTZMANN = 8.617333262e-5  # eV/K
PHOTONS = 2.47297533e-5  # Ω_γ h² at T_CMB

# As in CAMB, all three neutrinos are a little warmer than instant decoupling would leave them, which gives N_EFF.
_COOLING = (4 / 11) ** (1 / 3) * (N_EFF / 3) ** (1 / 4)
_MASSLESS = 7 / 8 * _COOLING**4 * PHOTONS
_MOMENTA, _WEIGHTS = laguerre.laggauss(48)
_FERMI_DIRAC = _WEIGHTS * _MOMENTA**2 / (1 + np.exp(-_MOMENTA))


def massive_neutrino(z: ArrayLike) -> Array:
    """Its density, in units of the critical density for h = 1."""
    growth = 1 + np.asarray(z, dtype=float)
    mass = NEUTRINO_MASS / (BOLTZMANN * T_CMB * _COOLING * growth)
    energy = np.hypot(_MOMENTA, mass[..., None]) @ _FERMI_DIRAC / (_MOMENTA @ _FERMI_DIRAC)
    return _MASSLESS * energy * growth**4


def relic_density(z: ArrayLike) -> Array:
    """The density of all photons and neutrinos, in units of the critical density for h = 1."""
    return (PHOTONS + 2 * _MASSLESS) * (1 + np.asarray(z, dtype=float)) ** 4 + massive_neutrino(z)


RELICS_TODAY = float(relic_density(0))
NEUTRINO_TODAY = float(massive_neutrino(0))
