"""The Union compilations of supernovae. data/README.md gives the sources of the bundled tables."""

from __future__ import annotations

import os
import re
from typing import Any

from ...arrays import Array
from ...bundled import DATA
from ...io.files import FITS, contents
from ...io.matrix import fits_image, read_matrix
from ...io.table import Table, read_table
from ..choice import Choice
from ..supernovae import Supernovae
from .release import Release

UNION3 = Release(references=("Rubin2023",))


def union21(
    normalised: bool = True,
    *,
    cosmology: Choice = "wcdm",
    curvature: bool = False,
    physical: bool = False,
    offset: bool = False,
) -> Supernovae:
    """The 580 supernovae of Union2.1 (Suzuki et al. 2012), with independent errors and no systematics.

    The defaults are those of Kuntz et al. (2024): flat wCDM with H₀ = 70 and no offset, in omega_m and w0.

    Parameters
    ----------
    normalised, cosmology, curvature, physical, offset
        As for `Supernovae`.

    Returns
    -------
    Supernovae
        The likelihood. Its `parameters` name what needs a prior.

    Examples
    --------
    >>> bt.likelihoods.union21().parameters
    ('omega_m', 'w0')
    """
    table = read_table(DATA / "union21.txt")
    z, mu, sigma = table[0], table[1], table[2]
    likelihood = Supernovae(
        z,
        mu,
        sigma**2,
        cosmology=cosmology,
        curvature=curvature,
        physical=physical,
        offset=offset,
        normalised=normalised,
    )
    likelihood.references += ("Suzuki2012",)
    return likelihood


def union3(
    normalised: bool = True, *, cosmology: Choice = "lcdm", curvature: bool = False, physical: bool = False
) -> Supernovae:
    """The 22 nodes of Union3 (Rubin et al. 2023), with their covariance and the offset integrated out.

    Parameters
    ----------
    normalised, cosmology, curvature, physical
        As for `Supernovae`.

    Returns
    -------
    Supernovae
        The likelihood. Its `parameters` name what needs a prior.
    """
    table = read_table(DATA / "union3.txt")
    z, mu = table["zcmb"], table["mb"]
    covariance = read_matrix(DATA / "union3_covariance.txt", len(z))
    likelihood = Supernovae(
        z, mu, covariance, cosmology=cosmology, curvature=curvature, physical=physical, normalised=normalised
    )
    likelihood.references += UNION3.references
    return likelihood


def bordered_image(source: Any) -> tuple[Table, Array] | None:
    """The table and inverse covariance of a FITS image as Union3 publishes it, with z above and μ to the left."""
    if not isinstance(source, str | os.PathLike):
        return None
    with contents(source) as raw:
        if not raw.startswith(FITS) or re.search(rb"XTENSION= '(BIN)?TABLE", raw):
            return None
        image = fits_image(raw)
        if image.ndim != 2 or len(image) != image.shape[1] or image[0, 0] != 0:
            raise ValueError("This image is not laid out as Union3's: a 0, z beside it, μ below it, and the inverse.")
    return Table(str(source), ["z", "mu"], [image[0, 1:], image[1:, 0]]), image[1:, 1:]
