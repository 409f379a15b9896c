"""Replicates of a run's weights. Each kind turns per-point terms into their sum and its replicates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from .estimate import Source


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Disjoint, independent parts that each hold an equal share of the sample; the replicates are the jackknife's.

    Part r is the points `edges[r]:edges[r + 1]`. Where the weights were themselves fitted to the sample (MBAR),
    `gain` is each point's weight as its own part alone would set it, relative to the weight in the run.
    """

    edges: Array
    gain: Array | None = None
    origin: str = ""  # runs that share points share this name, and their replicates pair up

    @cached_property
    def source(self) -> Source:
        return _named(Source.jackknife(len(self.edges) - 1), self.origin)

    def sums(self, terms: Array) -> Array:
        """Shape (..., points) to (..., 1 + replicates)."""
        return self.partial_sums(terms, slice(0, terms.shape[-1]))

    def partial_sums(self, terms: Array, points: slice) -> Array:
        """What the terms of these consecutive points add to `sums`."""
        count, edges = len(self.edges) - 1, np.clip(self.edges - points.start, 0, terms.shape[-1])
        filled = np.flatnonzero(np.diff(edges))
        parts = np.zeros((*terms.shape[:-1], count))
        gained = terms if self.gain is None else terms * self.gain[points]
        parts[..., filled] = np.add.reduceat(gained, edges[filled], -1)
        whole = parts.sum(-1, keepdims=True)
        total = whole if self.gain is None else terms.sum(-1, keepdims=True)
        return np.concatenate([total, total + (whole - count * parts) / (count - 1)], -1)

    def factors(self, index: Array) -> Array:
        """What `sums` multiplies these points' terms by, for sums taken a few points at a time: (n, 1 + replicates)."""
        count = len(self.edges) - 1
        by_part = np.c_[np.zeros(count), (1 - count * np.eye(count)) / (count - 1)]
        changes = by_part[np.searchsorted(self.edges, index, "right") - 1]
        return 1 + (changes if self.gain is None else changes * self.gain[index, None])

    def subset(self, keep: Array) -> Jackknife:
        edges = np.concatenate([[0], np.cumsum(keep)])[self.edges]
        return replace(self, edges=edges, gain=None if self.gain is None else self.gain[keep])


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Simulated repeats of the whole run. Replicate r multiplies point i's weight by `1 + changes[i, r]`."""

    changes: Array  # single precision is ample for a difference, and halves both memory and time
    origin: str = ""

    @cached_property
    def source(self) -> Source:
        return _named(Source.bootstrap(self.changes.shape[1]), self.origin)

    def sums(self, terms: Array) -> Array:
        """Shape (..., points) to (..., 1 + replicates)."""
        total = terms.sum(-1, keepdims=True)
        size = np.maximum(terms.max(-1, keepdims=True), -terms.min(-1, keepdims=True)) + 1e-300
        scaled = np.multiply(terms, 1 / size, out=np.empty(terms.shape, self.changes.dtype), casting="same_kind")
        return np.concatenate([total, total + size * (scaled @ self.changes)], -1)

    def partial_sums(self, terms: Array, points: slice) -> Array:
        """What the terms of these consecutive points add to `sums`. They must lie within single precision's range."""
        rows = terms.reshape(-1, terms.shape[-1])
        total = (rows @ np.ones(rows.shape[1]))[:, None]
        shifts = rows.astype(self.changes.dtype) @ self.changes[points]
        return np.hstack([total, total + shifts]).reshape(*terms.shape[:-1], -1)

    def factors(self, index: Array) -> Array:
        return np.c_[np.ones(len(index)), 1 + self.changes[index].astype(float)]

    def subset(self, keep: Array) -> Bootstrap:
        return replace(self, changes=self.changes[keep])


def _named(source: Source, origin: str) -> Source:
    return replace(source, origin=origin) if origin else source


Replicates = Jackknife | Bootstrap
