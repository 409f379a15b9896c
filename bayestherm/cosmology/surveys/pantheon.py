"""Pantheon (Scolnic et al. 2018) and Pantheon+ (Brout et al. 2022)."""

from __future__ import annotations

from .release import Release

LEAST_REDSHIFT = 0.01  # of Pantheon+: below it, peculiar velocities swamp the Hubble flow


def recognise(keys: set[str]) -> Release | None:
    for_plots = any(name.endswith("errdiag") for name in keys)
    if {"zhd", "mbcorr"} <= keys:
        return Release(z_min=LEAST_REDSHIFT, errors_for_plots=for_plots)
    if for_plots:
        return Release(errors_for_plots=True)
    if "dmb" in keys:
        return Release(systematics_only=True)
    return None
