"""F, U, S and C against the sample size, averaged over simulated data."""

from __future__ import annotations

import secrets
import warnings
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import ReliabilityWarning, warn
from ..evaluation import spread
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import REPLICATES, Estimate, mean_of
from ..run.record import Range
from ..run.reliability import EXPLORED_AVERAGE, judge_weights
from ..samplers import sample
from . import quadrature
from .cross_validation import CONVENTION, analyse
from .family import Family, Point, checked_sizes, free_points
from .quadrature import Rule, Sets, simulate
from .refits import WARM

LEAST_SETS = 200  # by quadrature; fewer would often miss the rare sets that carry much of the capacity
HARMLESS_SHARE = 0.05  # of an average's spread, for one set
LARGEST_SHARE = 0.07
LARGEST_MULTIPLE = 8.0  # of the mean deviation, which one set may have however few there are
QUANTITIES = ("F", "U", "S", "C", "the loss")
CAPACITY = QUANTITIES.index("C")
ROUNDING = 1e-13  # of a difference of ln Z. A quantity that never exceeds it has not been seen at all


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Printable):
    """Averages over data, each with the shape of `size`. Derivatives in N are finite differences.

    Attributes
    ----------
    free_energy, energy, entropy, capacity
        With L(N) the mean ln Z: F = −L(N)/N, U = L(N − 1) − L(N), S = N(U − F), C = N²[L(N + 1) − 2L(N) + L(N − 1)].
    loss
        The generalisation loss U − H₀, where H₀ is the entropy of one datum. For a regular model it tends to K/2N.
    sets
        The number of data sets behind each size.
    dimension
        K, the number of free parameters.
    """

    size: Array
    free_energy: Estimate
    energy: Estimate
    entropy: Estimate
    capacity: Estimate
    loss: Estimate
    sets: Array
    dimension: int
    proper: bool

    @property
    def verdict(self) -> Any:
        """On predictive sloppiness, C < K/2: "sloppy" or "not sloppy" beyond 3 standard errors, else "undecided"."""
        gap, margin = self.capacity.value - self.dimension / 2, 3 * self.capacity.error + 0.001
        return np.select([gap < -margin, gap > margin], ["sloppy", "not sloppy"], "undecided")[()]

    def table(self) -> Table:
        columns = (self.size, self.free_energy, self.energy, self.entropy, self.capacity, self.verdict, self.sets)
        rows = [[x[i] if self.size.ndim else x for x in columns] for i in np.ndindex(self.size.shape)]
        title = f"Averages over data; K/2 = {self.dimension / 2:g}"
        return Table(["N", "F", "U", "S", "C", "verdict", "sets"], rows, title, "" if self.proper else CONVENTION)


