"""One pass from a first rung to a result: the posterior, and then the range."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...evaluation import POSTERIOR, OutOfCalls
from ...inference.qmc import Sobol
from ...inference.space import Space
from ...inference.tuning import TUNING
from ...run.record import Support
from ..request import Draws, NoResult, Request
from .beginning import INFINITE
from .exploration import Exploration
from .loop import Loop
from .production import Production
from .routes import Cross, cover
from .rung import Stop, Trainer
from .streams import Bridge

WIDENING = 0.85  # of the posterior's calls, which leaves room for the last checks
GUARDS = 2  # hotter rungs that are drawn from too, to guard the posterior's tails


class Attempt:
    def __init__(self, space: Space, trainer: Trainer, sobol: Sobol, request: Request) -> None:
        self.request, self.evaluator, self.space = request, space.evaluator, space
        self.exploration = Exploration(space, trainer)
        self.production = Production(self.exploration, sobol)
        self.loop = Loop(self.production, request.precision)
        (cold, hot), _ = request.support.rectangles[0]
        self.loop.covolume = self.evaluator.model.fisher is not None and cold < hot
        self.loop.studied = request.binding and len(request.support.rectangles) == 1 and space.dim <= 3
        self.stem: list[Stop] = []  # the way from the prior, or from as far as it goes, to the posterior
        self.cross: Cross | None = None
        self.support = Support(())
        cheap = min(TUNING.cheap_calls_per_parameter * space.dim, TUNING.cheap_calls)
        self.cheap_calls = cheap * TUNING.effort(request.precision)

    @property
    def bridged(self) -> bool:
        return any(isinstance(stream, Bridge) for stream in self.production.streams)

    def calls_to_come(self) -> float:
        """A generous guess at what a default run takes from here, with rungs beyond the stem and streams that grow."""
        *hotter, posterior = (self.loop.first_calls(stop.rung) for stop in self.stem)
        return 2 * posterior + 2 * sum(hotter)

    def reopen(self) -> None:
        """Fit the cold rungs again, which adds the modes that they lack, and drop their draws."""
        cold = [rung for rung in self.exploration.rungs if rung.exponents[2] >= 1]
        places = {self.production.place(rung) for rung in cold} - {None}
        self.production.retire(np.array(list(places), dtype=int))
        self.loop.result, self.loop.most_work, self.cross = None, np.inf, None
        for rung in cold:
            self.exploration.trainer.settle(rung)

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
                self.exploration.trainer.settle(posterior.rung, thorough=True)
        hotter = self.stem[:-1] if self.loop.covolume else self.stem[-1 - GUARDS : -1]
        guards = [stop.rung for stop in hotter if stop.rung.chains is None]
        self.loop.finish(lambda: [posterior], guards=guards if posterior.rung.chains is None else [])

    def _cover(self) -> None:
        """A range that was asked for, at any cost."""
        coverage = cover(self.exploration, self.stem, self.request.support)
        support = Support(tuple(coverage.rectangles))
        others = [stop for stop in coverage.checks if not np.array_equal(stop.exponents, POSTERIOR)]
        checks = [self.stem[-1]] * bool(support.contains(np.ones(1), np.ones(1))[0]) + others
        if not checks:
            raise NoResult(INFINITE)
        if others:
            self.loop.finish(lambda: checks)
        self.support = support

    def _widen(self) -> None:
        """The default range, as far as doubles the cost. Chains are too dear to be run for what was not asked."""
        evaluator, loop = self.evaluator, self.loop
        if loop.result is None or loop.result.diagnostics.unmet[0] or self.bridged:
            return
        # A cheap run gets more, above all in many dimensions, where the way to the prior is long.
        cheap = TUNING.cheap_calls * TUNING.effort(self.request.precision) * max(1 / 2, self.space.dim / 20)
        spent = evaluator.calls
        more = max(min(WIDENING * spent, max(2 * self.cheap_calls, spent / 3)), cheap)
        limit = spent + min(more, evaluator.calls_left)
        self.cross = cross = Cross(self.exploration, self.stem, self.request.support)
        rungs, trainer = {stream.rung for stream in self.production.streams}, self.exploration.trainer
        numbers = sum(chunk.points.z.size for chunk in self.production.chunks)
        work = trainer.work + numbers * sum(len(rung.proposal) for rung in rungs)
        most_work = trainer.work + max(work / 2, TUNING.cheap_work)  # the final draws take as much again
        calls = work = 0.0
        with suppress(OutOfCalls), evaluator.holding_back(int(evaluator.calls + evaluator.calls_left - limit)):
            for stop in cross.grow():
                if stop.rung not in rungs:
                    rungs.add(stop.rung)
                    calls += loop.expected_calls(stop.rung)
                    work += numbers * len(stop.rung.proposal)
                if evaluator.calls + calls > limit or trainer.work + work > most_work:
                    break
        loop.most_work = most_work
        loop.finish(lambda: cross.checks, cross=cross, limit=limit)

    def draws(self) -> Draws:
        method = "bridge sampling" if self.bridged else "importance sampling"
        notes = {"method": method, "rungs": len(self.exploration.rungs)}
        return replace(self.loop.draws(self.support, self.cross), diagnostics=notes)
