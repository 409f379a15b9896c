"""Evaluated points, and the density in z of any ensemble at them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, log_normal

# An engine names an ensemble by its powers of (the density of θ under a standard normal z, π, L).
# The first is 0 at every (T, λ). It is there to bridge from draws to the posterior of an improper prior.
REFERENCE = np.array([1.0, 0.0, 0.0])
POSTERIOR = np.array([0.0, 1.0, 1.0])


def powers(T: ArrayLike, lam: ArrayLike) -> Array:
    """The powers of the states (T, λ), on a new last axis."""
    T, lam = np.broadcast_arrays(np.asarray(T, dtype=float), np.asarray(lam, dtype=float))
    return np.stack([np.zeros_like(T), 1 / T, lam / T], -1)


def keys(theta: Array) -> list[bytes]:
    """A short name for each point, by which to find the very same point again."""
    return [hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in theta]


@dataclass(frozen=True, eq=False)
class Points:
    """Where ln π is −inf the likelihood was not called, and ln L is −inf too."""

    z: Array
    theta: Array
    log_l: Array
    log_prior: Array
    log_jacobian: Array

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, index: Any) -> Points:
        return Points(*(getattr(self, f.name)[index] for f in fields(self)))

    @property
    def top(self) -> float:
        """The largest ln L, or 0 if L vanishes everywhere: an offset for `log_density`."""
        return float(np.nan_to_num(self.log_l.max(initial=-np.inf), neginf=0))

    @staticmethod
    def join(parts: Sequence[Points]) -> Points:
        return Points(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Points)))

    @cached_property
    def features(self) -> Array:
        """The logarithms of the three densities that exponents act on, with 0 for −inf: shape (3, points)."""
        terms = np.array([log_normal(self.z) - self.log_jacobian, self.log_prior, self.log_l])
        return np.where(terms == -np.inf, 0, terms)

    def log_density(self, exponents: Array, log_l_offset: float = 0.0) -> Array:
        """The unnormalised density in z of ensembles: powers of shape (..., 3) give (..., points)."""
        zero = self.log_l == -np.inf
        terms = self.features.copy()
        np.subtract(terms[2], log_l_offset, out=terms[2], where=~zero)
        value = exponents @ terms + self.log_jacobian
        if zero.any():
            outside = self.log_prior == -np.inf
            value[(outside & (exponents[..., 1:2] > 0)) | (zero & (exponents[..., 2:] > 0))] = -np.inf
        return value
