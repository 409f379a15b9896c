"""The posterior of a bilby result: the object, or its JSON or HDF5 file. No class that a file names is imported."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..run import Run
from .columns import Columns
from .files import contents
from .mcmc import Chain, chain_run, of_walkers

KEYS = ("posterior", "search_parameter_keys", "use_ratio", "log_noise_evidence")


def read(result: Any) -> Run:
    return _run(*(getattr(result, key) for key in KEYS))


def read_json(path: str, _: np.random.Generator) -> Run:
    with contents(path) as raw:
        result = json.loads(raw)
        if not (isinstance(result, dict) and isinstance(result.get("posterior"), dict)):
            raise ValueError("This is not a bilby result with a posterior.")
        fields: list[Any] = [result["posterior"].get("content", {}), *(result.get(key, ()) for key in KEYS[1:])]
        return _run(*fields)


def is_hdf5(file: Any) -> bool:
    return "search_parameter_keys" in file and "posterior" in file


def read_hdf5(file: Any) -> Run:
    use_ratio, noise = (file[key][()] if key in file else None for key in KEYS[2:])
    return _run(file["posterior"], list(file["search_parameter_keys"].asstr()), use_ratio is np.True_, noise)


def _run(posterior: Mapping[str, Any], names: Sequence[str], use_ratio: Any, noise: Any) -> Run:
    keys = [*names, "log_likelihood", "log_prior"]
    for key in [key for key in keys if key not in posterior]:
        raise ValueError(f"The posterior of this bilby result lacks {key!r}.")
    table = np.column_stack([np.asarray(posterior[key], dtype=float) for key in keys])
    weight = np.ones(len(table))
    if (np.diff(table[:, -2]) >= 0).all():  # a nested sampler's draws, in the order of their likelihoods
        table, counts = np.unique(table, axis=0, return_counts=True)
        order = np.random.default_rng(0).permutation(len(table))
        table, weight = table[order], counts[order].astype(float)
    log_l = table[:, -2] + (np.nan_to_num(noise) if use_ratio else 0)
    chain = Chain("the posterior", table[:, :-2], log_l, table[:, -1], weight)
    return chain_run("bilby", Columns(list(names)), of_walkers(chain), separate=True)
