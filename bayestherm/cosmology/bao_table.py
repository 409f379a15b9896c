"""A BAO likelihood from a survey's files, or from the user's own."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..io.files import FilePath, naming
from ..io.table import Table
from .bao import BAO, KINDS, kind_of_quantity
from .checks import Errors, blaming, total_covariance, warn_if_absurd
from .choice import Choice
from .roles import REDSHIFTS, Choices, Found, find_roles, open_table, redshifts, variances

ALIASES = {
    "z": REDSHIFTS,
    "value": ("value", "valueatz", "mean", "measurement"),
    "quantity": ("quantity", "observable", "type", "kind"),
    "sigma": (),
}
LARGEST_ERROR = 0.1  # of a typical distance, as a share of it


def bao(
    table: FilePath | Mapping[str, ArrayLike],
    covariance: FilePath | ArrayLike | None = None,
    *,
    cosmology: Choice = "lcdm",
    curvature: bool = False,
    physical: bool = False,
    normalised: bool = True,
    columns: Choices | None = None,
    add_errors: bool | None = None,
    inverse: bool | None = None,
    check: bool = True,
) -> BAO:
    """The likelihood of a table of BAO distances, such as DESI's and SDSS's.

    Parameters
    ----------
    table
        A file, or a table in memory, with the columns "z", "value" and "quantity", and "sigma" unless there is a
        covariance.
    covariance, columns, add_errors, inverse, check
        As for `supernovae`.
    cosmology, curvature, physical, normalised
        As for `BAO`.

    Returns
    -------
    BAO
        The likelihood. Its `parameters` name what needs a prior.
    """
    choices = columns or {}
    data = open_table(table, ALIASES, choices)
    with naming(data.source):
        required = ["z", "value", "quantity"] + ["sigma"] * (covariance is None or bool(add_errors))
        found = find_roles(data, ALIASES, choices, required, _unnamed)
        value, quantity = data.numbers(found["value"]), data.text(found["quantity"])
        every = np.ones(len(value), dtype=bool)
        z = redshifts(data, found["z"], every)
        data.require((value > 0) & (value < np.inf), found["value"], "the value", "a positive number")
        known = np.array([kind_of_quantity(name) is not None for name in quantity])
        data.require(known, found["quantity"], "the quantity", f"one of {', '.join(KINDS)}")
        total = np.zeros(len(z))
        if "sigma" in found:
            total = variances(data, found["sigma"], every, may_vanish=covariance is not None)
    if covariance is not None:
        errors = Errors(total, every, largest=float(LARGEST_ERROR * np.median(value)) ** 2)
        total = total_covariance(
            covariance, errors, inverse=inverse, add_errors=add_errors, add_by_default=False, check=check
        )
    with blaming(covariance, total):
        likelihood = BAO(
            z,
            value,
            quantity,
            total,
            cosmology=cosmology,
            curvature=curvature,
            physical=physical,
            normalised=normalised,
        )
    if check:
        warn_if_absurd(likelihood, data.source)
    return likelihood


def _unnamed(table: Table) -> Found:
    roles = {3: ["z", "value", "quantity"], 4: ["z", "value", "sigma", "quantity"]}.get(len(table.columns))
    if roles is None:
        raise ValueError("Without a header the columns must be z, value, an optional σ, and quantity.")
    return {role: column for column, role in enumerate(roles)}
