"""The adaptive engine: importance sampling from proposals that it fits itself, bridged by MCMC where they fall short.

find modes → temper and fit → freeze → draw → check the weights → refit, or bridge → widen the range
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...arrays import log_sum_exp
from ...evaluation import POSTERIOR, Evaluator, OutOfCalls
from ...inference.qmc import Sobol
from ...inference.space import Space
from ...inference.tuning import TUNING
from ...run import Run
from ..request import MOST_PARAMETERS, Draws, NoResult, Request
from . import beginning, saved_state
from .attempt import Attempt
from .gradient_trainer import GradientTrainer, Unmixed
from .map_trainer import MapTrainer
from .search import Search

PRECISION = TUNING.usual_precision
MAX_CALLS = 5_000_000
MOST_SEARCH = 30
MOST_ATTEMPTS = 5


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
    dim = evaluator.model.prior.dim
    sobol = Sobol(dim + 1, int(rng.integers(2**32)))
    if evaluator.model.has_gradient and dim > TUNING.most_cooled and not saved_state.held_by(earlier):
        # Chains that keep to separate modes need a mixture, if there are few enough parameters for one.
        with suppress(*[Unmixed] * (dim <= MOST_PARAMETERS)):
            return _with_gradients(Space(evaluator, rng, circles=False), sobol, request, start or earlier)
    effort = search * TUNING.effort(request.precision)
    return _with_maps(Search(Space(evaluator, rng), sobol, effort), request, start, earlier, search)


def _with_gradients(space: Space, sobol: Sobol, request: Request, start: Run | None) -> Draws:
    trainer = GradientTrainer(space, request.precision)
    attempt = Attempt(space, trainer, sobol, request)
    posterior = attempt.exploration.settled(trainer.first_rung(beginning.hint(start, space)))
    attempt.stem = beginning.finite_end(attempt.exploration, [posterior])
    return replace(attempt.complete().draws(), resume=saved_state.nothing())


def _with_maps(search: Search, request: Request, start: Run | None, earlier: Run | None, boost: float) -> Draws:
    """If a mode turns up that the proposals lack, they take it in, or for a heavy one the attempt is begun again."""
    space, trainer = search.space, MapTrainer(search, request.precision)
    attempt, given = Attempt(space, trainer, search.sobol, request), start or earlier
    if earlier is not None and saved_state.held_by(earlier):
        attempt.stem = saved_state.restore(earlier.resume, attempt.production, search)
    else:
        hint = beginning.hint(given, space)
        attempt.stem = beginning.from_hint(attempt.exploration, trainer, hint) if hint else []
    # A chain may sit in one of several modes, so only a run that has searched is taken at its word.
    if attempt.stem and boost == 1 and given is not None and given.engine == "adaptive":
        return _described(attempt.complete(), search)
    survey = search.survey(fold=not attempt.stem)
    narrow = not attempt.stem or boost > 1  # whether the search for narrow modes is still to come
    lacking = beginning.lacking(attempt.exploration, trainer, 0) if attempt.stem else 1.0
    for _ in range(MOST_ATTEMPTS):
        known = len(search.modes)
        if lacking > TUNING.most_seeded:
            attempt = Attempt(space, trainer, search.sobol, request)
            attempt.stem = beginning.from_survey(attempt.exploration, trainer, survey)
        elif lacking:
            attempt.reopen()
        if narrow:
            # Most of that search comes while little work is at stake, and the rest when the calls left are known.
            _search_around(attempt, search, attempt.calls_to_come())
            narrow, lacking = False, beginning.lacking(attempt.exploration, trainer, known)
            if lacking:
                continue
        attempt.complete()
        if search.shell_points:
            _search_around(attempt, search, 0)
        lacking = beginning.lacking(attempt.exploration, trainer, known)
        if not lacking:
            return _described(attempt, search)
    raise NoResult("each attempt met new modes. Raise search=, or give each region a prior of its own.")


def _search_around(attempt: Attempt, search: Search, to_come: float) -> None:
    """With what the run will leave of the calls that are cheap. The first time it gets a few in any case."""
    calls = search.evaluator.calls
    allowance = search.effort * min(TUNING.cheap_calls_per_parameter * search.space.dim, TUNING.searched_calls)
    # Calls that a gradient saved stay saved.
    spare = allowance - to_come - calls + search.climbing_calls
    least = np.clip(calls / 10, attempt.cheap_calls / 20, attempt.cheap_calls) if to_come else 0
    samples = attempt.stem[-1].rung.samples
    with suppress(OutOfCalls):  # a finished run must not be lost to a last look
        search.around(max(spare, least), float(log_sum_exp(samples.log_weights(POSTERIOR))) + samples.offset)


def _described(attempt: Attempt, search: Search) -> Draws:
    draws = attempt.draws()
    resume = saved_state.keep(attempt.production, search, attempt.stem)
    return replace(draws, diagnostics=draws.diagnostics | search.findings(), resume=resume)
