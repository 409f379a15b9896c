"""The walkers of emcee: a sampler, a backend, its HDF5 file, or plain arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..run import Run
from .columns import Columns
from .mcmc import Chain, chain_run, walker_count

CLEARLY_SMALLER = 0.5  # the ratio of typical jumps at which an axis is surely that of the steps


def read(sampler: Any) -> Run:
    """A sampler or a backend."""
    if not sampler.iteration:
        raise ValueError("The emcee sampler has not been run.")
    return _run(sampler.get_chain(), sampler.get_log_prob(), getattr(sampler, "parameter_names", None))


def backends_in(file: Any) -> list[str]:
    """The groups of an open HDF5 file that emcee wrote."""
    return [name for name, group in file.items() if {"iteration", "nwalkers"} <= set(group.attrs)]


def read_group(group: Any) -> Run:
    """One of those. Room is made for every step beforehand, so only the first rows may be filled."""
    steps = group.attrs["iteration"]
    if not steps:
        raise ValueError("The emcee sampler has not been run.")
    return _run(group["chain"][:steps], group["log_prob"][:steps])


def read_arrays(chain: ArrayLike, log_prob: ArrayLike) -> Run:
    """Steps first, as from emcee, walkers first, as from Stan and NumPyro, or flattened."""
    theta, log_p = np.asarray(chain, dtype=float), np.asarray(log_prob, dtype=float)
    if log_p.ndim not in (1, 2) or theta.shape[:-1] != log_p.shape or not theta.size:
        raise ValueError(
            "A chain has shape (steps, walkers, parameters), (walkers, steps, parameters) or (steps, parameters), and "
            f"its log_prob the same without the last axis; not {theta.shape} and {log_p.shape}."
        )
    if log_p.ndim == 1:
        walkers = walker_count(theta)
        first = len(theta) % walkers
        return _run(theta[first:].reshape(-1, walkers, theta.shape[1]), log_p[first:].reshape(-1, walkers))
    if _steps_axis(theta) == 1:
        return _run(theta.swapaxes(0, 1), log_p.T)
    return _run(theta, log_p)


def _steps_axis(theta: Array) -> int:
    """A walker stays nearer to its own last place than to the next walker. If it does not, the steps are the more."""
    shorter, longer = (1, 0) if theta.shape[0] >= theta.shape[1] else (0, 1)
    if theta.shape[shorter] == 1:
        return longer
    with np.errstate(invalid="ignore"):
        jumps = [np.median(np.abs(np.diff(theta, axis=axis)), axis=(0, 1)) for axis in (0, 1)]
    return shorter if np.mean(jumps[shorter] < CLEARLY_SMALLER * jumps[longer]) > 0.5 else longer


def _run(theta: Array, log_p: Array, names: dict[str, Any] | None = None) -> Run:
    chains = []
    for k in range(theta.shape[1]):
        changed = (theta[1:, k] != theta[:-1, k]).any(1) | (log_p[1:, k] != log_p[:-1, k])
        moved = np.flatnonzero(np.r_[True, changed])
        stay = np.diff(moved, append=len(theta)).astype(float)
        chains.append(Chain(f"walker {k}", theta[moved, k], log_p[moved, k], np.zeros(len(moved)), stay))
    return chain_run("emcee", _columns(names, theta.shape[2]), chains, separate=False)


def _columns(names: dict[str, Any] | None, count: int) -> Columns:
    """emcee maps each name to a column or to a list of them."""
    if not names:
        return Columns.numbered(count)
    place = {
        i: f"{name}[{k}]" if np.ndim(where) else name
        for name, where in names.items()
        for k, i in enumerate(np.atleast_1d(where))
    }
    return Columns([place[i] for i in range(count)])
