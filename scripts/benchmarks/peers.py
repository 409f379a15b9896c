"""Other evidence codes at their default settings. Each returns ln Z at λ = 1 and its quoted error."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import special, stats

import bayestherm as bt

from .problems import Array, Problem

LogLikelihood = Callable[[Array], Array]
EDGE = 1e-15  # of the unit cube, whose faces lie at infinity


@dataclass(frozen=True)
class Prior:
    """A prior as the peers take it. `distributions` are from scipy.stats, if it is a product of those."""

    dim: int
    from_unit_cube: Callable[[Array], Array]
    distributions: list[Any] | None = None
    periodic: list[int] | None = None

    @classmethod
    def of_problem(cls, problem: Problem) -> Prior:
        """With a plain NumPy transform, so that no peer is charged for the overhead of scipy.stats."""
        kinds, first, second = map(np.array, zip(*problem.priors, strict=True))

        def transform(u: Array) -> Array:
            return np.where(kinds == "uniform", first + (second - first) * u, first + second * special.ndtri(u))

        return cls(len(kinds), transform, list(problem.distributions().values()))

    @classmethod
    def of_model(cls, model: bt.Model) -> Prior:
        """With the transform that our own engines use."""

        def transform(u: Array) -> Array:
            z = special.ndtri(np.clip(np.atleast_2d(u), EDGE, 1 - EDGE))
            return model.prior.forward(z)[0].reshape(u.shape)

        return cls(model.prior.dim, transform, periodic=model.prior.periodic_axes.tolist() or None)


def nautilus(prior: Prior, log_l: LogLikelihood, seed: int) -> tuple[float, float]:
    from nautilus import Sampler

    periodic = prior.periodic and np.array(prior.periodic)
    sampler = Sampler(prior.from_unit_cube, log_l, n_dim=prior.dim, periodic=periodic, vectorized=True, seed=seed)
    sampler.run(discard_exploration=True)
    return sampler.log_z, sampler.n_eff**-0.5


def pocomc(prior: Prior, log_l: LogLikelihood, seed: int) -> tuple[float, float]:
    import pocomc

    def in_the_cube(u: Array) -> Array:
        return log_l(prior.from_unit_cube(u))

    factors = pocomc.Prior(prior.distributions or [stats.uniform()] * prior.dim)
    function = log_l if prior.distributions else in_the_cube
    sampler = pocomc.Sampler(factors, function, periodic=prior.periodic, vectorize=True, random_state=seed)
    sampler.run(progress=False)
    return sampler.evidence()


def dynesty(prior: Prior, log_l: LogLikelihood, seed: int) -> tuple[float, float]:
    from dynesty import NestedSampler

    options = {"periodic": prior.periodic, "rstate": np.random.default_rng(seed)}
    sampler = NestedSampler(lambda x: log_l(x[None])[0], prior.from_unit_cube, prior.dim, **options)
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


# Keyed by module name; ours are "adaptive", "emcee" and "dynesty", so the plain dynesty needs another key.
PEERS = {"nautilus": nautilus, "pocomc": pocomc, "plain-dynesty": dynesty}


def module_of(peer: str) -> str:
    return peer.removeprefix("plain-")


def installed(peers: Iterable[str]) -> list[str]:
    return [peer for peer in peers if find_spec(module_of(peer))]
