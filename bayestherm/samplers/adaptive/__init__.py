"""The adaptive engine: importance sampling from proposals that it fits itself, with MCMC to fall back on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...estimate import REPLICATES
from ...evaluation import POSTERIOR, Evaluator, OutOfCalls, Points
from ...run import Run
from ..request import Draws, Request
from . import memory
from .exploration import Exploration, NoFit
from .goal import AIM, USUAL, Goal, Verdict
from .ladder import Witnesses
from .production import Production
from .rescue import rescue
from .routes import cover
from .training import Training

PRECISION = USUAL
MAX_CALLS = 5_000_000
MOST_MENDS, MOST_FINDS, MOST_SEARCH = 4, 2, 30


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
    exploration, production = Exploration(evaluator, rng, search), Production(evaluator, rng)
    if earlier is not None:
        memory.restore(earlier.resume, exploration, production)
    try:
        if start is not None and (data := _training(start, evaluator, rng)):
            exploration.begin_at(data)
        reaches_prior = any(lam[0] == 0 for _, lam in request.support.rectangles)
        if survey := not exploration.rungs or (reaches_prior and not exploration.surveyed):
            exploration.survey()
        coverage = cover(exploration, request.support)
        if survey or search > 1:
            exploration.comb()
        exploration.review([rung for rung in exploration.rungs if rung not in production.rungs])
        draws = _produce(exploration, production, Goal(coverage, evaluator.model, request.precision))
    except NoFit:
        return rescue(exploration, request)
    notes = {"method": "importance sampling", "rungs": len(exploration.rungs), "modes": len(exploration.modes)}
    return replace(draws, diagnostics=notes, resume=memory.keep(exploration, production))


def _training(start: Run, evaluator: Evaluator, rng: np.random.Generator) -> Training | None:
    """Another run's posterior as points in z, if it has one and the prior's map can be inverted."""
    prior, state = start.require_model(evaluator.model, "Starting from a run").prior, start.at(quiet=True)
    if not state.supported:
        return None
    try:
        z = prior.inverse(start.theta)
    except NotImplementedError:
        return None
    theta, log_prior, log_jacobian = prior.forward(z)
    points = Points(z, theta, start.log_l - (0 if start.separate else log_prior), log_prior, log_jacobian)
    return Training.of(Witnesses.of_weights(points, POSTERIOR, state.weights, points.top), POSTERIOR, 5000, rng)


def _produce(exploration: Exploration, production: Production, goal: Goal) -> Draws:
    """Draw until the goal is met. Where the draws show a proposal to be poor, mend it and draw afresh."""
    evaluator, mends, finds, rounds = exploration.evaluator, 0, 0, 0
    counts = _open(exploration, production, goal)
    while True:
        production.draw(counts)
        draws = production.draws(goal.support)
        verdict = goal.judge(draws)
        if verdict.met:
            if (finds := finds + 1) > MOST_FINDS or not exploration.sweep(production.points):
                return draws
            production.retire(exploration.pool)
            exploration.review(exploration.rungs)
            counts, rounds = _open(exploration, production, goal), 0
            continue
        counts, extra = production.plan(goal.powers, verdict.excess / AIM)
        evaluator.report("final draws", verdict.log_z[0], evaluator.calls + extra)
        rounds += 1
        if _poor(verdict, goal, extra, exploration, rounds) and evaluator.calls_left > 2 * evaluator.calls:
            if (mends := mends + 1) <= MOST_MENDS:
                production.retire(exploration.pool)
                worst = np.argsort(-verdict.excess)[: np.count_nonzero(verdict.excess > 2) + 1]
                exploration.mend(goal.powers[worst], 1 + mends)
                counts, rounds = _open(exploration, production, goal), 0
            elif not verdict.healthy.all() or extra > evaluator.calls_left:
                raise NoFit
        counts = production.affordable(counts)
        if not (counts > production.counts).any():
            return goal.cut_short(draws, verdict, f"max_calls = {evaluator.max_calls:,}")


def _open(exploration: Exploration, production: Production, goal: Goal) -> np.ndarray:
    """Freeze the proposals of the rungs that are new, and return the first lengths of all streams."""
    known = len(production.rungs)
    rungs = [rung for rung in exploration.rungs if rung not in production.rungs]
    production.include(rungs, [exploration.scouting(rung) for rung in rungs])
    seen, counts = exploration.pool.seen, production.counts.copy()
    # Rungs on the way to the range are drawn from only as its hotter neighbours, which guard its tails.
    used = {exploration.nearest(seen, power) for power in goal.powers}
    for k, rung in enumerate(rungs, known):
        if used & set(production.rungs[k : k + 2]):
            doubt = np.clip(0.85 / (rung.efficiency + 1e-9), 1, 2.5)  # a poor fit is likelier to hide a tail
            counts[k] = 8 * round(8 * doubt**2 if np.array_equal(rung.power, POSTERIOR) else doubt)
    (cold, hot), _ = goal.support.rectangles[0]
    if exploration.evaluator.model.fisher is not None and cold < hot and not known and exploration.surveyed:
        # A study of temperature will want the covolume too, whose weights are uneven, above all across the prior.
        counts *= 2
        counts[0] = max(counts[0], 256)
    counts = production.affordable(counts)
    if counts.sum() * REPLICATES < 256:
        raise OutOfCalls
    return counts


def _poor(verdict: Verdict, goal: Goal, extra: float, exploration: Exploration, rounds: int) -> bool:
    """Whether better proposals would be cheaper or safer than more draws from these."""
    finer = max(PRECISION / goal.precision, 1)
    lone = (verdict.share > 0.7 * finer * goal.precision * goal.leeway) | ~verdict.healthy
    lone[1:] &= rounds > 2  # the first streams away from the posterior are too short to tell
    return bool(lone.any() or extra > 2 * finer**2 * len(exploration.pool.seen.points))
