"""The BAO distances of DESI. data/README.md gives the source of the bundled table."""

from __future__ import annotations

from ...bundled import DATA
from ...io.matrix import read_matrix
from ...io.table import read_table
from ..bao import BAO
from ..choice import Choice


def desi_dr2(
    normalised: bool = True, *, cosmology: Choice = "lcdm", curvature: bool = False, physical: bool = False
) -> BAO:
    """The 13 distances of DESI DR2 (DESI Collaboration 2025).

    Parameters
    ----------
    normalised, cosmology, curvature, physical
        As for `BAO`.

    Returns
    -------
    BAO
        The likelihood. Its `parameters` name what needs a prior.
    """
    table = read_table(DATA / "desi_dr2.txt")
    z, value, quantity = table[0], table[1], table.text(2)
    covariance = read_matrix(DATA / "desi_dr2_covariance.txt", len(z))
    likelihood = BAO(
        z,
        value,
        quantity,
        covariance,
        cosmology=cosmology,
        curvature=curvature,
        physical=physical,
        normalised=normalised,
    )
    likelihood.references += ("DESI2025",)
    return likelihood
