"""Check the weights: how far the final points are from the precision asked for, and which streams should grow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...inference.tuning import TUNING
from ...model import Model
from ...run import Run
from ...run.estimate import Estimate
from ...run.record import Support
from ...run.state import State
from .production import Weighing

AIM = 0.94  # of the variance allowed: the errors between the checks, and next time, should be within it too
HEAVY = 0.02  # one point with this share of the posterior, or three times that elsewhere, leaves the error unknown
MOST_GROWTH = 4.0  # of the points behind one ensemble, in one round
EVERYWHERE = Support((((0.0, np.inf), (0.0, np.inf)),))


@dataclass(frozen=True)
class Diagnostics:
    """Each array has a row for each ensemble that is checked."""

    excess: Array  # the variance, over what is allowed
    healthy: Array  # whether the error can be believed
    lone: Array  # whether a single point, and not the bulk, is what holds it up
    relief: Array  # (ensembles, streams): the share of the variance that more of each stream would act on
    blame: Array  # (ensembles, streams): and the share that comes from its points
    log_z: Estimate

    @property
    def unmet(self) -> Array:
        return self.excess > AIM

    def growth(self, costs: Array, whole: bool = False) -> Array:
        """By what share to lengthen each stream for each ensemble, given the calls that each has cost so far.

        An excess is noisy, and quasi-random errors fall faster than 1/√n, so unless `whole` it goes part of the way.
        """
        factor = self.excess / AIM
        if not whole:
            factor = np.clip(np.minimum(1.1 * factor, np.maximum(1.5, factor**0.7)), 1.1, MOST_GROWTH)
        value = self.relief / np.maximum(costs, 1)
        # The calls go to the streams that give the most for them.
        favour = (value / value.max(1, keepdims=True)) ** 4
        favour /= np.vecdot(favour, self.relief)[:, None]
        return np.where(self.unmet, factor - 1, 0)[:, None] * favour


def judge(weighing: Weighing, exponents: Array, model: Model, precision: float, studied: bool) -> Diagnostics:
    """`studied` says that the range was asked for, and that a finer result there is cheap."""
    T, lam = 1 / exponents[:, 1], exponents[:, 2] / exponents[:, 1]
    leeway = np.where((T == 1) & (lam == 1), 1.0, TUNING.leeway)
    state = _outline(weighing, model).at(T, lam, quiet=True)
    weight = weighing.weights(exponents)
    share = weight.max(1)
    # Heavy tails make an error too small more often than not, but they do show as one heavy point.
    by_share = 2 * share / (precision * leeway)
    by_error = np.nan_to_num(_ratios(state, np.minimum(leeway, 2) if studied else leeway, precision)).max(0) ** 2
    healthy = state.supported & (share < HEAVY * leeway) & weighing.connected
    excess = np.maximum(np.maximum(by_error, by_share), np.where(healthy, 0, MOST_GROWTH))
    square = np.square(weight, out=weight)
    square /= square.sum(1, keepdims=True)
    owner = weighing.column("stream") == np.arange(len(weighing.shares))[:, None]
    relief, blame = square @ weighing.shares.T, square @ owner.T.astype(np.float32)
    return Diagnostics(excess, healthy, square.max(1) > 1 / 4, relief.astype(float), blame, state.log_z)


def _outline(weighing: Weighing, model: Model) -> Run:
    """A run without its θ, which the thermodynamics does not need."""
    log_l, prior = weighing.column("log_l"), model.prior
    return Run(
        parameters=prior.parameters,
        theta=np.broadcast_to(0.0, (len(log_l), prior.dim)),
        log_l=log_l,
        log_prior=weighing.column("log_prior"),
        log_weight=weighing.log_volume + weighing.column("log_jacobian"),
        replicates=weighing.replicates,
        support=EVERYWHERE,
        engine="",
        proper=prior.proper,
        truncated=weighing.column("truncated"),
        prior_table=prior.table,
    )


def _ratios(state: State, leeway: Array, precision: float) -> Array:
    """The errors of ln Z, S and n_eff over what is allowed. The last two spread more as the heat capacity grows."""
    # Quasi-random points help moments less than they help Z, so a precision finer than usual counts half for them.
    rough, n_eff = max(precision, np.sqrt(TUNING.usual_precision * precision)), state.n_eff.value
    allowed = [
        leeway * precision,
        leeway * rough * np.fmax(n_eff / 3, 1),
        2.8 * np.maximum(leeway, 2) * rough * np.fmax(n_eff / 2.3, 1),
    ]
    return np.array([state.log_z.error, state.entropy.error, state.n_eff.error]) / allowed
