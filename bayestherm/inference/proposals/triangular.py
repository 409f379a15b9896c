"""Triangular (Knothe–Rosenblatt) transport maps, many at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Array
from ..coordinates import PERIOD, Coordinates
from ..tuning import TUNING
from .base_distributions import base_for
from .polynomials import dictionary, monomials

FARTHEST = 1e4  # in widths. Single precision holds the cube of this, and no ensemble reaches it.


@dataclass(frozen=True, eq=False)
class TriangularMaps:
    """K maps. With y = axes · (x − centre), each y_j is its mean plus its scale times a draw from a base distribution.

    The mean and the log scale are sparse polynomials in the earlier coordinates, which bends the density along ridges
    and pinches it into funnels. Points have the shape (K, d, n), or (1, d, n) if all maps share them.
    """

    coordinates: Coordinates
    linear: Array  # (K,): whether x is `coordinates.linear(z)`, and not z itself
    centre: Array  # (K, d)
    axes: Array  # (K, d, d)
    mean: Array  # (K, d, terms)
    log_scale: Array  # (K, d, scale terms)
    scale: Array  # (K, d)
    shapes: Array  # (K, d)
    cost: Array  # (K,): the number of parameters fitted, weighted by how much each tends to overfit
    axes_cost: Array  # (K,): the part of that spent on the axes

    @classmethod
    def normal(cls, coordinates: Coordinates, centre: Array, root: Array) -> TriangularMaps:
        """Normals with the covariances root · rootᵀ."""
        count, dim = centre.shape
        terms = dictionary(dim)
        return cls(
            coordinates,
            linear=np.zeros(count, dtype=bool),
            centre=centre,
            axes=np.linalg.inv(np.asarray(np.linalg.qr(root.mT, mode="r")).mT),
            mean=np.zeros((count, dim, len(terms.factors)), dtype=np.float32),
            log_scale=np.zeros((count, dim, terms.scale_terms), dtype=np.float32),
            scale=np.ones((count, dim), dtype=np.float32),
            shapes=np.zeros((count, dim), dtype=int),
            cost=np.zeros(count),
            axes_cost=np.zeros(count),
        )

    @classmethod
    def join(cls, parts: Sequence[TriangularMaps]) -> TriangularMaps:
        return cls(parts[0].coordinates, *(np.concatenate([getattr(x, name) for x in parts]) for name in ARRAYS))

    def __len__(self) -> int:
        return len(self.centre)

    def __getitem__(self, index: Any) -> TriangularMaps:
        return TriangularMaps(self.coordinates, *(getattr(self, name)[index] for name in ARRAYS))

    @cached_property
    def log_norm(self) -> Array:
        return np.linalg.slogdet(self.axes)[1] - np.log(self.scale).sum(1)

    @cached_property
    def _inverse_axes(self) -> Array:
        return np.linalg.inv(self.axes)

    @cached_property
    def _uses(self) -> Array:
        """Which terms each coordinate has in any of the maps: shape (d, terms)."""
        uses = np.asarray(self.mean.any(0))
        uses[:, : self.log_scale.shape[2]] |= self.log_scale.any(0)
        return uses

    @cached_property
    def _compact(self) -> tuple[Array, Array, Array]:
        """The factors of the terms in use, and their coefficients in the mean and in the log scale."""
        used = np.flatnonzero(self._uses.any(0))
        in_scale = used[used < self.log_scale.shape[2]] if self.log_scale.any() else used[:0]
        factors = dictionary(self.coordinates.dim).factors[used]
        return factors, self.mean.take(used, axis=2), self.log_scale.take(in_scale, axis=2)

    @cached_property
    def _generations(self) -> list[tuple[Array, Array]]:
        """The coordinates that can be drawn together, each time with the terms that have just become known."""
        factors, uses = self._compact[0], self._uses[:, self._uses.any(0)]
        depth = np.zeros(len(uses) + 1, dtype=int)
        depth[-1] = -1  # the factor of 1
        for j, row in enumerate(uses):
            depth[j] = 1 + depth[factors[row]].max(initial=-1)
        known = depth[factors].max(1) + 1
        return [(np.flatnonzero(depth == k), np.flatnonzero(known == k)) for k in range(depth.max() + 1)]

    def whiten(self, x: Array) -> tuple[Array, Array]:
        """The base draws that lead to the points, and ln |d(base)/dx|."""
        gap = self.coordinates.wrap(x - self.centre[:, :, None], axis=1)
        return self._straightened(self.axes @ gap)

    @cached_property
    def _affine(self) -> Array:
        """All maps' axes as one matrix, which acts on z, the bounded axes made linear, and 1."""
        bounded = self.coordinates.bounded
        own = self.axes.copy()
        moved = own[:, :, bounded] * self.linear[:, None, None]
        own[:, :, bounded] -= moved
        rows = np.concatenate([own, moved, -self.axes @ self.centre[..., None]], 2)
        return rows.reshape(-1, rows.shape[2])

    def log_parts(self, z: Array) -> Array:
        """Each map's log density in z at the same points (d, n): shape (K, n)."""
        coordinates = self.coordinates
        x, log_stretch = coordinates.linear(z) if self.linear.any() else (z, np.zeros(1))
        y = (self._affine @ np.vstack([z, x[coordinates.bounded], np.ones(z.shape[1])])).reshape(len(self), len(z), -1)
        if len(coordinates.periodic):
            turns = np.rint((z[coordinates.periodic] - self.centre[:, coordinates.periodic, None]) / PERIOD)
            y -= (PERIOD * self.axes[:, :, coordinates.periodic]) @ turns
        log_prob = self._log_prob(*self._straightened(y))
        if self.linear.any():
            log_prob[self.linear] += log_stretch.astype(np.float32)
        return log_prob

    def _straightened(self, y: Array) -> tuple[Array, Array]:
        y = y.astype(np.float32)
        y.clip(-FARTHEST, FARTHEST, out=y)
        factors, mean, log_scale = self._compact
        log_det = self.log_norm[:, None].astype(np.float32)
        if len(factors):
            terms = monomials(y, factors)
            y -= mean @ terms
            if log_scale.size:
                shrink = -local_log_scale(log_scale, terms)
                log_det = log_det + shrink.sum(1)
                y *= np.exp(shrink, out=shrink)
        y *= 1 / self.scale[:, :, None]
        return y, log_det

    def log_prob(self, x: Array) -> Array:
        """Each map's log density in its own x: shape (K, n)."""
        return self._log_prob(*self.whiten(x))

    def _log_prob(self, base: Array, log_det: Array) -> Array:
        return base_for(self.coordinates.dim).log_prob(base, self.shapes).sum(1) + log_det

    def to_uniform(self, x: Array, which: Array) -> Array:
        """The inverse of `from_uniform`."""
        return base_for(self.coordinates.dim).cdf(self[which].whiten(x)[0], self.shapes[which])

    def from_uniform(self, u: Array, which: Array) -> Array:
        """Draws of x by the maps `which`, from points (len(which), d, n) of the unit cube. NaN if out of bounds."""
        y = base_for(self.coordinates.dim).quantile(u, self.shapes[which]) * self.scale[which, :, None]
        factors, mean, log_scale = self._compact
        if len(factors):
            mean, log_scale = mean[which], log_scale[which]
            terms = np.zeros((len(y), len(factors), y.shape[2]), dtype=np.float32)
            for rows, known in self._generations:
                terms[:, known] = monomials(y, factors[known])
                drawn = y[:, rows]
                if log_scale.size:
                    drawn *= np.exp(local_log_scale(log_scale[:, rows], terms))
                drawn += mean[:, rows] @ terms
                y[:, rows] = np.clip(drawn, -FARTHEST, FARTHEST)
        gap = self._inverse_axes[which] @ y
        # A periodic axis is covered once: what goes further round is dropped.
        lost = (np.abs(gap[:, self.coordinates.periodic]) > PERIOD / 2).any(1) | (np.abs(y).max(1) >= FARTHEST)
        x = self.coordinates.wrap(gap + self.centre[which, :, None], axis=1)
        x[:, 0][lost] = np.nan
        return x


ARRAYS = [field.name for field in fields(TriangularMaps)[1:]]


def local_log_scale(coefficients: Array, terms: Array) -> Array:
    log_scale = coefficients @ terms[..., : coefficients.shape[-1], :]
    return log_scale.clip(-TUNING.widest_log_scale, TUNING.widest_log_scale, out=log_scale)
