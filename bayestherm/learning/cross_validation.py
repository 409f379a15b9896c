"""The thermodynamics of one data set, with its size as the inverse temperature (LaMont & Wiggins 2019)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..model import Model
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from ..run.reliability import EXPLORED
from ..run.state import State
from .pairs import PairSum
from .refits import Budget, Refits, TooManyRefits
from .reweighting import ImportanceLoo, Posterior
from .terms import Terms, Unavailable, terms_of

# For each finer run: how far the capacity's error must pass the one wanted, the error on ln Z to ask for, and how
# many times more points thinning leaves.
FINER = ((1, 0.005, 1), (1.5, 0.002, 8))
# With this many data, a sweep over them costs more than a finer run. So a run that is plainly too short, since the
# capacity's error is seldom below LEAST_NOISE/√ESS, is replaced before any sweep, by one with this error on ln Z.
MANY_DATA, LEAST_NOISE, FINE_AT_ONCE = 5000, 2.0, 0.003
POINTS_PER_PARAMETER = 500  # that thinning leaves. With n points the capacity is low by about d/2n of itself
CHEAP_TERMS = 2**23  # points × data that are not worth thinning
PRECISION = 0.02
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
    _run: Run
    _points: int | None  # that the run was thinned to, so that p_loo and Pareto k are of the same weights

    @property
    def size(self) -> int:
        """N, the number of data."""
        return self.influence.shape[0]

    @property
    def energy(self) -> Estimate:
        """U, the mean leave-one-out loss. −N U is the elpd of cross-validation."""
        return -propagate(np.mean, self.log_predictive)

    @property
    def elpd(self) -> Estimate:
        """The expected log predictive density Σ ln p(x_i | rest). Its `.error` is that of the sampling."""
        return propagate(np.sum, self.log_predictive)

    @property
    def elpd_se(self) -> float:
        """The standard error of elpd over the data: how much another data set of this size would differ."""
        return standard_error(self.log_predictive.value)

    @cached_property
    def _second_look(self) -> tuple[ImportanceLoo | None, Array]:
        """The effect of counting each datum twice, and each Pareto k. Few callers need them, so they wait."""
        state = self._run.at(quiet=True)
        if not state.supported:
            return None, np.full(self.size, np.nan)
        posterior = Posterior(state, _terms(state), keep=True, size=self._points)
        return posterior.drop(lambda values: -posterior.terms.singles(values)), posterior.tail_shapes()

    @cached_property
    def p_loo(self) -> Estimate:
        """The effective number of parameters: how much better the data are fitted than predicted, in nats."""
        twice = self._second_look[0]
        if twice is None or np.isnan(self.elpd.value):
            return Estimate(np.nan)
        if not twice.trusted.all():
            warn(
                f"p_loo is NaN: datum {twice.trusted.argmin()} is so far from the fit that a few points carry its mean "
                "density. elpd is not affected. A run with a range such as lam=(0.2, 1) reaches further."
            )
            return Estimate(np.nan)
        return propagate(np.sum, twice.loss - self.log_predictive)

    @property
    def pareto_k(self) -> Array:
        """The shape of the tail of the run's weights without each datum, shape (N,)."""
        return self._second_look[1]

    def scores(self) -> Table:
        """elpd and p_loo as statisticians report them, with a count of the data that reweighting finds hard."""
        heavy = np.count_nonzero(self.pareto_k > EXPLORED.largest_k)
        refits = sum(len(dropped) == 1 for dropped in self.refitted)
        header = ["elpd", "standard error over the data", "p_loo", f"Pareto k > {EXPLORED.largest_k}", "refitted"]
        row = [self.elpd, f"{self.elpd_se:.3g}", self.p_loo, heavy, refits]
        return Table(header, [row], f"Leave-one-out on {self.size:,} data")

    def most_influential(self, count: int = 5) -> Array:
        """The indices of the data that move the posterior most, in order."""
        return np.argsort(-self.influence.value, kind="stable")[:count]

    def table(self) -> Table:
        return replace(self.scores(), note=self._most_influential_in_words())

    def _most_influential_in_words(self) -> str:
        top = ", ".join(f"{i} ({self.influence.value[i]:.2g})" for i in self.most_influential())
        return f"Most influential data (nats): {top}."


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
        notes = [self._most_influential_in_words()]
        notes += [f"{len(self.refitted)} refits."] * bool(self.refitted) + [CONVENTION] * (not self.proper)
        row = [self.free_energy, self.energy, self.entropy, self.capacity]
        return Table(["F", "U", "S", "C"], [row], f"Learning from {self.size:,} data", " ".join(notes))


def standard_error(terms: Array) -> float:
    """That of a sum over the data, from the scatter of its terms."""
    return float(np.sqrt(len(terms) * np.var(terms)))


