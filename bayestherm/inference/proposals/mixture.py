"""The default proposal: a mixture of triangular maps. One map with no terms is a normal with a Student t's tails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array
from ..coordinates import Coordinates
from ..tuning import TUNING
from . import fitting
from .training import Training
from .triangular import TriangularMaps

GROWING = 1.2
BLOCK = 2**16  # coordinates × components handled at once: what stays in a processor's cache


@dataclass(frozen=True, eq=False)
class Mixture:
    """`masses` are the components' shares of the target. Light ones get more than that of the draws."""

    maps: TriangularMaps
    masses: Array

    @classmethod
    def normal(cls, coordinates: Coordinates, centres: Array, roots: Array, masses: Array | None = None) -> Mixture:
        """Normals with the covariances root · rootᵀ."""
        masses = np.ones(len(centres)) if masses is None else masses
        return cls(TriangularMaps.normal(coordinates, centres, roots), masses / masses.sum())

    @classmethod
    def standard(cls, coordinates: Coordinates) -> Mixture:
        return cls.normal(coordinates, np.zeros((1, coordinates.dim)), np.eye(coordinates.dim)[None])

    def __len__(self) -> int:
        return len(self.masses)

    @cached_property
    def shares(self) -> Array:
        shares = self.masses**TUNING.share_power
        return shares / shares.sum()

    @property
    def cost(self) -> float:
        return float(self.maps.cost.sum()) + len(self) - 1

    def plus(self, other: Mixture, mass: float) -> Mixture:
        masses = np.r_[(1 - mass) * self.masses, mass * other.masses]
        return Mixture(TriangularMaps.join([self.maps, other.maps]), masses)

    def fit(self, data: Training, rng: np.random.Generator, grow: bool = False) -> Mixture:
        """Steps of expectation–maximisation, for as long as the mixture grows fast."""
        mixture = self
        for _ in range(TUNING.most_fitting_steps if grow else 1):
            cost = mixture.cost
            log_parts = mixture.log_parts(data.z) + np.log(mixture.masses / mixture.shares, dtype=np.float32)[:, None]
            maps, masses = fitting.improve(mixture.maps, log_parts, data, rng, grow)
            mixture = Mixture(maps, masses / masses.sum())
            if mixture.cost < GROWING * cost:
                break
        return mixture

    def _log_parts(self, z: Array) -> Array:
        return self.maps.log_parts(np.ascontiguousarray(z.T)) + np.log(self.shares, dtype=np.float32)[:, None]

    def _blocks(self, z: Array) -> list[Array]:
        step = max(BLOCK // self.maps.centre.size, 128)
        return [z[start : start + step] for start in range(0, max(len(z), 1), step)]

    def log_parts(self, z: Array) -> Array:
        """ln(share × density) of each component at points (n, d): shape (K, n)."""
        return np.hstack([self._log_parts(block) for block in self._blocks(z)])

    def log_prob(self, z: Array) -> Array:
        if len(self) == 1:
            return self.log_parts(z)[0].astype(float)
        return np.concatenate([_total(self._log_parts(block)) for block in self._blocks(z)], dtype=float)

    def sample(self, u: Array) -> Array:
        which = np.searchsorted(np.cumsum(self.shares)[:-1], u[:, 0])
        return self.from_uniform(u[:, 1:], which)

    def from_uniform(self, u: Array, which: Array) -> Array:
        """Draws (n, d) from the components `which`, one for each point of the unit cube."""
        z = self._by_component(self.maps.from_uniform, u, which)
        linear = self.maps.linear[which]
        if linear.any():
            z[linear] = self.maps.coordinates.from_linear(z[linear])
        z[~np.isfinite(z.sum(1))] = np.nan
        return z

    def to_uniform(self, z: Array, which: Array) -> Array:
        """The inverse of `from_uniform`."""
        x = np.where(self.maps.linear[which], self.maps.coordinates.linear(z.T)[0], z.T).T
        return self._by_component(self.maps.to_uniform, x, which)

    def _by_component(self, function: Callable[[Array, Array], Array], points: Array, which: Array) -> Array:
        """Apply a method of the maps to points (n, d), padded into equal chunks that each have one component."""
        count, dim = points.shape
        size = int(np.clip(count if len(self) == 1 else count // (2 * len(self)), 8, max(BLOCK // dim, 8)))
        members = np.bincount(which, minlength=len(self))
        chunks = -(-members // size)
        owner = np.repeat(np.arange(len(self)), chunks)
        padding = np.cumsum(chunks * size - members) - (chunks * size - members)
        order = np.argsort(which, kind="stable")
        slot = np.empty(count, dtype=int)
        slot[order] = np.arange(count) + padding[which[order]]
        padded = np.full((len(owner), size, dim), 0.5)
        padded.reshape(-1, dim)[slot] = points
        step = max(BLOCK // (size * dim), 1)
        for start in range(0, len(owner), step):
            rows = slice(start, start + step)
            padded[rows] = function(np.ascontiguousarray(padded[rows].mT), owner[rows]).mT
        return padded.reshape(-1, dim)[slot]


def _total(log_parts: Array) -> Array:
    top = log_parts.max(0)
    log_parts -= top
    return top + np.log(np.exp(np.maximum(log_parts, fitting.FAINTEST, out=log_parts), out=log_parts).sum(0))
