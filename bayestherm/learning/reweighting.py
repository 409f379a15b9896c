"""The posterior of fewer data, by reweighting a run, and the verdict on whether that can be trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, effective_size, resample
from ..run import reliability
from ..run.estimate import Estimate
from ..run.reliability import EXPLORED, UNEXPLORED, Standard, Tally, Verdict, judge
from ..run.replicates import Bootstrap, Jackknife, Replicates
from ..run.state import State
from .terms import Terms, slices, tile_size
from .thinning import thin

FAINTEST = 1e-10  # points below this share of the largest weight are skipped
FAINT = 1e-8  # weight that moves to points below this would have moved to the skipped ones too
MOST_KEPT = 2**24  # terms kept between sweeps; more are evaluated again
PROBES = 256
FITTED_AT_ONCE = 16  # tails, whose working arrays then stay in a processor's cache
UNEVEN = 4  # weights that are this many times less even than the run's own are still accepted


@dataclass(frozen=True)
class ImportanceLoo:
    """The effect of dropping each of several sets of data, whose density is q."""

    loss: Estimate  # ln⟨1/q⟩, which is ln Z without the set, less ln Z
    mean: Estimate  # ⟨ln q⟩
    trusted: Array


class Posterior:
    """The points of a run that carry weight at T = λ = 1, swept a few at a time.

    `keep` holds the terms between sweeps if they are few enough. A run of more than `size` points is thinned to that.
    """

    def __init__(self, state: State, terms: Terms, keep: bool = False, size: int | None = None) -> None:
        run, weight = state.run, state.weights
        self.run, self.terms = run, terms
        held = weight > FAINTEST * weight.max()
        self.index = np.flatnonzero(held)
        self.replicates: Replicates = run.replicates.subset(held)
        self.weight = weight[self.index] / weight[self.index].sum()
        self.truncated = self.weight < FAINT * self.weight.max()
        if run.truncated is not None:
            self.truncated |= run.truncated[self.index]
        # Only a jackknife's replicates would show the noise that thinning adds.
        if size and len(self.index) > size and isinstance(self.replicates, Jackknife):
            self._thin(size)
        self._kept: dict[int, Array] | None = {} if keep and len(self.index) * terms.count <= MOST_KEPT else None

    def _thin(self, size: int) -> None:
        found = thin(self.run.theta[self.index], self.run.log_l[self.index], self.weight, self.replicates, size)
        if found:
            kept, weights = found
            self.index, self.truncated, self.weight = self.index[kept], self.truncated[kept], weights[:, 0]
            self.replicates = Bootstrap(weights[:, 1:] / weights[:, :1] - 1)

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        """Ranges of the points, with their terms."""
        for rows in slices(len(self.index), self.terms.count):
            values = self._kept.get(rows.start) if self._kept else None
            if values is None:
                values = self.terms.evaluate(self.run.theta[self.index[rows]])
            if self._kept is not None:
                self._kept[rows.start] = values
            yield rows, values

    def average(self, values: Array) -> Estimate:
        """⟨f⟩, given f at each of the points."""
        top, bottom = self.replicates.sums(np.array([self.weight * values, self.weight]))
        return self.run.replicates.source.estimate(top / bottom)

    @property
    def standard(self) -> Standard:
        """What is asked of the weights without some data. They cannot be more even than the run's own."""
        size = effective_size(self.weight)
        harmless = max(EXPLORED.harmless_share, UNEVEN * self.weight.max())
        # For 4,000 draws this limit on one point's share is what a Pareto tail of shape 0.7 gives.
        largest = max(1.5 / np.sqrt(size), harmless)
        return Standard(min(UNEXPLORED.least_size, size / UNEVEN), largest, harmless_share=harmless)

    def reweighted(self, log_q: Callable[[Array], Array], columns: Array) -> Iterator[Array]:
        """The weights times 1/q, for each of these columns of `log_q(terms)`."""
        step = max(MOST_KEPT // len(self.index), 1)
        for start in range(0, len(columns), step):
            chosen = np.concatenate([log_q(values)[:, columns[start : start + step]].T for _, values in self], 1)
            for row in chosen:
                yield self.weight * np.exp(row.min() - row)

    def drop(self, log_q: Callable[[Array], Array]) -> ImportanceLoo:
        """Reweight by 1/q, for each column of `log_q(terms)`."""
        centre = log_q(self.terms.evaluate(self.run.theta[self.index[[self.weight.argmax()]]]))[0]
        total: Any = 0.0
        sums = means = squares = largest = truncated = total
        every = np.arange(len(self.index))
        for rows, values in self:
            weight, factors = self.weight[rows], self.replicates.factors(every[rows])
            work = centre - log_q(values)
            means -= (factors.T * weight) @ work
            np.exp(np.clip(work, -200, 200, out=work), out=work)
            work *= weight[:, None]
            total += weight @ factors
            sums += factors.T @ work
            truncated += work[self.truncated[rows]].sum(0)
            squares += np.einsum("mi,mi->i", work, work)
            largest = np.maximum(largest, work.max(0))
        sums = sums.T
        tally = Tally(sums[:, 0], squares, largest, truncated)
        trusted = judge(tally, lambda index: self.reweighted(log_q, index), self.standard) == Verdict.SOUND
        with np.errstate(invalid="ignore", divide="ignore"):
            loss = np.log(sums / total) - centre[:, None]
        trusted &= np.isfinite(loss).all(1)
        estimate = self.run.replicates.source.estimate
        mean = estimate(means.T / total + centre[:, None])
        return ImportanceLoo(estimate(np.where(trusted[:, None], loss, 0)), mean, trusted)

    def drop_each(self, dropped: int | None = None) -> ImportanceLoo:
        """Drop each datum in turn, from all the data or from those that lack one already."""

        def log_q(values: Array) -> Array:
            return self.terms.singles(values) if dropped is None else self.terms.without(values, dropped)

        drops = self.drop(log_q)
        trusted = drops.trusted & ~self._walls(log_q, 2 if dropped is None else 1)
        return ImportanceLoo(drops.loss * trusted, drops.mean, trusted)

    def tail_shapes(self) -> Array:
        """Pareto k of the weights without each datum. One sweep keeps just the largest of them."""
        counted = int(np.sum(self.weight > reliability.FAINTEST * self.weight.max()))
        length = min(reliability.tail_length(counted) + 1, len(self.weight))
        centre = self.terms.singles(self.terms.evaluate(self.run.theta[self.index[[self.weight.argmax()]]]))
        # Each row holds −ln weight: first the smallest so far, then those that wait to be compared with them.
        pool = np.empty((self.terms.count, 2 * length + tile_size(self.terms.count)), dtype=np.float32)
        filled = 0
        for rows, values in self:
            pool[:, filled : filled + len(values)] = (self.terms.singles(values) - centre).T - np.log(self.weight[rows])
            filled += len(values)
            if filled > 2 * length or rows.stop >= len(self.weight):
                pool[:, :filled].partition(length - 1)
                filled = length
        shapes = np.full(self.terms.count, np.inf)
        finite = np.flatnonzero(np.isfinite(pool[:, :length]).all(1))
        for data in np.array_split(finite, 1 + len(finite) // FITTED_AT_ONCE):
            top = np.sort(-pool[data, :length]).astype(float)
            shapes[data] = reliability.tail_shapes(np.exp(np.maximum(top - top[:, -1:], -200)))
        return shapes

    def _walls(self, log_q: Callable[[Array], Array], most: int) -> Array:
        """The data that, alone or with one other, rule out a region beside the posterior, which no weight reveals."""
        rng, theta = np.random.default_rng(0), self.run.theta
        a, b = (theta[self.index[resample(self.weight, PROBES, rng)]] for _ in range(2))
        # Whole multiples of a difference keep a discrete parameter on its lattice.
        probes = a + rng.choice([1, 1, 2, 4], (PROBES, 1)) * (a - b)
        zeros = rng.permutation(np.flatnonzero(self.run.log_l == -np.inf))[:PROBES]
        with np.errstate(all="ignore"):
            probes = np.r_[probes[self.terms.model.prior.log_density(probes) > -np.inf], theta[zeros]]
            walls = np.zeros(self.terms.count, dtype=bool)
            for rows in slices(len(probes), self.terms.count):
                impossible = log_q(self.terms.evaluate(probes[rows])) == -np.inf
                walls |= impossible[impossible.sum(1) <= most].any(0)
        return walls
