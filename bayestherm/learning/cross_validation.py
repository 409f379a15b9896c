"""The thermodynamics of one data set, with its size as the inverse temperature (LaMont & Wiggins 2019)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..model import Model
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from .pairs import PairSum
from .refits import Budget, Refits, TooManyRefits
from .reweighting import ImportanceLoo, Posterior
from .terms import Unavailable, terms_of

# For each finer run: how far the capacity's error must pass the one wanted, and the error on ln Z to ask for.
FINER = ((1, 0.005), (1.5, 0.002))
CONVENTION = "The prior is improper, so F and S depend on its arbitrary constant factor. U and C do not."


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Printable):
    """How well each datum is predicted from the others.

    Attributes
    ----------
    log_predictive
        ln p(x_i | the other data), shape (N,).
    influence
        The Kullback–Leibler divergence of the posterior from the one without datum i, in nats, shape (N,).
    refitted
        The sets of data whose removal took a fresh run.
    """

    log_predictive: Estimate
    influence: Estimate
    refitted: tuple[tuple[int, ...], ...]

    @property
    def size(self) -> int:
        """N, the number of data."""
        return self.influence.shape[0]

    @property
    def energy(self) -> Estimate:
        """U, the mean leave-one-out loss. −N U is the elpd of cross-validation."""
        return -propagate(np.mean, self.log_predictive)

    def most_influential(self, count: int = 5) -> Array:
        """The indices of the data that move the posterior most, in order."""
        return np.argsort(-self.influence.value, kind="stable")[:count]

    def table(self) -> Table:
        rows = [[i, self.influence[i], self.log_predictive[i]] for i in self.most_influential()]
        title = f"Leave-one-out on {self.size:,} data: U = {self.energy}. The most influential:"
        return Table(["datum", "influence", "ln p(x | rest)"], rows, title)


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(LeaveOneOut):
    """`LeaveOneOut`, and with L_k the mean ln Z after dropping k data:

    Attributes
    ----------
    free_energy
        F = −L₀/N, for the normalised likelihood.
    capacity
        The learning capacity (N − 1)²(L₀ − 2L₁ + L₂). It is near K/2 for K well-measured parameters.
    """

    free_energy: Estimate
    capacity: Estimate
    proper: bool

    @property
    def entropy(self) -> Estimate:
        """The Gibbs entropy S = N(U − F)."""
        return self.size * (self.energy - self.free_energy)

    def table(self) -> Table:
        top = ", ".join(f"{i} ({self.influence.value[i]:.2g})" for i in self.most_influential())
        notes = [f"Most influential data (nats): {top}."]
        notes += [f"{len(self.refitted)} refits."] * bool(self.refitted) + [CONVENTION] * (not self.proper)
        row = [self.free_energy, self.energy, self.entropy, self.capacity]
        return Table(["F", "U", "S", "C"], [row], f"Learning from {self.size:,} data", " ".join(notes))


def leave_one_out(
    run: Run, model: Model | None = None, *, max_refits: int = 50, seed: int | None = None
) -> LeaveOneOut:
    """Leave-one-out cross-validation alone: the cheaper part of `analyse`, from the run's own points."""
    study = _Study(run, run.require_model(model, "Leaving data out"), Budget.of(run, max_refits, seed), keep=False)
    if study.failure:
        warn(f"Leave-one-out gives NaN: {study.failure}")
    return LeaveOneOut(-study.loss, study.influence, study.refits.dropped)