def leave_one_out(
    run: Run, model: Model | None = None, *, max_refits: int = 50, seed: int | None = None
) -> LeaveOneOut:
    """Leave-one-out cross-validation alone: the cheaper part of `analyse`, from the run's own points.

    Parameters
    ----------
    run
        A run that supports the posterior, from any sampler.
    model, max_refits, seed
        As for `analyse`.

    Returns
    -------
    LeaveOneOut
        elpd with its standard error over the data, p_loo, and each datum's prediction, influence and Pareto k.
    """
    study = _Study(run, run.require_model(model, "Leaving data out"), Budget.of(run, max_refits, seed), keep=False)
    if study.failure:
        warn(f"Leave-one-out gives NaN: {study.failure}")
    return LeaveOneOut(-study.loss, study.influence, study.refits.dropped, study.run, study.size)


def analyse(
    run: Run,
    model: Model | None = None,
    *,
    precision: float | None = PRECISION,
    max_refits: int = 50,
    seed: int | None = None,
) -> Analysis:
    """The free energy, energy, Gibbs entropy and learning capacity of a run's data, and each datum's influence.

    Data are dropped by reweighting the run. Where the weights have heavy tails, or a datum rules out part of the
    prior, the model is sampled again without it.

    Parameters
    ----------
    run
        A run that supports the posterior, from any sampler.
    model
        A model with `pointwise`, if the run holds none. A constant that ln L lacks is restored from its terms.
    precision
        The error aimed at for the capacity, or for a capacity above 1 its relative error. If the run is too short
        for that, or has no evidence, finer runs start from it. None keeps to the run's own points.
    max_refits
        The most fresh runs to make without some data. What would need more is NaN, with a warning.
    seed
        For the fresh runs. The default is the run's own.

    Returns
    -------
    Analysis
        F, U, S and C, with all that `leave_one_out` gives.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=20)
    >>> likelihood = bt.likelihoods.GaussianNoise(data, 1.0, lambda mean: mean * np.ones(20), vectorized=True)
    >>> run = bt.sample(bt.Model(likelihood, {"mean": stats.norm(0, 10)}), seed=1, lam=1)
    >>> print(f"{bt.learning.analyse(run).capacity.value:.1f}")  # ½ for each well-measured parameter
    0.5
    """
    if precision is not None and not precision > 0:
        raise ValueError(f"precision must be positive or None, not {precision}.")
    model, budget = run.require_model(model, "Leaving data out"), Budget.of(run, max_refits, seed)
    if precision is None:
        study = _Study(run, model, budget)
    else:
        points = POINTS_PER_PARAMETER * len(run.names) * max(1, PRECISION / precision) ** 2
        run = _long_enough(run, model, budget, precision)
        # A warmer run often saves many refits, so the first try is allowed only a few.
        study = _Study(run, model, replace(budget, refits=min(max_refits, 5)), points=points)
    result = study.analysis()
    for attempt, (slack, fineness, growth) in enumerate(FINER, 1):
        if precision is None or not study.is_rough(result, slack * precision):
            break
        finer = replace(budget, seed=budget.seed + attempt, precision=fineness * min(1, precision / PRECISION))
        other = _Study(finer.sample(model, study.run), model, finer, points=growth * points)
        candidate = other.analysis()
        better = candidate.capacity.error < result.capacity.error or not study.run.normalised
        if study.failure or (better and not other.failure):
            study, result = other, candidate
    if study.failure:
        missing = "The capacity is" if np.isfinite(result.energy.value) else "U, S and the capacity are"
        warn(f"{missing} NaN: {study.failure}")
    return result


def _long_enough(run: Run, model: Model, budget: Budget, precision: float) -> Run:
    state = replace(run, model=model).at(quiet=True)
    if not state.supported or state.ess >= (LEAST_NOISE / precision) ** 2 or _terms(state).count < MANY_DATA:
        return run
    finer = replace(budget, precision=FINE_AT_ONCE * precision / PRECISION).sample(model, run)
    found = finer.at(quiet=True)
    return finer if found.supported and found.ess > state.ess else run


def _terms(state: State) -> Terms:
    run = state.run
    theta = state.draws(16, seed=0) if state.supported else run.theta[[run.log_l.argmax()]]
    return terms_of(run.require_model(None, "Leaving data out"), theta)


class _Study:
    """Every datum's loss −ln p(x_i | rest), by reweighting or else by refitting.

    With many data the run is thinned, but not below `points`.
    """

    def __init__(self, run: Run, model: Model, budget: Budget, keep: bool = True, points: float | None = None) -> None:
        self.run = replace(run, model=model)
        state = self.run.at(quiet=True)
        self.terms = _terms(state)
        self.size = None if points is None else int(max(points, CHEAP_TERMS / self.terms.count))
        self.refits = Refits(run, self.terms, budget)
        self.loss = self.influence = Estimate(np.full(self.terms.count, np.nan))
        self.failure: Unavailable | None = None
        if not state.supported:
            self.failure = Unavailable(f"the run does not support T = λ = 1. {run.fault or ''}")
            return
        self.posterior = Posterior(state, self.terms, keep, self.size)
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
        singles = -self.loss, self.influence, self.refits.dropped, self.run, self.size
        return Analysis(*singles, F, capacity, self.run.proper)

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
        return Posterior(self.refits.without(first).at(quiet=True), self.terms, size=self.size).drop_each(first)


def _sum(terms: Estimate, where: Array) -> Estimate:
    return propagate(np.sum, terms[where])
