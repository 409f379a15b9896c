"""How Markov chains settled and mixed. A trace is one chain at equal steps, of shape (steps, quantities)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arrays import Array

LONGEST = 4096  # steps in a trace. Thinning to it can only overstate an autocorrelation time
MOST_STEPS = 2**16  # in all traces together, unless that leaves each fewer than SHORTEST
SHORTEST = 512
FALSE_ALARMS = 1e-3  # the share of settled chains that may be said to disagree


def trace_steps(rows: float, chains: int) -> int:
    return int(np.clip(rows, 4, np.clip(MOST_STEPS // chains, SHORTEST, LONGEST)))


def trace_rows(weight: Array, steps: int) -> Array:
    """The row at each of equally spaced moments, for rows that last as long as their weights."""
    total = np.cumsum(weight)
    return np.searchsorted(total, (np.arange(steps) + 0.5) / steps * total[-1])


def burn_in(trace: Array) -> float:
    """The share of a chain to drop: twice the time by which every quantity, and its spread, has met its late median.

    Doubling makes the new start forget the moment that chose it. It stops short of eating a chain that settled late.
    """
    late = slice(3 * len(trace) // 4, None)
    gap = trace - np.median(trace[late], 0)
    spread = np.abs(gap) - np.median(np.abs(gap[late]), 0)
    side = np.sign(np.hstack([gap, spread]))
    met = (side * side[0] <= 0).argmax(0).max() / len(trace)
    return met + min(met, (1 - met) / 4)


def with_spreads(traces: Sequence[Array]) -> Array:
    """Shape (chains, steps, 2 × quantities): each quantity that varies, standardised, and then its absolute value."""
    x = np.array(traces)
    x = x[..., np.ptp(x, (0, 1)) > 0]
    x = (x - x.mean((0, 1))) / x.std((0, 1))
    return np.concatenate([x, np.abs(x)], -1)


def independent_draws(x: Array) -> float:
    """The effective sample size of the slowest quantity, by Geyer's (1992) initial positive sequence.

    Correlations are taken about the mean of all chains, so that chains which differ count as slow.
    """
    chains, steps, _ = x.shape
    time = 1.0
    for quantity in np.moveaxis(x, -1, 0):
        power = (np.abs(np.fft.rfft(quantity - quantity.mean(), 2 * steps)) ** 2).sum(0)
        covariance = np.fft.irfft(power)[: steps // 2 * 2]
        pairs = covariance.reshape(-1, 2).sum(1)
        time = max(time, 2 * pairs[np.cumprod(pairs > 0) > 0].sum() / (covariance[0] + 1e-300) - 1)
    return chains * steps / time


def disagreement(x: Array) -> tuple[float, int, bool]:
    """The largest split R̂, the chain furthest from the rest, and whether the gap is beyond chance."""
    from scipy import special

    chains, steps, count = x.shape
    halves = x[:, : steps // 2 * 2].reshape(2 * chains, -1, count)
    means = halves.mean(1)
    gaps = (means - means.mean(0)) / np.sqrt(halves.var(1).mean(0) + 1e-12)
    between = gaps.var(0, ddof=1).max()
    draws = independent_draws(halves - means[:, None]) / len(halves)
    furthest = np.abs(gaps - np.median(gaps, 0)).max(1)
    # Ten times the variance that chance gives, and more than it gives the worst of so many quantities.
    # Or one half of one chain eight standard errors out.
    chance = special.chdtri(len(halves) - 1, FALSE_ALARMS / count) / (len(halves) - 1)
    clear = between * draws > max(10, chance) or furthest.max() * np.sqrt(draws) > 8
    return float(np.sqrt(1 + between)), int(furthest.argmax() // 2), bool(clear)
