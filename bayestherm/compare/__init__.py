"""Which model the data prefer, and whether two data sets agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import unknown, warn
from ..run import Run
from ..run.display import Printable, Table, probability
from ..run.estimate import Estimate, propagate
from .checks import check_data, check_tension, require_evidence
from .results import Comparison, Pair
from .significance import log_tail, sigma

__all__ = ["Comparison", "Pair", "Tension", "log_bayes", "models", "tension"]


def log_bayes(run: Run, reference: Run, lam: ArrayLike = 1.0) -> Estimate:
    """ln B = ln Z − ln Z_reference, with both likelihoods to the power λ. It is positive if the data prefer `run`.

    Parameters
    ----------
    run, reference
        Runs of two models on the same data.
    lam
        The power λ, or an array of them.

    Returns
    -------
    Estimate
        With the shape of `lam`.
    """
    require_evidence({"run": run, "reference": reference})
    check_data({"run": run, "reference": reference})
    return run.at(lam=lam).log_z - reference.at(lam=lam).log_z


def models(
    runs: Mapping[str, Run],
    reference: str | None = None,
    *,
    lam: ArrayLike = 1.0,
    odds: Mapping[str, float] | None = None,
) -> Comparison:
    """Bayes factors, model probabilities and the Occam split.

    Parameters
    ----------
    runs
        A run of each model, by name. The data, and any constant left out of ln L, must be the same in all.
    reference
        The model that Bayes factors are taken over. The default is the first.
    lam
        The power λ of the likelihood. An array shows how the verdict builds up as the data gain weight.
    odds
        Prior weights of the models, on any scale. Those not given are 1.

    Returns
    -------
    Comparison
        Each quantity as a dict by model. It prints as a table.

    Examples
    --------
    >>> def log_likelihood(theta):
    ...     return stats.norm.logpdf(1, theta[0])
    >>> wide = bt.sample(bt.Model(log_likelihood, {"x": stats.norm(0, 10)}), seed=1, lam=1)
    >>> narrow = bt.sample(bt.Model(log_likelihood, {"x": stats.norm(0, 1)}), seed=2, lam=1)
    >>> result = bt.compare.models({"wide": wide, "narrow": narrow})
    >>> print(f"{result.log_bayes['narrow'].value:.1f}")
    1.7
    """
    if not isinstance(runs, Mapping) or len(runs) < 2:
        raise ValueError("Give a dict of at least two runs, by the names of their models.")
    reference, odds = next(iter(runs)) if reference is None else reference, odds or {}
    for name in {reference, *odds} - set(runs):
        raise ValueError(unknown("model", name, map(str, runs)))
    weights = np.array([odds.get(name, 1.0) for name in runs], dtype=float)
    if not np.all((weights > 0) & (weights < np.inf)):
        raise ValueError(f"The odds must be positive and finite, not {dict(odds)}.")
    require_evidence(runs)
    check_data(runs)

    states = {name: run.at(lam=lam) for name, run in runs.items()}
    log_z = {name: state.log_z for name, state in states.items()}
    kl = {name: state.kl for name, state in states.items()}
    log_shares = propagate(lambda *each: _log_shares(np.stack(each, -1) + np.log(weights)), *log_z.values())
    log_probability = {name: log_shares[..., i] for i, name in enumerate(runs)}
    return Comparison(
        reference,
        states[reference].lam,
        log_z,
        fit={name: log_z[name] + kl[name] for name in runs},
        kl=kl,
        log_bayes={name: log_z[name] - log_z[reference] for name in runs},
        probability={name: propagate(np.exp, x) for name, x in log_probability.items()},
        log_probability=log_probability,
        runs=dict(runs),
    )


def _log_shares(log_weights: Array) -> Array:
    """Normalised along the last axis. The leader's logarithm keeps its digits, however near 0 it is."""
    gaps = log_weights - log_weights.max(-1, keepdims=True)
    others = np.sort(np.exp(gaps), -1)[..., :-1].sum(-1, keepdims=True)
    return gaps - np.log1p(others)


@dataclass(frozen=True, eq=False, repr=False)
class Tension(Printable):
    """The agreement of two data sets under one model (Handley & Lemos 2019).

    Attributes
    ----------
    log_r
        ln Z_joint − ln Z_a − ln Z_b. Positive values favour agreement, and a wider prior raises them.
    information
        KL_a + KL_b − KL_joint: the part of ln R that the width of the prior sets.
    log_s
        The suspiciousness, ln R − information.
    dimension
        d_a + d_b − d_joint, where d = 2 Var(ln L): the number of directions that both data sets constrain.
    p, sigma, log_p
        The chance of a worse ln S if the data agree, its two-sided normal equivalent, and its logarithm.
        They take d − 2 ln S to be χ² with d degrees of freedom, as it is for Gaussian posteriors.
    """

    log_r: Estimate
    information: Estimate
    log_s: Estimate
    dimension: Estimate
    p: Estimate
    sigma: Estimate
    log_p: Estimate

    def table(self) -> Table:
        row = [self.log_r, self.information, self.log_s, self.dimension, probability(self.log_p.value), self.sigma]
        header = ["ln R", "information", "ln S", "dimension", "p", "σ"]
        return Table(header, [row], "Tension between two data sets", "± is the sampling error.")


def tension(a: Run, b: Run, joint: Run) -> Tension:
    """The tension between two independent data sets, from a run on each and a run on both.

    A parameter must have the same prior in every run that has it. A run may leave out those that its data ignore.
    That is checked, and so is ln L_joint = ln L_a + ln L_b, at a few calls. A warning names what could not be.

    Parameters
    ----------
    a, b
        A run on each data set.
    joint
        A run on both.

    Returns
    -------
    Tension
        The evidence ratio and the suspiciousness, with its p-value and σ.
    """
    require_evidence({"a": a, "b": b, "joint": joint})
    check_tension(a, b, joint)
    first, second, both = a.at(), b.at(), joint.at()
    log_r = both.log_z - first.log_z - second.log_z
    information = first.kl + second.kl - both.kl
    log_s, dimension = log_r - information, first.dimension + second.dimension - both.dimension
    log_p = Estimate(np.nan)
    if dimension.value > max(3 * dimension.error, 1e-3):
        log_p = propagate(log_tail, dimension - 2 * log_s, dimension)
    elif not np.isnan(dimension.value):
        warn(
            f"p and σ are NaN: the shared dimension, {dimension}, is not clearly positive. The data sets constrain no "
            "common direction, a posterior is far from Gaussian, or the runs need more precision."
        )
    return Tension(log_r, information, log_s, dimension, propagate(np.exp, log_p), propagate(sigma, log_p), log_p)
