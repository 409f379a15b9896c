"""Pantheon (Scolnic et al. 2018) and Pantheon+ (Brout et al. 2022)."""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from ...io.table import Table
from .release import Release

LEAST_REDSHIFT = 0.01  # of Pantheon+: below it, peculiar velocities swamp the Hubble flow
CEPHEIDS = ("Riess2022",)


def recognise(keys: set[str]) -> Release | None:
    for_plots = any(name.endswith("errdiag") for name in keys)
    if {"zhd", "mbcorr"} <= keys:
        return Release(z_min=LEAST_REDSHIFT, errors_for_plots=for_plots, references=("Brout2022",))
    if for_plots:
        return Release(errors_for_plots=True)
    if "dmb" in keys:
        return Release(systematics_only=True)
    return None


def cepheid_moduli(table: Table) -> Array:
    """The distance modulus of each calibrator's host (Riess et al. 2022), and NaN in the other rows."""
    flag, modulus = table.find(["iscalibrator"]), table.find(["cephdist"])
    if flag is None or modulus is None:
        raise ValueError("Calibrators need the columns IS_CALIBRATOR and CEPH_DIST, as Pantheon+SH0ES.dat has them.")
    table.require(np.isin(table.numbers(flag), (0, 1)), flag, "the flag", "0 or 1")
    chosen, values = table.numbers(flag) == 1, table.numbers(modulus)
    table.require((values > 0) & (values < np.inf) | ~chosen, modulus, "a calibrator's distance", "a positive modulus")
    if not chosen.any():
        raise ValueError("No row has IS_CALIBRATOR = 1, so nothing would fix H0.")
    return np.where(chosen, values, np.nan)
