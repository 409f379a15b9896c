"""Fresh runs on fewer data, for where reweighting cannot be trusted."""

from __future__ import annotations

import warnings

import numpy as np

from ..arrays import Array
from ..errors import ReliabilityWarning
from ..estimate import Estimate
from ..model import Model
from ..record import Range
from ..run import Run
from ..samplers import sample
from .terms import Terms, Unavailable, slices

WARM = (0.4, 1.0)  # the range of λ of a run that is to be reweighted: warmer points cover the wider posteriors


def resample(run: Run, model: Model, seed: list[int], precision: float, lam: Range | float = WARM) -> Run:
    """A fresh run that starts from another, at a bounded cost. The caller judges it, so it gives no warning."""
    number, most = int(np.random.SeedSequence(seed).generate_state(1)[0]), max(100_000, 3 * run.calls)
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
        return sample(model, seed=number, T=1, lam=lam, precision=precision, max_calls=most, start=run, progress=False)


class Refits:
    """Runs of one model without a datum or two, each made once."""

    def __init__(self, run: Run, terms: Terms, most: int, seed: int, precision: float) -> None:
        self.run, self.terms, self.most = run, terms, most
        self.seed, self.precision = seed, precision
        self.runs: dict[tuple[int, ...], Run] = {(): run} if run.normalised else {}

    @property
    def dropped(self) -> tuple[tuple[int, ...], ...]:
        return tuple(key for key in self.runs if key)

    def reserve(self, count: int) -> None:
        """Refuse before starting what cannot be finished."""
        if (needed := len(self.dropped) + count) > self.most:
            raise Unavailable(
                f"reweighting fails so often that {needed:,} refits are needed, and max_refits is {self.most}. "
                "Raise it, or start from a run with more points."
            )

    def without(self, *dropped: int) -> Run:
        if len(dropped) == self.terms.count and not self.run.proper:
            raise Unavailable("without any data, an improper prior leaves no posterior.")
        if dropped not in self.runs:
            seed, lam = [self.seed, len(dropped), *dropped], WARM if len(dropped) == 1 else 1.0
            self.runs[dropped] = resample(self.run, self._model(list(dropped)), seed, self.precision, lam)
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

        return Model(log_l, model.priors, vectorized=True, nan_is_zero=model.nan_is_zero) if dropped else model
