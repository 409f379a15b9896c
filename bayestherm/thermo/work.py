"""ΔG from samples of work, and whether each estimate can be trusted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from ..arrays import Array, effective_size
from ..run.estimate import Estimate, mean_of, propagate
from ..run.reliability import Standard, Verdict, judge_weights

# The reverse run shows directly what the forward one missed, so only a tail with no mean counts against it.
STANDARD = Standard(least_size=25.0, largest_share=1.0, largest_k=1.0)
LEAST_OVERLAP = 10.0  # trajectories in the work that both directions share
MOST_UNSEEN = 0.2  # share of an exponential average that may lie beyond the lowest work that was drawn


@dataclass(frozen=True, eq=False)
class Average:
    """An estimate of ΔG/T, and the reason to doubt it, if there is one."""

    estimate: Estimate
    doubt: str | None = None

    def checked(self, truth: Estimate) -> Average:
        gap = self.estimate - truth
        if self.doubt or abs(gap.value) <= 4 * gap.error + 1e-3:
            return self
        return Average(self.estimate, f"it is {abs(gap.value):.2g} T from the equilibrium value of the pilot run")

    @property
    def trusted(self) -> Estimate:
        return self.estimate * np.nan if self.doubt else self.estimate


@dataclass(frozen=True, eq=False)
class Averages:
    """In units of T. They share their replicates, so their differences have true errors."""

    mean_forward: Estimate
    mean_reverse: Estimate
    jarzynski: Average
    bennett: Average


def averages(forward: Array, reverse: Array) -> Averages:
    """From the work, in units of T, of equally many trajectories each way. Forward work is +inf from where L = 0."""
    lowest, crossing = min(forward.min(), np.finfo(float).max), _crossing(forward, reverse)
    boltzmann = np.exp(lowest - forward)
    ahead, behind = special.expit(crossing - forward), special.expit(-crossing - reverse)
    mean_forward, mean_boltzmann, mean_ahead = mean_of(np.c_[forward, boltzmann, ahead])
    mean_reverse, mean_behind = mean_of(np.c_[reverse, behind])
    with np.errstate(divide="ignore", invalid="ignore"):
        jarzynski = lowest - propagate(np.log, mean_boltzmann)
        bennett = crossing + propagate(np.log, mean_behind / mean_ahead)
    # By Crooks's relation, the work that dominates the forward average is the typical work of the reverse run.
    unseen = float(np.mean(-reverse < lowest - 1e-6))
    apart = "the forward and reverse work hardly overlap" if ahead.sum() < LEAST_OVERLAP else None
    return Averages(mean_forward, mean_reverse, Average(jarzynski, _doubt(boltzmann, unseen)), Average(bennett, apart))


def _crossing(forward: Array, reverse: Array) -> float:
    """The root of Bennett's equation, where the densities of forward work and of minus the reverse work cross."""
    finite = np.r_[forward[forward < np.inf], -reverse]
    if len(finite) == len(reverse):
        return float(finite.max())
    middle = np.median(reverse)

    def imbalance(shift: float) -> float:
        ahead, behind = special.log_expit(shift - (forward + middle)), special.log_expit(-shift - (reverse - middle))
        return special.logsumexp(ahead) - special.logsumexp(behind)

    return (
        optimize.brentq(imbalance, finite.min() + middle - 50, 2 * (finite.max() + middle) + 50, maxiter=500) - middle
    )


def _doubt(terms: Array, unseen: float) -> str | None:
    size = effective_size(terms) if terms.any() else 0.0
    verdict = judge_weights(terms, standard=STANDARD)
    if verdict == Verdict.FEW_POINTS:
        return f"it rests on about {size:.0f} of the {len(terms):,} trajectories"
    if verdict == Verdict.HEAVY_TAIL:
        return "the trajectories' weights have a heavy tail"
    if unseen > MOST_UNSEEN:
        return f"the reverse run shows that {unseen:.0%} of it lies at lower work than any trajectory had"
    return None
