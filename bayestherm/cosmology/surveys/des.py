"""The supernovae of the Dark Energy Survey: Year 5 (DES Collaboration 2024) and its recalibration, Dovekie."""

from __future__ import annotations

from .release import Release

DOVEKIE = ("DES2024", "Popovic2025")


def recognise(keys: set[str]) -> Release | None:
    """The errors of these columns are widened for supernovae that may not be of type Ia. Those of MUERR may not be."""
    if "muerrfinal" in keys:
        return Release(errors="muerrfinal", systematics_only=True, references=("DES2024",))
    if "muerrrenorm" in keys:
        return Release(errors="muerrrenorm", references=DOVEKIE)
    if {"muerrsys", "probiabeams"} <= keys:
        return Release(references=DOVEKIE)
    return None
