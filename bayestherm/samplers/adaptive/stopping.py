"""How far a set of draws is from the precision asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, normalise
from ...evaluation import powers
from ...model import Model
from ...run.estimate import Estimate
from ...run.record import Support
from ...run.state import State
from ..common import warn_imprecise
from ..request import Draws
from .routes import Coverage

USUAL = 0.01
AIM = 0.9  # of the variance allowed: the errors between the checks, and next time, should be within it too
HEAVY = 0.02  # one point with this share of the posterior, or three times that elsewhere, leaves the error unknown


@dataclass(frozen=True)
class Diagnostics:
    """Per check: the variance of ln Z over what is allowed, and the largest share of one point."""

    excess: Array
    share: Array
    healthy: Array
    log_z: Estimate

    @property
    def met(self) -> bool:
        return bool(self.excess.max() <= AIM)

    def given(self, earlier: Estimate) -> Diagnostics:
        """The verdict if ln Z must also agree with an earlier, independent estimate."""
        change = self.log_z - earlier
        steady = np.abs(change.value) < 3 * change.error + 0.001
        return replace(self, excess=np.where(steady, self.excess, self.excess + 1), healthy=self.healthy & steady)


class StoppingRule:
    """The first check is the posterior, if that is in the range."""

    def __init__(self, coverage: Coverage, model: Model, precision: float) -> None:
        self.model, self.support, self.precision = model, coverage.support, precision
        T, lam = coverage.states()
        elsewhere = (T != 1) | (lam != 1)
        order = np.argsort(elsewhere, kind="stable")
        self.T, self.lam, self.leeway = T[order], lam[order], np.where(elsewhere[order], 3.0, 1.0)
        self.powers = powers(self.T, self.lam)

    def _ratios(self, state: State) -> Array:
        """The errors of ln Z, S and n_eff over what is allowed. The last two spread more as the heat capacity grows."""
        # A range that was asked for will be studied, and in few dimensions a finer result there is cheap.
        studied = len(self.support.rectangles) == 1 and self.model.prior.dim <= 3
        leeway = np.minimum(self.leeway, 2 if studied else 3)
        # Quasi-random points help moments less than they help Z, so a precision finer than usual counts half for them.
        rough, n_eff = max(self.precision, np.sqrt(USUAL * self.precision)), state.n_eff.value
        allowed = [
            leeway * self.precision,
            leeway * rough * np.fmax(n_eff / 3, 1),
            2.8 * np.maximum(leeway, 2) * rough * np.fmax(n_eff / 2.3, 1),
        ]
        return np.array([state.log_z.error, state.entropy.error, state.n_eff.error]) / allowed

    def judge(self, draws: Draws) -> Diagnostics:
        state = draws.as_run(self.model).at(self.T, self.lam, quiet=True)
        offset, tolerance = draws.points.top, self.precision * self.leeway
        blocks = np.array_split(self.powers, 1 + len(self.T) * len(draws.points) // 2**21)
        with np.errstate(invalid="ignore"):
            share = np.concatenate(
                [normalise(draws.points.log_density(p, offset) + draws.log_weight).max(-1) for p in blocks]
            )
        # Heavy tails make an error too small more often than not, but they do show as one heavy point.
        excess = np.fmax(np.nan_to_num(self._ratios(state).max(0)) ** 2, 4 * share / tolerance)
        excess = np.where(state.supported, excess, np.fmax(excess, 4))
        return Diagnostics(excess, share, state.supported & (share < HEAVY * self.leeway), state.log_z)

    def cut_short(self, draws: Draws, diagnostics: Diagnostics, limit: str) -> Draws:
        """What can be said when the calls ran out first."""
        if not diagnostics.healthy[0]:
            return replace(draws, fault=f"at {limit} the weights were still uneven or drifting. Allow more calls.")
        if diagnostics.excess.max() > 1:
            warn_imprecise(np.sqrt(diagnostics.excess.max()), limit)
        if diagnostics.healthy.all():
            return draws
        T, lam = float(self.T[0]), float(self.lam[0])
        return replace(draws, support=Support((((T, T), (lam, lam)),)))
