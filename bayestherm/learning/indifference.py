"""The prior of the generalised principle of indifference (GPI): the one with zero Gibbs entropy at every truth."""

from __future__ import annotations

import contextlib
import itertools
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import warn
from ..evaluation import spread
from ..run.display import Printable, Table
from ..run.estimate import REPLICATES, Estimate, Source, propagate
from ..samplers import sample
from .family import Family, checked_sizes, free_points
from .jeffreys import NoFisherMatrix, log_jeffreys, reweighted_log_z
from .quadrature import MOST_PARAMETERS, Rule, simulate

MOST_NUMBERS = 10**8  # grid points² × sets × N
MOST_BEYOND = 0.5  # of a posterior that may lie beyond the grid,
HARMLESS_DRIFT = 0.1  # unless ln w follows the family's own prior as closely as this


@dataclass(frozen=True, eq=False, repr=False)
class GPIPrior(Printable):
    """The best iterate of the recursion. Arrays have one axis for each free parameter.

    It is the family's own prior times a factor that is linear between the grid's points and constant beyond them.

    Attributes
    ----------
    log_density
        ln w on the grid.
    entropy
        The Gibbs entropy that is left at each point, which would be 0 for an exact GPI prior.
    history
        The largest absolute entropy of each iterate, from the start on.
    step
        Which iterate this is.
    """

    family: Family
    size: int
    grid: dict[str, Array]
    log_density: Estimate
    entropy: Estimate
    history: Estimate
    step: int

    @property
    def residual(self) -> Estimate:
        """The largest absolute entropy on the grid. What is left of it counts towards the error of an evidence."""
        return self.history[self.step]

    def log_z(self, x: ArrayLike, **options: Any) -> Estimate:
        """The GPI evidence of the data x. Options go to `bt.sample`."""
        if len(data := np.asarray(x)) != self.size:
            raise ValueError(f"This GPI prior is for {self.size} data, not {len(data)}. Make one for that size.")
        run, axes = sample(self.family.model(data), T=1, lam=1, **options), list(self.grid.values())
        hats, log_factor = _hats(axes, run.theta), self.log_density - self._log_prior()
        top = log_factor.value.max()
        ratio = hats @ np.exp(log_factor.value.ravel() - top)
        # The prior's own error is that of its factor, averaged over the posterior.
        weight = run.at(quiet=True).weights
        shares = (weight @ hats * np.exp(log_factor.value.ravel() - top)).reshape(log_factor.shape)
        noise = propagate(lambda f: np.sum(f * shares) / shares.sum(), log_factor - log_factor.value)
        # So is the entropy that the recursion left. Beyond the grid the factor may change as much as it does across it.
        left = np.sum(self.entropy.value * shares) / shares.sum()
        outside = np.any([(x < axis[0]) | (x > axis[-1]) for axis, x in zip(axes, run.theta.T, strict=True)], 0)
        beyond = (weight * ratio) @ outside / (weight @ ratio)
        drift = beyond * np.ptp(log_factor.value)
        if beyond > MOST_BEYOND and drift > HARMLESS_DRIFT:
            warn(f"The GPI evidence is NaN: {beyond:.0%} of the posterior lies beyond the grid. Widen the grid.")
            return Estimate(np.nan)
        return reweighted_log_z(run, np.log(ratio)) + noise + Estimate.quoted(top, np.hypot(left, drift))

    def _log_prior(self) -> Array:
        return self.family.prior.log_density(_points(list(self.grid.values()))).reshape(self.log_density.shape)

    def table(self) -> Table:
        points = zip(_points(list(self.grid.values())), np.ndindex(self.entropy.shape), strict=True)
        rows = [[*(f"{x:g}" for x in point), self.log_density[i], self.entropy[i]] for point, i in points]
        title = f"GPI prior for N = {self.size}: iterate {self.step}, residual {self.residual}"
        more = f"and {len(rows) - 20} more points" * (len(rows) > 20)
        return Table([*self.grid, "ln w", "S"], rows[:20], title, more)


