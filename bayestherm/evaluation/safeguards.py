"""What is checked of a model before, during and after sampling, whichever engine runs."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..errors import LikelihoodError, warn
from ..outputs import GRADIENT, Output
from ..priors import Prior
from ..run.record import Record, Support
from . import gradient_check, recheck
from .by_products import ByProducts
from .evaluator import Evaluator

FIRST_POINTS = 4  # of the prior, each evaluated twice
FIRST_WATCH, WATCH_GROWTH = 1000, 4  # the best point is repeated after this many calls, and each time they grow so much
STALLED = 10.0  # a best ln L that has gained less since the last watch is taken to be near the peak
WATCH_CALLS = 24  # enough for 10^9 calls
EXCESS_ERRORS, EXCESS_SLACK = 8.0, 0.01  # by which the prior's mass in a run must exceed 1 to be a fault


class NoisyLikelihood(Exception):
    """Sampling is pointless, and might never end. The message is the run's fault."""


class Safeguards:
    """The checks of one run. They cost a few dozen calls, and an extension several hundred more."""

    def __init__(self, evaluator: Evaluator, precision: float) -> None:
        self.evaluator, self.model, self.precision = evaluator, evaluator.model, precision
        self.best_theta = np.empty((0, self.model.prior.dim))
        self.best_log_l = self.watched_log_l = -np.inf
        self.next_watch = FIRST_WATCH
        self.by_products = ByProducts(evaluator)
        evaluator.observer = self._observe

    @property
    def calls(self) -> int:
        """What the checks may take of max_calls, from first to last."""
        return self.evaluator.probes + WATCH_CALLS + recheck.REPEATS * (1 + self.model.has_gradient)

    def before(self) -> None:
        """Refuse a noisy likelihood, or a broken derived parameter or `value_and_grad`, while no work is at stake."""
        first_calls = 2 * FIRST_POINTS + gradient_check.CALLS * self.model.has_gradient
        if self.evaluator.calls_left <= first_calls + self.calls:
            return  # too few for any result
        probe, prior = self.evaluator.probe, self.model.prior
        theta, log_prior, _ = prior.forward(np.random.default_rng(0).normal(size=(FIRST_POINTS, prior.dim)))
        theta = theta[log_prior > -np.inf]
        output = self.evaluator.probe_output(theta)
        log_l = output.values
        self.by_products.check_names(output)
        reason = self._noise(theta, log_l, far=True)
        if reason:
            raise ValueError(f"No run was made, because {reason}")
        allowed = theta[log_l > -np.inf]
        for name in self.model.derived if len(allowed) else ():
            if np.isnan(probe(allowed, name)).all():
                _raise_failure(self.evaluator, name, allowed[:1])
        if self.model.has_gradient and prior.dim:
            gradient_check.check(self.evaluator, self.precision)

    def require_same_model(self, run: Record, support: Support) -> None:
        """Refuse to add to a run the values of another likelihood or prior."""
        if run.fault and len(run.theta) == 1:
            return  # a run that gave up holds no value
        difference = recheck.model_difference(run, self.model, self.evaluator.probe, support)
        if difference:
            raise ValueError(
                f"This model is not the one that made the run: {difference}. "
                "For an edited model use bt.sample(model, start=run), which takes the run only as a hint."
            )
        self.by_products.inherit(run)

    def after(self, run: Record) -> str | None:
        """The run's fault, its own or one of its likelihood or prior. Another model's checkpoint is refused."""
        if run.fault:
            return run.fault
        self.evaluator.confirm_checkpoint(run)
        return self._final_noise(run) or _excess_prior(run, self.model.prior)

    def _final_noise(self, run: Record) -> str | None:
        rows = recheck.posterior_rows(run, recheck.REPEATS - 1)
        # Noise favours the best point, so that one shows even noise that is rare.
        theta = np.vstack([run.theta[rows], self.best_theta])
        log_l = np.append(run.log_l[rows], [self.best_log_l] * len(self.best_theta))
        if not self.model.has_gradient:
            return self._noise(theta, log_l, far=False)
        # Either function may have given these values.
        plain, both = self.evaluator.probe(theta), self.evaluator.probe(theta, GRADIENT)
        closer = np.where(np.isclose(plain, log_l, rtol=1e-12, atol=0), plain, both)
        noise = recheck.noise(self.model, theta, log_l, closer, self.precision, far=False)
        return noise or gradient_check.value_difference(self.model, theta, plain, both, self.precision)

    def _observe(self, theta: Array, output: Output) -> None:
        if output.extras:
            self.by_products.add(theta, output)
        log_l = output.values
        top = log_l.argmax()
        if log_l[top] > self.best_log_l:
            self.best_theta, self.best_log_l = theta[[top]], log_l[top]
        if self.evaluator.calls < self.next_watch:
            return
        self.next_watch = WATCH_GROWTH * self.evaluator.calls
        climbing = self.best_log_l > self.watched_log_l + STALLED
        self.watched_log_l = self.best_log_l
        reason = self._noise(self.best_theta, self.evaluator.probe(self.best_theta), far=climbing)
        if reason:
            raise NoisyLikelihood(reason)

    def _noise(self, theta: Array, log_l: Array, far: bool) -> str | None:
        return recheck.noise(self.model, theta, log_l, self.evaluator.probe(theta), self.precision, far=far)


def _excess_prior(run: Record, prior: Prior) -> str | None:
    """A run's points may hold less than all of the prior's mass, but more only if it was not normalised."""
    if not (prior.normalised_blindly and run.proper and run.log_prior is not None):
        return None
    log_mass = run.log_weight + run.log_prior
    top = log_mass.max()
    mass = run.replicates.source.estimate(run.replicates.sums(np.exp(log_mass - top)))
    least = float(mass.value - EXCESS_ERRORS * np.hypot(mass.error, prior.log_error * mass.value))
    if not (least > 0 and np.log(least) + top > EXCESS_SLACK):
        return None
    return (
        f"the prior's density integrates to at least {np.exp(np.log(mass.value) + top):.3g} over the run's points, and "
        "not to 1. It may have a spike that was missed when it was normalised: give that part as a stats.Mixture."
    )


def derived_columns(evaluator: Evaluator, run: Record) -> dict[str, Array]:
    """The derived parameters of a finished run, which no failure of theirs may cost: they are NaN there."""
    columns = {}
    for name in evaluator.model.derived:
        columns[name] = np.full(len(run.theta), np.nan)
        try:
            columns[name] = evaluator.derived(name, run.theta)
            lost = np.isnan(columns[name]) & (run.log_l > -np.inf)
            if lost.any():
                _raise_failure(evaluator, name, run.theta[lost][:1])
        except (LikelihoodError, ValueError) as error:
            count = np.isnan(columns[name]).sum()
            warn(f"The run is whole, but {name!r} is NaN at {count:,} of its {len(run.theta):,} points. {error}")
    return columns


def _raise_failure(evaluator: Evaluator, name: str, theta: Array) -> None:
    """Raise what a NaN of a derived parameter stands for, unless the function itself returned it."""
    model = evaluator.model
    model.call(model.derived[name], theta, what=f"Derived parameter {name!r}")
