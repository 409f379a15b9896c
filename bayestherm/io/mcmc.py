"""A run from Markov chains: burn-in dropped, replicates from long blocks, and no normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..estimate import REPLICATES
from ..model import ZERO
from ..replicates import Parts
from ..run import Run
from . import mixing
from .columns import Columns

DRAWS_PER_BLOCK = 6  # autocorrelation times in a block, which leaves errors at most 5% too small
FEWEST_BLOCKS = 8
LARGEST_R_HAT = 1.1
TAIL = 5e-4  # the share of the chain at each extreme of ln p that is too thinly visited to lean on


@dataclass(frozen=True, eq=False)
class Chain:
    """Rows in the order of sampling, each with a weight such as its multiplicity."""

    name: str
    values: Array
    log_l: Array
    log_prior: Array
    weight: Array

    def __getitem__(self, rows: Any) -> Chain:
        return Chain(self.name, self.values[rows], self.log_l[rows], self.log_prior[rows], self.weight[rows])

    def trace(self, free: Array, steps: int) -> Array:
        rows = self[mixing.trace_rows(self.weight, steps)]
        return np.c_[rows.log_l + rows.log_prior, rows.log_l, rows.values[:, free]]


def chain_run(engine: str, columns: Columns, chains: Sequence[Chain], *, separate: bool, T: float = 1.0) -> Run:
    """Chains that sampled (Lπ)^(1/T). Unless `separate`, their `log_l` is ln(Lπ) and their `log_prior` 0."""
    settled = [_settled(chain, columns.free) for chain in chains if _checked(chain).any()]
    if not settled:
        raise ValueError(f"The {engine} chain holds no samples.")
    values, log_l, log_prior, weight = (
        np.concatenate([getattr(chain, key) for chain in settled]) for key in ("values", "log_l", "log_prior", "weight")
    )
    diagnostics, fault = _verdict(settled, columns.free)
    diagnostics["burn_in"] = float(1 - weight.sum() / sum(chain.weight.sum() for chain in chains))
    count = int(np.clip(diagnostics["independent_draws"] // DRAWS_PER_BLOCK, 2, 2 * REPLICATES))
    edges = np.searchsorted(np.cumsum(weight) - weight / 2, np.linspace(0, weight.sum(), count + 1))
    return columns.run(
        values,
        log_l,
        log_prior=log_prior,
        log_weight=np.log(weight / weight.sum()) - (log_l + log_prior) / T,
        replicates=Parts(edges),
        rim=_tails(log_l + log_prior, values[:, columns.free], weight),
        T=T,
        engine=engine,
        normalised=False,
        separate=separate,
        fault=fault,
        diagnostics=diagnostics,
    )


def _checked(chain: Chain) -> Array:
    """Which rows count: those with weight, where the posterior does not vanish."""
    log_p = chain.log_l + chain.log_prior
    for bad, what in (
        (~((chain.weight >= 0) & (chain.weight < np.inf)), "a weight that is negative or not finite"),
        (~(log_p < np.inf), "a log-probability of NaN or +inf"),
    ):
        if bad.any():
            raise ValueError(f"Row {bad.argmax() + 1} of {chain.name} has {what}.")
    return (chain.weight > 0) & (log_p > ZERO)


def _settled(chain: Chain, free: Array) -> Chain:
    chain = chain[_checked(chain)]
    share = mixing.burn_in(chain.trace(free, min(len(chain.weight), mixing.LONGEST)))
    return chain[np.searchsorted(np.cumsum(chain.weight), share * chain.weight.sum()) :]


def _verdict(chains: Sequence[Chain], free: Array) -> tuple[dict[str, Any], str | None]:
    """Diagnostics, and why the chains cannot be trusted if they cannot."""
    lengths = [len(chain.weight) for chain in chains]
    steps = int(np.clip(np.median(lengths), 4, mixing.LONGEST))
    x = mixing.with_spreads([chain.trace(free, steps) for chain in chains])
    if not x.size:
        return {"chains": len(chains), "independent_draws": 1.0}, "the chain never moved."
    draws, (r_hat, odd) = mixing.independent_draws(x), mixing.disagreement(x)
    fault = None
    if r_hat > LARGEST_R_HAT and len(chains) > 1:
        fault = (
            f"the chains disagree (R̂ = {r_hat:.3g}, above {LARGEST_R_HAT}), {chains[odd].name} most of all. "
            "They are too short, or stuck in different places."
        )
    elif r_hat > LARGEST_R_HAT or draws < FEWEST_BLOCKS * DRAWS_PER_BLOCK:
        fault = (
            f"the chain is too short or has not settled: it is worth {draws:.0f} independent draws, with "
            f"R̂ = {r_hat:.3g}. At least {FEWEST_BLOCKS * DRAWS_PER_BLOCK} and at most {LARGEST_R_HAT} are needed."
        )
    return {"chains": len(chains), "independent_draws": float(draws), "r_hat": r_hat}, fault


def _tails(log_p: Array, theta: Array, weight: Array) -> Array:
    """The chain's extremes. A state that leans on them lies mostly where the chain never went."""
    rim = np.zeros(len(weight), dtype=bool)
    for x, share in [(log_p, TAIL), *((x, TAIL / 2 / theta.shape[1]) for x in theta.T)]:
        low, high = np.quantile(x, [share, 1 - share], weights=weight, method="inverted_cdf")
        rim |= (x < low) | (x > high)
    return rim