def gpi_prior(
    family: Family,
    size: int,
    grid: Mapping[str, ArrayLike],
    *,
    sets: int = 512,
    steps: int = 8,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> GPIPrior:
    """Find the GPI prior on a grid, by the recursion ln w ← ln w − S. It can diverge, so the best iterate is kept.

    S(θ) = (N + 1) L(N) − N L(N + 1), where L is the mean ln Z of data from θ. The start is ρ e^(−K), or the family's
    own prior where there is no Fisher matrix.

    Parameters
    ----------
    family
        The density, the range of its parameters and a simulator.
    size
        The sample size N.
    grid
        Increasing values of each free parameter, by name, inside the family's prior.
    sets
        Simulated data sets at each point of the grid.
    steps
        The most steps of the recursion.
    seed
        One seed gives one result.
    workers, executor, progress
        As for `bt.sample`. The result does not depend on them.

    Returns
    -------
    GPIPrior
        The prior on the grid. Its `log_z` gives the evidence of data.
    """
    size, axes = int(checked_sizes(family, size, least=1)), _axes(family, grid)
    if sets < 1 or steps < 0:
        raise ValueError(f"sets must be positive and steps not negative, not {sets} and {steps}.")
    shape, each = tuple(map(len, axes)), -(-sets // REPLICATES)
    if (numbers := float(np.prod(shape, dtype=float)) ** 2 * each * REPLICATES * (size + 2)) > MOST_NUMBERS:
        raise ValueError(f"Grid points² × sets × N is {numbers:.2g}; the limit is {MOST_NUMBERS:.0e}. Use fewer.")
    points, seed = _points(axes), secrets.randbits(32) if seed is None else int(seed)
    if not np.isfinite(log_prior := family.prior.log_density(points)).all():
        raise ValueError(
            f"The grid point {family.one.describe(points[np.isfinite(log_prior).argmin()])} is not inside the prior."
        )
    work = partial(_simulate, family, axes, size, each, seed)
    parts = spread(work, range(len(points)), workers=workers, executor=executor, progress=progress, unit="points")
    log_factor = np.repeat(_start(family, points, size, log_prior)[:, None], 1 + REPLICATES, 1)
    factors, entropies = [], []
    for _ in range(steps + 1):
        factors.append(log_factor)
        entropies.append(np.array([_entropy(start, shares, log_factor) for start, shares in parts]))
        log_factor = log_factor - entropies[-1]
    estimate = Source.jackknife(REPLICATES).estimate
    history = estimate(np.abs(entropies).max(1))
    best = int(np.argmin(history.value))
    if best:  # of the steps that are as good within the error, the first: later ones only fit the noise
        best = 1 + int(np.argmax(history.value[1:] <= history.value[best] + history.error[best]))
    log_density, entropy = (
        estimate(x.reshape(*shape, -1)) for x in (factors[best] + log_prior[:, None], entropies[best])
    )
    names = (parameter.name for parameter in family.prior.parameters)
    return GPIPrior(family, size, dict(zip(names, axes, strict=True)), log_density, entropy, history, best)


def _axes(family: Family, grid: Mapping[str, ArrayLike]) -> list[Array]:
    if not isinstance(grid, Mapping) or family.prior.dim > MOST_PARAMETERS:
        raise ValueError(f"The grid is a dict from each free parameter, of {MOST_PARAMETERS} at most, to its values.")
    free_points(family.one, dict.fromkeys(grid, 0.0))
    axes = [np.atleast_1d(np.asarray(grid[parameter.name], dtype=float)) for parameter in family.prior.parameters]
    if not all(axis.ndim == 1 and axis.size and np.all(np.diff(axis) > 0) for axis in axes):
        raise ValueError("Each parameter's values on the grid must be a list that increases.")
    return axes


def _points(axes: list[Array]) -> Array:
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def _hats(axes: list[Array], theta: Array) -> Array:
    """The weight of each grid point in multilinear interpolation: shape (points, grid points)."""
    hats = np.ones((len(theta), 1))
    for axis, x in zip(axes, theta.T, strict=True):
        index = np.arange(len(axis))
        own = np.maximum(1 - np.abs(np.interp(x, axis, index)[:, None] - index), 0)
        hats = (hats[:, :, None] * own[:, None]).reshape(len(theta), -1)
    return hats


def _start(family: Family, points: Array, size: int, log_prior: Array) -> Array:
    """ln of the first iterate over the family's prior."""
    if all(parameter.kind != "discrete" for parameter in family.prior.parameters):
        with contextlib.suppress(NoFisherMatrix):
            start = log_jeffreys(family, points, size).value - family.prior.dim - log_prior
            if np.isfinite(start).all():
                return start
    return np.zeros(len(points))


def _simulate(family: Family, axes: list[Array], size: int, each: int, seed: int, index: int) -> tuple[Array, Array]:
    """For sets of N + 1 data from one grid point: S under the family's prior, and every grid point's share of Z.

    The shares, for the whole set and then without each datum, give Z under any factor with no further likelihood call.
    """
    rng, points = np.random.default_rng([seed, index]), _points(axes)
    rule = Rule.prepare(family, points[index], size + 1, rng)
    entropy = np.full((REPLICATES, each), np.nan)
    shares = np.empty((REPLICATES, each, size + 2, len(points)), dtype=np.float32)
    step = rule.batch(size + 1)
    for block, start in itertools.product(range(REPLICATES), range(0, each, step)):
        sets = simulate(family, points[index], min(step, each - start), size + 1, rng)
        for which, rows, integrals in rule.integrate(sets, rng):
            root = integrals.root[rows, None]
            weights = np.concatenate([root, integrals.ratios[rows]], 1) * root
            shares[block, start + which] = weights @ _hats(axes, integrals.nodes.theta)
            entropy[block, start + which] = (integrals.log_z + (size + 1) * integrals.loss)[rows]
        if np.isnan(entropy[block, start : start + step]).any():
            raise ValueError(
                f"Data from {family.one.describe(points[index])} could not be integrated. "
                f"With {size} data the posterior may be improper, and then the model's GPI weight is 0."
            )
    return entropy, shares


def _entropy(entropy: Array, shares: Array, log_factor: Array) -> Array:
    """S at one truth, under each replicate's factor and from that replicate's data sets."""
    size, top = shares.shape[2] - 2, log_factor.max(0)
    gain = np.log(shares.reshape(-1, len(log_factor)) @ np.exp(log_factor - top)).reshape(*shares.shape[:3], -1)
    blocks = (entropy[..., None] + gain[:, :, 1:].sum(2) - size * gain[:, :, 0]).mean(1) + top
    return np.r_[blocks[:, 0].mean(), (blocks.sum(0)[1:] - np.diagonal(blocks, 1)) / (REPLICATES - 1)]
