"""How much the results depend on the prior and on the likelihood."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .errors import unknown, warn
from .priors import Prior
from .run import Run, reasons
from .run.display import Printable, Table
from .run.estimate import Estimate, mean_of, propagate
from .run.state import State
from .run.summary import columns_of

__all__ = ["PowerScaling", "power_scaling", "prior_scan"]

THRESHOLD = 0.05  # of Kallioinen et al. (2024)
DECISIVE = 2  # standard errors between a score and the threshold
# The score's scale is set by the range of the draws. This is the tail that 4,000 of them, the usual number, leave out.
TAIL = 1.4e-4
FAINTEST = 1e-12  # of the largest weight
STEP = 1e-4  # in the prior's power, for the slope of its own integral
PRIOR_DRAWS = 2**15


@dataclass(frozen=True, eq=False, repr=False)
class PowerScaling(Printable):
    """How the posterior π^α L^β changes with α and β, at α = β = 1.

    Attributes
    ----------
    prior, likelihood
        The score of each free and derived parameter, by name: the cumulative Jensen–Shannon distance that its marginal
        moves, for each doubling of that power. Above 0.05 it is sensitive.
    labels
        The parameters' labels for plots.
    """

    prior: dict[str, Estimate]
    likelihood: dict[str, Estimate]
    labels: dict[str, str]
    _state: State
    _logs: Array  # ln π and ln L at each point, less their means
    _means: Array
    _scaled: Prior | None  # the part of the prior that is scaled, if not the whole

    @property
    def diagnosis(self) -> dict[str, str]:
        """For each parameter "conflict", "weak likelihood", "robust", or "undecided" where the errors allow two.

        "conflict" means that both powers move it, so the prior and the data compete. "weak likelihood" means that only
        the prior's does.
        """
        return {name: _diagnose(self.prior[name], self.likelihood[name]) for name in self.prior}

    @cached_property
    def mean_slopes(self) -> dict[str, Estimate]:
        """∂⟨θ⟩/∂α = Cov(θ, ln π) and ∂⟨θ⟩/∂β = Cov(θ, ln L) for each parameter, by name: shape (2,)."""
        state, slopes = self._state, {}
        shift = state.average(self._logs.T, "The mean of ln π or ln L")
        for name, x in columns_of(state.run, state.weights).items():
            gap = x - state.weights @ x
            label = f"The slope of the mean of {name}"
            slopes[name] = state.average((gap * self._logs).T, label) - state.average(gap, label) * shift
        return slopes

    @cached_property
    def log_z_slopes(self) -> Estimate:
        """∂ ln Z/∂α with the prior kept normalised, and ∂ ln Z/∂β = ⟨ln L⟩: shape (2,).

        The first is ⟨ln π⟩ under the posterior less that under the prior. It is positive if a narrower prior would
        raise the evidence.
        """
        means = self._state.average(self._logs.T, "The mean of ln π or ln L") + self._means
        return means + propagate(lambda entropy: [entropy, 0], self._prior_entropy())

    def _prior_entropy(self) -> Estimate:
        run = self._state.run
        prior = self._scaled or (run.model and run.model.prior)
        table = self._scaled.table if self._scaled else run.prior_table
        if table is not None:
            powers = np.array([1 - STEP, 1 + STEP])
            below, above = table.log_z(1 / powers, np.zeros((2, len(table.mean))))
            return Estimate((below - above) / (2 * STEP))
        if prior and prior.proper:
            return -mean_of(prior.log_density(prior.draw(PRIOR_DRAWS, np.random.default_rng(0))))
        return State(run, 1, 0, None, "flat").entropy

    def table(self) -> Table:
        rows = [
            [name, self.prior[name], self.likelihood[name], diagnosis] for name, diagnosis in self.diagnosis.items()
        ]
        title = f"Sensitivity to the powers of the prior and the likelihood. Above {THRESHOLD} is sensitive"
        return Table(["parameter", "prior", "likelihood", "diagnosis"], rows, title)


def power_scaling(run: Run, priors: Sequence[str] | None = None) -> PowerScaling:
    """The sensitivity of each parameter, and of ln Z, to the prior and to the likelihood (Kallioinen et al. 2024).

    It takes no likelihood calls. A power does nothing to a uniform prior: to move its walls, use `run.with_prior`.

    Parameters
    ----------
    run
        A run that supports the posterior, from any sampler.
    priors
        The names whose priors are scaled. The default is all. For a hierarchical model give those of the top level,
        since the priors below it are part of the model. This needs the run's model.

    Returns
    -------
    PowerScaling
        Scores, the diagnosis of conflict, and the slopes of the means and of ln Z.

    Examples
    --------
    >>> model = bt.Model(lambda x: -((x[0] - 4) ** 2) / 2, {"x": stats.norm(0, 1)})
    >>> bt.sensitivity.power_scaling(bt.sample(model, seed=1, lam=1)).diagnosis
    {'x': 'conflict'}
    """
    if not isinstance(run, Run):
        raise TypeError(f"Give a run, from bt.sample, bt.load or bt.read, not {type(run).__name__}.")
    state, scaled = run.at(), None
    log_prior = np.full(len(run.log_l), np.nan) if run.log_prior is None else run.log_prior
    if priors is not None:
        scaled = _part_of_prior(run, [priors] if isinstance(priors, str) else priors)
        log_prior = scaled.log_density(run.theta[:, [run.names.index(p.name) for p in scaled.parameters]])
    logs = np.array([log_prior, run.log_l]) * (1 if run.separate else np.nan)
    if state.supported and np.isnan(logs[0]).all():
        warn(f"Sensitivity is NaN: the run does not hold ln π apart from ln L. {reasons.RESAMPLE}")
    weight = state.weights
    held = weight > FAINTEST * weight.max()
    logs = np.where(held, logs, logs[:, [weight.argmax()]])
    means = logs[:, weight.argmax()] + (logs - logs[:, [weight.argmax()]]) @ weight  # exact for a flat prior
    logs -= means[:, None]
    scores = {name: _scores(run, x, weight, held, logs) for name, x in columns_of(run, weight).items()}
    prior, likelihood = ({name: score[i] for name, score in scores.items()} for i in range(2))
    return PowerScaling(prior, likelihood, {p.name: p.label for p in run.parameters}, state, logs, means, scaled)


def _part_of_prior(run: Run, names: Sequence[str]) -> Prior:
    if run.model is None:
        raise ValueError("Scaling some of the priors needs the model. Pass model= to bt.load or bt.read.")
    whole = run.model.prior
    for name in set(names) - set(whole.layout.blocks):
        raise ValueError(unknown("parameter", name, whole.layout.blocks))
    part = Prior({key: entry for key, entry in whole.given.items() if set(np.ravel(key)) & set(names)}, {})
    if not part.dim:
        raise ValueError("Name at least one free parameter whose prior is to be scaled.")
    return part


def _scores(run: Run, x: Array, weight: Array, held: Array, logs: Array) -> Estimate:
    """The two scores of one parameter. The distance is not symmetric, so each is the larger for x and for −x."""
    order = np.flatnonzero(held)
    if not (len(order) and np.isfinite(x[order]).all()):
        return Estimate(np.full(2, np.nan))
    order = order[np.argsort(x[order])]
    sides = [_Marginal(x[order], weight[order], order), _Marginal(-x[order[::-1]], weight[order[::-1]], order[::-1])]
    scores, effects = np.zeros(2), np.zeros(logs.shape)
    for i, log_q in enumerate(logs):
        shifts = [side.shift(log_q) for side in sides]
        distances = [side.distance(moved) for side, moved in zip(sides, shifts, strict=True)]
        larger = int(distances[1] > distances[0])
        scores[i] = distances[larger]
        if scores[i] > 0:
            effects[i, sides[larger].order] = sides[larger].effect(log_q, shifts[larger])
    # The replicates act on each point's first-order effect, which spares a pass over the sorted points for each.
    return run.replicates.source.estimate(scores[:, None] * (1 + run.replicates.sums(effects)))


class _Marginal:
    """The distribution function P(x) of sorted points, which are the run's points `order`.

    A small power of q moves P by g = Cov(θ ≤ x, ln q) for each unit. To first order the distance for each doubling is
    then √(ln 2 A/8B), with A = ∫ g²/P dx and B = ∫ P dx over the range of the draws.
    """

    def __init__(self, x: Array, weight: Array, order: Array) -> None:
        self.weight, self.order, self.below = weight, order, np.cumsum(weight)
        first, inner, self.last = np.searchsorted(self.below, np.array([TAIL, 1 - 10 * TAIL, 1 - TAIL]))
        self.steps = np.zeros(len(x))
        self.steps[first : self.last] = np.diff(x[first : self.last + 1])
        self.scaled_steps = self.steps / self.below
        self.area = self.below @ self.steps + np.finfo(float).tiny
        self.fall = (x[self.last] - x[inner]) / np.log(10)  # the length over which the tail falls by a factor e

    def shift(self, log_q: Array) -> Array:
        """g, given ln q less its mean."""
        return np.cumsum(self.weight * log_q[self.order])

    def distance(self, g: Array) -> float:
        return np.sqrt(np.log(2) * (g * g) @ self.scaled_steps / (8 * self.area))

    def effect(self, log_q: Array, g: Array) -> Array:
        """The derivative of ln distance by the logarithm of each point's weight."""
        pull = g * self.scaled_steps
        A = pull @ g
        effect = (2 / A) * log_q[self.order] * (_onwards(pull) - g @ self.steps)
        effect -= _onwards(pull * g / (A * self.below) + self.steps / self.area)
        # The end of the range moves with the mass beyond it.
        effect[self.last :] -= self.fall / (self.weight[self.last :].sum() * self.area)
        return self.weight * (effect - effect @ self.weight) / 2


