"""Draws by variable: an ArviZ object, its netCDF file, or NumPyro's MCMC."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..run import Run
from .columns import Columns
from .mcmc import Chain, chain_run

NO_DENSITY, UNCONSTRAINED = "none", "unconstrained"  # values of a run's setting "density", which a model's cannot match


def read_arviz(data: Any) -> Run:
    """`InferenceData`, or a `DataTree`."""
    variables = {name: x.transpose("chain", "draw", ...).values for name, x in data.posterior.data_vars.items()}
    statistics = getattr(data, "sample_stats", {})
    return _run("ArviZ", variables, statistics["lp"].values if "lp" in statistics else None)


def is_netcdf(file: Any) -> bool:
    """Whether ArviZ wrote this open HDF5 file."""
    return "posterior/chain" in file and "posterior/draw" in file


def read_netcdf(file: Any) -> Run:
    variables = {name: x[()] for name, x in file["posterior"].items() if x.ndim >= 2}
    return _run("ArviZ", variables, file["sample_stats/lp"][()] if "sample_stats/lp" in file else None)


def read_numpyro(mcmc: Any) -> Run:
    if mcmc.last_state is None:
        raise ValueError("NumPyro's MCMC has not been run.")
    variables = mcmc.get_samples(group_by_chain=True)
    if not isinstance(variables, Mapping):
        raise ValueError("NumPyro's MCMC ran on a potential, so its draws have no names. Pass (chain, log_prob).")
    energy = mcmc.get_extra_fields(group_by_chain=True).get("potential_energy")
    latent = getattr(mcmc.last_state, "z", variables)
    return _run("NumPyro", variables, None if energy is None else -np.asarray(energy), set(variables) - set(latent))


def _run(engine: str, variables: Mapping[str, Any], log_p: Array | None, derived: Collection[str] = ()) -> Run:
    """Each variable has the shape (chains, draws, ...)."""
    names, blocks, others = [], [], set()
    for name, given in variables.items():
        x = np.asarray(given, dtype=float)
        own = [f"{name}[{','.join(map(str, i))}]" for i in np.ndindex(x.shape[2:])] if x.ndim > 2 else [name]
        names += own
        blocks.append(x.reshape(*x.shape[:2], len(own)))
        others |= set(own) if name in derived or not np.isfinite(x).all() else set()
    if not names:
        raise ValueError(f"The posterior from {engine} holds no variable.")
    values = np.concatenate(blocks, axis=2)
    zeros, ones = np.zeros(values.shape[1]), np.ones(values.shape[1])
    chains = [
        Chain(f"chain {k}", rows, zeros if log_p is None else log_p[k].astype(float), zeros, ones)
        for k, rows in enumerate(values)
    ]
    run = chain_run(engine, Columns(names, frozenset(others)), chains, separate=False)
    return replace(run, settings=run.settings | {"density": NO_DENSITY if log_p is None else UNCONSTRAINED})
