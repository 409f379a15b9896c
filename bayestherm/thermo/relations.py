"""Maxwell's relations: the mixed second derivatives of G do not depend on their order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate
from ..run.state import Sources

STEP = 5e-4  # as a share of the change in T, λ or J that alters the ensemble noticeably


@dataclass(frozen=True, eq=False)
class Relation:
    """Two derivatives that should be equal, each by central differences."""

    left: Estimate
    right: Estimate
    tolerance: float  # what the differences may miss by

    @property
    def difference(self) -> Estimate:
        return self.left - self.right

    @property
    def holds(self) -> bool:
        return bool(abs(self.difference.value) <= 4 * self.difference.error + self.tolerance)


class Maxwell(Printable, dict[str, Relation]):
    """Each relation under its formula."""

    @property
    def holds(self) -> bool:
        return all(relation.holds for relation in self.values())

    def table(self) -> Table:
        rows = [[name, r.left, r.right, "yes" if r.holds else "no"] for name, r in self.items()]
        return Table(["relation", "left", "right", "holds"], rows)


def maxwell(run: Run, T: float = 1.0, lam: float = 1.0, J: Sources = None, measure: str = "flat") -> Maxwell:
    """Check ∂S/∂λ = ∂⟨ln L⟩/∂T, ∂S/∂J = ∂⟨θ⟩/∂T and ∂⟨θ⟩/∂λ = ∂⟨ln L⟩/∂J at one state with λ > 0.

    The relations hold for any set of weighted points, so they test the arithmetic and not the sampling.

    Parameters
    ----------
    run
        A run that supports the states asked for.
    T, lam, J, measure
        As for `Run.at`.

    Returns
    -------
    Maxwell
        Both sides of each relation. It prints as a table.
    """
    state = run.at(T, lam, J, measure)
    if state.shape or not lam > 0:
        raise ValueError("The Maxwell relations are checked at one state, with λ above 0.")
    # The variables are (T, λ, J), and G's slopes along them are −(S, ⟨ln L⟩, ⟨θ⟩).
    spreads = np.sqrt(np.r_[state.heat_capacity.value, state.var_log_l.value, np.diag(state.covariance.value)])
    scales = T / np.fmax(spreads, np.r_[1, T / lam, np.full(len(run.names), 1e-100)])
    scales = np.where(state.supported, scales, 0)
    points = np.r_[T, lam, state.J] + np.multiply.outer([STEP, -STEP], np.diag(scales))
    near = run.at(points[..., 0], points[..., 1], points[..., 2:], measure, quiet=not state.supported)
    entropy = near.relative_log_z + near.enthalpy / near.T
    conjugates = [entropy, near.mean_log_l, *(near.mean[..., i] for i in range(len(run.names)))]
    slopes = [(x[0] - x[1]) / (2 * STEP * scales) for x in conjugates]
    variables = ["T", "λ", *(f"J[{name}]" for name in run.names)]
    quantities = ["S", "⟨ln L⟩", *(f"⟨{name}⟩" for name in run.names)]
    with np.errstate(divide="ignore"):
        tolerance = 1e-3 * T / np.outer(scales, scales)
    return Maxwell(
        {
            f"∂{quantities[i]}/∂{variables[j]} = ∂{quantities[j]}/∂{variables[i]}": Relation(
                slopes[i][j], slopes[j][i], tolerance[i, j]
            )
            for i in (0, 1)
            for j in range(i + 1, len(variables))
        }
    )
