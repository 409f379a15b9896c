"""Exchangeable components, as in mixtures, sums of lines and planetary systems. They are found by trial."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..arrays import Array
from ..evaluation import Evaluator
from ..priors import Prior
from ..priors.factor import SMALLEST

CENTRE, NUDGED = -0.31, 0.47  # two values of z with nothing special about them
TRIALS = 3  # random points at which a guess is tested
SAME = 1e-9  # the relative difference that adding terms in another order can make


@dataclass(frozen=True, eq=False)
class Symmetry:
    """K components that can trade places."""

    members: Array  # (kinds, K): the columns of θ. Column d is the share that the others of a simplex imply
    shares: Array  # the columns of that simplex
    key: int = 0  # the kind of parameter that puts the components in order

    @property
    def log_copies(self) -> float:
        return float(special.gammaln(self.members.shape[1] + 1))

    def values(self, theta: Array) -> Array:
        """Shape (points, kinds, K)."""
        return np.c_[theta, np.maximum(1 - theta[:, self.shares].sum(1), SMALLEST)][:, self.members]

    def permuted(self, theta: Array, order: Array) -> Array:
        """θ with the components in each row's order."""
        result = np.c_[theta, np.zeros(len(theta))]
        result[:, self.members] = np.take_along_axis(self.values(theta), order[:, None], 2)
        return np.ascontiguousarray(result[:, :-1])

    def in_order(self, theta: Array) -> Array:
        return np.diff(self.values(theta)[:, self.key]).min(1) > 0

    def ordered(self, theta: Array) -> Array:
        return self.permuted(theta, self.values(theta)[:, self.key].argsort(1))

    def shuffled(self, theta: Array, rng: np.random.Generator) -> Array:
        return self.permuted(theta, rng.random((len(theta), self.members.shape[1])).argsort(1))

    def _amplitudes(self, theta: Array, evaluator: Evaluator) -> Array:
        """The kinds in which ln L is quadratic. Components trade amplitude along ridges, which that key would cut."""
        # Processors differ in the last bits of a draw, and a checkpoint must be asked for the same θ on each.
        mantissa, exponent = np.frexp(theta)
        theta = np.ldexp(mantissa.astype(np.float32).astype(float), exponent)
        found = np.zeros(len(self.members), dtype=bool)
        for kind, column in enumerate(self.members[:, 0]):
            if column not in self.shares:
                line = np.tile(theta[0], (4, 1))
                line[:, column] = np.linspace(theta[:, column].min(), theta[:, column].max(), 4)
                log_l = _log_posterior(evaluator, line)[1]
                found[kind] = np.isfinite(log_l).all() and abs(np.diff(log_l, 3)[0]) <= 1e3 * SAME * np.ptp(log_l)
        return found

    def best_ordered(self, draws: list[Array], evaluator: Evaluator) -> Symmetry | None:
        """Keyed by what best tells the components apart, given draws of θ in each mode. None if nothing does."""
        kept, clearance = [], []
        for theta in draws:
            values = self.values(theta)
            gaps = np.diff(np.take_along_axis(values, np.median(values, axis=0).argsort(1)[None], 2))
            kept.append((gaps > 0).all(2).mean(0))
            clearance.append((gaps.mean(0) / (gaps.std(0) + np.finfo(float).tiny)).min(1))
        share = np.mean(kept, 0)
        key = int(np.lexsort([np.median(clearance, 0), share, ~self._amplitudes(draws[0], evaluator)])[-1])
        # In order by chance alone, the labellings are one mode, which a cut would only spoil.
        by_chance = np.exp(-self.log_copies)
        return replace(self, key=key) if share[key] > min((1 + by_chance) / 2, 3 * by_chance) else None


def find_symmetry(evaluator: Evaluator, rng: np.random.Generator) -> Symmetry | None:
    """The largest set of exchangeable components that a few trials confirm. It costs about d calls.

    Where all components are alike, a nudge to one changes ln L just as the same nudge to another does.
    """
    prior = evaluator.model.prior
    centre, nudged = prior.forward(np.array([[CENTRE], [NUDGED]]) * np.ones(prior.dim))[0]
    kinds = np.unique(np.c_[centre, nudged], axis=0, return_inverse=True)[1]
    continuous = np.array([parameter.kind != "discrete" for parameter in prior.parameters])
    columns = np.flatnonzero((np.bincount(kinds)[kinds] > 1) & continuous)
    if not len(columns):
        return None
    for shares in _simplexes(prior, rng):
        own = np.setdiff1d(columns, shares)
        theta = np.tile(centre, (len(own), 1))
        theta[:, shares] = 1 / (len(shares) + 1)
        theta[np.arange(len(own)), own] = nudged[own]
        orbits = _orbits(own, kinds[own], _log_posterior(evaluator, theta)[1])
        sizes = {len(shares) + 1} if len(shares) else {len(orbit) for orbit in orbits}
        for size in sorted(sizes, reverse=True):
            members = [orbit for orbit in orbits if len(orbit) == size]
            guess = Symmetry(np.array(members + [np.r_[shares, prior.dim]] * bool(len(shares))), shares)
            if members and _holds(guess, evaluator, rng):
                return guess
    return None


def _simplexes(prior: Prior, rng: np.random.Generator) -> Iterator[Array]:
    """No columns, and then those of each factor whose values could be all but one of the weights of a mixture."""
    yield np.zeros(0, dtype=int)
    theta = prior.forward(rng.normal(size=(64, prior.dim)))[0]
    blocks = [np.arange(prior.dim)[where] for where, _ in prior.factors]
    possible = [block for block in blocks if theta[:, block].min() >= 0 and theta[:, block].sum(1).max() <= 1]
    # The weights of K components average 1/K.
    likely = [block for block in possible if abs(theta[:, block].mean() * (len(block) + 1) - 1) < 0.5]
    if len(likely) <= TRIALS:
        yield from likely


def _log_posterior(evaluator: Evaluator, theta: Array) -> Array:
    """ln π and ln L, as two rows."""
    log_prior = evaluator.model.prior.log_density(theta)
    log_l = np.full(len(theta), -np.inf)
    log_l[log_prior > -np.inf] = evaluator.log_l(theta[log_prior > -np.inf])
    return np.array([log_prior, log_l])


def _orbits(columns: Array, kinds: Array, log_l: Array) -> list[Array]:
    """Groups of two or more columns with the same prior and the same ln L."""
    same = (kinds[:, None] == kinds) & np.isclose(log_l[:, None], log_l, rtol=SAME, atol=SAME) & np.isfinite(log_l)
    return [columns[row] for k, row in enumerate(same) if row.sum() > 1 and row.argmax() == k]


def _holds(guess: Symmetry, evaluator: Evaluator, rng: np.random.Generator) -> bool:
    """Whether a swap and a cycle, which generate all permutations, leave the model as it is."""
    prior, places = evaluator.model.prior, np.arange(guess.members.shape[1])
    theta = prior.forward(rng.normal(size=(TRIALS, prior.dim)))[0]
    orders = np.repeat([places, np.r_[1, 0, places[2:]], np.roll(places, 1)], TRIALS, 0)
    values = _log_posterior(evaluator, guess.permuted(np.tile(theta, (3, 1)), orders)).reshape(2, 3, TRIALS)
    return bool(np.isfinite(values).all() and np.allclose(values, values[:, :1], rtol=SAME, atol=SAME))
