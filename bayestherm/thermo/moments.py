"""Joint cumulants of the parameters: the derivatives of ln Z in the sources."""

from __future__ import annotations

from ..arrays import Array
from ..state import State
from ..summary import unwrap


def unwrapped(state: State) -> Array:
    """The run's points, with each periodic parameter moved to lie around its circular mean in one state."""
    theta = state.run.theta.copy()
    for i, p in enumerate(state.run.parameters):
        if p.kind == "periodic":
            theta[:, i] = unwrap(theta[:, i], state.weights, p.bounds)
    return theta
