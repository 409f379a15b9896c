"""The bundled surveys. data/README.md gives their sources."""

from __future__ import annotations

import numpy as np

from ..bundled import DATA
from .bao import BAO
from .supernovae import Supernovae


def union21(
    normalised: bool = True, *, cosmology: str = "wcdm", curvature: bool = False, offset: bool = False
) -> Supernovae:
    """The 580 supernovae of Union2.1 (Suzuki et al. 2012), with independent errors and no systematics.

    The defaults are those of Kuntz et al. (2024): flat wCDM with H₀ = 70 and no offset, in omega_m and w0.
    See `Supernovae` for the arguments.
    """
    z, mu, sigma = np.loadtxt(DATA / "union21.txt", usecols=(0, 1, 2), unpack=True)
    return Supernovae(z, mu, sigma**2, cosmology=cosmology, curvature=curvature, offset=offset, normalised=normalised)


def union3(normalised: bool = True, *, cosmology: str = "lcdm", curvature: bool = False) -> Supernovae:
    """The 22 nodes of Union3 (Rubin et al. 2023), with their covariance and the offset integrated out.

    See `Supernovae` for the arguments.
    """
    z, mu = np.loadtxt(DATA / "union3.txt", usecols=(1, 4), unpack=True)
    covariance = np.loadtxt(DATA / "union3_covariance.txt", skiprows=1).reshape(len(z), len(z))
    return Supernovae(z, mu, covariance, cosmology=cosmology, curvature=curvature, normalised=normalised)


def desi_dr2(normalised: bool = True, *, cosmology: str = "lcdm", curvature: bool = False) -> BAO:
    """The 13 distances of DESI DR2 (DESI Collaboration 2025). See `BAO` for the arguments."""
    z, value, quantity = np.loadtxt(DATA / "desi_dr2.txt", dtype="f8,f8,U16", unpack=True)
    covariance = np.loadtxt(DATA / "desi_dr2_covariance.txt")
    return BAO(z, value, list(quantity), covariance, cosmology=cosmology, curvature=curvature, normalised=normalised)
