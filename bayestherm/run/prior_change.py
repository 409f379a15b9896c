"""A run's points under another prior. Their volumes and likelihoods stay, so only ln π is new."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..arrays import Array, normalise
from ..errors import unknown
from ..priors import Prior
from . import reasons
from .record import Record

R = TypeVar("R", bound=Record)

DRAWS = 4096  # from the new prior, to find its share outside the old one
MOST_OUTSIDE = 1e-3
MILD = 2  # if no point's weight grows by more than this factor, the engine's checks of the posterior still hold
STRETCH = 1 / 3  # a Gaussian posterior then fails if an old wall, now open, lies within 3.4σ of its centre
WIDEST = "Sample under the widest prior, and narrow it afterwards."


def with_prior(run: R, priors: Mapping[Any, Any] | Prior) -> R:
    """See `Run.with_prior`."""
    if run.log_prior is None or not run.separate:
        raise ValueError(f"This run does not hold ln π apart from ln L. {reasons.RESAMPLE}")
    if run.model is None and run.prior_table is None:
        raise ValueError("This run does not say where its prior was 0. Pass its model= to bt.load or bt.read.")
    prior = priors if isinstance(priors, Prior) else _merged(run, priors)
    _require_same_parameters(run, prior)
    changed = replace(
        run,
        parameters=prior.parameters,
        proper=prior.proper,
        prior_table=prior.table,
        prior_error=prior.log_error,
        model=run.model and run.model.with_prior(prior),
        settings=run.settings | {"reweighted": True, "mildly": False},
        fit={},
        resume={},
    )
    log_prior = prior.log_density(run.theta)
    keep = log_prior > -np.inf
    fault = run.fault or _reaches_further(run, prior)
    if fault or not (run.log_l[keep] > -np.inf).any():
        return replace(changed, fault=fault or f"none of its points lies within the new prior. {WIDEST}")
    theta = run.theta[keep]
    weight = normalise((run.log_l + log_prior + run.log_weight)[keep])
    truncated = _near_open_wall(run, prior, theta, weight @ theta)
    before = normalise(run.log_l + run.log_prior + run.log_weight)[keep]
    mild = not run.reweighted and bool(np.all(weight <= MILD * before))
    return replace(
        changed,
        settings=changed.settings | {"mildly": mild},
        theta=theta,
        log_l=run.log_l[keep],
        log_prior=log_prior[keep],
        log_weight=run.log_weight[keep],
        replicates=run.replicates.subset(keep),
        truncated=truncated if run.truncated is None else truncated | run.truncated[keep],
        derived={name: values[keep] for name, values in run.derived.items()},
        columns={name: values[keep] for name, values in run.columns.items()},
    )


def _merged(run: Record, priors: Mapping[Any, Any]) -> Prior:
    """The model's prior with these entries in place of its own, or without a model these alone."""
    if not isinstance(priors, Mapping):
        raise TypeError("Give a dict from parameter names to their new priors, or another model's prior.")
    order = list(run.model.prior.layout.blocks) if run.model else [name.partition("[")[0] for name in run.names]
    named = [name for key in priors for name in _names(key)]
    for name in named:
        if name not in order:
            raise ValueError(unknown("parameter", name, dict.fromkeys(order)))
    old = run.model.priors if run.model else {}
    given = {key: entry for key, entry in old.items() if set(named).isdisjoint(_names(key))} | dict(priors)
    covered = {name for key in given for name in _names(key)}
    missing = [name for name in dict.fromkeys(order) if name not in covered]
    if missing:
        reason = "they shared a prior with one that changes" if run.model else "the run was loaded without its model"
        raise ValueError(f"Give priors for {missing} too: {reason}.")
    prior = Prior({key: given[key] for key in sorted(given, key=lambda key: order.index(_names(key)[0]))}, {})
    _require_same_parameters(run, prior)
    pairs = zip(prior.parameters, run.parameters, strict=True)
    prior.parameters = tuple(replace(new, label=before.label) for new, before in pairs)
    if run.model and run.model.prior.constraint:
        prior.constrain(run.model.prior.constraint)
    return prior


def _names(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _require_same_parameters(run: Record, prior: Prior) -> None:
    names = tuple(parameter.name for parameter in prior.parameters)
    if names != run.names or any(run.fixed.get(name) != value for name, value in prior.fixed.items()):
        raise ValueError(
            f"The new prior has the free parameters {names} and the fixed {prior.fixed}, but the run has {run.names} "
            f"and {run.fixed}. Fixing, freeing or moving a parameter takes a new run."
        )
    for new, old in zip(prior.parameters, run.parameters, strict=True):
        if (new.kind == "discrete") != (old.kind == "discrete"):
            raise ValueError(f"{old.name!r} is {old.kind} in the run, and cannot be given a {new.kind} prior.")


def _outside(run: Record, theta: Array) -> Array:
    """Whether the run's prior is 0 at each point."""
    if run.model:
        return run.model.prior.log_density(theta) == -np.inf
    low, high = np.reshape([parameter.bounds for parameter in run.parameters], (-1, 2)).T
    return ((theta < low) | (theta > high)).any(1)


def _reaches_further(run: Record, prior: Prior) -> str | None:
    """Why not, if the new prior has mass where the old had none: nothing is known of the likelihood there."""
    for new, old in zip(prior.parameters, run.parameters, strict=True):
        wider = new.bounds[0] < old.bounds[0] or new.bounds[1] > old.bounds[1]
        if wider and (new.kind == "discrete" or not prior.proper):
            return f"the new prior of {new.name} reaches beyond the old one, where the run has no points. {WIDEST}"
    if not (prior.proper and prior.dim):
        return None
    share = _outside(run, prior.draw(DRAWS, np.random.default_rng(0))).mean()
    if share > MOST_OUTSIDE:
        return f"{share:.1%} of the new prior lies outside the old one, where the run has no points. {WIDEST}"
    return None


def _near_open_wall(run: Record, prior: Prior, theta: Array, centre: Array) -> Array:
    """The points that a step away from the centre takes out of the old prior, but not out of the new."""
    continuous = np.array([parameter.kind != "discrete" for parameter in run.parameters], dtype=bool)
    further = theta + STRETCH * continuous * (theta - centre)
    near = _outside(run, further)
    if near.any():
        near[near] = prior.log_density(further[near]) > -np.inf
    return near
