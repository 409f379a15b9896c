"""Which model the data prefer, and whether two data sets agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import normalise
from ..errors import unknown, warn
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from .checks import check_data, check_tension, require_evidence

__all__ = ["Comparison", "Tension", "log_bayes", "models", "tension"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """Models of the same data. Each quantity is a dict by model, of estimates with the shape of `lam`.

    Attributes
    ----------
    log_z
        The log evidence, which is `fit` − `kl`.
    fit, kl
        The Occam split: λ⟨ln L⟩, and the Kullback–Leibler divergence from the prior that was paid for it.
    log_bayes
        The log Bayes factor over the `reference` model.
    probability
        The posterior probability of each model, among these.
    runs
        What was compared.
    """

    reference: str
    lam: Any
    log_z: dict[str, Estimate]
    fit: dict[str, Estimate]
    kl: dict[str, Estimate]
    log_bayes: dict[str, Estimate]
    probability: dict[str, Estimate]
    runs: dict[str, Run] = field(default_factory=dict)

    @property
    def delta_chi2(self) -> dict[str, float]:
        """−2 ln L at each model's highest likelihood, less the reference's. It is negative for a better fit.

        The first use optimises, through `run.best`, and the table then shows it. It is NaN where that fails.
        """
        points = {name: run.best.likelihood for name, run in self.runs.items()}
        chi2 = {name: -2 * point.log_l if point.refined else np.nan for name, point in points.items()}
        return {name: value - chi2[self.reference] for name, value in chi2.items()}

    def table(self) -> Table:
        columns = {"ln Z": self.log_z, "fit": self.fit, "KL": self.kl}
        columns |= {"ln B": self.log_bayes, "probability": self.probability}
        states = list(zip(np.ndindex(np.shape(self.lam)), range(20), strict=False))
        rows = [
            [name, f"{np.asarray(self.lam)[i]:g}", *(column[name][i] for column in columns.values())]
            for i, _ in states
            for name in self.log_z
        ]
        more = np.size(self.lam) - len(states)
        note = f"and {more:,} more values of λ" if more else ""
        header = ["model", "λ", *columns]
        if self.runs and all("likelihood" in run.optima for run in self.runs.values()):
            header, delta_chi2 = [*header, "Δχ²"], self.delta_chi2
            rows = [[*row, f"{x:.2f}"] for row, x in zip(rows, cycle(delta_chi2.values()), strict=False)]
        return Table(header, rows, f"Models compared with {self.reference}; ln Z = fit − KL", note)


def log_bayes(run: Run, reference: Run, lam: ArrayLike = 1.0) -> Estimate:
    """ln B = ln Z − ln Z_reference, with both likelihoods to the power λ. It is positive if the data prefer `run`."""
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
    shares = propagate(lambda *each: normalise(np.stack(each, -1) + np.log(weights)), *log_z.values())
    return Comparison(
        reference,
        states[reference].lam,
        log_z,
        fit={name: log_z[name] + kl[name] for name in runs},
        kl=kl,
        log_bayes={name: log_z[name] - log_z[reference] for name in runs},
        probability={name: shares[..., i] for i, name in enumerate(runs)},
        runs=dict(runs),
    )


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
    p, sigma
        The chance of a worse ln S if the data agree, and its two-sided normal equivalent.
        They take d − 2 ln S to be χ² with d degrees of freedom, as it is for Gaussian posteriors.
    """

    log_r: Estimate
    information: Estimate
    log_s: Estimate
    dimension: Estimate
    p: Estimate
    sigma: Estimate

    def table(self) -> Table:
        row = [self.log_r, self.information, self.log_s, self.dimension, self.p, self.sigma]
        return Table(["ln R", "information", "ln S", "dimension", "p", "σ"], [row], "Tension between two data sets")


def tension(a: Run, b: Run, joint: Run) -> Tension:
    """The tension between two independent data sets, from a run on each and a run on both.

    A parameter must have the same prior in every run that has it. A run may leave out those that its data ignore.
    That is checked, and so is ln L_joint = ln L_a + ln L_b, at a few calls. A warning names what could not be.
    """
    require_evidence({"a": a, "b": b, "joint": joint})
    check_tension(a, b, joint)
    first, second, both = a.at(), b.at(), joint.at()
    log_r = both.log_z - first.log_z - second.log_z
    information = first.kl + second.kl - both.kl
    log_s, dimension = log_r - information, first.dimension + second.dimension - both.dimension
    log_p = Estimate(np.nan)
    if dimension.value > max(3 * dimension.error, 1e-3):
        log_p = propagate(_log_tail, dimension - 2 * log_s, dimension)
    elif not np.isnan(dimension.value):
        warn(
            f"p and σ are NaN: the shared dimension, {dimension}, is not clearly positive. The data sets constrain no "
            "common direction, a posterior is far from Gaussian, or the runs need more precision."
        )
    return Tension(log_r, information, log_s, dimension, propagate(np.exp, log_p), propagate(_sigma, log_p))


def _log_tail(chi2: float, dimension: float) -> float:
    """ln P(χ² > chi2), by its asymptotic form where P underflows."""
    from scipy import special

    a, x = max(dimension, 1e-6) / 2, max(chi2, 0) / 2
    p = special.gammaincc(a, x)
    return np.log(p) if p > 1e-300 else a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a)


def _sigma(log_p: float) -> float:
    from scipy import special

    return abs(special.ndtri_exp(log_p - np.log(2)))
