"""Draw, check the weights, and refit or bridge, until a set of ensembles has the precision asked for."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, normalise
from ...evaluation import POSTERIOR, OutOfCalls
from ...inference.kernels.crank_nicolson import CrankNicolson
from ...inference.proposals.mixture import Mixture
from ...inference.proposals.reference import Reference
from ...inference.tuning import TUNING
from ...run.estimate import REPLICATES, Estimate
from ...run.record import Support
from ...run.reliability import TRUNCATED_SHARE
from ..common import warn_imprecise
from ..request import Draws
from .production import Production, Weighing
from .routes import Cross, state_of
from .rung import Rung, Stop
from .stopping import MOST_GROWTH, Diagnostics, judge, with_moments
from .streams import UNMIXED, Bridge

LEAST_COUNT = 4  # points in each replicate of a new stream
FIRST_SHARE = 0.25  # of the draws that independent points would need
MEND_RATIO = 4.0  # draws that would cost this many times a rung's training are better spent on more of that
AGREEMENT = 2.0  # standard errors
MOST_STEPS = 30  # times the moves in which chains should forget. Chains that have not mixed by then never will


@dataclass(frozen=True, eq=False)
class Result:
    """The points at one moment, and what was found of them."""

    weighing: Weighing
    checks: list[Stop]
    diagnostics: Diagnostics
    mixed: bool


class Loop:
    def __init__(self, production: Production, precision: float) -> None:
        self.production, self.exploration, self.precision = production, production.exploration, precision
        self.evaluator = production.space.evaluator
        self.studied = False  # the range was asked for, and a finer result there is cheap
        self.covolume = False  # the draws will be weighted by the Fisher matrix too
        self.result: Result | None = None  # the latest
        self.most_work = np.inf  # of the trainer, beyond which nothing is mended
        self._earlier: Estimate | None = None
        self._started = time.monotonic(), self.evaluator.calls

    def expected_calls(self, rung: Rung) -> float:
        """A guess at the final draws of a rung, which shares the work with its neighbours."""
        return 2 * FIRST_SHARE / (max(rung.efficiency, 0.01) * TUNING.tolerance(self.precision, rung.exponents) ** 2)

    def first_calls(self, rung: Rung) -> float:
        """What a rung's stream begins with."""
        dim = self.production.space.dim
        tolerance = TUNING.tolerance(max(self.precision, TUNING.usual_precision), rung.exponents)
        calls = FIRST_SHARE / (tolerance**2 * max(rung.efficiency, 0.1))
        few = min((1 + dim) / 5, 1)  # quasi-random points do best in few dimensions
        if self.covolume and rung.exponents[2] == 0:
            return TUNING.covolume_draws
        if np.array_equal(rung.exponents, POSTERIOR):
            # A poor fit is likelier to hide a tail.
            calls = max(
                calls * (1 - rung.efficiency), TUNING.least_posterior_draws * min(TUNING.effort(self.precision), few)
            )
        else:
            calls *= 2 if self.studied else few
        return 2 * calls if self.covolume else calls

    def finish(
        self,
        checks: Callable[[], list[Stop]],
        guards: Sequence[Rung] = (),
        cross: Cross | None = None,
        limit: float = np.inf,
    ) -> None:
        """Go on until the checks are met, or the calls reach `limit`. The arms of a `cross` are cut to fit within it.

        `guards` are rungs to draw from although they are not checked.
        """
        production, rounds = self.production, 0
        counts = self.open([*(stop.rung for stop in checks()), *guards])
        while True:
            production.draw(self._affordable(counts, limit))
            stops = checks()
            diagnostics = self._judge(stops)
            # A first round of chains is only there to be compared with, so it may be rough.
            ripe = not diagnostics.unmet.any() or (self._earlier is None and diagnostics.excess.max() < MOST_GROWTH)
            if ripe and self._unconfirmed(stops, diagnostics):
                counts = self.open([*(stop.rung for stop in checks()), *guards])
                continue
            if not diagnostics.unmet.any():
                return
            rounds += 1
            if cross is not None and diagnostics.unmet[0]:
                # The wider draws have shown a fault in the posterior, which comes first whatever it costs.
                spent = self.evaluator.calls
                self.finish(lambda: [cross.centre])
                if self.result is None or self.result.diagnostics.unmet[0]:
                    return
                limit += self.evaluator.calls - spent
                counts = self.open([stop.rung for stop in checks()])
                continue
            costs = production.counts * production.prices
            needed = diagnostics.growth(costs, whole=True)
            self.evaluator.report("final draws", diagnostics.log_z[0], self.evaluator.calls + needed.max(0) @ costs)
            poor = self._poor(stops, diagnostics, needed @ costs, rounds, limit)
            if poor:
                held = max(self.evaluator.calls + self.evaluator.calls_left - limit, 0)
                with self.evaluator.holding_back(int(held)):
                    self._mend(stops, diagnostics, poor)
                counts = self.open([*(stop.rung for stop in checks()), *guards])
                continue
            wanted = diagnostics.unmet if cross is None else self._trim(cross, stops, diagnostics, costs, limit)
            growth = diagnostics.growth(costs)[wanted].max(0, initial=0)
            counts = self._affordable(np.ceil(production.counts * (1 + growth) - 0.1), limit)
            if not (counts > production.counts).any() or self._hopeless():
                return

    def open(self, rungs: list[Rung]) -> Array:
        """Freeze the proposals of rungs that have no stream. Returns the first lengths of all streams."""
        production, counts = self.production, list(np.maximum(self.production.counts, LEAST_COUNT))
        for rung in dict.fromkeys(rungs):
            if production.place(rung) is not None:
                continue
            # Its last draws have not been learnt from yet, and the prior's would mostly be out of order.
            if rung.proposal.cost or (isinstance(rung.proposal, Reference) and production.space.symmetry):
                self.exploration.trainer.refit(rung)
            elif self.covolume and isinstance(rung.proposal, Reference):
                rung.proposal = Mixture.standard(production.space.coordinates)  # whose tails reach the prior's corners
            production.freeze(rung)
            calls = self.first_calls(rung)
            stream = production.streams[-1]
            counts.append(max(calls / stream.price, LEAST_COUNT * max(stream.step, REPLICATES / stream.price)))
        return np.array(counts)

    def _calls_left(self, limit: float) -> float:
        """Within the limit, `max_calls`, and at the pace so far `max_time`."""
        evaluator = self.evaluator
        pace = (evaluator.calls - self._started[1] + 1) / (time.monotonic() - self._started[0])
        return max(min(limit - evaluator.calls, evaluator.calls_left, pace * evaluator.time_left), 0)

    def _affordable(self, counts: Array, limit: float) -> Array:
        """`counts`, or as far towards them as the calls that are left allow."""
        production = self.production
        more = np.maximum(counts - production.counts, 0)
        # The price of a stream is a guess, so `max_calls` is kept to as if every draw cost a call.
        most = min(self._calls_left(limit) / max(more @ production.prices, 1), 1)
        most = min(most, self.evaluator.calls_left / max(more @ np.maximum(production.prices, REPLICATES), 1))
        return production.counts + (more * most).astype(int)

    def _judge(self, stops: list[Stop]) -> Diagnostics:
        production = self.production
        if not any(len(chunk.points) for chunk in production.chunks):
            raise OutOfCalls
        weighing = production.weigh()
        diagnostics = judge(weighing, stops, self.evaluator.model, self.precision, self.studied)
        if self._moments_are_worth_it(stops[0].rung) and not diagnostics.unmet[0]:
            diagnostics = with_moments(diagnostics, weighing, stops[0].exponents)
        unmixed = np.array([not stream.mixed for stream in production.streams])
        doubtful = diagnostics.relief @ unmixed > 0.1
        excess = np.where(doubtful, np.maximum(diagnostics.excess, 2), diagnostics.excess)
        diagnostics = replace(diagnostics, excess=excess, healthy=diagnostics.healthy & ~doubtful)
        self.result = Result(weighing, stops, diagnostics, not doubtful[0])
        return diagnostics

    def _moments_are_worth_it(self, rung: Rung) -> bool:
        """While a run is cheap and not yet widening. Between many components the moments tell nothing of arms."""
        cheap = self.evaluator.calls < 2 * TUNING.cheap_calls * TUNING.usual_precision / self.precision
        few = len(rung.proposal) < TUNING.intricate or rung.mends > 0
        return cheap and few and self.most_work == np.inf and rung.mends < TUNING.most_mends

    def _unconfirmed(self, stops: list[Stop], diagnostics: Diagnostics) -> bool:
        """Begin chains without gradients again, longer and under a new fit, until two rounds in a row agree.

        They move so slowly beyond their proposal that they can agree with each other and all be wrong.
        """
        rungs = [x.rung for x in self.production.streams if isinstance(x.rung.chains, CrankNicolson)]
        if not rungs:
            return False
        assert self.result is not None
        earlier, self._earlier = self._earlier, diagnostics.log_z
        if earlier is not None and earlier.shape == diagnostics.log_z.shape:
            gap = np.abs(diagnostics.log_z.value - earlier.value) / (
                np.hypot(diagnostics.log_z.error, earlier.error) + 1e-3
            )
            if gap[0] < AGREEMENT and gap.max() < 2 * AGREEMENT:
                return False
        self.result = replace(self.result, mixed=False)
        self.production.retire(np.array([self.production.place(rung) for rung in rungs]))
        for rung in rungs:
            self.exploration.mend(Stop(rung.exponents, rung), [])
        return True

    def _hopeless(self) -> bool:
        bridges = (stream for stream in self.production.streams if isinstance(stream, Bridge))
        return any(x.count / x.step * x.thin > MOST_STEPS * TUNING.most_moves and not x.mixed for x in bridges)

    def _poor(self, stops: list[Stop], diagnostics: Diagnostics, extra: Array, rounds: int, limit: float) -> list[int]:
        """The checks for which a better proposal would be cheaper or safer than more draws from this one."""
        finer = max(TUNING.usual_precision / self.precision, 1) ** 2
        usual = [self.expected_calls(x.rung) / finer / (MEND_RATIO if x.rung.chains is None else 1) for x in stops]
        training = np.maximum([stop.rung.calls for stop in stops], usual)
        mendable = np.array([stop.rung.mends <= TUNING.most_mends for stop in stops])
        # The first streams away from the posterior are too short to tell.
        lone = diagnostics.lone & (diagnostics.excess > 2) & (rounds > 1)
        poor = (
            diagnostics.unmet
            & mendable
            & (lone | (extra > MEND_RATIO * finer * training * 2 ** np.array([x.rung.mends for x in stops])))
        )
        poor &= 2 * MEND_RATIO * training < self._calls_left(limit)
        poor &= self.exploration.trainer.work < self.most_work or len(stops) == 1
        worst = np.flatnonzero(poor)[np.argsort(-extra[poor])]
        # Neighbours fail together, and mending one may do for both.
        chosen: list[int] = []
        for k in worst:
            if all(np.minimum(diagnostics.relief[k], diagnostics.relief[other]).sum() < 1 / 2 for other in chosen):
                chosen.append(k)
        return chosen

    def _mend(self, stops: list[Stop], diagnostics: Diagnostics, poor: list[int]) -> None:
        """Retire the streams that are to blame, so that no point both shapes a proposal and enters the result."""
        streams, blame = list(self.production.streams), diagnostics.blame.copy()
        if np.array_equal(stops[0].exponents, POSTERIOR) and 0 not in poor:
            blame[:, self.production.place(stops[0].rung)] = 0
        for k in poor:
            own = np.array_equal(stops[k].exponents, stops[k].rung.exponents)
            rungs = [x.rung for x, part in zip(streams, blame[k], strict=True) if part > 1 / 4] + [stops[k].rung] * own
            places = {self.production.place(rung) for rung in rungs} - {None}
            self.exploration.mend(stops[k], self.production.retire(np.array(list(places), dtype=int)))

    def _trim(self, cross: Cross, stops: list[Stop], diagnostics: Diagnostics, costs: Array, limit: float) -> Array:
        """Cut each arm at the first check that the calls left would not meet. Returns the unmet checks that remain."""
        growth, wanted = np.zeros(len(costs)), np.zeros(len(stops), dtype=bool)
        # Errors fall faster than the estimate of what is needed supposes.
        needed, left = diagnostics.growth(costs, whole=True) / 2, self._calls_left(limit)
        for k in np.flatnonzero(diagnostics.unmet):
            if stops[k] in cross.checks:
                wanted[k] = k == 0 or np.maximum(growth, needed[k]) @ costs <= left
                growth = np.maximum(growth, needed[k] * wanted[k])
                if not wanted[k]:
                    cross.cut(stops[k])
        return wanted

    def draws(self, support: Support, cross: Cross | None) -> Draws:
        """The latest points, with what can be said of them. An arm ends where its checks were not met."""
        assert self.result is not None
        stops, diagnostics = self.result.checks, self.result.diagnostics
        short = ~diagnostics.healthy | (diagnostics.excess > 1)
        if cross is not None:
            for stop in set(cross.checks[1:]) - {stop for stop, bad in zip(stops, short, strict=True) if not bad}:
                cross.cut(stop)
            cross.keep_guard()
            support, short[1:] = cross.support, False
        elif not diagnostics.healthy.all() or not support.rectangles:
            T, lam = state_of(stops[0].exponents)
            support = Support((((T, T), (lam, lam)),))
        exponents = np.array([stop.exponents for stop in stops])
        draws = self.result.weighing.draws(support, exponents, self.exploration.rng)
        if cross is not None and cross.hot_arm_is_short:
            draws = replace(draws, truncated=_outermost(draws, np.array([stop.exponents for stop in cross.checks])))
        if not self.result.mixed:
            return replace(draws, fault=UNMIXED)
        if not diagnostics.healthy[0]:
            return replace(draws, fault=f"at {self.evaluator.limit} the weights were still uneven. Allow more.")
        if short.any():
            warn_imprecise(np.sqrt(diagnostics.excess[short].max()), self.evaluator.limit)
        return draws


def _outermost(draws: Draws, exponents: Array) -> Array:
    """The points furthest out in the prior, on which these ensembles have little weight.

    A hotter one that rests on them is refused. Its weights could look sound while a funnel beyond them is missing.
    """
    log_prior = draws.points.log_prior
    order = np.argsort(log_prior)
    weight = normalise(draws.points.log_density(exponents, draws.points.top) + draws.log_weight)
    below = weight[:, order].cumsum(1).max(0)
    return log_prior < log_prior[order[np.searchsorted(below, TRUNCATED_SHARE / 4)]]
