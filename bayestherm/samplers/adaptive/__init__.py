"""The adaptive engine: importance sampling from proposals that it fits itself, bridged by MCMC where they fall short.

find modes → temper and fit → freeze → draw → check the weights → refit, or bridge → widen the range
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np

from ...evaluation import POSTERIOR, Evaluator, OutOfCalls
from ...inference.qmc import Sobol
from ...inference.samples import WeightedSamples, thin
from ...inference.space import Space
from ...inference.tuning import TUNING
from ...run import Run
from ...run.record import Support
from ..request import Draws, NoResult, Request
from . import saved_state
from .exploration import Exploration, Stop
from .loop import Loop
from .production import Production
from .routes import Cross, cover
from .search import Search
from .streams import Bridge

PRECISION = TUNING.usual_precision
MAX_CALLS = 5_000_000
MOST_SEARCH = 30
MOST_RESTARTS = 3
GUARDS = 2  # hotter rungs that are drawn from too, to guard the posterior's tails
INFINITE = "Z is infinite: the weight runs off to the limits of the prior."


def draw(
    evaluator: Evaluator,
    request: Request,
    rng: np.random.Generator,
    start: Run | None = None,
    earlier: Run | None = None,
    search: float = 1.0,
) -> Draws:
    """`start` is any run whose posterior is like this one's, to begin from, and `earlier` is a run to extend.

    `search` multiplies the number of points that are drawn in search of modes.
    """
    if not 1 <= search <= MOST_SEARCH:
        raise ValueError(f"search must be from 1 to {MOST_SEARCH}, not {search}.")
    space = Space(evaluator, rng)
    searcher = Search(space, Sobol(space.dim + 1, int(rng.integers(2**32))), search * TUNING.effort(request.precision))
    attempt = Attempt(searcher, request)
    restored = earlier is not None and attempt.restore(earlier)
    hinted = restored or attempt.begin_at(start or earlier)
    if hinted and search == 1:
        return attempt.complete().draws()
    survey = searcher.survey()
    for _ in range(MOST_RESTARTS):
        known = len(searcher.modes)
        if not hinted or attempt.exploration.lacks_modes(0):
            attempt, hinted = Attempt(searcher, request), False
            attempt.set_stem(attempt.exploration.reach_posterior(survey))
        attempt.complete()
        with suppress(OutOfCalls):  # a finished run must not be lost to a last look
            known = len(searcher.modes)
            spare = attempt.cheap_calls - evaluator.calls + searcher.climbing_calls
            searcher.around(int(max(spare / searcher.effort if search == 1 else spare, TUNING.survey_points / 2)))
        if not attempt.exploration.lacks_modes(known):
            return attempt.draws()
        hinted = False
    return attempt.draws()


class Attempt:
    """One pass from the known modes to a result. It is begun again if a new mode turns up."""

    def __init__(self, search: Search, request: Request) -> None:
        self.request, self.evaluator, self.space = request, search.evaluator, search.space
        self.exploration = Exploration(search, request.precision)
        self.production = Production(self.exploration)
        self.loop = Loop(self.production, request.precision)
        (cold, hot), _ = request.support.rectangles[0]
        self.loop.covolume = self.evaluator.model.fisher is not None and cold < hot
        self.stem: list[Stop] = []  # the way from the prior, or from as far as it goes, to the posterior
        self.cross: Cross | None = None
        self.support = Support(())
        cheap = min(TUNING.cheap_calls_per_parameter * self.space.dim, TUNING.cheap_calls)
        self.cheap_calls = cheap * TUNING.effort(request.precision)

    def set_stem(self, stem: list[Stop]) -> None:
        # A very vague prior can have mass beyond floating point, and yet a posterior that does not.
        self.stem = list(takewhile(self.exploration.finite, stem[::-1]))[::-1]
        if not self.stem:
            raise NoResult(INFINITE)

    def restore(self, run: Run) -> bool:
        """Whether the run holds the engine's state, in the form that it has today."""
        self.stem = saved_state.restore(run.resume, self.production)
        return bool(self.stem)

    def begin_at(self, run: Run | None) -> bool:
        """Whether another run's posterior gave a start."""
        if run is None:
            return False
        run.require_model(self.evaluator.model, "Starting from a run")
        state = run.at(quiet=True)
        if not state.supported:
            return False
        index, weight = thin(state.weights, 2 * TUNING.most_training_points, self.space.rng)
        log_l = run.log_l[index] - (0 if run.separate else self.space.prior.log_density(run.theta[index]))
        points = self.space.placed(run.theta[index], log_l)
        if np.isfinite(points.log_l).any():
            self.stem = self.exploration.begin_at(WeightedSamples.of_weights(points, POSTERIOR, weight))
        return bool(self.stem)

    def complete(self) -> Attempt:
        """The posterior first, and then the range. If a limit cuts that short, the last result stands."""
        try:
            if self.request.support.contains(np.ones(1), np.ones(1))[0]:
                self._finish_posterior()
            if self.request.binding:
                self._cover()
            else:
                self._widen()
        except OutOfCalls:
            if self.loop.result is None:
                raise
        return self

    def _finish_posterior(self) -> None:
        posterior, evaluator = self.stem[-1], self.evaluator
        if self.production.place(posterior.rung) is None:
            # Training must leave enough for the final draws.
            calls, seconds = (x / 2 if x < np.inf else 0 for x in (evaluator.calls_left, evaluator.time_left))
            with suppress(OutOfCalls), evaluator.holding_back(int(calls), seconds):
                self.exploration.settle(posterior.rung, thorough=True)
        guards = [stop.rung for stop in self.stem[-1 - GUARDS : -1] if stop.rung.chains is None]
        self.loop.finish(lambda: [posterior], guards=guards if posterior.rung.chains is None else [])

    def _cover(self) -> None:
        """A range that was asked for, at any cost."""
        coverage = cover(self.exploration, self.stem, self.request.support)
        support = Support(tuple(coverage.rectangles))
        others = [stop for stop in coverage.checks if not np.array_equal(stop.exponents, POSTERIOR)]
        checks = [self.stem[-1]] * bool(support.contains(np.ones(1), np.ones(1))[0]) + others
        if not checks:
            raise NoResult(INFINITE)
        self.loop.studied = len(support.rectangles) == 1 and self.space.dim <= 3
        if others:
            self.loop.finish(lambda: checks)
        self.support = (
            support if len(checks) == len(self.loop.result.checks if self.loop.result else ()) else self.support
        )

    def _widen(self) -> None:
        """The default range, as far as doubles the cost."""
        evaluator, loop = self.evaluator, self.loop
        if loop.result is None or loop.result.diagnostics.unmet[0]:
            return
        spent = max(evaluator.calls, self.cheap_calls)
        limit = min(spent + min(spent, max(2 * self.cheap_calls, spent / 3)), evaluator.calls + evaluator.calls_left)
        self.cross = cross = Cross(self.exploration, self.stem, self.request.support)
        rungs = {stream.rung for stream in self.production.streams}
        planned = 0.0
        with suppress(OutOfCalls), evaluator.holding_back(int(evaluator.calls + evaluator.calls_left - limit)):
            for stop in cross.grow():
                planned += 0 if stop.rung in rungs else loop.expected_calls(stop.rung)
                rungs.add(stop.rung)
                if evaluator.calls + planned > limit:
                    break
        loop.finish(lambda: cross.checks, cross=cross, limit=limit)

    def draws(self) -> Draws:
        search, streams = self.exploration.search, self.production.streams
        notes = {
            "method": "bridge sampling" if any(isinstance(x, Bridge) for x in streams) else "importance sampling",
            "rungs": len(self.exploration.rungs),
            "modes": len(search.modes),
            **search.reach(),
        }
        if self.space.symmetry is not None:
            notes["exchangeable_components"] = self.space.symmetry.members.shape[1]
        draws = self.loop.draws(self.support, self.cross)
        return replace(draws, diagnostics=notes, resume=saved_state.keep(self.production, self.stem))
