"""CosmoSIS's chains: the varied parameters, extra outputs, and then ln π and ln(Lπ)."""

from __future__ import annotations

import numpy as np

from ..run import Run
from .columns import Columns
from .mcmc import Chain, chain_run, of_walkers
from .settings import setting
from .table import Table

MARKOV = ("emcee", "metropolis", "zeus", "pymc", "kombine")  # its samplers that write Markov chains
BOOKKEEPING = ("prior", "like", "post")


def wrote(output: Table) -> bool:
    return setting(output, "sampler") is not None and setting(output, "n_varied") is not None


def read(outputs: list[Table]) -> Run:
    first = outputs[0]
    names, sampler = [name.lower() for name in first.names], setting(first, "sampler")
    if sampler not in MARKOV:
        raise ValueError(
            f"{first.source} is from CosmoSIS's sampler {sampler!r}, so it is not a Markov chain. For a nested run, "
            "read the sampler's own files, which hold its dead points."
        )
    if "post" not in names:
        raise ValueError(f"The header of {first.source} must name each of its columns, with 'post' among them.")
    own = [i for i, name in enumerate(names) if name not in BOOKKEEPING]
    parameters = [first.names[i] for i in own]
    columns = Columns(parameters, frozenset(parameters[int(setting(first, "n_varied") or 0) :]))
    separate = "prior" in names
    chains = []
    for output in outputs:
        log_p = output.values[:, names.index("post")]
        log_prior = output.values[:, names.index("prior")] if separate else np.zeros(len(log_p))
        log_l = log_p - np.where(log_prior > -np.inf, log_prior, 0)
        chains += of_walkers(Chain(output.source, output.values[:, own], log_l, log_prior, np.ones(len(log_p))))
    return chain_run("CosmoSIS", columns, chains, separate=separate)
