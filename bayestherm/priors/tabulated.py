"""The map of any continuous distribution in one dimension, made from its log density alone.

Quantile functions are slow, and most fail in the far tails, which hot ensembles and distant posteriors reach.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import LOG_2PI, Array, log_sum_exp
from .factor import DEEPEST, REACH, UNTRUNCATED_REACH, Mapped
from .line import Unbounded
from .scores import filled, normal_scores
from .spline import Spline
from .tails import UNDERFLOW, PowerTail

# The five-point Gauss–Lobatto rule on (0, 1). It includes both ends and the middle.
NODES = 0.5 + np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1]) / 2
WEIGHTS = np.array([9, 49, 64, 49, 9]) / 180
WIDEST = 0.15  # of a cell, in z
NEGLIGIBLE = 1e-7  # a cell that is narrower in z is not worth splitting at a jump or a kink
ROUGHEST = 1e-3  # the departure of ln density from a parabola, for each nat below the peak
MOST_ROUNDS, MOST_CELLS = 60, 50_000
BULK = 7.5  # the map reaches well beyond this deviate, however heavy the tail
FARTHEST = 1e5  # power-law tails are integrated this far in y, to tell a slow decay from none
TILE = 2**13  # numbers mapped at once, whose many temporaries stay in a processor's cache
TOLERANCE = 1e-3  # of the integral of a density that should be normalised


class Tabulated:
    """A spline from z to the unbounded coordinate y, through quantiles that are found by adaptive quadrature.

    Parameters
    ----------
    log_density
        ln π of an array of any shape.
    bounds
        The range of the variable.
    hints
        Points that show where the mass lies.
    normalise
        Whether to divide the density by its integral. Otherwise that must be 1.
    """

    def __init__(
        self, log_density: Callable[[Array], Array], bounds: tuple[float, float], hints: Array, normalise: bool = False
    ) -> None:
        self._log_density, self.bounds, self.log_norm = log_density, bounds, 0.0
        hints = np.unique(hints[(hints > bounds[0]) & (hints < bounds[1])])
        if len(hints) < 2:
            raise ValueError("its mass lies closer to one value than floating point can resolve. Fix the parameter.")
        centre = np.quantile(hints, 0.5, method="lower")
        spread = np.quantile(np.abs(hints[hints != centre] - centre), 0.25, method="lower")
        self.line = Unbounded(bounds, float(centre), float(spread))
        with np.errstate(all="ignore"):
            found = [PowerTail.find(self.line, self._unnormalised, sign) for sign in (-1, 1)]
            self.tails = [tail for tail in found if tail is not None]
            if any(tail.rate < 1e-9 for tail in self.tails):
                raise ValueError("its density has no finite integral. Narrow its range, or use bt.Improper.")
            y, height, reference, z, rough = self._refine(self._first_edges(hints))
            log_width = np.log(np.ptp(y, axis=1)[:, None] * WEIGHTS)
            total = float(log_sum_exp((height + log_width).ravel()))
            if not normalise and not abs(total) < TOLERANCE:
                raise ValueError(f"its density integrates to {np.exp(total):.6g}, not 1, in floating point.")
            self.log_norm = total if normalise else 0.0
            self.spline = _spline(y, z, reference - log_sum_exp((reference + log_width).ravel()))
            self._set_limits(y.ravel(), log_width.ravel(), np.repeat(rough, len(NODES)))

    def _unnormalised(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            value = self._log_density(x)
        return np.where(value < np.inf, value, -np.inf)

    def log_density(self, x: Array) -> Array:
        inside = (x >= self.bounds[0]) & (x <= self.bounds[1])
        return np.where(inside, self._unnormalised(np.where(inside, x, self.line.centre)) - self.log_norm, -np.inf)

    def at(self, y: Array) -> Mapped:
        """x, ln π and ln dx/dy for each element. In a power-law tail the last two are exact although x is rounded."""
        x, log_stretch = self.line.theta(y)
        log_prior = self._unnormalised(x)
        for tail in self.tails:
            beyond = y < tail.start if tail.sign < 0 else y > tail.start
            if beyond.any():
                log_prior[beyond] = tail.height - tail.rate * np.abs(y[beyond] - tail.start) - log_stretch[beyond]
        return x, log_prior - self.log_norm, log_stretch

    def forward(self, z: Array) -> Mapped:
        """x, ln π and ln dx/dz for each element."""
        if z.size <= 2 * TILE:
            return self._forward(z)
        flat, mapped = z.ravel(), np.empty((3, z.size))
        for start in range(0, z.size, TILE):
            tile = slice(start, start + TILE)
            mapped[0, tile], mapped[1, tile], mapped[2, tile] = self._forward(flat[tile])
        x, log_prior, log_jacobian = mapped.reshape(3, *z.shape)
        return x, log_prior, log_jacobian

    def _forward(self, z: Array) -> Mapped:
        y, slope = self.spline(z)
        x, log_prior, log_stretch = self.at(y)
        return x, log_prior, log_stretch + np.log(slope)

    def inverse(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.spline.inverse(np.clip(self.line.of(x), *self.line.limits))

    def _first_edges(self, hints: Array) -> Array:
        ends = self.line.limits.copy()
        for tail in self.tails:
            ends[int(tail.sign > 0)] = tail.start + tail.sign * max(FARTHEST, DEEPEST**2 / tail.rate)
        offsets = np.r_[np.arange(0, REACH, 0.5), REACH * 1.2 ** np.arange(150)]
        middle = self.line.of(np.array(self.line.centre))
        edges = np.r_[ends, middle - offsets, middle + offsets, self.line.of(hints)]
        return np.unique(np.clip(edges, *ends))

    def _cells(self, left: Array, right: Array) -> tuple[Array, Array]:
        """The nodes of cells, and ln of the density in y there."""
        y = left[:, None] + (right - left)[:, None] * NODES
        y[:, -1] = right
        _, log_prior, log_stretch = self.at(y)
        return y, log_prior + log_stretch

    def _refine(self, edges: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Halve cells until each is narrow in z and smooth.

        Returns their nodes, ln of the density there, ln of the density that z follows, z at the cells' edges, and
        which cells are still rough.
        """
        y, height = self._cells(edges[:-1], edges[1:])
        if height.max() == -np.inf:
            raise ValueError("its density is 0 at every point that was tried.")
        for rounds_left in reversed(range(MOST_ROUNDS)):
            width = y[:, -1] - y[:, 0]
            log_width = np.log(width[:, None] * WEIGHTS)
            reference = filled(height.ravel(), log_width.ravel()).reshape(y.shape)
            z = normal_scores(log_sum_exp(reference + log_width))
            step = np.diff(np.clip(z, -DEEPEST - 1, DEEPEST + 1))
            rough = _rough(height)
            split = (step > WIDEST) | (rough & (step > NEGLIGIBLE)) | _sharp_peak(height)
            split &= width > 1e-13 * np.abs(y[:, 2])
            if not (split.any() and rounds_left and len(y) < MOST_CELLS):
                break
            new_y, new_height = self._cells(np.r_[y[split, 0], y[split, 2]], np.r_[y[split, 2], y[split, -1]])
            y, height = np.vstack([y[~split], new_y]), np.vstack([height[~split], new_height])
            order = np.argsort(y[:, 0])
            y, height = y[order], height[order]
        return y, height, reference, z, rough & (step > 0)

    def _set_limits(self, y: Array, log_width: Array, rough: Array) -> None:
        """The reach of the map, and nodes on which any power of the density can be integrated."""
        x, log_prior, log_stretch = self.at(y)
        lower, middle, upper = self.spline(np.array([-BULK, 0, BULK]))[0]
        ends = middle + np.array([min(-REACH, 1.5 * (lower - middle)), max(REACH, 1.5 * (upper - middle))])
        ends = np.clip(ends, y[0], y[-1])
        inner = middle + UNTRUNCATED_REACH * (ends - middle)
        known = np.flatnonzero(log_prior > -np.inf)
        for side, outward in enumerate((known[::-1], known)):
            last = log_prior[outward[-1]]
            if last < UNDERFLOW + 30 and outward[-1] not in (0, len(y) - 1):  # a wall of underflow, and not of π
                sure = outward[log_prior[outward] >= last + 30]
                inner[side] = (max, min)[side](inner[side], y[sure[-1]])
        self.reach, self.inner = tuple(self.spline.inverse(ends)), tuple(self.spline.inverse(inner))
        for tail in self.tails:
            inner[int(tail.sign > 0)] = y[0 if tail.sign < 0 else -1] / 2
        truncated = (y < inner[0]) | (y > inner[1]) | rough  # what stays rough and holds weight is a pole
        self.nodes = np.array([x, log_prior, log_stretch + log_width, truncated])[:, known]


