"""Whether a covariance belongs to its table, and whether the data can be fitted at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..io.files import naming
from ..io.matrix import read_matrix
from ..likelihoods.noise import Noise
from .distances import Distances

BELOW = 0.8  # a variance under this share of σ² is not explained by rounding in the table
FAR = 10.0  # no systematics make a typical variance this many times σ², once what all rows share is taken out
NEAR = 3.0  # a factor within which a typical variance agrees with σ²
RESCALED = 1.5  # a common factor on σ² beyond which it is one of units
SAME = 0.02  # the scatter in logarithms within which two columns are proportional
ABSURD_FACTOR = 1.5  # between χ² and its degrees of freedom. Published samples are off by up to 15%
ABSURD_CHANCE = 1e-6
FIDUCIAL = {"omega_m": 0.3, "w0": -1.0, "wa": 0.0, "omega_k": 0.0, "hr_d": 100.0, "H0": 70.0}
OVERRIDE = "If it is right as it is, set check to false."


@dataclass(frozen=True, eq=False)
class Errors:
    """What the table says of the variances, for the rows that are used."""

    variance: Array  # zero where it says nothing
    keep: Array
    largest: float = np.inf  # that a typical variance can be, if the table gives none
    exact: bool = True  # False if they only give the scale

    @property
    def stated(self) -> Array:
        return self.keep & (self.variance > 0)

    def factor(self, diagonal: Array) -> float:
        """How many times the table's a typical variance is."""
        return float(np.median(diagonal[self.stated] / self.variance[self.stated]))


def total_covariance(
    source: Any, errors: Errors, *, inverse: bool | None, add_errors: bool | None, add_by_default: bool, check: bool
) -> Array:
    """The covariance of all the table's rows, from a file or an array. See `supernovae` for the options."""
    size = len(errors.keep)
    if isinstance(source, str | os.PathLike):
        matrix = read_matrix(source, size)
    elif np.shape(source) == (size, size):
        matrix = np.asarray(source, dtype=float)
    else:
        raise ValueError(f"The table has {size} rows, but the covariance has shape {np.shape(source)}.")
    settled = add_errors is not None  # by the user, who may know the table's errors to be too large
    with naming(_name(source)):
        if inverse is None:
            inverse = check and _is_inverse(matrix, errors)
        if inverse:
            Noise(matrix, size)  # refuses what is not positive definite
            matrix = np.linalg.inv(matrix)
        if add_errors is None:
            add_errors = add_by_default and not inverse  # only a total is published as its inverse
            if check:
                _require_settled(np.diagonal(matrix), errors, add_errors)
        total = matrix + np.diag(errors.variance) if add_errors else matrix
    if check:
        with blaming(source, total), naming(_name(source)):
            _require_same_scale(total, errors)
            _require_same_order(np.diagonal(total), errors, only_if_permuted=settled)
    return total


@contextmanager
def blaming(source: Any, covariance: Array) -> Iterator[None]:
    """If the covariance is at fault, name its file, and count rows as the file does, before any cut."""
    try:
        yield
    except ValueError:
        with naming(_name(source)):
            Noise(covariance, len(covariance))
        raise


def warn_if_absurd(likelihood: Distances, source: str) -> None:
    """Warn if even the best universe leaves χ² far from its degrees of freedom."""
    from scipy import optimize, special

    likelihood = likelihood.late_time()
    dof = likelihood.dof - len(likelihood.parameters)
    if dof < 1:
        return
    start = np.array([FIDUCIAL[name] for name in likelihood.parameters])
    simplex = np.vstack([start, start + np.diag(0.1 * np.maximum(1, start))])
    options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": 1e-2}
    chi2 = optimize.minimize(likelihood.chi2, start, method="Nelder-Mead", options=options).fun
    chance = min(special.chdtr(dof, chi2), special.chdtrc(dof, chi2))
    if chance < ABSURD_CHANCE and not dof / ABSURD_FACTOR < chi2 < dof * ABSURD_FACTOR:
        warn(
            f"{source}: the best fit has χ² = {chi2:,.4g} for {dof:,} degrees of freedom, so the errors are far too "
            f"{'small, or the model is wrong' if chi2 > dof else 'large'}. Check the columns and their units, and "
            "whether the covariance is an inverse, lacks the statistical errors or has its rows in another order."
        )


