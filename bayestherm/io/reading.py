"""The one way in for a run, whichever sampler made it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import warn
from ..evaluation import Evaluator
from ..model import Model
from ..run import Run
from . import bilby, draws, dynesty, emcee, matching, nautilus
from .columns import with_reach
from .locate import read_path


def read(
    source: Any, model: Model | None = None, *, names: Sequence[str] | None = None, seed: int | None = 0, **options: Any
) -> Run:
    """Read a run of bayestherm or of another sampler. Nothing is unpickled, and nothing is written.

    Parameters
    ----------
    source
        The root of a run's files, any one of them, or a folder that holds one run: of bayestherm, PolyChord,
        MultiNest, UltraNest, emcee, Cobaya, MontePython, CosmoSIS, CmdStan, bilby, ArviZ or any code that writes
        GetDist's chains. Or a dynesty sampler or its results, a nautilus sampler, an emcee sampler or backend, ArviZ
        data, NumPyro's MCMC, a bilby result, or a pair of arrays (chain, log_prob).
    model
        The model that was sampled. A nested run gains ln π, and with it entropies and other temperatures.
        A Markov chain starts the adaptive engine, whose run is returned, and so gains ln Z.
    names
        Names for the columns of parameters, in order.
    seed
        For the simulated volumes behind a nested run's errors, and for the engine.
    options
        Passed to `bt.sample` when a chain starts the engine: `precision`, `max_calls`, `workers` and so on.

    Returns
    -------
    Run
        With the range of states that its points support.
    """
    rng = np.random.default_rng(seed)
    return completed(as_found(source, rng), model, names, rng, seed, options)


def as_found(source: Any, rng: np.random.Generator) -> Run:
    """The first half of `read`: the run as its sampler left it."""
    if isinstance(source, str | os.PathLike):
        return read_path(Path(source).expanduser(), rng)
    # Objects are known by what they offer, so that no sampler has to be imported.
    if hasattr(source, "get_chain"):
        return emcee.read(source)
    if isinstance(source, tuple) and len(source) == 2:
        return emcee.read_arrays(*source)
    if hasattr(source, "shell_log_v"):
        return nautilus.read(source, rng)
    if hasattr(source, "search_parameter_keys"):
        return bilby.read(source)
    if hasattr(source, "get_extra_fields"):
        return draws.read_numpyro(source)
    if hasattr(getattr(source, "posterior", None), "data_vars"):
        return draws.read_arviz(source)
    results = getattr(source, "results", source)
    if hasattr(results, "logvol"):
        return dynesty.read(results, rng)
    raise TypeError(
        "bt.read takes a path, a dynesty sampler or its results, a nautilus sampler, an emcee sampler or backend, "
        "ArviZ data with a posterior, NumPyro's MCMC, a bilby result, "
        f"or a pair (chain, log_prob); not {type(source).__name__}."
    )


def completed(
    run: Run,
    model: Model | None,
    names: Sequence[str] | None,
    rng: np.random.Generator,
    seed: int | None,
    options: dict[str, Any],
) -> Run:
    """The second half: with its names, its model and the range of states that it supports."""
    if options and (model is None or run.normalised):
        raise TypeError(f"{', '.join(options)}: bt.sample's settings apply only to a Markov chain read with its model.")
    if "named" not in run.settings:  # one of our own engines made it
        if names is not None:
            raise ValueError("names= is for other samplers' runs. A bayestherm run keeps its own.")
        return run if model is None else replace(run, model=run.require_model(model, "Reading"))
    run = run if names is None else matching.renamed(run, names)
    if model is not None:
        run = matching.aligned(run, model)
        with Evaluator(model) as evaluator:
            mismatch = matching.mismatch(run, evaluator, rng)
        if not run.normalised:
            fresh = _started_from(run, model, mismatch, seed, options)
            return replace(fresh, calls=fresh.calls + evaluator.calls)
        run = _joined(run, model, mismatch)
    if run.settings.get("density") == draws.NO_DENSITY:
        raise ValueError(f"These draws from {run.engine} come with no log density. Pass their model too.")
    run = with_reach(run)
    if run.fault:
        warn(f"This run gives no result: {run.fault}")
    return run


def _joined(run: Run, model: Model, mismatch: str | None) -> Run:
    if mismatch:
        warn(
            f"The {run.engine} run is not of this model: {mismatch}. The model was left out, so the results are "
            "the run's own, and NaN where they need the prior's density."
        )
        return replace(run, diagnostics=run.diagnostics | {"mismatch": mismatch})
    return matching.with_model(run, model)


def _started_from(chain: Run, model: Model, mismatch: str | None, seed: int | None, options: dict[str, Any]) -> Run:
    """The engine only starts from the chain, so the chain may be short or of another model, if it has every mode."""
    from ..samplers import sample

    notes = chain.diagnostics | {"engine": chain.engine, "fault": chain.fault, "mismatch": mismatch}
    if mismatch:
        warn(f"The {chain.engine} chain is not of this model: {mismatch}. The results are the model's.")
    elif chain.fault:
        warn(f"The results are the model's, sampled afresh, but {chain.fault}")
    run = sample(model, seed=seed, start=replace(chain, fault=None), **options)
    return replace(run, diagnostics=run.diagnostics | {"start": notes})
