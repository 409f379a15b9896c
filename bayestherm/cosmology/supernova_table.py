"""A supernova likelihood from a survey's files, or from the user's own."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..io.files import FilePath, naming
from ..io.parsing import key
from ..io.table import Table
from .checks import Errors, blaming, total_covariance, warn_if_absurd
from .choice import Choice
from .roles import MODULI, REDSHIFTS, Choices, Found, find_roles, label, open_table, redshifts, variances
from .supernovae import Supernovae
from .surveys import des, pantheon, union
from .surveys.release import Release

MAGNITUDES = ("mb", "magnitude", "mag", "m")
ALIASES = {"z": REDSHIFTS, "mu": ("mbcorr", *MODULI, *MAGNITUDES), "sigma": (), "z_hel": ("zhel", "zhelio")}
FAINTEST = 70  # magnitudes
LARGEST_VARIANCE = 1.0  # mag², of a typical standard candle


def supernovae(
    table: FilePath | Mapping[str, ArrayLike],
    covariance: FilePath | ArrayLike | None = None,
    *,
    cosmology: Choice = "lcdm",
    curvature: bool = False,
    physical: bool = False,
    offset: bool = True,
    h0: float = 70.0,
    normalised: bool = True,
    z_min: float | None = None,
    calibrators: bool = False,
    add_errors: bool | None = None,
    columns: Choices | None = None,
    inverse: bool | None = None,
    check: bool = True,
) -> Supernovae:
    """The likelihood of a table of supernovae. The Union, Pantheon and DES releases are read as published.

    Parameters
    ----------
    table
        A text, CSV, ECSV or FITS file, or a table in memory, of redshifts, moduli or magnitudes, and errors.
    covariance
        A file or a matrix, with a row for each of the table's. Without it the errors are independent.
    cosmology, curvature, physical, offset, h0, normalised
        As for `Supernovae`.
    z_min
        Keep only redshifts above this. The default is 0.01 for Pantheon+, and otherwise to keep all.
    calibrators
        Use the Cepheid distances of SH0ES (the columns `IS_CALIBRATOR` and `CEPH_DIST`), which makes H0 a parameter.
        The calibrators are kept at any redshift.
    add_errors
        Whether the covariance holds systematics only, so that σ² is added to its diagonal.
        The default is to add Pantheon's `dmb` and DES's `MUERR_FINAL`, and no other.
    columns
        The name, or the number from 1, of the column for "z", "mu", "sigma" or "z_hel", if it is not recognised.
    inverse
        Whether the matrix is the inverse of the covariance. By default the table's errors decide.
    check
        Refuse a covariance that contradicts the table's errors, and warn if the best fit's χ² is absurd.

    Returns
    -------
    Supernovae
    """
    choices = dict(columns or {})
    image = union.bordered_image(table)
    data = open_table(table, ALIASES, choices) if image is None else image[0]
    if image is not None and covariance is None:
        covariance, inverse = image[1], inverse is not False
    keys = set(map(key, data.names))
    release = union.UNION3 if image else des.recognise(keys) or pantheon.recognise(keys) or Release()
    z_min = release.z_min if z_min is None else z_min
    with naming(data.source):
        found = _find_columns(data, release, choices, needs_errors=covariance is None or bool(add_errors))
        if "mu" not in choices:
            _require_standardised(data, found["mu"], offset)
        z, mu = data.numbers(found["z"]), data.numbers(found["mu"])
        keep = np.ones(len(z), dtype=bool) if z_min is None else ~(z <= z_min)
        if keep.sum() <= offset:
            raise ValueError(f"Too few supernovae: {keep.sum()}" + (f" with z > {z_min}." if z_min else "."))
        known = pantheon.cepheid_moduli(data) if calibrators else None
        if known is not None:
            keep |= ~np.isnan(known)
        z = redshifts(data, found["z"], keep)
        heliocentric = redshifts(data, found.get("z_hel", found["z"]), keep)
        data.require((mu > 0) & (mu < FAINTEST) | ~keep, found["mu"], "μ", f"a magnitude between 0 and {FAINTEST}")
        total = np.zeros(len(z))
        if "sigma" in found:
            total = variances(data, found["sigma"], keep, may_vanish=covariance is not None)
    if covariance is not None:
        errors = Errors(total, keep, LARGEST_VARIANCE, exact=not release.errors_for_plots)
        total = total_covariance(
            covariance,
            errors,
            inverse=inverse,
            add_errors=add_errors,
            add_by_default=release.systematics_only,
            check=check,
        )
    with blaming(covariance, total):
        likelihood = Supernovae(
            z[keep],
            mu[keep],
            total[keep] if covariance is None else total[np.ix_(keep, keep)],
            cosmology=cosmology,
            curvature=curvature,
            physical=physical,
            offset=offset,
            h0=h0,
            heliocentric=heliocentric[keep],
            calibrators=None if known is None else known[keep],
            normalised=normalised,
        )
    likelihood.references += release.references + pantheon.CEPHEIDS * calibrators
    if check:
        warn_if_absurd(likelihood, data.source)
    return likelihood


def _find_columns(table: Table, release: Release, choices: Choices, needs_errors: bool) -> Found:
    defaults = {"sigma": release.errors} if release.errors else {}
    found = find_roles(table, ALIASES, {**defaults, **choices}, ["z", "mu"] + ["sigma"] * needs_errors, _unnamed)
    if needs_errors and release.errors_for_plots and "sigma" not in choices:
        name = table.names[found["sigma"]]
        raise ValueError(
            f"Pantheon+ gives {name!r} for plots, and not for fitting. Give its covariance, or, to fit with these "
            f"errors all the same, choose them with columns={{'sigma': {name!r}}}."
        )
    return found


def _unnamed(table: Table) -> Found:
    """z, μ and σ, to which Union2.1 adds a name before and a probability after."""
    first = int(len(table.columns) == 5 or np.isnan(table.numbers(0)).mean() > 0.5)
    count = len(table.columns) - first
    if count not in (2, 3, 4) or np.mean(table.numbers(first + 1) > 5) < 0.5:
        raise ValueError("Without a header the columns must be z, μ and σ. Add one, or give `columns` by number.")
    return dict(zip(["z", "mu", "sigma"], range(first, len(table.columns)), strict=False))


def _require_standardised(table: Table, column: int, offset: bool) -> None:
    stretch = table.find(["x1"])
    if label(table, column) in MAGNITUDES and stretch is not None and (abs(table.numbers(stretch)) > 0).any():
        raise ValueError(
            f"{table.names[column]!r} stands beside light-curve shapes (x1), so it seems to lack the corrections for "
            "shape and colour. Supply corrected magnitudes, or, if these are, choose them with `columns`."
        )
    if not offset and np.mean(table.numbers(column) < 30) > 0.5:
        raise ValueError("These are apparent magnitudes, not distance moduli, so they need offset=True.")
