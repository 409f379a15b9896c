"""What the early universe says: the compressed CMB, and big bang nucleosynthesis."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..likelihoods.base import in_blocks
from ..likelihoods.gaussian import GaussianNoise
from .choice import Choice, cosmology_of
from .expansion import Cosmology, by_name
from .recombination import NODES, Recombination

# θ*, ω_b and ω_bc from Planck PR4, with late-time effects marginalised (Lemos & Lewis 2023; DESI Collaboration 2025).
CMB_MEAN = (0.01041027, 0.02223208, 0.14207901)
CMB_COVARIANCE = (
    (6.62099420e-12, 1.24442058e-10, -1.19287532e-9),
    (1.24442058e-10, 2.13441666e-8, -9.40008323e-8),
    (-1.19287532e-9, -9.40008323e-8, 1.48841714e-6),
)
BBN_MEAN, BBN_ERROR = 0.02218, 0.00055  # ω_b (Schöneberg 2024)


class CompressedCMB(GaussianNoise):
    """A Gaussian in (θ*, ω_b, ω_bc), which `predict` returns. Made by `compressed_cmb`."""

    def __init__(self, cosmology: Cosmology, normalised: bool) -> None:
        names = cosmology.parameters
        super().__init__(
            CMB_MEAN, CMB_COVARIANCE, self._expect, vectorized=True, normalised=normalised, parameters=names
        )
        self.cosmology, self.chunk_size, self.exclusions = cosmology, cosmology.chunk_size, cosmology.exclusions
        self.references = (*cosmology.references, "Lemos2023", "DESI2025")

    def _expect(self, theta: Array) -> Array:
        def block(x: Array) -> Array:
            values = by_name(self.parameters, x)
            angle = Recombination(self.cosmology, values).acoustic_angle()
            angle = np.where(values["H0"] > 0, np.fmin(angle, np.inf), np.inf)  # L = 0 without a big bang
            return np.column_stack([angle, values["ombh2"], values["ombh2"] + values["omch2"]])

        with np.errstate(all="ignore"):
            return in_blocks(block, theta, 4 * NODES[self.cosmology.smooth][1])


class BBN(GaussianNoise):
    """A Gaussian in ω_b. Made by `bbn`."""

    references = ("Schoneberg2024",)

    def __init__(self, cosmology: Cosmology, normalised: bool) -> None:
        super().__init__(
            [BBN_MEAN], BBN_ERROR**2, np.copy, vectorized=True, normalised=normalised, parameters=["ombh2"]
        )
        self.chunk_size, self.exclusions = Cosmology.chunk_size, cosmology.exclusions


def compressed_cmb(
    normalised: bool = True, *, cosmology: Choice = "lcdm", curvature: bool = False, physical: bool = True
) -> CompressedCMB:
    """The CMB as DESI DR2 compresses it: a Gaussian in θ*, ω_b and ω_bc, which does not depend on late-time physics.

    Parameters
    ----------
    normalised, cosmology, curvature
        As for `Supernovae`.
    physical
        Always true, so that one set of options serves every likelihood of a model.

    Returns
    -------
    CompressedCMB
        A likelihood of H0, ombh2, omch2 and the cosmology's other parameters.
    """
    return CompressedCMB(_physical(cosmology, curvature, physical), normalised)


def bbn(normalised: bool = True, *, cosmology: Choice = "lcdm", curvature: bool = False, physical: bool = True) -> BBN:
    """ω_b = 0.02218 ± 0.00055 from the primordial abundances (Schöneberg 2024), the BBN prior of DESI.

    Parameters
    ----------
    normalised
        False gives ln L = −χ²/2.
    cosmology, curvature, physical
        They change nothing, and let one set of options serve every likelihood of a model.

    Returns
    -------
    BBN
        A likelihood of ombh2.
    """
    return BBN(_physical(cosmology, curvature, physical), normalised)


def _physical(cosmology: Choice, curvature: bool, physical: bool) -> Cosmology:
    if not physical:
        raise ValueError("The early universe needs physical densities, so physical cannot be false here.")
    return cosmology_of(cosmology, curvature, physical)
