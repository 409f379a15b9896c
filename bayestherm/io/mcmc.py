"""A run from Markov chains: burn-in dropped, replicates from long blocks, and no normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, normalise
from ..model import ZERO
from ..run import Run, mixing
from ..run.ensembles import TRUNCATED_SHARE
from ..run.estimate import REPLICATES
from ..run.replicates import Jackknife
from .columns import Columns

DRAWS_PER_BLOCK = 6  # autocorrelation times in a block, which leaves errors at most 5% too small
FEWEST_DRAWS = 8 * DRAWS_PER_BLOCK
LARGEST_R_HAT = 1.2
CLEAR_PEAK = 5  # standard errors of an autocorrelation
UNSEEN = (1e-5, TRUNCATED_SHARE / 2)  # limits on the share of the posterior that is taken to lie beyond a chain's reach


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
    usable = (_usable(chain, columns.free) for chain in chains)
    settled = [_settled(chain, columns.free) for chain in usable if len(chain.weight)]
    if not settled:
        raise ValueError(f"The {engine} chain holds no samples.")
    diagnostics, fault = _verdict(settled, columns.free)
    keys = ("values", "log_l", "log_prior", "weight")
    joined = Chain(engine, *(np.concatenate([getattr(chain, key) for chain in settled]) for key in keys))
    joined, truncated = _with_truncation(joined, columns.free, T, diagnostics["independent_draws"])
    weight = joined.weight
    diagnostics["burn_in"] = float(1 - weight.sum() / sum(chain.weight.sum() for chain in chains))
    count = int(np.clip(diagnostics["independent_draws"] // DRAWS_PER_BLOCK, 2, 2 * REPLICATES))
    edges = np.searchsorted(np.cumsum(weight) - weight / 2, np.linspace(0, weight.sum(), count + 1))
    return columns.run(
        joined.values,
        joined.log_l,
        log_prior=joined.log_prior,
        log_weight=np.log(weight / weight.sum()) - (joined.log_l + joined.log_prior) / T,
        replicates=Jackknife(edges),
        truncated=truncated,
        T=T,
        engine=engine,
        normalised=False,
        separate=separate,
        fault=fault,
        diagnostics=diagnostics,
    )


def _usable(chain: Chain, free: Array) -> Chain:
    """The rows with weight, where the posterior does not vanish."""
    log_p = chain.log_l + chain.log_prior
    for bad, what in (
        (~((chain.weight >= 0) & (chain.weight < np.inf)), "a weight that is negative or not finite"),
        (~(log_p < np.inf), "a log-probability of NaN or +inf"),
        (~np.isfinite(chain.values)[:, free].all(1), "a parameter that is not finite"),
    ):
        if bad.any():
            raise ValueError(f"Row {bad.argmax() + 1} of {chain.name} has {what}.")
    return chain[(chain.weight > 0) & (log_p > ZERO)]


def _settled(chain: Chain, free: Array) -> Chain:
    share = mixing.burn_in(chain.trace(free, min(len(chain.weight), mixing.LONGEST)))
    return chain[np.searchsorted(np.cumsum(chain.weight), share * chain.weight.sum()) :]


def _verdict(chains: Sequence[Chain], free: Array) -> tuple[dict[str, Any], str | None]:
    """Diagnostics, and why the chains cannot be trusted if they cannot."""
    lengths = [len(chain.weight) for chain in chains]
    steps = mixing.trace_steps(float(np.median(lengths)), len(chains))
    x = mixing.with_spreads([chain.trace(free, steps) for chain in chains])
    if not x.size:
        return {"chains": len(chains), "independent_draws": 1.0}, "the chain never moved."
    draws, (r_hat, odd, clear) = mixing.independent_draws(x), mixing.disagreement(x)
    fault = None
    if len(chains) > 1 and (r_hat > LARGEST_R_HAT or clear):
        fault = (
            f"the chains disagree (R̂ = {r_hat:.3f}), {chains[odd].name} most of all. "
            "They are too short, or stuck in different places."
        )
    elif r_hat > LARGEST_R_HAT or clear:
        fault = f"the chain has not settled: its two halves disagree (R̂ = {r_hat:.3f}). Run it for longer."
    elif draws < FEWEST_DRAWS:
        fault = f"the chain is worth {draws:.0f} independent draws, and {FEWEST_DRAWS} are needed. Run it for longer."
    return {"chains": len(chains), "independent_draws": float(draws), "r_hat": r_hat}, fault


def _with_truncation(chain: Chain, free: Array, T: float, draws: float) -> tuple[Chain, Array]:
    """The chain and its extremes. A state that leans on them lies mostly where the chain never went."""
    energy = -(chain.log_l + chain.log_prior) / T
    order = np.argsort(-energy)
    unseen = np.clip(0.75 / draws, *UNSEEN)
    tail = min(_hot_tail(energy[order], chain.weight[order], unseen), UNSEEN[1])
    excess = np.cumsum(chain.weight[order]) - tail * chain.weight.sum()
    edge = np.searchsorted(excess, 0, "right")
    row, truncated = order[edge], np.zeros(len(order), dtype=bool)
    truncated[order[:edge]] = True
    truncated[_lowest(energy, chain.weight, unseen / 4)] = True
    for x in chain.values.T[free]:
        for side in (x, -x):
            truncated[_lowest(side, chain.weight, unseen / 8 / free.sum())] = True
    # One row may outweigh the whole tail, so the row on the boundary is cut in two.
    chain = chain[np.insert(np.arange(len(order)), row, row)]
    outside = np.clip(excess[edge], 1e-9 * chain.weight[row], (1 - 1e-9) * chain.weight[row])
    chain.weight[row : row + 2] = chain.weight[row] - outside, outside
    return chain, np.insert(truncated, row, True)


def _lowest(x: Array, weight: Array, share: float) -> Array:
    """The rows of least x that together hold no more than a small share of the weight."""
    rows = np.argpartition(x, count := int(20 * share * len(x)))[:count]
    rows = rows[np.argsort(x[rows])]
    return rows[np.cumsum(weight[rows]) <= share * weight.sum()]


def _hot_tail(energy: Array, weight: Array, unseen: float) -> float:
    """The share of the chain, from its highest energy down, that is truncated at the hottest state it can reach.

    That state comes from the bulk, as if the energy had a Gaussian peak's gamma distribution. A chain that by chance
    lacks a tail would otherwise pass the very states that it gets wrong.
    """
    from scipy.special import gammainccinv

    capacity = max(float(np.cov(energy, aweights=weight, ddof=0)), 0.5)
    beta = gammainccinv(capacity, TRUNCATED_SHARE) / gammainccinv(capacity, unseen)
    heated = normalise(np.log(weight) + (1 - beta) * energy)
    return float(
        np.interp(0.9 * TRUNCATED_SHARE, np.r_[0, np.cumsum(heated)], np.r_[0, np.cumsum(weight)]) / weight.sum()
    )


def walker_count(values: Array) -> int:
    """How many walkers take turns in these rows: the lag at which a row is most like an earlier one."""
    recent = values[-min(len(values) // 2, mixing.MOST_STEPS) :]  # burn-in is alike at every lag
    recent = recent[:, np.isfinite(recent).all(0)]
    recent = recent[:, np.ptp(recent, 0) > 0]
    count = len(recent)
    if count < FEWEST_DRAWS or not recent.size:
        return 1
    standard = (recent - recent.mean(0)) / recent.std(0)
    power = (np.abs(np.fft.rfft(standard, 2 * count, axis=0)) ** 2).mean(1)
    correlation = np.fft.irfft(power)[: count // 2] / count
    lag = int(np.argmax(correlation[1:])) + 1
    # A lag of 2 also stands out in one chain that swings from side to side, as Hamiltonian ones do.
    beyond_chance = correlation[lag] - correlation[1] > CLEAR_PEAK / np.sqrt(count)
    return lag if lag > 2 and beyond_chance else 1


def of_walkers(chain: Chain) -> list[Chain]:
    """The chain, or each of its walkers if they were written in turn. As one chain they would seem independent."""
    count = 1 if np.ptp(chain.weight) else walker_count(chain.values)
    if count == 1:
        return [chain]
    return [replace(chain[k::count], name=f"walker {k} of {chain.name}") for k in range(count)]