def analyse(
    run: Run,
    model: Model | None = None,
    *,
    precision: float | None = 0.02,
    max_refits: int = 50,
    seed: int | None = None,
) -> Analysis:
    """The free energy, energy, Gibbs entropy and learning capacity of a run's data, and each datum's influence.

    Data are dropped by reweighting the run. Where the weights have heavy tails, or a datum rules out part of the
    prior, the model is sampled again without it.

    Parameters
    ----------
    model
        A model with `pointwise`, if the run holds none. A constant that ln L lacks is restored from its terms.
    precision
        The error aimed at for the capacity, or for a capacity above 1 its relative error. If the run is too short
        for that, or has no evidence, up to two finer runs start from it. None keeps to the run's own points.
    max_refits
        The most fresh runs to make without some data. What would need more is NaN, with a warning.
    seed
        For the fresh runs. The default is the run's own.
    """
    if precision is not None and not precision > 0:
        raise ValueError(f"precision must be positive or None, not {precision}.")
    model, budget = run.require_model(model, "Leaving data out"), Budget.of(run, max_refits, seed)
    # A warmer run often saves many refits, so the first try is allowed only a few.
    study = _Study(run, model, budget if precision is None else replace(budget, refits=min(max_refits, 5)))
    result = study.analysis()
    for attempt, (slack, fineness) in enumerate(FINER, 1):
        if precision is None or not study.is_rough(result, slack * precision):
            break
        finer = replace(budget, seed=budget.seed + attempt, precision=fineness * min(1, 50 * precision))
        other = _Study(finer.sample(model, study.run), model, finer)
        candidate = other.analysis()
        better = candidate.capacity.error < result.capacity.error or not study.run.normalised
        if study.failure or (better and not other.failure):
            study, result = other, candidate
    if study.failure:
        missing = "The capacity is" if np.isfinite(result.energy.value) else "U, S and the capacity are"
        warn(f"{missing} NaN: {study.failure}")
    return result


class _Study:
    """Every datum's loss −ln p(x_i | rest), by reweighting or else by refitting."""

    def __init__(self, run: Run, model: Model, budget: Budget, keep: bool = True) -> None:
        self.run, state = run, run.at(quiet=True)
        self.terms = terms_of(model, state.draws(16, seed=0) if state.supported else run.theta[[run.log_l.argmax()]])
        self.refits = Refits(run, self.terms, budget)
        self.loss = self.influence = Estimate(np.full(self.terms.count, np.nan))
        self.failure: Unavailable | None = None
        if not state.supported:
            self.failure = Unavailable(f"the run does not support T = λ = 1. {run.fault or ''}")
            return
        self.posterior = Posterior(run, self.terms, keep)
        self.drops = self.posterior.drop_each()
        self.doubtful = np.flatnonzero(~self.drops.trusted).tolist()
        self.loss = self.drops.loss
        try:
            self.refits.reserve(len(self.doubtful))
            for i in self.doubtful:
                self.loss = self.loss + self.refits.loss(i) * (np.arange(self.terms.count) == i)
        except Unavailable as reason:
            self.failure = reason
            self.loss = self.drops.loss + np.where(self.drops.trusted, 0, np.nan)
        self.influence = self.loss + self.drops.mean

    def analysis(self) -> Analysis:
        capacity = Estimate(np.nan)
        try:
            capacity = capacity if self.failure else self.capacity()
        except Unavailable as reason:
            self.failure = reason
        F = -(self.run.at(quiet=True).log_z + self.terms.missing) / self.terms.count
        return Analysis(-self.loss, self.influence, self.refits.dropped, F, capacity, self.run.proper)

    def is_rough(self, result: Analysis, precision: float) -> bool:
        """Whether a finer run would help."""
        if self.failure:
            return isinstance(self.failure, TooManyRefits)
        return not self.run.normalised or result.capacity.error > precision * max(1, abs(result.capacity.value))

    def capacity(self) -> Estimate:
        count = self.terms.count
        self.terms.require_pairs()
        pairs = PairSum(self.posterior, self.drops)
        total, left = pairs.total() / 2, []
        if len(pairs.listed):
            i, j = pairs.listed.T
            both = self.posterior.drop(lambda values: self.terms.pairs(values, i, j))
            total += _sum(both.loss - self.loss[i] - self.loss[j], both.trusted)
            left += [tuple(sorted(pair)) for pair in pairs.listed[~both.trusted].tolist()]
        waiting = np.ones(count, dtype=bool)
        for first in self.doubtful:
            waiting[first] = False
            second = self._after(first)
            total += _sum(second.loss - self.loss, waiting & second.trusted)
            left += [tuple(sorted((first, k))) for k in np.flatnonzero(waiting & ~second.trusted).tolist()]
        self.refits.reserve(len(left))
        for a, b in left:
            total += self.refits.loss(a, b) - self.loss[a] - self.loss[b]
        return 2 * (count - 1) / count * total

    def _after(self, first: int) -> ImportanceLoo:
        return Posterior(self.refits.without(first), self.terms).drop_each(first)


def _sum(terms: Estimate, where: Array) -> Estimate:
    return propagate(np.sum, terms[where])
