"""The map of any distribution on the integers, made from its log probabilities alone."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from ..arrays import LOG_2PI, Array, log_sum_exp
from .factor import LARGEST, UNTRUNCATED_REACH, Mapped, clip
from .scores import filled, normal_scores
from .tails import UNDERFLOW

ALL_SINGLE = 50_000  # up to this many values, each is a block of its own
SINGLE = 400  # otherwise this many are, around the mode and at each end
GROWTH = 1.02  # of the blocks beyond them
WHOLE = 1e15  # floating point holds every integer up to about here
BULK = 3.0  # the deviate up to which z is exactly normal
SQUEEZE = 3.0  # the tails are drawn in by this factor, since steps give an optimiser no slope to follow there
END = 8.5  # the reach in z of a last value that lies in the bulk
TOLERANCE = 0.01  # of the sum of the probabilities, which is taken by the midpoint rule in wide blocks


class Lattice:
    """Each block of consecutive values takes a slice of z, and integrals over θ become sums.

    A single value of the bulk has the normal density across its slice. Other slices are spread evenly.
    """

    def __init__(self, log_pmf: Callable[[Array], Array], bounds: tuple[float, float], guess: float) -> None:
        self._log_pmf, self.bounds = log_pmf, bounds
        self.mode = self._climb(guess)
        for extent in (WHOLE, LARGEST):  # some formulas fail for huge values, so only heavy tails go further
            edges = self._edges(self.mode, extent)
            start, width = edges[:-1], np.diff(edges)
            log_prior = self.log_density(start + np.floor(width / 2))
            log_mass = log_prior + np.log(width)
            if log_sum_exp(log_mass[np.abs(start - self.mode) > extent**UNTRUNCATED_REACH]) < np.log(1e-9):
                break
        total = np.exp(log_sum_exp(log_mass))
        if not abs(total - 1) < TOLERANCE:
            raise ValueError(f"its probabilities sum to {total:.6g}, not 1, in floating point.")
        possible = log_prior > -np.inf
        self.start, self.width, self.log_prior = start[possible], width[possible], log_prior[possible]
        self._slice(filled(log_prior, np.log(width))[possible] + np.log(self.width))
        self._set_limits(extent)

    def log_density(self, k: Array) -> Array:
        with np.errstate(all="ignore"):
            value = self._log_pmf(k)
        return np.where(value < 1e-6, value, -np.inf)

    def _edges(self, centre: float, extent: float) -> Array:
        low, high = max(self.bounds[0], centre - extent), min(self.bounds[1], centre + extent) + 1
        if high - low <= ALL_SINGLE:
            return np.arange(low, high + 1)
        count = np.log(extent / SINGLE) / np.log(GROWTH)
        offsets = np.r_[np.arange(SINGLE), np.floor(SINGLE * GROWTH ** np.arange(count))]
        edges = np.r_[low, high, centre - offsets, centre + offsets, self.bounds[0] + offsets]
        return np.unique(np.clip(np.r_[edges, self.bounds[1] + 1 - offsets], low, high))

    def _climb(self, guess: float) -> float:
        """The mode, on grids that are finest around the best value so far."""
        mode = float(np.clip(np.round(guess), *self.bounds))
        for _ in range(20):
            values = np.r_[mode, self._edges(mode, WHOLE / 1e3)[:-1]]
            best = values[self.log_density(values).argmax()]
            if best == mode:
                break
            mode = float(best)
        return mode

    def _slice(self, log_mass: Array) -> None:
        z = normal_scores(log_mass)
        bulk = clip(z, -BULK, BULK)
        z = bulk + (z - bulk) / SQUEEZE
        lower, upper = z[:-1], z[1:]  # views, which see the ends that are set below
        self.normal = (self.width == 1) & (lower < BULK) & (upper > -BULK)
        z[0] = min(-END, z[1] - 1) if self.normal[0] else z[1] - 1
        z[-1] = max(END, z[-2] + 1) if self.normal[-1] else z[-2] + 1
        z[:] = np.maximum.accumulate(z)
        self.z, self.step = z, np.maximum(upper - lower, 1e-300)
        share = np.where(lower > 0, special.ndtr(-lower) - special.ndtr(-upper), np.diff(special.ndtr(z)))
        normal = -np.log(np.maximum(share, 1e-300)) - LOG_2PI / 2
        self.log_stretch = np.where(self.normal, normal, np.log(self.width) - np.log(self.step))

    def _set_limits(self, extent: float) -> None:
        """An end is truncated if the values go on beyond it, even with probabilities that underflow."""
        sure = np.abs(self.start - self.mode) < extent**UNTRUNCATED_REACH
        reached = (self.start[0] == self.bounds[0], self.start[-1] + self.width[-1] > self.bounds[1])
        for end, beyond_mode in ((0, self.start < self.mode), (-1, self.start > self.mode)):
            if reached[end]:
                sure |= beyond_mode
            elif self.log_prior[end] < UNDERFLOW + 30:
                sure &= ~beyond_mode | (self.log_prior > self.log_prior[end] + 30)
        first, last = np.flatnonzero(sure)[[0, -1]]
        self.reach, self.inner = (self.z[0], self.z[-1]), (self.z[first], self.z[last + 1])

    def forward(self, z: Array) -> Mapped:
        """The value, ln π and ln of the count of values per unit of z, for each element."""
        i = self.z[1:-1].searchsorted(z)
        k, log_prior = self.start[i], self.log_prior[i]
        wide = self.width[i] > 1
        if wide.any():
            j = i[wide]
            offset = np.floor(self.width[j] * (z[wide] - self.z[j]) / self.step[j])
            k[wide] += clip(offset, 0, self.width[j] - 1)
            log_prior[wide] = self.log_density(k[wide])
        return k, log_prior, self.log_stretch[i] - 0.5 * z * z * self.normal[i]

    def log_jacobian_slope(self, z: Array) -> Array:
        """The derivative of the last result of `forward`, within a slice."""
        return -z * self.normal[self.z[1:-1].searchsorted(z)]

    def inverse(self, k: Array) -> Array:
        """The middle of each value's slice."""
        i = self.start[1:].searchsorted(k, side="right")
        even = self.z[i] + self.step[i] * (k - self.start[i] + 0.5) / self.width[i]
        normal = special.ndtri((special.ndtr(self.z[i]) + special.ndtr(self.z[i + 1])) / 2)
        return np.where(self.normal[i], normal, even)