def _name(source: Any) -> object:
    return source if isinstance(source, str | os.PathLike) else "The covariance"


def _own_variances(matrix: Array) -> Array:
    """The diagonal without the part that all rows share, such as an uncertain zero point, which may be any size."""
    diagonal, size = np.diagonal(matrix), len(matrix)
    shared = (matrix.sum() - diagonal.sum()) / max(1, size * (size - 1))
    return diagonal - max(shared, 0)


def _is_inverse(matrix: Array, errors: Errors) -> bool:
    """Whether the matrix agrees with the table's errors only when it is inverted."""
    diagonal = np.diagonal(matrix)
    if not errors.stated.any() or not (diagonal > 0).all():
        return False
    as_it_is, inverted = (abs(np.log(errors.factor(x))) for x in (diagonal, 1 / diagonal))
    if inverted > np.log(NEAR):
        return False
    if as_it_is > np.log(FAR) and not 1 / FAR < errors.factor(_own_variances(matrix)) < FAR:
        return True
    # Where σ is near 1 the scales are alike, and only the pattern from row to row tells.
    log_diagonal, log_variance = np.log(diagonal[errors.stated]), np.log(errors.variance[errors.stated])
    if np.std(log_diagonal + log_variance) < np.std(log_diagonal - log_variance) / NEAR and inverted < as_it_is + SAME:
        raise ValueError("Its diagonal follows 1/σ², so it may be an inverse. Set inverse to true or to false.")
    return False


def _require_settled(diagonal: Array, errors: Errors, add_errors: bool) -> None:
    """A total is never below its statistical part, and systematics are seldom above it everywhere."""
    if not errors.stated.any() or not errors.exact:
        return
    ratio = diagonal[errors.stated] / errors.variance[errors.stated]
    if (ratio > 0.99).all() if add_errors else np.median(ratio) < 0.9:
        if not add_errors:
            _require_same_order(diagonal, errors, only_if_permuted=True)
        raise ValueError(
            f"Its diagonal is {'nowhere' if add_errors else 'mostly'} below σ², which leaves it open whether it "
            "includes these errors. Set add_errors to true if it holds systematics only, or else to false, after "
            "checking its units."
        )


def _require_same_scale(total: Array, errors: Errors) -> None:
    own = _own_variances(total)
    if not errors.stated.any():
        if np.median(own) > errors.largest:
            raise ValueError(
                f"Its typical variance is {np.median(own):.3g}. If it is an inverse, set inverse to true; otherwise "
                f"check its units. {OVERRIDE}"
            )
        return
    diagonal, variance = np.diagonal(total)[errors.stated], errors.variance[errors.stated]
    factor = errors.factor(np.diagonal(total))
    varied = np.std(np.log(variance)) > NEAR * SAME
    with np.errstate(invalid="ignore", divide="ignore"):
        proportional = errors.exact and varied and np.std(np.log(diagonal / variance)) < SAME
    far = errors.factor(own) > FAR or (errors.exact and factor < 1 / FAR)
    if np.allclose(diagonal, 1) and not np.allclose(variance, 1, rtol=1 - BELOW):
        cause = "is 1, so it seems to hold correlations"
    elif np.allclose(diagonal, np.sqrt(variance), rtol=SAME) and not 1 / RESCALED < factor < RESCALED:
        cause = "is σ, where it must be σ²"
    elif far or (proportional and not 1 / RESCALED < factor < RESCALED):
        cause = f"is about {factor:.3g} times the table's σ², so the two seem to be in different units"
    else:
        return
    raise ValueError(f"Its diagonal {cause}. {OVERRIDE}")


def _require_same_order(diagonal: Array, errors: Errors, only_if_permuted: bool) -> None:
    below = errors.stated & (diagonal < BELOW * errors.variance)
    if not errors.exact or not below.any():
        return
    permuted = (np.sort(diagonal[errors.stated]) >= BELOW * np.sort(errors.variance[errors.stated])).all()
    if permuted or not only_if_permuted:
        row = int(below.argmax())
        cause = "Its rows seem to be in another order" if permuted else "It seems to belong to another table"
        raise ValueError(
            f"Row {row + 1} has a variance of {diagonal[row]:.3g}, below the table's σ² = {errors.variance[row]:.3g}. "
            f"{cause}. {OVERRIDE}"
        )
