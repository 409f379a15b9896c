"""Joint cumulants of the parameters: the derivatives of ln Z in the sources."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import unknown
from ..run import Run
from ..run.estimate import Estimate
from ..run.state import Sources, State
from ..run.summary import unwrap

HIGHEST_ORDER = 8
MOST_ENTRIES = 10**6
Indices = tuple[int, ...]


def cumulants(
    run: Run,
    order: int,
    T: ArrayLike = 1.0,
    lam: ArrayLike = 1.0,
    J: Sources = None,
    measure: str = "flat",
    *,
    parameters: Sequence[str] | None = None,
) -> Estimate:
    """The joint cumulants T^k ∂^k ln Z/∂J^k of order k, on the last k axes. Order 1 is the mean, 2 the covariance.

    Parameters
    ----------
    run
        A run that supports the states asked for.
    order
        The order k, from 1.
    T, lam, J, measure
        As for `Run.at`.
    parameters
        The names along each of the last k axes. The default is every free parameter.

    Returns
    -------
    Estimate
        The shape of the states, and then k axes of parameters.
    """
    names = run.names if parameters is None else [parameters] if isinstance(parameters, str) else parameters
    for name in set(names) - set(run.names):
        raise ValueError(unknown("free parameter", name, run.names))
    if order not in range(1, HIGHEST_ORDER + 1) or not names:
        raise ValueError(f"Cumulants need a free parameter and an order from 1 to {HIGHEST_ORDER}, not {order!r}.")
    state, order = run.at(T, lam, J, measure), int(order)
    if (entries := np.size(state.T) * len(names) ** order) > MOST_ENTRIES:
        raise ValueError(f"That is {entries:,} cumulants, past the limit of {MOST_ENTRIES:,}. Choose parameters=.")
    columns = [run.names.index(name) for name in names]
    centre = run.theta[np.argmax(run.log_l + run.energies[0][1]), columns]
    moments = _moments(state, np.ascontiguousarray((run.theta[:, columns] - centre).T), order)

    @cache
    def cumulant(key: Indices) -> Array:
        """A moment is the sum, over the block that holds its first index, of its cumulant times the rest's moment."""
        others = Counter(key[1:])
        blocks = (block for size in range(len(key) - 1) for block in combinations(key[1:], size))
        return moments[key] - sum(
            cumulant((key[0], *block)) * moments[tuple((others - Counter(block)).elements())] for block in blocks
        )

    shape = (len(names),) * order
    stack = np.stack([cumulant(tuple(sorted(key))) for key in np.ndindex(shape)], -2)
    tensor = run.replicates.source.estimate(stack.reshape(*state.shape, *shape, -1))
    return tensor + centre if order == 1 else tensor


def _moments(state: State, x: Array, order: int) -> dict[Indices, Array]:
    """⟨x_a x_b …⟩ by sorted indices, up to `order` of them. Each has shape (*states, 1 + replicates)."""
    moments: dict[Indices, Array] = {}
    for size in range(order):
        for head in combinations_with_replacement(range(len(x)), size):
            first = max(head, default=0)
            mean = state.average((x[first:] * x[list(head)].prod(0)).T, f"A moment of order {size + 1}")
            stack = mean.value[..., None] + np.insert(mean.shifts[state.run.replicates.source], 0, 0, axis=-1)
            moments |= {(*head, i): stack[..., i - first, :] for i in range(first, len(x))}
    return moments


def unwrapped(state: State) -> Array:
    """The run's points, with each periodic parameter moved to lie around its circular mean in one state."""
    theta = state.run.theta.copy()
    for i, p in enumerate(state.run.parameters):
        if p.kind == "periodic":
            theta[:, i] = unwrap(theta[:, i], state.weights, p.bounds)
    return theta
