"""Modes of the posterior, with the derivatives that give the Laplace approximation of any ensemble around them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import LOG_2PI, Array, log_normal
from ..evaluation import POSTERIOR, Points
from .coordinates import Coordinates
from .differences import derivatives, stencil
from .proposals.mixture import Mixture
from .space import Space

SPAN = 0.3  # the stencil's step, in widths of the mode
WIDEST, NARROWEST = 1.5, 1e-14  # in widths of the prior
TRUSTED = (0.25, 30.0)  # the widths that a stencil can measure, in units of those that it was laid out for


@dataclass(frozen=True, eq=False)
class Laplace:
    """Normals with the covariances root · rootᵀ, one for each mode."""

    centre: Array
    root: Array
    log_peak: Array
    log_mass: Array

    def mixture(self, coordinates: Coordinates, which: Array) -> Mixture:
        shares = np.exp(self.log_mass[which] - self.log_mass[which].max())
        return Mixture.normal(coordinates, self.centre[which], self.root[which], shares)


@dataclass(frozen=True, eq=False)
class Modes:
    """Maxima. The derivatives are of the three `features` and the log Jacobian, in y where z = peak + root · y."""

    peaks: Points
    root: Array  # (modes, d, d)
    slope: Array  # (modes, 4, d)
    curvature: Array  # (modes, 4, d, d)

    @classmethod
    def none(cls, dim: int) -> Modes:
        peaks = Points(np.empty((0, dim)), np.empty((0, dim)), *np.empty((3, 0)))
        return cls(peaks, np.empty((0, dim, dim)), np.empty((0, 4, dim)), np.empty((0, 4, dim, dim)))

    @classmethod
    def join(cls, parts: Sequence[Modes]) -> Modes:
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("root", "slope", "curvature"))
        return cls(Points.join([part.peaks for part in parts]), *arrays)

    @classmethod
    def measure(cls, space: Space, z: Array, root: Array) -> Modes:
        """Differences around these points. At a wall, the widths given must do."""
        count, dim = z.shape
        offsets = stencil(dim, SPAN)
        around = (z[:, None] + offsets @ root.mT).reshape(-1, dim)
        points = space.points(around, cut=False)
        reference = log_normal(around) - points.log_jacobian
        values = np.array([reference, points.log_prior, points.log_l, points.log_jacobian])
        slope, curvature = derivatives(values.reshape(4, count, -1).swapaxes(0, 1), dim, SPAN)
        walled = ~np.isfinite(curvature).all((1, 2, 3))
        slope[walled], curvature[walled] = 0, 0
        curvature[walled, 2] = -np.eye(dim)
        return cls(points[:: len(offsets)], root, slope, curvature)

    @classmethod
    def polished(cls, space: Space, z: Array, root: Array, rounds: int = 3) -> Modes:
        """Measure again, until each stencil has its mode's own widths."""
        modes = cls.measure(space, z, root)
        better = modes.laplace(POSTERIOR, 0.0).root
        change = np.linalg.svd(np.linalg.solve(root, better), compute_uv=False)
        again = (change[:, -1] < TRUSTED[0]) | (change[:, 0] > TRUSTED[1])
        if rounds == 1 or not again.any():
            return modes
        return cls.join([modes[~again], cls.polished(space, z[again], better[again], rounds - 1)])

    def __len__(self) -> int:
        return len(self.root)

    def __getitem__(self, index: Any) -> Modes:
        return Modes(self.peaks[index], self.root[index], self.slope[index], self.curvature[index])

    def laplace(self, exponents: Array, offset: float) -> Laplace:
        dim, coefficients = self.root.shape[1], np.r_[exponents, 1]
        values, vectors = np.linalg.eigh(np.einsum("f,kfij->kij", coefficients, self.curvature))
        axes, widths, _ = np.linalg.svd(self.root @ vectors / np.sqrt(np.abs(values) + 1e-20)[:, None])
        widths = np.clip(widths, NARROWEST, WIDEST / np.sqrt(min(exponents[0] + exponents[1], 1)))
        # Symmetric, so that it does not depend on the order or sign of the axes.
        root = (axes * widths[:, None]) @ axes.mT
        step = root @ np.linalg.solve(self.root.mT, (coefficients @ self.slope)[..., None])
        log_peak = self.peaks.log_density(exponents, offset) + np.minimum(np.square(step).sum((1, 2)) / 2, dim)
        log_mass = log_peak + np.log(widths).sum(1) + dim * LOG_2PI / 2
        return Laplace(self.peaks.z + (root @ step)[..., 0], root, log_peak, log_mass)

    @cached_property
    def posterior(self) -> Laplace:
        """Without an offset."""
        return self.laplace(POSTERIOR, 0.0)

    @cached_property
    def _whitener(self) -> Array:
        return np.linalg.inv(self.posterior.root)

    def whiten(self, z: Array, coordinates: Coordinates) -> Array:
        """Points in each mode's own widths: shape (modes, points, d)."""
        return coordinates.wrap(z - self.peaks.z[:, None]) @ self._whitener.mT

    def holds(self, z: Array, height: Array, coordinates: Coordinates) -> Array:
        """Whether each point is in each mode's core, and not on a spike that rises from it: shape (modes, points)."""
        near = np.square(self.whiten(z, coordinates)).sum(2) < 1 + z.shape[1] / 2
        return near & (height < self.posterior.log_peak[:, None] + 2)
