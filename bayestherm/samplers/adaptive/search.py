"""Three places to look for modes: all over the prior, along the axes through the best one, and close around each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import signal, special

from ...arrays import Array, log_sum_exp, normalise, resample
from ...evaluation import POSTERIOR, Points
from ...inference import starting_points
from ...inference.amis import Batch
from ...inference.coordinates import PERIOD
from ...inference.laplace import Modes
from ...inference.multistart import Multistart
from ...inference.optimisation import Climbs
from ...inference.proposals.reference import Reference
from ...inference.qmc import Sobol
from ...inference.space import Space
from ...inference.symmetry import find_symmetry
from ...inference.tuning import TUNING
from ..common import first_points, telling

MIDDLE = 0.45  # in many dimensions a prior never draws so near its centre, which is where people expect modes
SCAN_POINTS = 48  # along each axis
FAR = np.arange(2.5, 12, 0.5)  # in z, beyond the end of a line
PROMINENCE = 0.5  # nats by which a peak on an axis must stand out
ODD_CLIMBS, ZOOMS = 3, 4
NINE_IN_TEN = -np.log(0.1)  # the mean number of hits that makes one so likely


class Search(Multistart):
    """`effort` multiplies the number of points that are drawn."""

    def __init__(self, space: Space, sobol: Sobol, effort: float) -> None:
        super().__init__(space)
        self.sobol, self.effort, self.rng, self.evaluator = sobol, effort, space.rng, space.evaluator
        self.surveyed = self.shell_points = 0
        self.reference = Reference(space.coordinates)

    def _size(self, usual: float) -> int:
        """A small budget keeps most of its calls for the rest."""
        return int(max(min(usual * self.effort, self.evaluator.calls_left / 4), TUNING.least_ess(1)))

    def _from_prior(self, count: int) -> Array:
        return self.reference.sample(self.sobol.fresh(count, self.rng))

    def survey(self, fold: bool = True) -> Batch:
        """Draws from the prior, having climbed from the promising ones."""
        space, dim = self.space, self.space.dim
        self.evaluator.report("surveying the prior")
        size = self._size(TUNING.survey_points / (2 if dim <= 2 else 1))
        wanted = min(TUNING.least_ess(dim), size // 4)
        points = first_points(self.evaluator, lambda n: space.points(self._from_prior(n)), size, wanted, wanted // 3)
        self.surveyed = len(points)
        # Of a long search through a floor, the first points stand for the rest.
        rare = telling(points.log_l)
        keep = (rare | (np.arange(len(points)) < size)) & (points.log_prior > -np.inf)
        log_copies = np.where(rare[keep], 0, np.log(len(points) / size))
        batch = Batch(points[keep], self.reference, len(points), log_copies)
        if not rare.any():
            return batch
        points = points[rare]
        if dim > 4:
            middle = space.points(MIDDLE * self._from_prior(size // 4))
            points = Points.join([points, middle[np.isfinite(middle.log_l)]])
        self.evaluator.report("searching for modes")
        self.climb(points[starting_points.promising(points)], calls=self._size(TUNING.climb_calls))
        if fold and len(self.modes) and self._fold():
            count = batch.count * np.exp(space.symmetry.log_copies if space.symmetry else 0)
            batch = replace(batch, points=space.placed(batch.points.theta, batch.points.log_l), count=count, _scores={})
        self.scan()
        return batch

    def _fold(self) -> bool:
        """Look for exchangeable components, and if there are any keep one copy of each mode."""
        space, modes = self.space, self.modes
        symmetry = find_symmetry(self.evaluator, self.rng) if space.symmetry is None else None
        if symmetry is None:
            return False
        best = np.argsort(-modes.posterior.log_peak)[: TUNING.forest]
        z = modes.peaks.z[best, None] + self.rng.normal(size=(SCAN_POINTS, space.dim)) @ modes.posterior.root[best]
        draws = [space.prior.forward(space.coordinates.to_prior(own)[0])[0] for own in z]
        space.symmetry = symmetry.best_ordered(draws, self.evaluator)
        if np.isfinite(space.placed(draws[0], np.zeros(SCAN_POINTS)).log_l).mean() < 1 / 2:
            space.symmetry = None  # the prior cannot be inverted
        if space.symmetry is None:
            return False
        self.modes = Modes.none(space.dim)
        self.add(Climbs(modes.peaks.z.copy(), modes.posterior.log_peak, modes.posterior.root))
        return True

    def scan(self) -> None:
        """Climb from the other peaks on the axes through the best mode. Where an axis has many, go on along it."""
        dim = self.space.dim
        if not len(self.modes):
            return
        axes = np.repeat(np.arange(dim), SCAN_POINTS)
        levels = (np.arange(SCAN_POINTS) + self.rng.random((dim, 1))) / SCAN_POINTS
        values = self.space.coordinates.from_prior(special.ndtri(levels).T).T
        z = np.tile(self._best(), (len(axes), 1))
        z[np.arange(len(z)), axes] = values.ravel()
        points = self.space.points(z, cut=False)
        # In θ, since the prior's slope in z would hide peaks.
        level = np.maximum(points.log_l + points.log_prior, -1e300).reshape(dim, -1)
        peaks = [signal.find_peaks(line, prominence=PROMINENCE)[0] for line in level]
        own = np.abs(values - self._best()[:, None]).argmin(1)
        others = np.concatenate([j * SCAN_POINTS + found[np.abs(found - own[j]) > 1] for j, found in enumerate(peaks)])
        starts = Points.join([points[others], self._beyond(points.log_l.reshape(dim, -1))])
        self._climb_highest(starts, self._size(TUNING.climb_calls))
        rugged = np.array([len(found) >= TUNING.forest for found in peaks])
        if rugged.any():
            # A component that is too faint to show a forest yet will have the same prior as one that does.
            alike = self.space.prior.forward(np.ones((1, dim)))[0][0]
            self._search_forest(np.flatnonzero(np.isin(alike, alike[rugged])))

    def _beyond(self, log_l: Array) -> Points:
        """Where L still rises at the end of a line, its peak further out. The data may lie far out in the prior."""
        bounds = np.array([parameter.bounds for parameter in self.space.prior.parameters])
        rising = (log_l[:, [0, -1]] > log_l[:, [1, -2]]) & np.isinf(bounds)
        axes, ends = np.nonzero(rising)
        z = np.tile(self._best(), (len(axes), len(FAR), 1))
        z[np.arange(len(axes)), :, axes] = (2 * ends[:, None] - 1) * FAR
        points = self.space.points(z.reshape(-1, self.space.dim), cut=False)
        highest = points.log_l.reshape(-1, len(FAR)).argmax(1)
        return points[(np.arange(len(axes)) * len(FAR) + highest)[(highest > 0) & (highest < len(FAR) - 1)]]

    def _search_forest(self, rugged: Array) -> None:
        """As in a periodogram. Ever larger rounds redraw a rugged coordinate and one other.

        They end when the best peak has stood alone through a round. Among equals, a higher one may well be missing.
        """
        size, most = TUNING.survey_points * len(rugged), self._size(TUNING.cheap_calls * self.space.dim)
        # A phase is the likeliest to have to change with a frequency.
        others = np.arange(self.space.dim)
        partners = np.r_[others, np.resize(self.space.coordinates.periodic, len(others))[: len(others)]].astype(int)
        while size < most:
            count, before = self._size(size), self.modes.posterior.log_mass.max()
            laplace = self.modes.posterior
            z = self.modes.peaks.z[resample(normalise(laplace.log_peak / 2), count, self.rng)]
            fresh, rows = self._from_prior(count), np.arange(count)
            for axes in (self.rng.choice(rugged, count), self.rng.choice(partners, count)):
                z[rows, axes] = fresh[rows, axes]
            self._climb_highest(
                self.space.points(z, cut=False), np.clip(count // 2, TUNING.climb_calls, TUNING.cheap_calls)
            )
            if self.modes.posterior.log_mass.max() < before + 1 and not self._has_rival(rugged):
                return
            size *= 2

    def _has_rival(self, rugged: Array) -> bool:
        """Whether a mode elsewhere along these axes comes near the best in mass."""
        log_mass = self.modes.posterior.log_mass
        gap = self.space.coordinates.wrap(self.modes.peaks.z - self._best())[:, rugged]
        apart = np.abs(gap).max(1) > PERIOD / SCAN_POINTS
        return bool((apart & (log_mass > log_mass.max() + 2 * np.log(TUNING.least_mode_share))).any())

    def _best(self) -> Array:
        return self.modes.peaks.z[self.modes.posterior.log_mass.argmax()]

    def _climb_highest(self, points: Points, calls: int) -> Modes:
        """From the highest of these points that are far from every known mode."""
        points = points[np.argsort(-points.log_density(POSTERIOR, points.top))[: 8 * TUNING.most_starts]]
        distance = np.square(self.modes.whiten(points.z, self.space.coordinates)).sum(2).min(0)
        return self.climb(points[distance > TUNING.shell[0] ** 2], calls=calls)

    def around(self, wanted: float, log_z: float) -> Modes:
        """Draw in a shell around each mode that matters, and climb from the points that break its trend."""
        dim, (inner, outer) = self.space.dim, TUNING.shell
        count = int(min(wanted, self.evaluator.calls_left / 2))
        if not len(self.modes) or dim > TUNING.most_cooled or count < 1:
            return Modes.none(dim)
        self.evaluator.report("searching for narrow modes")
        # Where the modes hold little of Z, their widths say little of where the posterior ends.
        log_mass = self.modes.posterior.log_mass
        counts = (count * normalise(log_mass) * np.exp(min(log_sum_exp(log_mass) + 2 - log_z, 0))).astype(int)
        self.shell_points += int(counts.max())
        starts = [self.modes.peaks[:0]]
        for k in np.flatnonzero(counts > 2 * TUNING.least_ess(dim)):
            # A normal's own radius, made uniform in its logarithm, which keeps quasi-random points well spread.
            y = special.ndtri(self.sobol.fresh(counts[k], self.rng)[:, 1:])
            square = np.vecdot(y, y)
            y *= (inner * (outer / inner) ** special.chdtr(dim, square) / np.sqrt(square))[:, None]
            starts.append(self._oddest(k, y))
        odd = Points.join(starts)
        return self.climb(odd, regardless=len(odd))

    def _oddest(self, mode: int, y: Array) -> Points:
        """The oddest of these points, in a mode's widths, having looked closer around each to get up its flank."""
        dim = self.space.dim
        points, y = self._near(mode, y)
        if len(y) <= TUNING.least_ess(dim):
            return points[:0]
        odd = starting_points.odd(points, y, np.vecdot(y, y))[:ODD_CLIMBS]
        if not len(odd):
            return points[:0]
        trend = starting_points.Trend.best(points, np.vecdot(y, y))
        points, y = points[odd], y[odd]
        for _ in range(ZOOMS):
            # As far as a mode with the least share of the volume would stand out.
            reach = np.linalg.norm(y, axis=1) * TUNING.least_mode_share ** (1 / dim) / dim
            steps = reach[:, None, None] * self.rng.normal(size=(len(y), SCAN_POINTS, dim))
            closer, there = self._near(mode, (y[:, None] + steps).reshape(-1, dim))
            points, y = Points.join([points, closer]), np.vstack([y, there])
            best = np.argsort(-trend.residual(points) / np.vecdot(y, y))[: len(odd)]
            points, y = points[best], y[best]
        return points

    def _near(self, mode: int, y: Array) -> tuple[Points, Array]:
        """Those of some points, in a mode's widths, that have L > 0 and belong to no other mode."""
        dim, peak = self.space.dim, self.modes.peaks.z[mode]
        z = self.space.coordinates.wrap(peak + y @ self.modes.posterior.root[mode])
        # Far out in the prior nothing can matter, and likelihoods break.
        z[np.vecdot(z, z) - peak @ peak > special.chdtri(dim, TUNING.least_mode_share)] = np.nan
        points = self.space.points(z, cut=False)
        own = np.isfinite(points.log_l) & (self._nearest_mode(points.z) == mode)
        return points[own], y[own]

    def _nearest_mode(self, z: Array) -> Array:
        """The mode whose Laplace approximation is highest at each point."""
        if len(self.modes) == 1:
            return np.zeros(len(z), dtype=int)
        fall = np.square(self.modes.whiten(z, self.space.coordinates)).sum(2) / 2
        return (self.modes.posterior.log_peak[:, None] - fall).argmax(0)

    def findings(self) -> dict[str, float]:
        """What was found, and how small a mode would have been, nine times in ten."""
        found: dict[str, float] = {"modes": len(self.modes)}
        if self.space.symmetry is not None:
            found["exchangeable_components"] = self.space.symmetry.members.shape[1]
        if self.surveyed:
            found["smallest_basin"] = NINE_IN_TEN / self.surveyed
        if self.shell_points:
            log_volumes = self.space.dim * np.log(TUNING.shell[1] / TUNING.shell[0])
            found["smallest_mode"] = float(min(NINE_IN_TEN * log_volumes / self.shell_points, 1))
        return found
