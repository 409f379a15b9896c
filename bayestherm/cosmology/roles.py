"""Which column of a survey's table is the redshift, which the measurement, and which its error."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import unknown
from ..io.parsing import key
from ..io.table import Table, read_table
from .distances import MOST_REDSHIFT

Aliases = Mapping[str, Sequence[str]]  # for each role the names that it goes by, as keys, with the preferred first
Choices = Mapping[str, str | int]  # the user's: a name, or a number from 1
Found = dict[str, int]

REDSHIFTS = ("zhd", "zcmb", "z", "redshift", "zeff")
MODULI = ("mu", "distancemodulus", "distmod", "modulus", "muobs", "mush0es")
ERRORS = ("sigma", "sig", "err", "error", "errdiag", "uncertainty", "std", "sd")


def open_table(source: Any, aliases: Aliases, choices: Choices) -> Table:
    for role in set(choices) - set(aliases):
        raise ValueError(unknown("key of `columns`", role, aliases))
    known = [name for names in aliases.values() for name in names]
    return read_table(source, [*known, *(name for name in choices.values() if isinstance(name, str))])


def find_roles(
    table: Table, aliases: Aliases, choices: Choices, required: list[str], unnamed: Callable[[Table], Found]
) -> Found:
    """The column that plays each role. The second required one is the measurement, to which σ belongs."""
    found = {role: _chosen(table, name) for role, name in choices.items()}
    if not table.names and not set(required) <= set(found):
        found = unnamed(table) | found
    for role in aliases:
        if role not in found:
            names = _error_names(label(table, found.get(required[1]))) if role == "sigma" else aliases[role]
            column = table.find(names)
            if column is not None:
                found[role] = column
        if role in required and role not in found:
            among = f"among {', '.join(table.names)}" if table.names else "in this table, which has no header"
            remedy = ", or give a covariance that is the total" * (role == "sigma")
            raise ValueError(f"No column for {role} was found {among}. Choose one with `columns`{remedy}.")
    return found


def label(table: Table, column: int | None) -> str:
    return key(table.names[column]) if table.names and column is not None else ""


def redshifts(table: Table, column: int, keep: Array) -> Array:
    z = table.numbers(column)
    table.require((z > 0) & (z <= MOST_REDSHIFT) | ~keep, column, "z", f"above 0 and at most {MOST_REDSHIFT:g}")
    return z


def variances(table: Table, column: int, keep: Array, may_vanish: bool) -> Array:
    sigma = table.numbers(column)
    good = ((sigma >= 0) if may_vanish else (sigma > 0)) & (sigma < np.inf)
    table.require(good | ~keep, column, "σ", "a positive number")
    return np.where(good, sigma, 1.0) ** 2


def _chosen(table: Table, name: str | int) -> int:
    if isinstance(name, str):
        return table.index(name)
    if not 1 <= name <= len(table.columns):
        raise ValueError(f"Columns are numbered from 1 to {len(table.columns)}, so there is no {name}.")
    return name - 1


def _error_names(measured: str) -> list[str]:
    stems = [measured, "mu"] if measured in MODULI else [measured]
    own = [name for stem in stems for word in ERRORS for name in (stem + word, word + stem)]
    return [*own, *(letter + stem for stem in stems for letter in "de" if stem), *ERRORS]
