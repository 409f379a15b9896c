"""The work of switching the likelihood on at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from ..run.state import Sources, State


@dataclass(frozen=True, eq=False, repr=False)
class InstantSwitch(Printable):
    """W = −λ ln L, over the ensemble at λ = 0. The dissipation ⟨W⟩ − ΔG is T·KL(prior‖posterior)."""

    start: State
    end: State
    delta_g: Estimate  # −T ln⟨e^(−W/T)⟩
    mean_work: Estimate

    @property
    def dissipation(self) -> Estimate:
        return self.mean_work - self.delta_g

    @property
    def work(self) -> Array:
        """W at each of the run's points, on an axis after those of the states."""
        lam = np.asarray(self.end.lam)[..., None]
        return -lam * np.where(lam > 0, self.end.run.log_l, 0)

    @property
    def weights(self) -> Array:
        """The probability of each entry of `work`."""
        return np.broadcast_to(self.start.weights, (*self.end.shape, len(self.end.run.log_l)))

    def table(self) -> Table:
        columns = {"T": self.end.T, "λ": self.end.lam, "ΔG": self.delta_g}
        return Table.of(columns | {"⟨W⟩": self.mean_work, "dissipation": self.dissipation})


def instant_switch(
    run: Run, T: ArrayLike = 1.0, lam: ArrayLike = 1.0, J: Sources = None, measure: str = "flat"
) -> InstantSwitch:
    """Jarzynski's equality for a jump from λ = 0 to `lam`, from the run's own points. Arrays broadcast.

    Where L = 0 on part of the prior, the mean work and the dissipation are infinite, but ΔG is not.

    Parameters
    ----------
    run
        A run that supports both λ = 0 and `lam`.
    T, lam, J, measure
        As for `Run.at`.

    Returns
    -------
    InstantSwitch
        ΔG, the mean work and the dissipation.
    """
    if not run.proper:
        raise ValueError("A switch starts from the prior, so the prior must be proper.")
    end = run.at(T, lam, J, measure)
    delta_g = end.delta_g
    warned = bool(np.isnan(delta_g.value).any()) and run.normalised
    start = run.at(T, 0.0, J, measure, quiet=warned)
    work = -start.mean_log_l * end.lam
    return InstantSwitch(start, end, delta_g, propagate(lambda w: np.where(end.lam > 0, w, 0), work))
