"""The supernovae of the Dark Energy Survey: Year 5 (DES Collaboration 2024) and its recalibration, Dovekie."""

from __future__ import annotations

from .release import Release


def recognise(keys: set[str]) -> Release | None:
    """The errors of these columns are widened for supernovae that may not be of type Ia. Those of MUERR may not be."""
    if "muerrfinal" in keys:
        return Release(errors="muerrfinal", systematics_only=True)
    if "muerrrenorm" in keys:
        return Release(errors="muerrrenorm")
    return None
