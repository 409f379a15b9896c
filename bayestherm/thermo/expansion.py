"""Weak non-Gaussianity: how n_eff leaves n as a cold ensemble warms."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import warn
from ..evaluation import Evaluator
from ..model import Model
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate
from ..run.state import Sources
from .mode import Frame, NoExpansion, extrapolated, find_mode, quadratic


@dataclass(frozen=True, eq=False, repr=False)
class NonGaussianity(Printable):
    """n − n_eff as sampled, and to first order in T. The errors of the expansion are those of its differences."""

    T: Any
    sampled: Estimate
    c1: Estimate  # the term linear in T that ln Z has beyond Laplace's approximation
    declined: str | None = None  # why the expansion is NaN

    @property
    def slope(self) -> Estimate:
        """d(n − n_eff)/dT at T = 0, which is −4c₁."""
        return -4 * self.c1

    @property
    def predicted(self) -> Estimate:
        return self.slope * self.T

    def table(self) -> Table:
        columns = {"T": self.T, "n − n_eff (sampled)": self.sampled, "first order": self.predicted}
        return Table.of(columns, note=f"No expansion: {self.declined}." if self.declined else "")


def non_gaussianity(
    run: Run,
    T: ArrayLike = 1.0,
    lam: float = 1.0,
    J: Sources = None,
    measure: str = "flat",
    *,
    model: Model | None = None,
    **execution: Any,
) -> NonGaussianity:
    """n − n_eff = −4c₁T + O(T²), from the third and fourth derivatives of Φ at its minimum, beside the sampled value.

    The expansion declines, with NaN and a warning, unless the minimum is smooth and interior. It knows nothing of
    other modes or of walls further out. It costs about 4n³ likelihood calls.

    Parameters
    ----------
    run
        A run that supports these temperatures.
    T
        Any array of temperatures.
    lam, J, measure
        Those of one state, as for `Run.at`.
    model
        Needed for a loaded run.
    execution
        `workers`, `executor` and `progress`, as in `bt.sample`.

    Returns
    -------
    NonGaussianity
        The coefficient c₁, and the sampled n − n_eff at each T.
    """
    model = run.require_model(model, "The expansion about the mode")
    state = run.at(T, float(lam), J, measure)
    sources = state.J.reshape(np.size(state.T), -1)
    if (sources != sources[0]).any():
        raise ValueError("The expansion is about one minimum, so give one J.")
    sampled = len(run.parameters) - state.n_eff
    known = np.ravel(state.T)[np.ravel(state.supported)]
    with Evaluator(model, **execution) as evaluator:
        try:
            frame = find_mode(evaluator, run.at(min(known, default=1.0), lam, sources[0], measure, quiet=True))
            step = _step(frame)
            c1 = extrapolated(*(_first_order(frame, h, measure == "covolume") for h in (step, 2 * step)))
        except NoExpansion as reason:
            if np.all(state.supported):  # or the state has warned already
                warn(f"There is no expansion about the mode: {reason}.")
            return NonGaussianity(state.T, sampled, Estimate(np.nan), str(reason))
    return NonGaussianity(state.T, sampled, c1)


def _step(frame: Frame) -> float:
    """A step long enough that a fourth difference is not lost in the rounding of Φ or of θ."""
    size = abs(frame(frame.origin[None])[0]) + np.abs(frame.centre / np.linalg.norm(frame.basis, axis=0)).max()
    return max(0.04, (1e4 * np.spacing(size)) ** 0.25)


def _first_order(frame: Frame, step: float, covolume: bool) -> float:
    """c₁, in coordinates where the Hessian is the identity, so that every contraction is a plain sum."""

    def hessian(x: Array) -> Array:
        return quadratic(frame, x, step)[2]

    def log_covolume(x: Array) -> Array:
        return frame.evaluator.model.log_covolume(frame.theta(x))

    axes = step * np.eye(len(frame.centre))
    ahead, behind, middle = np.array([*map(hessian, axes)]), np.array([*map(hessian, -axes)]), hessian(frame.origin)
    if not (np.isfinite(ahead).all() and np.isfinite(behind).all()):
        raise NoExpansion("the mode lies too close to a wall")
    third = (ahead - behind) / (2 * step)
    fourth = np.einsum("caa->", ahead + behind - 2 * middle) / step**2
    skew = np.einsum("caa->c", third)
    c1 = -fourth / 8 + skew @ skew / 8 + np.sum(third**2) / 12
    if covolume:
        _, slope, bend = quadratic(log_covolume, frame.origin, step)
        if not np.isfinite(bend).all():
            raise NoExpansion("the Fisher matrix is singular at the mode")
        c1 += (np.trace(bend) + slope @ slope - slope @ skew) / 2
    return c1


def even_term(order: int, derivative: ArrayLike, variance: ArrayLike = 1.0, T: ArrayLike = 1.0) -> Estimate:
    """The leading n − n_eff of Φ = θ²/2V + C θ^k/k!, for even k: ½ k(k − 2) (k − 1)!!/k! · C V^(k/2) T^(k/2 − 1).

    Parameters
    ----------
    order
        k.
    derivative
        C, the k-th derivative of Φ at its minimum.
    variance
        V.
    T
        The temperature.

    Returns
    -------
    Estimate
        Exact, with the shape that the arrays broadcast to.
    """
    if order not in range(4, 101, 2):
        raise ValueError(f"The order must be an even number from 4 to 100, not {order!r}.")
    half = int(order) // 2
    factor = 2 * half * (half - 1) / (2**half * math.factorial(half))
    C, V, T = (np.asarray(x, dtype=float) for x in (derivative, variance, T))
    return Estimate(factor * C * V**half * T ** (half - 1))
