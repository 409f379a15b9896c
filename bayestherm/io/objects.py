"""The results of dynesty, nautilus and emcee, in memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..run import Run
from ..run.estimate import REPLICATES
from ..run.replicates import Jackknife
from .columns import Columns
from .mcmc import Chain, chain_run
from .nested import TOLERANCE, final_count, nested_run, unfinished, with_missing_mass


def convert(source: Any, rng: np.random.Generator) -> Run:
    """Objects are known by what they offer, so that no sampler has to be imported."""
    if hasattr(source, "get_chain"):
        if not source.iteration:
            raise ValueError("The emcee sampler has not been run.")
        return walkers(source.get_chain(), source.get_log_prob(), getattr(source, "parameter_names", None))
    if isinstance(source, tuple) and len(source) == 2:
        return walkers(*source)
    if hasattr(source, "shell_log_v"):
        return nautilus(source, rng)
    if hasattr(results := getattr(source, "results", source), "logvol"):
        return dynesty(results, rng)
    raise TypeError(
        "bt.read takes a path, a dynesty sampler or its results, a nautilus sampler, an emcee sampler or backend, "
        f"or a pair (chain, log_prob); not {type(source).__name__}."
    )


def walkers(chain: ArrayLike, log_prob: ArrayLike, names: dict[str, Any] | None = None) -> Run:
    theta, log_p = np.asarray(chain, dtype=float), np.asarray(log_prob, dtype=float)
    if log_p.ndim not in (1, 2) or theta.shape[:-1] != log_p.shape or not theta.size:
        raise ValueError(
            "A chain has shape (steps, walkers, parameters) or (steps, parameters), and its log_prob the same without "
            f"the last axis; not {theta.shape} and {log_p.shape}."
        )
    if log_p.ndim == 1:
        theta, log_p = theta[:, None], log_p[:, None]
    chains = []
    for k in range(theta.shape[1]):
        moved = np.flatnonzero(np.r_[True, (theta[1:, k] != theta[:-1, k]).any(1) | (log_p[1:, k] != log_p[:-1, k])])
        stay = np.diff(moved, append=len(theta)).astype(float)
        chains.append(Chain(f"walker {k}", theta[moved, k], log_p[moved, k], np.zeros(len(moved)), stay))
    return chain_run("emcee", _emcee_columns(names, theta.shape[2]), chains, separate=False)


def _emcee_columns(names: dict[str, Any] | None, count: int) -> Columns:
    """emcee maps each name to a column or to a list of them."""
    if not names:
        return Columns.numbered(count)
    place = {
        i: f"{name}[{k}]" if np.ndim(where) else name
        for name, where in names.items()
        for k, i in enumerate(np.atleast_1d(where))
    }
    return Columns([place[i] for i in range(count)])


def dynesty(results: Any, rng: np.random.Generator) -> Run:
    values, start = np.asarray(results.samples, dtype=float), float(getattr(results, "logvol_init", 0.0))
    if len(values) < 2:
        raise ValueError("The dynesty sampler has not been run.")
    # Each of dynesty's steps leaves n/(n + 1) of the volume, in static, dynamic and merged runs and through ties.
    live = np.maximum(1, np.round(1 / np.expm1(-np.diff(results.logvol, prepend=start)), 3))
    final = final_count(live)
    tolerance = TOLERANCE + 0.001 * final  # its default stop loosens with the number of live points
    columns = Columns.numbered(values.shape[1])
    run = nested_run("dynesty", columns, values, results.logl, rng, final=final, live=live, tolerance=tolerance)
    run = replace(run, calls=int(np.sum(results.ncall)))
    return with_missing_mass(run, np.exp(start), 0.0, rng) if start < 0 else run


def nautilus(sampler: Any, rng: np.random.Generator) -> Run:
    """Points are independent draws within shells of known volume, so any random division of them gives replicates."""
    if not np.sum(sampler.shell_n):
        raise ValueError("The nautilus sampler has not been run.")
    named = not callable(sampler.prior) or sampler.pass_dict
    points, _, log_l = sampler.posterior(return_as_dict=named)
    if named:
        table = points if isinstance(points, dict) else {name: [x[name] for x in points] for name in points[0]}
        fixed = frozenset(name for name, x in table.items() if not np.ptp(x))
        columns, points = Columns(list(table), fixed), np.column_stack(list(table.values()))
    else:
        columns = Columns.numbered(points.shape[1])
    log_mass = np.repeat(sampler.shell_log_v - np.log(np.maximum(sampler.shell_n, 1)), sampler.shell_n)
    part = rng.integers(2 * REPLICATES, size=len(log_l))
    order = np.argsort(part, kind="stable")
    run = columns.run(
        points[order],
        log_l[order],
        log_prior=None,
        log_weight=log_mass[order],
        replicates=Jackknife(np.searchsorted(part[order], np.arange(2 * REPLICATES + 1))),
        engine="nautilus",
        from_prior=True,
        calls=int(sampler.n_like),
    )
    return run if sampler.explored else unfinished(run, "it is still exploring")