def _rough(height: Array) -> Array:
    """Whether ln density in each cell is far from the parabola through its ends and its middle."""
    left, middle, right = height[:, :1], height[:, 2:3], height[:, 4:]
    t = 2 * NODES - 1
    parabola = middle + t * (right - left) / 2 + t**2 * ((right + left) / 2 - middle)
    top = height.max(1)
    smooth = np.abs(height - parabola).max(1) <= ROUGHEST * (1 + top.max() - top)
    return ~smooth & (top > -np.inf)


def _sharp_peak(height: Array) -> Array:
    """Whether each cell touches a peak that the nodes do not yet resolve, and which may rise to any height."""
    row = height[:, :-1].ravel()
    before, here, after = row[:-2], row[1:-1], row[2:]
    lower = np.minimum(before, after)
    peak = (here >= np.maximum(before, after)) & (here > lower + 1 + 1e-6 * np.abs(here)) & (lower > -np.inf)
    peak &= np.maximum(before, after) < here - 1e-2 * (here - lower)  # the top of a step is no peak
    peak = np.r_[False, peak, False].reshape(len(height), -1)
    return peak.any(1) | np.r_[peak[1:, 0], False]


def _spline(y: Array, z: Array, log_density: Array) -> Spline:
    """The quantile function of a normalised density, given on cells whose edges lie at z."""
    usable = np.flatnonzero(np.abs(z) <= DEEPEST + 1)
    knots = usable[np.diff(np.maximum.accumulate(z[usable]), prepend=-np.inf) > 1e-12]
    log_normal = -0.5 * (z[knots] ** 2 + LOG_2PI)
    left = log_normal[:-1] - log_density[knots[:-1], 0]
    right = log_normal[1:] - log_density[knots[1:] - 1, -1]
    return Spline(z[knots], y[knots, 0], np.exp(np.c_[left, right]))
