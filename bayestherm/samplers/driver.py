"""What sampling involves whichever engine runs: settings, the seed, the evaluator and the finished run."""

from __future__ import annotations

import inspect
import os
import platform
from concurrent.futures import Executor
from dataclasses import replace
from importlib import import_module, metadata
from typing import Any

import numpy as np

from .. import __version__
from ..errors import unknown, warn
from ..evaluation import Evaluator, OutOfCalls, Points, Seed
from ..evaluation.safeguards import NoisyLikelihood, Safeguards, derived_columns
from ..model import Model
from ..priors.resolution import unresolved
from ..run import Run
from ..run.estimate import REPLICATES
from ..run.record import Range, Support
from ..run.replicates import Jackknife
from .request import MOST_PARAMETERS, MOST_WITH_GRADIENT, Draws, NoResult, Request, requested_support

ENGINES = {"adaptive": "adaptive", "emcee": "tempered", "dynesty": "nested"}


def sample(
    model: Model,
    engine: str = "adaptive",
    seed: Seed = None,
    *,
    T: Range | float | None = None,
    lam: Range | float | None = None,
    precision: float | None = None,
    max_calls: int | None = None,
    max_time: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Run:
    """Sample a model, for all its thermodynamics at once.

    Parameters
    ----------
    model
        The likelihood and its priors.
    engine
        "adaptive", "emcee" or "dynesty".
    seed
        One seed gives one result. Without it, or from a NumPy `Generator`, a seed is drawn and kept in `run.seed`.
    T, lam
        The rectangle of states to support, each as (low, high); one that is left out is 1.
        With neither, the run aims at λ from 0 to 2 at T = 1, and T from 0.5 to 10 at λ = 1. The default engine goes
        only as far as doubles its cost, and `run.support` says how far that was.
    precision
        The error wanted on ln Z at T = λ = 1. Three times as much is allowed across the range.
    max_calls
        The most likelihood calls to spend. If they run out, there is a warning, and NaN for what cannot be trusted.
    max_time
        The most seconds of wall time to sample for, with the same effect. Where it ends a run varies with the machine.
    workers
        The number of local processes that evaluate the likelihood, or −1 for all cores. It never changes the result.
    executor
        A `concurrent.futures.Executor` or a Dask client, to use instead of local processes. It is left running.
    checkpoint
        A file that records the run as it goes. After a kill or Ctrl-C the same call continues from it.
    progress
        Show calls, ln Z and the time left on stderr. By default only long runs in a terminal or notebook do.
    options
        Settings of the engine.

    Returns
    -------
    Run
        Weighted points. `run.at()` is the posterior, with ln Z, and `run.at(T=2)` another state.

    Examples
    --------
    >>> model = bt.Model(lambda x: -x[0] ** 2 / 2, {"x": stats.norm()})
    >>> run = bt.sample(model, seed=1)
    >>> print(f"{run.at().log_z.value:.1f}")  # −½ ln 2
    -0.3
    """
    if not isinstance(model, Model):
        raise TypeError("bt.sample takes a model: bt.Model(log_likelihood, priors).")
    support = requested_support(T, lam, model.prior.proper)
    how: dict[str, Any] = {"workers": workers, "executor": executor, "checkpoint": checkpoint, "progress": progress}
    how["max_time"] = max_time
    return _sample(model, engine, seed, support, precision, max_calls, options, how, T is not None or lam is not None)


def extend(
    run: Run,
    *,
    model: Model | None = None,
    T: Range | float | None = None,
    lam: Range | float | None = None,
    precision: float | None = None,
    max_calls: int | None = None,
    max_time: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Run:
    """Take an adaptive run to a finer precision or a wider range, keeping its points.

    Parameters
    ----------
    run
        A run of the adaptive engine.
    model
        Needed for a loaded run. One whose likelihood or prior is not the run's is refused.
    T, lam
        A rectangle of states to add to the range.
    precision
        The error wanted on ln Z. The default is the run's own.
    max_calls
        The most new likelihood calls to spend.
    max_time, workers, executor, checkpoint, progress, options
        As for `sample`.

    Returns
    -------
    Run
        A new run. The old one is unchanged.
    """
    model = run.require_model(model, "Extending a run")
    if not run.resume:
        raise ValueError("Only a run of the adaptive engine can be extended. Try bt.sample(model, start=run).")
    rectangles = run.support.rectangles
    if T is not None or lam is not None or not rectangles:
        rectangles += requested_support(T, lam, run.proper).rectangles
    precision = run.settings["precision"] if precision is None else precision
    how: dict[str, Any] = {"workers": workers, "executor": executor, "checkpoint": checkpoint, "progress": progress}
    how["max_time"] = max_time
    options |= {"earlier": run}
    return _sample(model, run.engine, run.seed, Support(rectangles), precision, max_calls, options, how)


def _sample(
    model: Model,
    engine: str,
    seed: Seed,
    support: Support,
    precision: float | None,
    max_calls: int | None,
    options: dict[str, Any],
    how: dict[str, Any],
    binding: bool = True,
) -> Run:
    if engine not in ENGINES:
        raise ValueError(unknown("engine", engine, ENGINES))
    if model.prior.dim > (MOST_WITH_GRADIENT if model.has_gradient and engine == "adaptive" else MOST_PARAMETERS):
        raise ValueError(
            f"The engines take up to {MOST_PARAMETERS} free parameters, not {model.prior.dim:,}. "
            f"With value_and_grad=, the default one takes up to {MOST_WITH_GRADIENT:,}."
        )
    module = import_module(f".{ENGINES[engine]}", __package__)
    known = list(inspect.signature(module.draw).parameters)[3:]
    for name in set(options) - set(known):
        raise TypeError(unknown("setting", name, [*list(inspect.signature(sample).parameters)[1:-1], *known]))
    precision = module.PRECISION if precision is None else precision
    max_calls = module.MAX_CALLS if max_calls is None else max_calls
    if not (precision > 0 and max_calls >= 1):
        raise ValueError(f"precision and max_calls must be positive, not {precision} and {max_calls}.")
    earlier: Run | None = options.get("earlier")
    spent = earlier.calls if earlier else 0
    settings = {"support": support.rectangles, "precision": precision, "max_calls": max_calls}
    if how["max_time"] is not None:
        settings["max_time"] = how["max_time"]
    settings |= {key: value for key, value in options.items() if not isinstance(value, Run)}
    identity = {"engine": engine, "ranges of (T, lam)": support.rectangles, "precision": precision, **options}
    with Evaluator(model, max_calls=max_calls, seed=seed, settings=identity, **how) as evaluator:
        rng = np.random.default_rng([evaluator.seed, spent])
        safeguards = Safeguards(evaluator, precision)
        safeguards.before()
        if earlier:
            safeguards.require_same_model(earlier, support)
        try:
            if model.prior.dim:
                with evaluator.holding_back(safeguards.calls):
                    draws = module.draw(evaluator, Request(support, precision, binding), rng, **options)
            else:
                draws = _single_point(evaluator, support)
        except (NoResult, NoisyLikelihood) as reason:
            draws = _nothing(evaluator, str(reason))
        except OutOfCalls:
            draws = _nothing(evaluator, evaluator.too_soon)
        run = _with_unresolved(draws, evaluator).as_run(model, engine)
        fault = safeguards.after(run)
        derived = safeguards.by_products.columns(run) | derived_columns(evaluator, run)
        run = replace(
            run,
            fault=fault,
            # An extension shares its parent's points, and so its errors.
            replicates=replace(run.replicates, origin=(earlier or run).replicates.origin),
            calls=spent + evaluator.calls + evaluator.probes,
            seed=evaluator.seed,
            settings=settings,
            prior_error=model.prior.log_error,
            versions=_versions(engine),
            derived=derived,
            diagnostics=run.diagnostics | model.notes | ({"nan_calls": evaluator.nans} if model.nan_is_zero else {}),
        )
        if evaluator.shows_progress:
            evaluator.report("done", run.at(quiet=True).log_z)
    if evaluator.nans:
        warn(f"The likelihood returned NaN in {evaluator.nans:,} of {evaluator.calls:,} calls, read as L = 0.")
    if run.fault:
        warn(f"This run gives no result: {run.fault}")
    return run


def _with_unresolved(draws: Draws, evaluator: Evaluator) -> Draws:
    """Points that floating point cannot tell from an edge of the prior count as truncated, where that matters."""
    points = draws.points
    hidden = unresolved(evaluator.model.prior, points.z, points.theta, points.log_l, evaluator.probe)
    return replace(draws, truncated=hidden if draws.truncated is None else hidden | draws.truncated)


def _single_point(evaluator: Evaluator, support: Support) -> Draws:
    """With every parameter fixed, Z is L at the one point. Copies of it give replicates, which all agree."""
    count = 8 * REPLICATES
    points = evaluator.points(np.empty((1, 0)))[np.zeros(count, dtype=int)]
    return Draws(points, np.full(count, -np.log(count)), Jackknife(np.arange(0, count + 1, 8)), support)


def _nothing(evaluator: Evaluator, fault: str) -> Draws:
    """A run that holds one point, never evaluated, and says why."""
    z = np.zeros((1, evaluator.model.prior.dim))
    theta, log_prior, log_jacobian = evaluator.model.prior.forward(z)
    points = Points(z, theta, np.array([-np.inf]), log_prior, log_jacobian)
    return Draws(points, np.zeros(1), Jackknife(np.array([0, 1, 1])), Support(()), fault=fault)


def _versions(engine: str) -> dict[str, str]:
    libraries = ["numpy", "scipy", "h5py"] + ([] if engine == "adaptive" else [engine])
    return {"bayestherm": __version__, "python": platform.python_version()} | {
        x: metadata.version(x) for x in libraries
    }
