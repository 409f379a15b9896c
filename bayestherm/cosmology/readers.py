"""Supernova and BAO likelihoods from the user's own files."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import unknown
from ..io.files import FilePath, naming, read_covariance
from ..io.table import Sheet, key, read_sheet
from ..likelihoods.noise import Noise
from .bao import BAO, KINDS, kind_of_quantity
from .distances import MOST_REDSHIFT
from .supernovae import Supernovae

Columns = Mapping[str, str | int]
Found = dict[str, int]
T = TypeVar("T")

# Names that columns go by, as keys, with the preferred first.
REDSHIFTS = ("zhd", "zcmb", "z", "redshift", "zeff")
MODULI = ("mu", "distancemodulus", "distmod", "modulus", "muobs", "mush0es")
MAGNITUDES = ("mb", "magnitude", "mag", "m")
SUPERNOVAE = {"z": REDSHIFTS, "mu": ("mbcorr", *MODULI, *MAGNITUDES), "sigma": (), "z_hel": ("zhel", "zhelio")}
RULERS = {
    "z": REDSHIFTS,
    "value": ("value", "valueatz", "mean", "measurement"),
    "quantity": ("quantity", "observable", "type", "kind"),
    "sigma": (),
}
ERRORS = ("sigma", "sig", "err", "error", "errdiag", "uncertainty", "std", "sd")
PANTHEON_PLUS_CUT = 0.01  # below it, peculiar velocities swamp the Hubble flow (Brout et al. 2022)


def supernovae(
    table: FilePath | Mapping[str, ArrayLike],
    covariance: FilePath | ArrayLike | None = None,
    *,
    cosmology: str = "lcdm",
    curvature: bool = False,
    offset: bool = True,
    h0: float = 70.0,
    normalised: bool = True,
    z_min: float | None = None,
    add_errors: bool | None = None,
    columns: Columns | None = None,
) -> Supernovae:
    """The likelihood of a table of supernovae. Union2.1, Union3, Pantheon and Pantheon+ are read as published.

    Parameters
    ----------
    table
        A text, CSV, ECSV or FITS file, or a table in memory, of redshifts, moduli or magnitudes, and errors.
    covariance
        A file or a matrix, with a row for each of the table's. Without it the errors are independent.
    cosmology, curvature, offset, h0, normalised
        As for `Supernovae`.
    z_min
        Keep only redshifts above this. The default is 0.01 for Pantheon+, and otherwise to keep all.
    add_errors
        Whether the covariance holds systematics only, so that σ² is added to its diagonal.
        The default is to add a column named `dmb`, as Pantheon's is, and no other.
    columns
        The name, or the number from 1, of the column for "z", "mu", "sigma" or "z_hel", if it is not recognised.
    """
    sheet, found = _open(table, SUPERNOVAE, columns or {}, _unnamed_supernovae, ["z", "mu"], covariance is None)
    with naming(sheet.source):
        if "mu" not in (columns or {}):
            _require_standardised(sheet, found["mu"], offset)
        z, mu = sheet.numbers(found["z"]), sheet.numbers(found["mu"])
        if z_min is None and {"zhd", "mbcorr"} <= set(map(key, sheet.names)):
            z_min = PANTHEON_PLUS_CUT
        keep = np.ones(len(z), dtype=bool) if z_min is None else ~(z <= z_min)
        if keep.sum() <= offset:
            raise ValueError(f"Too few supernovae: {keep.sum()}" + (f" with z > {z_min}." if z_min else "."))
        z, heliocentric = (_redshifts(sheet, found.get(role, found["z"]), keep) for role in ("z", "z_hel"))
        sheet.require((mu > 0) & (mu < 70) | ~keep, found["mu"], "μ", "a magnitude between 0 and 70")
    matrix = None if covariance is None else _matrix(covariance, len(z))
    with naming(sheet.source):
        variance = _total(sheet, found, matrix, add_errors, keep)
    return _blaming_covariance(
        lambda: Supernovae(
            z[keep],
            mu[keep],
            variance[keep] if matrix is None else variance[np.ix_(keep, keep)],
            cosmology=cosmology,
            curvature=curvature,
            offset=offset,
            h0=h0,
            heliocentric=heliocentric[keep],
            normalised=normalised,
        ),
        covariance,
        variance,
    )


def bao(
    table: FilePath | Mapping[str, ArrayLike],
    covariance: FilePath | ArrayLike | None = None,
    *,
    cosmology: str = "lcdm",
    curvature: bool = False,
    normalised: bool = True,
    columns: Columns | None = None,
) -> BAO:
    """The likelihood of a table of BAO distances, such as DESI's and SDSS's.

    The table has the columns "z", "value" and "quantity", and "sigma" unless there is a covariance.
    See `supernovae` and `BAO` for the arguments.
    """
    sheet, found = _open(table, RULERS, columns or {}, _unnamed_rulers, ["z", "value", "quantity"], covariance is None)
    with naming(sheet.source):
        value, quantity = sheet.numbers(found["value"]), list(map(str, sheet.columns[found["quantity"]]))
        every = np.ones(len(value), dtype=bool)
        z = _redshifts(sheet, found["z"], every)
        sheet.require((value > 0) & (value < np.inf), found["value"], "the value", "a positive number")
        known = np.array([kind_of_quantity(name) is not None for name in quantity])
        sheet.require(known, found["quantity"], "the quantity", f"one of {', '.join(KINDS)}")
        variance = _errors(sheet, found, every) ** 2 if covariance is None else None
    total = _matrix(covariance, len(z)) if variance is None else variance
    return _blaming_covariance(
        lambda: BAO(z, value, quantity, total, cosmology=cosmology, curvature=curvature, normalised=normalised),
        covariance,
        total,
    )


def _open(
    table: Any,
    roles: Mapping[str, Sequence[str]],
    columns: Columns,
    unnamed: Callable[[Sheet], Found],
    required: list[str],
    needs_errors: bool,
) -> tuple[Sheet, Found]:
    """The table, and the column that plays each role. The second role is the measurement, to which σ belongs."""
    for role in set(columns) - set(roles):
        raise ValueError(unknown("key of `columns`", role, roles))
    aliases = {**roles, **{role: [key(name)] for role, name in columns.items() if isinstance(name, str)}}
    sheet = read_sheet(table, lambda keys: all(keys.intersection(aliases[role]) for role in required))
    with naming(sheet.source):
        found = {role: _chosen(sheet, name) for role, name in columns.items()}
        if not sheet.names and not set(required) <= set(found):
            found = unnamed(sheet) | found
        for role in (role for role in roles if role not in found):
            names = _error_names(_label(sheet, found.get(required[1]))) if role == "sigma" else roles[role]
            if (column := sheet.find(names)) is not None:
                found[role] = column
        for role in required + ["sigma"] * needs_errors:
            if role not in found:
                among = f"among {', '.join(sheet.names)}" if sheet.names else "in this table, which has no header"
                remedy = ", or give a covariance" * (role == "sigma")
                raise ValueError(f"No column for {role} was found {among}. Choose one with `columns`{remedy}.")
    return sheet, found


def _chosen(sheet: Sheet, name: str | int) -> int:
    if isinstance(name, int):
        if not 1 <= name <= len(sheet.columns):
            raise ValueError(f"Columns are numbered from 1 to {len(sheet.columns)}, so there is no {name}.")
        return name - 1
    column = sheet.names.index(name) if sheet.names.count(name) == 1 else sheet.find([key(name)])
    if column is None:
        raise ValueError(unknown("column", name, sheet.names) if sheet.names else f"No header names {name!r}.")
    return column


def _label(sheet: Sheet, column: int | None) -> str:
    return key(sheet.names[column]) if sheet.names and column is not None else ""


def _error_names(measured: str) -> list[str]:
    stems = [measured, "mu"] if measured in MODULI else [measured]
    own = [name for stem in stems for word in ERRORS for name in (stem + word, word + stem)]
    return [*own, *(letter + stem for stem in stems for letter in "de" if stem), *ERRORS]


def _unnamed_supernovae(sheet: Sheet) -> Found:
    """z, μ and σ, to which Union2.1 adds a name before and a probability after."""
    first = int(len(sheet.columns) == 5 or np.isnan(sheet.numbers(0)).mean() > 0.5)
    count = len(sheet.columns) - first
    if count not in (2, 3, 4) or np.mean(sheet.numbers(first + 1) > 5) < 0.5:
        raise ValueError("Without a header the columns must be z, μ and σ. Add one, or give `columns` by number.")
    return dict(zip(["z", "mu", "sigma"], range(first, len(sheet.columns)), strict=False))


def _unnamed_rulers(sheet: Sheet) -> Found:
    roles = {3: ["z", "value", "quantity"], 4: ["z", "value", "sigma", "quantity"]}.get(len(sheet.columns))
    if roles is None:
        raise ValueError("Without a header the columns must be z, value, an optional σ, and quantity.")
    return {role: column for column, role in enumerate(roles)}


def _require_standardised(sheet: Sheet, column: int, offset: bool) -> None:
    label = _label(sheet, column)
    if label in MAGNITUDES and (stretch := sheet.find(["x1"])) is not None and (abs(sheet.numbers(stretch)) > 0).any():
        raise ValueError(
            f"{sheet.names[column]!r} stands beside light-curve shapes (x1), so it seems to lack the corrections for "
            "shape and colour. Supply corrected magnitudes, or, if these are, choose them with `columns`."
        )
    if not offset and np.mean(sheet.numbers(column) < 30) > 0.5:
        raise ValueError("These are apparent magnitudes, not distance moduli, so they need offset=True.")


def _redshifts(sheet: Sheet, column: int, keep: Array) -> Array:
    z = sheet.numbers(column)
    sheet.require((z > 0) & (z <= MOST_REDSHIFT) | ~keep, column, "z", f"above 0 and at most {MOST_REDSHIFT:g}")
    return z


def _errors(sheet: Sheet, found: Found, keep: Array, may_vanish: bool = False) -> Array:
    sigma = sheet.numbers(found["sigma"])
    good = ((sigma >= 0) if may_vanish else (sigma > 0)) & (sigma < np.inf)
    sheet.require(good | ~keep, found["sigma"], "σ", "a positive number")
    return np.where(good, sigma, 1.0)


def _matrix(covariance: Any, size: int) -> Array:
    if isinstance(covariance, str | os.PathLike):
        return read_covariance(covariance, size)
    if np.shape(covariance) != (size, size):
        raise ValueError(f"The table has {size} rows, but the covariance has shape {np.shape(covariance)}.")
    return np.asarray(covariance, dtype=float)


def _total(sheet: Sheet, found: Found, matrix: Array | None, add_errors: bool | None, keep: Array) -> Array:
    """The variances, or the whole covariance."""
    if matrix is None:
        return _errors(sheet, found, keep) ** 2
    if "sigma" not in found:
        if add_errors:
            raise ValueError("add_errors needs a column of errors. Choose one with `columns`.")
        return matrix
    variance, label = _errors(sheet, found, keep, may_vanish=True) ** 2, _label(sheet, found["sigma"])
    if add_errors is None:
        add_errors, diagonal = label == "dmb", np.diagonal(matrix)
        # A total is never below its statistical part, but Pantheon+ lists errors that are only for plots.
        seems_total = variance.any() and (diagonal >= 0.99 * variance)[keep].all()
        seems_partial = np.mean((diagonal < 0.9 * variance)[keep]) > 0.5 and not label.endswith("errdiag")
        if seems_total if add_errors else seems_partial:
            raise ValueError(
                f"The covariance's diagonal is {'nowhere' if add_errors else 'mostly'} below σ², which leaves it open "
                "whether it includes these errors. Set add_errors to true if it holds systematics only, else to false."
            )
    return matrix + np.diag(variance) if add_errors else matrix


def _blaming_covariance(build: Callable[[], T], source: Any, covariance: Array) -> T:
    """If the covariance is at fault, name its file, and count rows as the file does, before any cut."""
    try:
        return build()
    except ValueError:
        with naming(source if isinstance(source, str | os.PathLike) else "The covariance"):
            Noise(covariance, len(covariance))
        raise