def _onwards(terms: Array) -> Array:
    return np.cumsum(terms[::-1])[::-1]


def _diagnose(prior: Estimate, likelihood: Estimate) -> str:
    def side(score: Estimate) -> int:
        gap = score.value - THRESHOLD
        return int(np.sign(gap)) if abs(gap) > DECISIVE * score.error else 0

    if side(prior) < 0:
        return "robust"
    return {1: "conflict", -1: "weak likelihood", 0: "undecided"}[side(prior) * side(likelihood)]


def prior_scan(run: Run, priors: Callable[[float], Mapping[Any, Any]], values: ArrayLike) -> Estimate:
    """ln Z under a family of priors, with no likelihood calls.

    Parameters
    ----------
    run
        A run under the widest of them.
    priors
        Given one of the values, returns the priors that change, as `Run.with_prior` takes them.
    values
        A row of numbers, such as the widths of one prior.

    Returns
    -------
    Estimate
        ln Z for each value. It is NaN, with one warning, where the run's points cannot bear that prior.

    Examples
    --------
    >>> run = bt.sample(bt.Model(lambda x: -((x[0] - 1) ** 2) / 2, {"x": stats.norm(0, 10)}), seed=1, lam=1)
    >>> bt.sensitivity.prior_scan(run, lambda width: {"x": stats.norm(0, width)}, [1, 3, 10]).shape
    (3,)
    """
    row = np.asarray(values, dtype=float)
    if row.ndim != 1 or not len(row):
        raise ValueError(f"The values must be a row of numbers, not shape {row.shape}.")
    if not run.normalised:
        raise ValueError(f"Like any MCMC chain, this run knows Z only up to a factor. {reasons.RESAMPLE}")
    log_z, reason = [], ""
    for value in row:
        changed = run.with_prior(priors(value))
        log_z.append(changed.at(quiet=True).log_z)
        if np.isnan(log_z[-1].value) and not reason:
            reason = changed.fault or "the weights fail the test of reliability. Sample under a prior nearer to it."
    result = propagate(lambda *each: np.array(each), *log_z)
    if reason:
        lost = row[np.isnan(result.value)]
        warn(f"ln Z is NaN for {len(lost)} of the {len(row)} priors. At {lost[0]:g}, {reason}")
    return result
