"""Derivatives of ln Z by finite differences in temperature, beside the cumulants that equal them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from ..run.state import Sources, State

# A temperature and its neighbours, nearest first, as relative changes of 1/T.
BOTH_SIDES = 0.02 * np.array([0, 1, -1, 2, -2])
COLDER = 0.01 * np.arange(5)


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Printable):
    """ln Z and its derivatives along a ladder of temperatures."""

    T: Any
    log_z: Estimate
    enthalpy: Estimate
    heat_capacity: Estimate

    @property
    def entropy(self) -> Estimate:
        """S = ln Z + H/T."""
        return self.log_z + self.enthalpy / self.T

    @property
    def n_eff(self) -> Estimate:
        """2C."""
        return 2 * self.heat_capacity

    def table(self) -> Table:
        return Table.of({"T": self.T, "ln Z": self.log_z, "S": self.entropy, "n_eff": self.n_eff})


@dataclass(frozen=True, eq=False, repr=False)
class Differences(Curves):
    """H, S, C and n_eff from differences of ln Z. `state` holds the same four from cumulants."""

    state: State

    def table(self) -> Table:
        columns = {"T": self.T, "S (cumulant)": self.state.entropy, "S (differenced)": self.entropy}
        return Table.of(columns | {"n_eff (cumulant)": self.state.n_eff, "n_eff (differenced)": self.n_eff})


def differentiate(log_z: Callable[[Array], Estimate], T: ArrayLike, side: ArrayLike = 0) -> tuple[Estimate, Estimate]:
    """H = −∂ ln Z/∂β and C = β² ∂² ln Z/∂β², from five rungs around each T. `log_z` gets them on a new first axis.

    The rungs are even in β = 1/T, so the large part of ln Z, which is linear in β, is differenced exactly.
    `side` is 1 for colder rungs only and −1 for hotter. The errors include the change on leaving one rung out.
    """
    T, side = np.broadcast_arrays(T, side)
    steps = np.where(side[..., None] == 0, BOTH_SIDES, side[..., None] * COLDER)
    values = log_z(T / (1 + np.moveaxis(steps, -1, 0)))
    coefficients, rougher = _taylor(steps, values), _taylor(steps[..., :-1], Estimate(values.value[:-1]))
    slope, bend = coefficients + Estimate.quoted(0 * rougher.value, coefficients.value - rougher.value)
    return -slope * T, 2 * bend


def _taylor(steps: Array, values: Estimate) -> Estimate:
    """The linear and quadratic coefficients of the polynomial through the values."""
    inverse = np.linalg.inv(steps[..., None] ** np.arange(steps.shape[-1]))
    weights = np.moveaxis(inverse, (-2, -1), (0, 1))[1:3]
    return propagate(lambda y: (weights * (y - y[0])).sum(1), values)


def differences(run: Run, T: ArrayLike, lam: ArrayLike = 1.0, J: Sources = None, measure: str = "flat") -> Differences:
    """H, S, C and n_eff by finite differences of ln Z across temperatures, beside the cumulant values.

    The ladder `T` may be as coarse or uneven as you like: each rung is given four close neighbours,
    which at the ends of the run's range lie on the inner side.

    Parameters
    ----------
    run
        A run that supports the states asked for.
    T, lam, J, measure
        As for `Run.at`.

    Returns
    -------
    Differences
        Each quantity with the shape of the states. Its `state` holds the cumulant values.
    """
    state = run.at(T, lam, J, measure)
    hotter, colder = (run.support.contains(state.T / (1 + step), np.asarray(state.lam)) for step in (-0.04, 0.04))

    def log_z(rungs: Array) -> Estimate:
        return run.at(rungs, state.lam, state.J, measure, quiet=not np.all(state.supported)).relative_log_z

    enthalpy, capacity = differentiate(log_z, state.T, 1 * colder - hotter)
    known = np.where(state.supported, 1, np.nan)
    return Differences(state.T, state.log_z, enthalpy * known, capacity * known, state)
