"""The adaptive engine: importance sampling from proposals that it fits itself, with MCMC to fall back on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...evaluation import POSTERIOR, Evaluator, OutOfCalls, Points
from ...inference.ladder import WeightedSamples
from ...inference.proposals.training import Training
from ...run import Run
from ...run.estimate import REPLICATES
from ..request import Draws, Request
from . import saved_state
from .exploration import Exploration, NoFit
from .production import Production
from .routes import cover
from .smc import bridge_with_mcmc
from .stopping import AIM, USUAL, Diagnostics, StoppingRule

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
        saved_state.restore(earlier.resume, exploration, production)
    try:
        if start is not None and (data := _training(start, evaluator, rng)):
            exploration.begin_at(data)
        reaches_prior = any(lam[0] == 0 for _, lam in request.support.rectangles)
        if survey := not exploration.rungs or (reaches_prior and not exploration.surveyed):
            exploration.survey()
        coverage = cover(exploration, request.support)
        if survey or search > 1:
            exploration.draw_around_modes()
        exploration.review([rung for rung in exploration.rungs if rung not in production.rungs])
        draws = _produce(exploration, production, StoppingRule(coverage, evaluator.model, request.precision))
    except NoFit:
        return bridge_with_mcmc(exploration, request)
    notes = {"method": "importance sampling", "rungs": len(exploration.rungs), "modes": len(exploration.modes)}
    return replace(draws, diagnostics=notes, resume=saved_state.keep(exploration, production))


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
    return Training.of(WeightedSamples.of_weights(points, POSTERIOR, state.weights, points.top), POSTERIOR, 5000, rng)


def _produce(exploration: Exploration, production: Production, rule: StoppingRule) -> Draws:
    """Draw until the goal is met. Where the draws show a proposal to be poor, mend it and draw afresh."""
    evaluator, mends, finds, rounds = exploration.evaluator, 0, 0, 0
    counts = _open(exploration, production, rule)
    while True:
        production.draw(counts)
        draws = production.draws(rule.support)
        diagnostics = rule.judge(draws)
        if diagnostics.met:
            if (finds := finds + 1) > MOST_FINDS or not exploration.search_outliers(production.points):
                return draws
            production.retire(exploration.amis)
            exploration.review(exploration.rungs)
            counts, rounds = _open(exploration, production, rule), 0
            continue
        counts, extra = production.plan(rule.powers, diagnostics.excess / AIM)
        evaluator.report("final draws", diagnostics.log_z[0], evaluator.calls + extra)
        rounds += 1
        if _poor(diagnostics, rule, extra, exploration, rounds) and evaluator.calls_left > 2 * evaluator.calls:
            if (mends := mends + 1) <= MOST_MENDS:
                production.retire(exploration.amis)
                worst = np.argsort(-diagnostics.excess)[: np.count_nonzero(diagnostics.excess > 2) + 1]
                exploration.mend(rule.powers[worst], 1 + mends)
                counts, rounds = _open(exploration, production, rule), 0
            elif not diagnostics.healthy.all() or extra > evaluator.calls_left:
                raise NoFit
        counts = production.affordable(counts)
        if not (counts > production.counts).any():
            return rule.cut_short(draws, diagnostics, f"max_calls = {evaluator.max_calls:,}")


def _open(exploration: Exploration, production: Production, rule: StoppingRule) -> np.ndarray:
    """Freeze the proposals of the rungs that are new, and return the first lengths of all streams."""
    known = len(production.rungs)
    rungs = [rung for rung in exploration.rungs if rung not in production.rungs]
    production.include(rungs, [exploration.defended(rung) for rung in rungs])
    samples, counts = exploration.amis.samples, production.counts.copy()
    # Rungs on the way to the range are drawn from only as its hotter neighbours, which guard its tails.
    used = {exploration.nearest(samples, exponents) for exponents in rule.powers}
    for k, rung in enumerate(rungs, known):
        if used & set(production.rungs[k : k + 2]):
            doubt = np.clip(0.85 / (rung.efficiency + 1e-9), 1, 2.5)  # a poor fit is likelier to hide a tail
            counts[k] = 8 * round(8 * doubt**2 if np.array_equal(rung.exponents, POSTERIOR) else doubt)
    (cold, hot), _ = rule.support.rectangles[0]
    if exploration.evaluator.model.fisher is not None and cold < hot and not known and exploration.surveyed:
        # A study of temperature will want the covolume too, whose weights are uneven, above all across the prior.
        counts *= 2
        counts[0] = max(counts[0], 256)
    counts = production.affordable(counts)
    if counts.sum() * REPLICATES < 256:
        raise OutOfCalls
    return counts


def _poor(diagnostics: Diagnostics, rule: StoppingRule, extra: float, exploration: Exploration, rounds: int) -> bool:
    """Whether better proposals would be cheaper or safer than more draws from these."""
    finer = max(PRECISION / rule.precision, 1)
    lone = (diagnostics.share > 0.7 * finer * rule.precision * rule.leeway) | ~diagnostics.healthy
    lone[1:] &= rounds > 2  # the first streams away from the posterior are too short to tell
    return bool(lone.any() or extra > 2 * finer**2 * len(exploration.amis.samples.points))
