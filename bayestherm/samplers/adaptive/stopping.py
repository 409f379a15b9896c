"""Check the weights: how far the final points are from the precision asked for, and which streams should grow."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, effective_size
from ...inference.tuning import TUNING
from ...model import Model
from ...run import Run
from ...run.estimate import Estimate
from ...run.record import Support
from ...run.reliability import EXPLORED, EXPLORED_AVERAGE, LEAST_DOMINANCE, TRUNCATED_SHARE, judge_weights
from ...run.state import State
from .production import Weighing
from .rung import Stop

AIM = 0.94  # of the variance allowed: the errors between the checks, and next time, should be within it too
HEAVY = 0.02  # one point with this share of the posterior, or three times that elsewhere, leaves the error unknown
SPARE = 1.2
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


def judge(weighing: Weighing, stops: list[Stop], model: Model, precision: float, studied: bool) -> Diagnostics:
    """`studied` says that the range was asked for, and that a finer result there is cheap."""
    exponents = np.array([stop.exponents for stop in stops])
    T, lam = 1 / exponents[:, 1], exponents[:, 2] / exponents[:, 1]
    leeway = np.where((T == 1) & (lam == 1), 1.0, TUNING.leeway)
    state = _outline(weighing, model).at(T, lam, quiet=True)
    by_error = np.nan_to_num(_ratios(state, np.minimum(leeway, 2) if studied else leeway, precision)).max(0) ** 2
    weight = weighing.weights(exponents)
    share, square = weight.max(1), np.square(weight)
    square /= square.sum(1, keepdims=True)
    dominance = square.max(1)
    # Heavy tails make an error too small more often than not, but they do show as one heavy point. It must also be
    # harmless with room to spare, or states between the checks would be refused.
    harm = np.minimum(share / EXPLORED.harmless_share, dominance / LEAST_DOMINANCE)
    by_share = np.maximum(2 * share / (precision * leeway), SPARE * harm)
    healthy = state.supported & (share < HEAVY * leeway) & weighing.connected
    excess = np.maximum(np.maximum(by_error, by_share), np.where(healthy, 0, MOST_GROWTH))
    hard = np.array([stop.rung.efficiency < TUNING.easy_efficiency for stop in stops])
    # Heating opens funnels in the prior's tails, which no hotter rung has explored.
    doubtful = np.flatnonzero((excess <= AIM) & hard & (T > 1))
    if len(doubtful):
        ends = np.maximum(precision, TUNING.usual_precision) * leeway[doubtful]
        excess[doubtful] = np.maximum(excess[doubtful], _thin_ends(weighing, weight[doubtful], np.minimum(ends, 0.1)))
    # No draws help an ensemble that runs off the prior's map, and the run will say so itself.
    lost = (weight @ weighing.column("truncated") > SPARE * TRUNCATED_SHARE) & (share < HEAVY * leeway)
    owner = weighing.column("stream") == np.arange(len(weighing.shares))[:, None]
    relief, blame = square @ weighing.shares.T, square @ owner.T.astype(np.float32)
    return Diagnostics(excess * ~lost, healthy | lost, dominance > 1 / 4, relief.astype(float), blame, state.log_z)


def with_moments(diagnostics: Diagnostics, weighing: Weighing, exponents: Array) -> Diagnostics:
    """The diagnostics, with the first check unmet if a few points carry a coordinate's moments, as a thin arm's do."""
    if weighing.chunks[0].points.z.shape[1] > TUNING.most_parents:
        return diagnostics
    z, weight = weighing.column("z").T, weighing.weights(exponents[None])[0]
    gap = np.abs(z - (z @ weight)[:, None])
    terms = weight * np.vstack([gap, gap**2])
    if not judge_weights(terms, standard=EXPLORED_AVERAGE).any():
        return diagnostics
    first = np.arange(len(diagnostics.excess)) == 0
    excess = np.where(first, MOST_GROWTH / 1.5, diagnostics.excess)
    return replace(diagnostics, excess=excess, lone=diagnostics.lone | first)


def _thin_ends(weighing: Weighing, weight: Array, end: Array) -> Array:
    """The points that each ensemble should have in the outer share `end` of any coordinate, over those that it has.

    That is `least_tail_points`, or fewer if the ends are sampled nearly as well as the whole.
    """
    columns = [weighing.column("log_l"), weighing.column("log_prior")]
    if weighing.chunks[0].points.z.shape[1] <= TUNING.most_parents:
        columns += list(weighing.column("z").T)
    wanted = np.minimum(TUNING.least_tail_points, end * effective_size(weight) / 3)
    fewest = np.full(len(weight), np.inf)
    for column in columns:
        ordered = weight.take(np.argsort(column), axis=1)
        for row, own in enumerate(ordered):
            below = own.cumsum(dtype=float)
            low, high = np.searchsorted(below, [end[row], below[-1] - end[row]])
            fewest[row] = min(fewest[row], effective_size(own[: low + 1]), effective_size(own[high:]))
    return np.minimum(AIM * wanted / fewest, MOST_GROWTH)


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
