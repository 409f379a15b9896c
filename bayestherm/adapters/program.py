"""A model from a probabilistic program whose terms can be written in JAX."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import extra, unknown
from ..model import Model
from ..priors import Prior
from .jax import Batched, from_jax
from .priors import Weighting, normalise
from .sites import Part, Site, Values, part_of, unpack

ROLES = ("likelihood", "prior")
MOST_ELEMENTS = 100  # of a deterministic value that is recorded. Longer ones are predictions for each datum
CHECKS, SURVEY = 32, 4096  # points of the prior, for comparing densities and for seeing what a free term does
AGREEMENT = 1e-4  # in ln π


@dataclass(frozen=True)
class Program:
    """What an adapter finds. The functions are in JAX, and take a dict with the value of each site.

    Attributes
    ----------
    sites
        The latent variables, each after its parents.
    log_prior
        The framework's own sum of their log densities, without Jacobians.
    terms
        Three dicts of arrays by name: ln L of each observation, the free terms (potentials or factors), and the
        deterministic values.
    """

    name: str
    sites: Sequence[Site]
    log_prior: Callable[[Values], Any]
    terms: Callable[[Values], tuple[Values, Values, Values]]
    labels: Mapping[str, str] = field(default_factory=dict)


def model_of(program: Program, roles: Mapping[str, str] | None) -> Model:
    jax = extra("jax")
    if not program.sites:
        raise ValueError("This model has no latent variable.")
    by_name: dict[str, Part] = {}
    for site in program.sites:
        by_name[site.name] = part_of(site, by_name)
    parts = list(by_name.values())
    entries = {key: prior for part in parts for key, prior in part.priors.items()}
    columns = [name for part in parts for name in part.columns]
    prior = Prior(entries, {name: program.labels[name] for name in columns if name in program.labels})

    def terms(theta: Any) -> tuple[Values, Values, Values]:
        return program.terms(unpack(parts, theta))

    with jax.enable_x64(True):
        observed, free, deterministic = jax.eval_shape(terms, np.zeros(len(prior.names)))
    in_prior = _prior_terms(prior, lambda theta: terms(theta)[1], list(free), dict(roles or {}), bool(observed))
    in_likelihood = [name for name in free if name not in in_prior]
    if not (observed or in_likelihood):
        raise ValueError("This model observes nothing. Give it its data.")
    recorded = [name for name, value in deterministic.items() if value.size <= MOST_ELEMENTS]

    def log_likelihood(theta: Any) -> tuple[Any, dict[str, Any]]:
        values = unpack(parts, theta)
        data, free, deterministic = program.terms(values)
        total = sum(term.sum() for term in [*data.values(), *(free[name] for name in in_likelihood)])
        return total, {name: deterministic[name] for name in recorded} | _implied(parts, values)

    def log_weight(theta: Any) -> Any:
        values = unpack(parts, theta)
        steps = [part.order * jax.numpy.diff(values[part.site.name]) for part in parts if part.order]
        cuts = [jax.numpy.where((step >= 0).all(), 0.0, -np.inf) for step in steps]
        return sum(cuts) + sum(terms(theta)[1][name].sum() for name in in_prior)

    log_likelihood.__name__ = program.name
    # The frameworks reject a point that gives NaN, as overflow far out in a prior's tails may.
    model = from_jax(log_likelihood, prior, nan_is_zero=True)
    theta = prior.forward(np.random.default_rng(0).normal(0, 0.5, (CHECKS, prior.dim)))[0]
    if not in_likelihood:
        model.pointwise = _Pointwise(lambda theta: terms(theta)[0], prior.complete(theta))
    log_mass = _log_mass(program, parts, prior, theta)
    weighted = in_prior or any(part.order for part in parts)
    return normalise(model, Weighting(Batched(log_weight), prior.layout) if weighted else None, log_mass)


def _implied(parts: Sequence[Part], values: Values) -> dict[str, Any]:
    """The elements that are no parameters, since they follow from the others."""
    implied: dict[str, Any] = {}
    for part in parts:
        if part.complete:
            every = zip(part.site.elements, values[part.site.name].ravel(), strict=True)
            implied |= {name: value for name, value in every if name not in part.columns}
    return implied


def _prior_terms(
    prior: Prior, free: Callable[[Any], Values], names: list[str], roles: dict[str, str], has_data: bool
) -> list[str]:
    """The free terms that belong to the prior: those declared to, and those that only allow or forbid."""
    for name, role in roles.items():
        if name not in names or role not in ROLES:
            raise ValueError(unknown("role", role, ROLES) if name in names else unknown("term in roles:", name, names))
    undeclared = [name for name in names if name not in roles]
    if undeclared and (has_data or len(names) > 1):
        theta = prior.forward(np.random.default_rng(0).normal(size=(SURVEY, prior.dim)))[0]
        found = Batched(lambda x: {name: free(x)[name].sum() for name in undeclared})(prior.complete(theta))
        for name, term in found.items():
            if (term == -np.inf).all():
                raise ValueError(
                    f"{name!r} is −inf at all of {SURVEY:,} draws from the prior, so it may be a constraint or data. "
                    f"Say which, with roles={{{name!r}: 'prior'}} or 'likelihood'."
                )
            if set(np.unique(term)) == {-np.inf, 0.0}:
                roles[name] = "prior"
    return [name for name in names if roles.get(name) == "prior"]


def _log_mass(program: Program, parts: Sequence[Part], prior: Prior, theta: Array) -> float:
    """ln of the mass of the framework's prior. Its density must be ours times that one constant."""
    stated = Batched(lambda x: program.log_prior(unpack(parts, x)))(prior.complete(theta))
    ours = prior.log_density(theta)
    finite = np.isfinite(stated) & np.isfinite(ours)
    gaps = stated[finite] - ours[finite] + sum(part.log_measure for part in parts)
    middle = float(np.median(gaps)) if len(gaps) else np.nan
    # Under a very vague prior, some of the points have too few digits for the comparison.
    if not np.sum(np.abs(gaps - middle) < AGREEMENT) > max(len(gaps) / 2, 1):
        known = ", ".join(f"{site.name} ~ {site.distribution}" for site in program.sites)
        raise ValueError(f"The framework's prior density is not that of the distributions {known}, so it was altered.")
    return middle


class _Pointwise:
    """ln L of each datum."""

    def __init__(self, observed: Callable[[Any], Values], trials: Array) -> None:
        self.terms, self.trials = Batched(observed), trials
        self.kept: dict[str, Array] = {}

    def by_name(self, points: Array) -> dict[str, Array]:
        """The terms of each observed variable in its own shape. One with masked data is flat, and without them."""
        if not self.kept:
            self.kept = {name: (x != 0).any(0) for name, x in self.terms(self.trials).items()}
        return {name: x if self.kept[name].all() else x[:, self.kept[name]] for name, x in self.terms(points).items()}

    def __call__(self, points: Array) -> Array:
        return np.hstack([x.reshape(len(points), -1) for x in self.by_name(points).values()])
