"""A model from a bilby likelihood and its priors."""

from __future__ import annotations

import copy
import inspect
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from scipy import special, stats

from ..arrays import Array
from ..errors import extra
from ..model import Model
from ..priors import Joint, Periodic
from .priors import OverRows, Weighting, normalise, tabulated, takes_arrays

SCORES = np.arange(-5, 5.1, 0.25)  # normal deviates, at whose quantiles a prior is first looked at
AGREEMENT = 0.005  # in probability, between a prior's `rescale` and its `ln_prob`
_STATE = threading.Lock()  # an old-style likelihood keeps its parameters in itself


def from_bilby(likelihood: Any, priors: Mapping[str, Any], *, use_ratio: bool = False) -> Model:
    """A model from what `bilby.run_sampler` takes.

    Parameters
    ----------
    likelihood
        A `bilby.Likelihood`.
    priors
        A `PriorDict`, a `ConditionalPriorDict` or a dict. A prior that constraints cut is normalised again.
    use_ratio
        Call `log_likelihood_ratio`, which may be quicker. The noise's ln L is added, so ln Z is the same.

    Returns
    -------
    Model
    """
    kinds = extra("bilby.core.prior", "bilby")
    if not (hasattr(likelihood, "log_likelihood") and isinstance(priors, Mapping)):
        raise TypeError("from_bilby takes a bilby likelihood, then its priors.")
    priors = priors if isinstance(priors, kinds.PriorDict) else kinds.PriorDict(dict(priors))
    cuts = {name: prior for name, prior in priors.items() if isinstance(prior, kinds.Constraint)}
    own = {name: prior for name, prior in priors.items() if name not in cuts}
    for name in set(getattr(likelihood, "marginalized_parameters", None) or ()) & set(own):
        if not getattr(own[name], "is_fixed", True):
            raise ValueError(f"The likelihood is marginalised over {name!r}, so its prior must be fixed.")
    entries = _entries(own, kinds)
    names = [name for key in entries for name in ([key] if isinstance(key, str) else key)]
    labels = {name: prior.latex_label for name, prior in own.items() if getattr(prior, "latex_label", None)}
    model = Model(_LogLikelihood(likelihood, names, use_ratio), entries, labels=labels)
    cuts |= {
        name: kinds.Constraint(*prior.dist.bounds[name])
        for name, prior in own.items()
        if isinstance(prior, kinds.MultivariateGaussian) and np.isfinite(prior.dist.bounds[name]).any()
    }
    if not cuts:
        return normalise(model, None)
    return normalise(model, Weighting(partial(_log_allowed, priors, cuts, names), model.prior.layout))


class _LogLikelihood:
    def __init__(self, likelihood: Any, names: Sequence[str], use_ratio: bool) -> None:
        self.likelihood, self.names, self.__name__ = likelihood, names, type(likelihood).__name__
        self.method = likelihood.log_likelihood_ratio if use_ratio else likelihood.log_likelihood
        self.noise = float(np.nan_to_num(likelihood.noise_log_likelihood())) if use_ratio else 0.0
        self.stateful = "parameters" not in inspect.signature(self.method).parameters

    def __call__(self, theta: Array) -> Any:
        parameters = dict(zip(self.names, theta, strict=True))
        if not self.stateful:
            return self.method(parameters=parameters) + self.noise
        with _STATE:
            self.likelihood.parameters.update(parameters)
            return self.method() + self.noise


def _log_allowed(priors: Any, cuts: Mapping[str, Any], names: Sequence[str], full: Array) -> Array:
    sample = dict(zip(names, full.T, strict=True))
    converted = sample | dict(priors.conversion_function(dict(sample)))
    for name in cuts.keys() - converted.keys():
        raise ValueError(
            f"The constraint on {name!r} would have no effect, because the priors' conversion_function does not "
            "produce it. Add it there, or remove the constraint."
        )
    return np.where(np.all([cut.prob(converted[name]) for name, cut in cuts.items()], axis=0), 0.0, -np.inf)


