"""Fresh runs, for where reweighting the user's own cannot be trusted."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import ReliabilityWarning
from ..model import Model
from ..run import Run
from ..run.estimate import Estimate
from ..run.record import Range
from ..samplers import sample
from .terms import Terms, Unavailable, slices

WARM = (0.4, 1.0)  # the range of λ of a run that is to be reweighted: warmer points cover the wider posteriors


class TooManyRefits(Unavailable):
    """A run with more points, or warmer ones, may need fewer."""


@dataclass(frozen=True)
class Budget:
    """What fresh runs may cost, and how they are made."""

    refits: int
    calls: int  # for each
    seed: int
    precision: float = 0.01

    @classmethod
    def of(cls, run: Run, refits: int, seed: int | None) -> Budget:
        return cls(refits, max(100_000, 3 * run.calls), (run.seed or 0) if seed is None else seed)

    def sample(self, model: Model, start: Run, dropped: tuple[int, ...] = ()) -> Run:
        """The caller judges the run, so it gives no warning."""
        seed = int(np.random.SeedSequence([self.seed, len(dropped), *dropped]).generate_state(1)[0])
        lam: Range | float = WARM if len(dropped) < 2 else 1.0
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
            return sample(
                model,
                seed=seed,
                T=1,
                lam=lam,
                precision=self.precision,
                max_calls=self.calls,
                start=start,
                progress=False,
            )


class Refits:
    """Runs of one model without a datum or two, each made once."""

    def __init__(self, run: Run, terms: Terms, budget: Budget) -> None:
        self.run, self.terms, self.budget = run, terms, budget
        self.runs: dict[tuple[int, ...], Run] = {(): run} if run.normalised else {}

    @property
    def dropped(self) -> tuple[tuple[int, ...], ...]:
        return tuple(key for key in self.runs if key)

    def reserve(self, count: int) -> None:
        """Refuse before starting what cannot be finished."""
        if (needed := len(self.dropped) + count) > self.budget.refits:
            raise TooManyRefits(
                f"reweighting fails so often that at least {needed:,} refits are needed, and max_refits is "
                f"{self.budget.refits}. Raise it, or start from a run with more points."
            )

    def without(self, *dropped: int) -> Run:
        if len(dropped) == self.terms.count and not self.run.proper:
            raise Unavailable("without any data, an improper prior leaves no posterior.")
        if dropped not in self.runs:
            self.runs[dropped] = self.budget.sample(self._model(list(dropped)), self.run, dropped)
        run = self.runs[dropped]
        if not run.at(quiet=True).supported:
            hint = "" if run.proper else " With so few data the posterior may be improper."
            raise Unavailable(f"the fit without the data {list(dropped)} gave no result.{hint}")
        return run

    def loss(self, *dropped: int) -> Estimate:
        """ln Z without these data, less ln Z."""
        return self.without(*dropped).at().log_z - self.without().at().log_z

    def _model(self, dropped: list[int]) -> Model:
        model = self.terms.model

        def log_l(theta: Array) -> Array:
            free = theta[:, model.prior.free]
            return np.concatenate([self.terms.remainder(free[s], dropped) for s in slices(len(free), self.terms.count)])

        return Model(log_l, model.prior, vectorized=True, nan_is_zero=model.nan_is_zero) if dropped else model
