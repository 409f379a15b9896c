"""Chains in GetDist's format, as from CosmoMC: weight, −ln(Lπ), then the parameters."""

from __future__ import annotations

import re

import numpy as np

from ..arrays import Array
from ..run import Run
from .columns import Columns
from .mcmc import Chain, chain_run, of_walkers
from .parsing import key
from .settings import beside, last_number, optional_text
from .table import Table

SECOND_COLUMN = re.compile(r"-.*|minus.*|neg.*|like", re.IGNORECASE)  # names that mean −ln(Lπ)
LEAST_CORRELATION = 0.2  # between −ln(Lπ) and the distance from the centre, in ranks


def read(root: str, outputs: list[Table]) -> Run:
    columns = _columns(root, outputs[0])
    T = _temperature(root)
    split = [i for i, name in enumerate(columns.names) if name == "chi2_prior"]  # CosmoMC records the prior's share
    chains = []
    for output in outputs:
        weight, log_p, values = output.values[:, 0], -T * output.values[:, 1], output.values[:, 2:]
        log_prior = -values[:, split].sum(1) / 2
        chains += of_walkers(Chain(output.source, values, log_p - log_prior, log_prior, weight))
    return chain_run("GetDist", columns, chains, separate=bool(split), T=T)


def _temperature(root: str) -> float:
    """That of a heated chain, whose second column is divided by it."""
    for path in (beside(root, ".properties.ini"), beside(root, ".inputparams")):
        T = last_number(r"(?m)^[ \t]*temperature *=", optional_text(path))
        if T is not None and T <= 0:
            raise ValueError(f"{path} gives a temperature of {T:g}, which must be positive.")
        if T is not None:
            return T
    return 1.0


def _columns(root: str, output: Table) -> Columns:
    """From the header or the list of names. With neither, the numbers themselves must look like a chain's."""
    header = output.names
    if header and not (key(header[0]) == "weight" and SECOND_COLUMN.fullmatch(header[1])):
        raise ValueError(
            f"{output.source} is not a GetDist chain: its header begins with {header[0]!r} and {header[1]!r}, "
            "not with 'weight' and '-loglike'."
        )
    columns = Columns.from_paramnames(root, output.values.shape[1] - 2)
    if columns.named:
        return columns
    if header:
        return Columns(header[2:])
    if not _looks_like_a_chain(output.values):
        raise ValueError(
            f"{output.source} seems to hold {output.values.shape[1]} parameters and no ln L: its first two columns do "
            f"not look like a weight and −ln(Lπ). If they are, name the others in {beside(root, '.paramnames')}. "
            "For plain samples, pass the pair (chain, log_prob) to bt.read."
        )
    return columns


def _looks_like_a_chain(table: Array) -> bool:
    """Weights count repeats, not rows, and the density falls away from the centre unless it is flat."""
    from scipy.stats import spearmanr

    table = table[np.isfinite(table).all(1)]
    weight, energy, values = table[:, 0], table[:, 1], table[:, 2:]
    if (weight % 1).any() or (np.diff(weight) > 0).all():
        return False
    if not np.ptp(energy):
        return True
    whitened, _ = np.linalg.qr(values - values.mean(0))
    return bool(spearmanr(energy, (whitened**2).sum(1)).statistic > LEAST_CORRELATION)