def _entries(priors: Mapping[str, Any], kinds: Any) -> dict[Any, Any]:
    """Our prior for each name, or for each tuple of names that depend on one another."""
    fixed = {name: _fixed(name, prior) for name, prior in priors.items() if getattr(prior, "is_fixed", True)}
    graph = {name: prior.required_variables for name, prior in priors.items() if hasattr(prior, "condition_func")}
    linked = tuple(name for name in TopologicalSorter(graph).static_order() if name not in fixed)
    for name in linked:
        if name not in priors or isinstance(priors[name], kinds.JointPrior):
            raise ValueError(f"A conditional prior depends on {name!r}, which has no prior of one variable.")
    entries: dict[Any, Any] = {}
    for name, prior in priors.items():
        if name in fixed:
            entries[name] = fixed[name]
        elif name in linked:
            entries[linked] = entries.get(linked) or _conditional({x: copy.copy(priors[x]) for x in linked}, fixed)
        elif isinstance(prior, kinds.JointPrior):
            entries[tuple(prior.dist.names)] = _joint(prior.dist, kinds)
        else:
            entries[name] = _single(name, prior, kinds)
    return entries


def _fixed(name: str, prior: Any) -> float:
    value = getattr(prior, "peak", prior)
    if hasattr(prior, "condition_func") or not isinstance(value, int | float | np.number):
        raise ValueError(f"The prior of {name!r} is neither a number nor a density. Compute it in the likelihood.")
    return float(value)


def _single(name: str, prior: Any, kinds: Any) -> Any:
    if isinstance(prior, kinds.WeightedDiscreteValues):
        return stats.rv_discrete(values=(prior.values, prior.weights))
    if type(prior) is kinds.Uniform:
        low, high = prior.minimum, prior.maximum
        return Periodic(low, high) if prior.boundary == "periodic" else stats.uniform(low, high - low)
    if type(prior) in (kinds.Gaussian, kinds.Normal):
        return stats.norm(prior.mu, prior.sigma)
    shares = special.ndtr(SCORES)
    try:
        quantiles = np.asarray(prior.rescale(shares), dtype=float)
        factor = tabulated(partial(_flattened, prior.ln_prob), (prior.minimum, prior.maximum), quantiles)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The prior of {name!r} needs `rescale` and `ln_prob` of arrays: {error}") from error
    found = special.ndtr(factor.inverse(np.sort(quantiles)[:, None])[:, 0])
    if not np.abs(found - shares).max() < AGREEMENT:
        raise ValueError(
            f"The prior of {name!r} has a `rescale` that does not follow its `ln_prob`. If it is a table, use a finer "
            "grid. If it has a spike, sample spike and slab as two models, and add their evidences by weight."
        )
    return factor


def _flattened(function: Any, x: Array) -> Array:
    return np.reshape(function(x.ravel()), x.shape)


def _joint(distribution: Any, kinds: Any) -> Any:
    if not isinstance(distribution, kinds.MultivariateGaussianDist):
        return Joint(partial(_shaped, distribution.rescale, 2), partial(_shaped, distribution.ln_prob, 1))
    if distribution.nmodes > 1:
        raise ValueError(
            f"The prior of {distribution.names} has several modes, whose weights bilby uses for draws but not for "
            "the density. Sample each mode as a model, and add their evidences by weight."
        )
    return stats.multivariate_normal(distribution.mus[0], distribution.covs[0])


def _shaped(function: Any, axes: int, points: Array) -> Array:
    """bilby drops the axis of a single point."""
    return np.reshape(function(points), points.shape[:axes])


def _conditional(priors: Mapping[str, Any], fixed: Mapping[str, float]) -> Joint:
    """Conditional priors, each after those that it depends on."""

    def conditions(prior: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in getattr(prior, "required_variables", ())}

    def transform(u: Array) -> list[Any]:
        values: dict[str, Any] = dict(fixed)
        for (name, prior), share in zip(priors.items(), u, strict=True):
            values[name] = prior.rescale(share, **conditions(prior, values))
        return [values[name] for name in priors]

    def log_density(theta: Array) -> Any:
        values = {**fixed, **dict(zip(priors, theta, strict=True))}
        return sum(prior.ln_prob(values[name], **conditions(prior, values)) for name, prior in priors.items())

    u = np.random.default_rng(0).uniform(size=(8, len(priors)))
    of_rows = OverRows(transform, takes_arrays(transform, u))
    return Joint(of_rows, OverRows(log_density, takes_arrays(log_density, of_rows(u))))
