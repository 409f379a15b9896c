"""Heat and work along a path of equilibrium states."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from ..run.state import Sources, State

NODES, WEIGHTS = np.polynomial.legendre.leggauss(3)
TOLERANCE = 1e-5  # on each piece of an integral, in units of T
MOST_HALVINGS = 120  # ⟨ln L⟩ rises like −1/λ towards λ = 0, over as many decades as ln L spans
MOST_CORNERS = 10**4
JUST_ON = 1e-200  # a λ that removes the points where L = 0, and changes nothing else


@dataclass(frozen=True, eq=False, repr=False)
class Process(Printable):
    """The heat Q = ∫ T dS taken in, the work W done on the system, and the change in H."""

    heat: Estimate
    work: Estimate
    delta_h: Estimate

    @property
    def residual(self) -> Estimate:
        """ΔH − Q − W, which the first law makes 0."""
        return self.delta_h - self.heat - self.work

    def table(self) -> Table:
        return Table.of({"Q": self.heat, "W": self.work, "ΔH": self.delta_h, "ΔH − Q − W": self.residual})


@dataclass(frozen=True, eq=False, repr=False)
class Path(Process):
    """The totals along a path. `legs` holds them for each straight leg, and `corners` the states between."""

    legs: Process
    corners: State


def path(run: Run, T: ArrayLike = 1.0, lam: ArrayLike = 1.0, J: Sources = None, measure: str = "flat") -> Path:
    """Heat and work along straight legs through a list of states, with δW = −⟨θ⟩·dJ − ⟨ln L⟩ dλ.

    `T`, `lam` and `J` broadcast to the corners; repeat the first at the end to close a loop. Each leg is integrated
    adaptively. Heat comes from the entropy and work from the means, so the first law is a check on both.

    Parameters
    ----------
    run
        A run that supports every state along the path.
    T, lam, J, measure
        As for `Run.at`.

    Returns
    -------
    Path
        The heat, the work and ΔH, in total and for each of its `legs`.
    """
    corners = run.at(T, lam, J, measure)
    if len(corners.shape) != 1 or not 2 <= corners.shape[0] <= MOST_CORNERS:
        raise ValueError(f"A path is a list of 2 to {MOST_CORNERS:,} states, not shape {corners.shape}.")
    points = np.c_[corners.T, corners.lam, corners.J]
    changes, quiet = np.diff(points, axis=0), not corners.supported.all()
    # Each leg is measured from its end of smaller λ, so that a λ close to 0 keeps its digits.
    falling = changes[:, 1:2] < 0
    starts, spans = np.where(falling, points[1:], points[:-1]), np.where(falling, -changes, changes)

    def rates(leg: Array, t: Array) -> Estimate:
        """S dT/dt and δW/dt on the last axis, at the share t of each leg's span."""
        nonlocal quiet
        x = starts[leg, None] + spans[leg, None] * t[..., None]
        state = run.at(x[..., 0], x[..., 1], x[..., 2:], measure, quiet=quiet)
        theta = state.mean if changes[:, 2:].any() else Estimate(0 * state.J)
        found = propagate(partial(_rates, changes[leg, None]), _entropy(state), state.mean_log_l, theta)
        quiet |= bool(np.isnan(found.value).any())
        return found

    integrals = _integrate(rates, TOLERANCE * np.minimum(corners.T[1:], corners.T[:-1]))
    # Q = Δ(TS) − ∫ S dT, which also counts a jump of S.
    heat = _steps(_entropy(corners) * corners.T) - integrals[:, 0]
    legs = heat, integrals[:, 1] + _exclusion_work(run, corners), _steps(corners.enthalpy)
    heat, work, delta_h = (propagate(np.sum, x) for x in legs)
    return Path(heat, work, delta_h, Process(*legs), corners)


def _entropy(state: State) -> Estimate:
    """S, up to a constant in a run without a normalisation, which the heat does not depend on."""
    return state.entropy if state.run.normalised else state.relative_log_z + state.enthalpy / state.T


def _steps(x: Estimate) -> Estimate:
    return x[1:] - x[:-1]


def _rates(change: Array, entropy: Array, log_l: Array, theta: Array) -> Array:
    coupling = np.where(change[..., 1] == 0, 0, log_l) * change[..., 1]  # ⟨ln L⟩ may be −inf along λ = 0
    return np.stack([entropy * change[..., 0], -coupling - np.vecdot(theta, change[..., 2:])], -1)


def _exclusion_work(run: Run, corners: State) -> Estimate | float:
    """The jump of G on each leg that leaves or reaches λ = 0, where the region with L = 0 closes or opens at once."""
    off = corners.lam == 0
    if not off.any():
        return 0.0
    on = run.at(corners.T, np.where(off, JUST_ON, corners.lam), corners.J, corners.measure, quiet=True)
    jump = (corners.relative_log_z - on.relative_log_z) * corners.T
    return propagate(lambda x: np.where(off[1:] == off[:-1], 0, -np.diff(x)), jump)


def _integrate(rates: Callable[[Array, Array], Estimate], tolerance: Array) -> Estimate:
    """∫ rates dt from 0 to 1 on every leg at once, halving each piece until its halves agree with it."""

    def rule(leg: Array, low: Array, width: float) -> Estimate:
        return propagate(lambda f: WEIGHTS @ f * width / 2, rates(leg, low[:, None] + (NODES + 1) * width / 2))

    leg, low = np.arange(len(tolerance)), np.zeros(len(tolerance))
    whole, total = rule(leg, low, 1.0).value, Estimate(np.zeros((len(leg), 2)))
    for level in range(1, MOST_HALVINGS + 1):
        leg, low = np.repeat(leg, 2), (low[:, None] + [0, 0.5**level]).ravel()
        halves = rule(leg, low, 0.5**level)
        miss = halves.value[::2] + halves.value[1::2] - whole
        again = np.repeat((np.abs(miss) > tolerance[leg[::2], None] + 1e-13 * np.abs(whole)).any(1), 2)
        total += propagate(partial(_sum_by, leg[~again], len(tolerance)), halves[~again])
        leg, low, whole = leg[again], low[again], halves.value[again]
        if not again.any():
            break
    return total


def _sum_by(leg: Array, count: int, pieces: Array) -> Array:
    return np.stack([np.bincount(leg, column, count) for column in pieces.T], -1)
