"""Entropies that are quotients or derivatives of ln Z: Rényi's, and the surprise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from ..run.state import Sources

NEAR_ONE = 1e-3  # closer to α = 1 than this, the quotient loses more to rounding than its series leaves out


def renyi(
    run: Run, alpha: ArrayLike, T: ArrayLike = 1.0, lam: ArrayLike = 1.0, J: Sources = None, measure: str = "flat"
) -> Estimate:
    """The Rényi entropy ln ∫ p^α dμ / (1 − α), as the q-derivative −[G(T/α) − G(T)]/(T/α − T).

    Arrays broadcast, and α = 1 gives Shannon's entropy.

    Parameters
    ----------
    run
        A run that supports both T and T/α.
    alpha
        The order α.
    T, lam, J, measure
        As for `Run.at`.

    Returns
    -------
    Estimate
        In nats, with the shape that the arrays broadcast to.
    """
    order = np.asarray(alpha, dtype=float)
    if not np.all((order > 0) & (order < np.inf)):
        raise ValueError(f"alpha must be positive and finite, not {alpha!r}.")
    state = run.at(T, lam, J, measure)
    powered = run.at(state.T / order, state.lam, state.J, measure, quiet=not np.all(state.supported))
    quotient = (powered.log_z - order * state.log_z) / (1 - order)
    series = state.entropy + (1 - order) * state.heat_capacity / 2
    return propagate(lambda near, far: np.where(np.abs(order - 1) < NEAR_ONE, near, far), series, quotient)


@dataclass(frozen=True, eq=False, repr=False)
class Surprise(Printable):
    """The surprise partition ln Z_s and its entropy S_s = ∂(T ln Z_s)/∂T, which at T = 1 is −KL."""

    T: Any
    log_z: Estimate
    entropy: Estimate

    def table(self) -> Table:
        return Table.of({"T": self.T, "ln Z_s": self.log_z, "S_s": self.entropy})


def surprise(run: Run, T: ArrayLike = 1.0, measure: str = "flat") -> Surprise:
    """The partition function Z_s = ∫ dμ L^(1/T) π^((T + 1/T)/2), whose entropy at T = 1 is −KL(posterior‖prior).

    It is the state at temperature 2T/(1 + T²) and λ = 2/(1 + T²), which the run must support.
    The prior is normalised in the chosen measure first.

    Parameters
    ----------
    run
        A run with a proper prior.
    T, measure
        As for `Run.at`.

    Returns
    -------
    Surprise
        ln Z_s and its entropy, with the shape of `T`.
    """
    T = np.asarray(T, dtype=float)[()]
    if not run.proper:
        raise ValueError("The surprise is measured from the prior, so the prior must be proper.")
    state = run.at(2 * T / (1 + T**2), 2 / (1 + T**2), measure=measure)
    mass = run.at(1.0, 0.0, measure=measure, quiet=not np.all(state.supported)).log_z if measure != "flat" else 0.0
    log_z = state.log_z - mass / state.T
    # ⟨ln π⟩ has no weight at T = 1, where a run need not hold ln π.
    log_prior = 0.0 if run.log_prior is None else state.average(run.log_prior) - mass
    return Surprise(T, log_z, log_z + (T - 1 / T) / 2 * log_prior - state.mean_log_l / T)
