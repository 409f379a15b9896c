"""Other evidence codes at their default settings. Each returns ln Z at λ = 1 and its quoted error."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from .problems import Array, Problem

LogLikelihood = Callable[[Array], Array]


def from_unit_cube(problem: Problem) -> Callable[[Array], Array]:
    """A plain NumPy prior transform, so that no peer is charged for the overhead of scipy.stats."""
    kinds, first, second = map(np.array, zip(*problem.priors, strict=True))
    flat = kinds == "uniform"
    return lambda u: np.where(flat, first + (second - first) * u, first + second * special.ndtri(u))


def nautilus(problem: Problem, log_l: LogLikelihood, seed: int) -> tuple[float, float]:
    from nautilus import Sampler

    sampler = Sampler(from_unit_cube(problem), log_l, n_dim=len(problem.priors), vectorized=True, seed=seed)
    sampler.run(discard_exploration=True)
    return sampler.log_z, sampler.n_eff**-0.5


def pocomc(problem: Problem, log_l: LogLikelihood, seed: int) -> tuple[float, float]:
    import pocomc

    prior = pocomc.Prior(list(problem.distributions().values()))
    sampler = pocomc.Sampler(prior, log_l, vectorize=True, random_state=seed)
    sampler.run(progress=False)
    return sampler.evidence()


def dynesty(problem: Problem, log_l: LogLikelihood, seed: int) -> tuple[float, float]:
    from dynesty import NestedSampler

    sampler = NestedSampler(
        lambda x: log_l(x[None])[0], from_unit_cube(problem), len(problem.priors), rstate=np.random.default_rng(seed)
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


# Keyed by module name; ours are "adaptive", "emcee" and "dynesty", so the plain dynesty needs another key.
PEERS = {"nautilus": nautilus, "pocomc": pocomc, "plain-dynesty": dynesty}