def curves(
    family: Family,
    sizes: ArrayLike,
    truth: Point | None = None,
    *,
    precision: float = 0.03,
    max_sets: int = 50_000,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Curves:
    """Average the free energy, energy, entropy and learning capacity over simulated data sets.

    Each set has N + 1 data, and gives ln Z for all its subsets of N and N − 1. Up to 6 parameters the integrals
    are by quadrature. A set on which that fails its checks, or a larger model, goes to `bt.sample`.

    Parameters
    ----------
    family
        The density, the priors and a simulator.
    sizes
        Sample sizes N, from 2 to 20,000.
    truth
        The free parameters that generate the data, by name or in order. None draws them from the prior for each set.
    precision
        The error wanted on the capacity.
    max_sets
        The most data sets for each size. An average that a few of them carry, as in a deep freeze-out, is NaN.
    seed
        One seed gives one result.
    workers, executor, progress
        As for `bt.sample`. The result does not depend on them.

    Returns
    -------
    The averages, each with the shape of `sizes`.
    """
    size, theta = _checked(family, sizes, truth)
    if not (precision > 0 and max_sets >= 2):
        raise ValueError(f"precision must be positive and max_sets at least 2, not {precision} and {max_sets}.")
    study = _Study(family, theta, secrets.randbits(32) if seed is None else int(seed))
    rows = study.run(
        np.unique(size).tolist(), precision, max_sets, {"workers": workers, "executor": executor}, progress
    )
    failed = [n for n in rows if not np.isfinite(rows[n]).all()]
    means = Estimate(np.where(np.isin(size, failed), np.nan, 0)[..., None] * np.ones(5))
    rare = {}
    for n in sorted(rows.keys() - failed):
        unsound = _unsound(rows[n], n)
        # The sets of a batch share their nodes, so the error comes from the spread between batches.
        means += mean_of(np.mean(rows[n], 1)) * (size == n)[..., None]
        means += np.where((size == n)[..., None] & unsound, np.nan, 0)
        if unsound.any():
            rare[n] = unsound
    rough = means[..., CAPACITY].error > precision
    if failed:
        hint = "" if family.prior.proper else " With an improper prior, the posterior of N − 1 data may be improper."
        warn(f"NaN at N = {failed}: neither quadrature nor sampling could integrate some data sets.{hint}")
    elif rare:
        names = ", ".join(np.array(QUANTITIES)[np.any(list(rare.values()), 0)])
        warn(
            f"NaN for {names} at N = {list(rare)}: the average is carried by rare data sets, as in a deep freeze-out, "
            f"and too few were drawn. Raise max_sets from {max_sets:,}, or take a smaller N."
        )
    elif rough.any():
        warn(f"max_sets = {max_sets:,} ran out before the precision was reached, at N = {size[rough].tolist()}.")
    sets = np.vectorize(lambda n: len(rows[n]) * study.batch_size(n))(size)
    F, U, S, C, loss = (means[..., k] for k in range(5))
    return Curves(size, F, U, S, C, loss, sets, family.prior.dim, family.prior.proper)


def _unseen(batches: list[Array], size: int) -> Array:
    """Whether each quantity is 0, to rounding, in every data set. S and C carry factors of N and N²."""
    return np.abs(batches).max((0, 1)) < ROUNDING * size ** np.array([0, 0, 1, 2, 0])


def _unsound(batches: list[Array], size: int) -> Array:
    """Whether each quantity's average rests on too few of the data sets, or on none."""
    values = np.concatenate(batches).T
    terms = np.abs(values - values.mean(1, keepdims=True))
    # A spread that is nothing beside the mean needs no resolving. Nor can a handful of sets show a tail.
    spread = (terms.mean(1) > HARMLESS_SHARE * np.abs(values.mean(1))) & (values.shape[1] >= REPLICATES)
    largest = max(LARGEST_SHARE, LARGEST_MULTIPLE / values.shape[1])
    standard = replace(EXPLORED_AVERAGE, largest_share=largest, harmless_share=HARMLESS_SHARE)
    return _unseen(batches, size) | (spread & (judge_weights(terms, standard=standard) != 0))


def _checked(family: Family, sizes: ArrayLike, truth: Point | None) -> tuple[Array, Array | None]:
    size = checked_sizes(family, sizes, least=2)
    if truth is None and not family.prior.proper:
        raise ValueError("An improper prior has no draws, so there is no average over it. Give truth=.")
    theta = None if truth is None else free_points(family.one, truth)
    if theta is not None and theta.ndim > 1:
        raise ValueError(f"The truth is one point, not an array of shape {theta.shape[:-1]}.")
    return size, theta


class _Study:
    """Batches of data sets. Each has a seed of its own, so it does not matter where or when it runs."""

    def __init__(self, family: Family, truth: Array | None, seed: int) -> None:
        self.family, self.truth, self.seed = family, truth, seed
        self.rules: dict[int, Rule | None] = {}

    def run(
        self, sizes: list[int], precision: float, max_sets: int, where: dict[str, Any], progress: bool | None
    ) -> dict[int, list[Array]]:
        """Every batch, by size. Rounds go on until each size has its precision."""
        self.rules = dict(zip(sizes, spread(self.rule, sizes, progress=False, **where), strict=True))
        if self.misses_a_mode(sizes[-1]):
            self.rules = dict.fromkeys(sizes)
        rows: dict[int, list[Array]] = {n: [] for n in sizes}
        while tasks := [(n, k) for n in sizes for k in self.wanted(n, rows[n], precision, max_sets)]:
            show = progress if rows[sizes[0]] else False
            for (n, _), row in zip(
                tasks, spread(self.batch, tasks, progress=show, unit="batches", **where), strict=True
            ):
                rows[n].append(row)
        return rows

    def rule(self, size: int) -> Rule | None:
        if self.family.prior.dim > quadrature.MOST_PARAMETERS:
            return None
        return Rule.prepare(self.family, self.truth, size + 1, np.random.default_rng([self.seed, size, 0]))

    def misses_a_mode(self, size: int) -> bool:
        """Whether the sampler, which searches harder, finds more evidence in one data set than the quadrature does."""
        if (rule := self.rules[size]) is None:
            return False
        rng = np.random.default_rng([self.seed, size, 1])
        sets = simulate(self.family, self.truth, 1, size + 1, rng)
        ours = [integrals.log_z[0] for _, rows, integrals in rule.integrate(sets, rng) if len(rows)]
        if not ours:
            return False
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
            theirs = self._run(sets, rng, lam=1, precision=0.05, max_calls=200_000).at().log_z
        if np.isnan(theirs.value):
            warn(f"The quadrature at N = {size} was not checked for missed modes: sampling a data set gave no result.")
        return bool(theirs.value - ours[0] > 0.2 + 4 * theirs.error)

    def batch_size(self, size: int) -> int:
        return rule.batch(size + 1) if (rule := self.rules[size]) else 1

    def wanted(self, size: int, rows: list[Array], precision: float, max_sets: int) -> range:
        """The batches to run next."""
        each = self.batch_size(size)
        if not rows:  # a family that cannot be integrated shows it in the first two
            return range(2)
        if not np.isfinite(rows).all():
            return range(0)
        count = max(REPLICATES, LEAST_SETS // each if self.rules[size] else 0)
        if len(rows) >= count:
            error = mean_of(np.mean(rows, 1))[CAPACITY].error
            if error > precision:
                count = int(len(rows) * min(1.15 * (error / precision) ** 2, 8))
            if _unsound(rows, size).any() and not _unseen(rows, size).any():
                count = max(count, 2 * len(rows))
        return range(len(rows), min(count, max_sets // each))

    def batch(self, task: tuple[int, int]) -> Array:
        """F, U, S, C and the loss of each set in one batch: shape (sets, quantities)."""
        size, number = task
        rng = np.random.default_rng([self.seed, size, 2 + number])
        sets = simulate(self.family, self.truth, self.batch_size(size), size + 1, rng)
        results = np.full((3, len(sets)), np.nan)
        for which, rows, integrals in rule.integrate(sets, rng) if (rule := self.rules[size]) else ():
            results[:, which] = integrals.log_z[rows], integrals.loss[rows], integrals.curvature[rows]
        for index in np.flatnonzero(np.isnan(results[0])).tolist():
            with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
                one = analyse(self._run(sets[[index]], rng), precision=None)
            results[:, index] = -(size + 1) * one.free_energy.value, one.energy.value, one.capacity.value / size**2
            if np.isnan(results[:, index]).any():
                break
        log_z, loss, curvature = results
        free_energy, energy = -(log_z + loss) / size, loss + curvature
        excess = energy + sets.log_l / (size + 1)
        return np.array([free_energy, energy, size * (energy - free_energy), size**2 * curvature, excess]).T

    def _run(self, sets: Sets, rng: np.random.Generator, lam: Range | float = WARM, **options: Any) -> Run:
        model, seed = self.family.model(sets.data[0]), int(rng.integers(2**32))
        return sample(model, seed=seed, T=1, lam=lam, progress=False, **options)
