"""From the argument `cosmology=` to a family of expansion histories."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ..errors import unknown
from .custom import AstropyClass, Rate
from .expansion import Cosmology, LateTime, Physical

Choice = str | Callable[..., Any]
DARK_ENERGY = {"lcdm": (), "wcdm": ("w0",), "w0wa": ("w0", "wa")}


def cosmology_of(choice: Choice, curvature: bool, physical: bool) -> Cosmology:
    """A name may be written as in a paper: ΛCDM, wCDM or w0waCDM."""
    if inspect.isclass(choice):
        return AstropyClass(choice, curvature, physical)
    if callable(choice):
        return Rate(choice, curvature, physical)
    if not isinstance(choice, str):
        raise TypeError(
            "cosmology must be a name, a function E(z, …) or an astropy class such as FlatwCDM itself, whose "
            f"parameters are then fitted. It is {choice!r:.60}."
        )
    key = choice.lower().replace("λ", "l").replace("w0wacdm", "w0wa")
    if key not in DARK_ENERGY:
        raise ValueError(unknown("cosmology", choice, DARK_ENERGY))
    extras = DARK_ENERGY[key] + ("omega_k",) * bool(curvature)
    return Physical(extras) if physical else LateTime(extras)
