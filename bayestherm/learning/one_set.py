"""The thermodynamics of one data set, with its size as the inverse temperature (LaMont & Wiggins 2019)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..estimate import Estimate, propagate
from ..model import Model
from ..run import Run
from ..tables import Printable, Table
from .pairs import PairSum
from .refits import Refits, resample
from .reweighting import Drops, Posterior
from .terms import Unavailable, terms_of

FINER = (0.005, 0.002)  # the errors on ln Z of the runs that refine a capacity, at the default precision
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
    model, seed = run.require_model(model, "Leaving data out"), (run.seed or 0) if seed is None else seed
    study = _Study(run, model, max_refits, seed, keep=False)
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
    model, seed = run.require_model(model, "Leaving data out"), (run.seed or 0) if seed is None else seed
    result, problem = _Study(run, model, max_refits, seed).analysis()
    for attempt, fineness in enumerate(FINER):
        error, goal = result.capacity.error, (precision or np.inf) * max(1, abs(result.capacity.value))
        if problem or precision is None or (error <= goal and run.normalised):
            break
        fineness *= min(1, 50 * precision)
        run = resample(run, model, [seed, 3, attempt], fineness)
        finer, failure = _Study(run, model, max_refits, seed, fineness).analysis()
        if failure or not (finer.capacity.error < error or np.isnan(result.free_energy.value)):
            break
        result = finer
    if problem:
        warn(problem)
    return result


class _Study:
    """Every datum's loss −ln p(x_i | rest), by reweighting or else by refitting."""

    def __init__(
        self, run: Run, model: Model, max_refits: int, seed: int, precision: float = 0.01, keep: bool = True
    ) -> None:
        self.run, state = run, run.at(quiet=True)
        self.terms = terms_of(model, state.draws(16, seed=0) if state.supported else run.theta[[run.log_l.argmax()]])
        self.refits = Refits(run, self.terms, max_refits, seed, precision)
        self.loss = self.influence = Estimate(np.full(self.terms.count, np.nan))
        self.failure = "" if state.supported else f"the run does not support T = λ = 1. {run.fault or ''}"
        if self.failure:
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
            self.failure = str(reason)
            self.loss = self.drops.loss + np.where(self.drops.trusted, 0, np.nan)
        self.influence = self.loss + self.drops.mean

    def analysis(self) -> tuple[Analysis, str]:
        """The result, and what is missing from it."""
        capacity, problem = Estimate(np.nan), self.failure and f"U, S and the capacity are NaN: {self.failure}"
        try:
            capacity = capacity if problem else self.capacity()
        except Unavailable as reason:
            problem = f"The capacity is NaN: {reason}"
        F = -(self.run.at(quiet=True).log_z + self.terms.missing) / self.terms.count
        return Analysis(-self.loss, self.influence, self.refits.dropped, F, capacity, self.run.proper), problem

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

    def _after(self, first: int) -> Drops:
        return Posterior(self.refits.without(first), self.terms).drop_each(first)


def _sum(terms: Estimate, where: Array) -> Estimate:
    return propagate(np.sum, terms[where])
