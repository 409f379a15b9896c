"""Functions of the physical parameters, for `Model(derived=)` and for expansions of one's own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..likelihoods.base import Likelihood, in_blocks
from .expansion import PHYSICAL, Physical, Values, by_name
from .recombination import NODES, Recombination
from .relics import NEUTRINO_TODAY, relic_density


def matter_and_radiation(z: ArrayLike, H0: ArrayLike, ombh2: ArrayLike, omch2: ArrayLike) -> Array:
    """The part of E²(z) that is due to baryons, cold dark matter, photons and neutrinos.

    Parameters
    ----------
    z, H0, ombh2, omch2
        The redshift, H₀ in km/s/Mpc, Ω_b h² and Ω_c h². Arrays broadcast.

    Returns
    -------
    Their density over today's critical density.
    """
    return (np.add(ombh2, omch2) * np.add(1.0, z) ** 3 + relic_density(z)) * np.divide(100, H0) ** 2


class Derived(Likelihood):
    """A function of (H0, ombh2, omch2), at one point or many."""

    parameters = PHYSICAL

    def __init__(self, formula: Callable[[Values], Array]) -> None:
        self._formula = formula

    def __call__(self, theta: ArrayLike) -> Array:
        def block(x: Array) -> Array:
            return self._formula(by_name(PHYSICAL, x))

        with np.errstate(all="ignore"):
            return self._apply(lambda x: in_blocks(block, x, sum(NODES[True])), theta)


def _omega_m(values: Values) -> Array:
    return (values["ombh2"] + values["omch2"] + NEUTRINO_TODAY) * (100 / values["H0"]) ** 2


def _r_d(values: Values) -> Array:
    return Recombination(Physical(()), values).drag_horizon()


omega_m = Derived(_omega_m)  # with the massive neutrino, as Planck and DESI quote it
r_d = Derived(_r_d)  # in Mpc, if dark energy is negligible before recombination
