"""Choices of axes for a triangular map. A ridge is easy only if what bends comes after what it bends with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ...arrays import Array
from .polynomials import dictionary
from .training import Subsets
from .triangular import TriangularMaps

FARTHEST = 8.0  # in standard deviations: further points would rule the third moments


@dataclass(frozen=True, eq=False)
class Frames:
    """A stack of frames."""

    axes: Array  # rows, in the order of the map
    linear: Array
    cost: Array  # the number of parameters that were fitted to find the axes
    mean_terms: Array  # the terms of an earlier fit on these axes, which are likely to be needed again
    scale_terms: Array

    @classmethod
    def of(cls, maps: TriangularMaps) -> Frames:
        return cls(maps.axes, maps.linear, maps.axes_cost, maps.mean != 0, maps.log_scale != 0)

    @classmethod
    def new(cls, axes: Array, linear: Array, fitted: bool) -> Frames:
        count, dim = axes.shape[:2]
        terms = dictionary(dim)
        none = np.zeros((count, dim, len(terms.factors)), dtype=bool)
        return cls(axes, linear, np.full(count, fitted * dim * (dim - 1) / 2), none, none[..., : terms.scale_terms])

    @classmethod
    def join(cls, parts: Sequence[Frames]) -> Frames:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, index: Any) -> Frames:
        return Frames(*(getattr(self, field.name)[index] for field in fields(self)))


def eigenvectors(matrix: Array) -> Array:
    """As rows, the largest eigenvalue first, with signs that do not depend on the processor."""
    rows = np.linalg.eigh(matrix)[1].mT[:, ::-1]
    generic = np.sqrt(np.arange(2, rows.shape[2] + 2))
    return rows * np.where(rows @ generic < 0, -1, 1)[..., None]


def principal(data: Subsets, linear: Array) -> Frames:
    """Principal axes, the thinnest last."""
    gap = data.centred(linear)[1]
    return Frames.new(eigenvectors((gap * data.weight[:, None]) @ gap.mT), linear, fitted=True)


def switched(maps: TriangularMaps, data: Subsets) -> Frames:
    """The maps' own frames, in the other of the two coordinates that a bounded parameter has."""
    bounded = maps.coordinates.bounded
    z = np.vecdot(data.points(np.zeros(len(maps), dtype=bool))[0][:, bounded], data.weight[:, None])
    log_slope = -(np.clip(z, -FARTHEST, FARTHEST) ** 2) / 2
    axes = maps.axes.copy()
    axes[:, :, bounded] *= np.exp(np.where(maps.linear[:, None], log_slope, -log_slope))[:, None]
    return replace(Frames.of(maps), axes=axes, linear=~maps.linear)


def alternatives(data: Subsets, linear: Array) -> list[Frames]:
    """The parameters as given, and in the order of their dependence; principal axes; and the most skewed axes."""
    gap, weight = data.centred(linear)[1], data.weight[:, None]
    dim = gap.shape[1]
    given = np.broadcast_to(np.eye(dim), (len(data), dim, dim))
    if dim == 1:
        return []
    ordered = _ordered(given, gap, weight)
    if dictionary(dim).parents < dim - 1:
        return [Frames.new(ordered, linear, fitted=False), Frames.new(_conditional(ordered, gap, weight), linear, True)]
    widest = eigenvectors((gap * weight) @ gap.mT)
    skewed = _ordered(_skewed(widest, gap, weight), gap, weight)
    unfitted = [Frames.new(axes, linear, fitted=False) for axes in (given, ordered)]
    return unfitted + [Frames.new(axes, linear, fitted=True) for axes in (widest, skewed)]


def _conditional(ordered: Array, gap: Array, weight: Array) -> Array:
    """The leading parameters, then the principal axes of what is left of the others, as suits a hierarchy."""
    count = dictionary(gap.shape[1]).parents
    covariance = ordered @ (gap * weight) @ gap.mT @ ordered.mT
    leading, mixed = covariance[:, :count, :count], covariance[:, :count, count:]
    left = covariance[:, count:, count:] - mixed.mT @ np.linalg.pinv(leading, hermitian=True) @ mixed
    return np.concatenate([ordered[:, :count], eigenvectors(left) @ ordered[:, count:]], 1)


def _skewed(widest: Array, gap: Array, weight: Array) -> Array:
    """White axes that gather the third moments, which is what bends and funnels are, whatever their orientation."""
    white = widest / np.sqrt(np.vecdot((widest @ gap) ** 2, weight) + 1e-200)[..., None]
    y = np.clip(white @ gap, -FARTHEST, FARTHEST).astype(np.float32)
    pairs = ((y * weight.astype(np.float32))[:, :, None] * y[:, None]).reshape(len(y), -1, y.shape[2])
    third = (y @ pairs.mT).astype(float)
    return eigenvectors(third @ third.mT) @ white


def standardised(y: Array, weight: Array) -> Array:
    y = y - np.vecdot(y, weight)[..., None]
    return y / np.sqrt(np.vecdot(y * y, weight) + np.finfo(y.dtype).tiny)[..., None]


def _ordered(axes: Array, gap: Array, weight: Array) -> Array:
    """The same axes, with those first that say more about the others than the others say about them."""
    y = np.clip(standardised(axes @ gap, weight), -FARTHEST, FARTHEST).astype(np.float32)
    weight = weight.astype(np.float32)
    weighted, square = y * weight, y * y
    square = standardised(square - np.vecdot(square, weighted)[..., None] * y, weight)
    linear = weighted @ y.mT
    curved = square @ weighted.mT
    pinched = weighted @ standardised(np.abs(y), weight).mT
    # A funnel also shows as curvature the wrong way round, but there the spread follows the other coordinate.
    gain = -np.log(np.maximum(1 - linear**2 - curved**2, 1e-6)) + 2 * pinched**2 * (1 - linear**2)
    order = np.argsort((gain.mT - gain).sum(2), kind="stable")
    return np.take_along_axis(axes, order[..., None], 1)
