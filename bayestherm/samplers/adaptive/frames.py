"""Choices of axes for a triangular map. A ridge is easy only if what bends comes after what it bends with."""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from .regression import Frame


def principal(z: Array, weight: Array) -> Frame:
    """Principal axes, the thinnest last."""
    gap = z - (z @ weight)[:, None]
    return Frame(np.linalg.eigh((gap * weight) @ gap.T)[1].T[::-1], len(z) * (len(z) - 1) / 2)


def alternatives(z: Array, weight: Array) -> list[Frame]:
    """The parameters as given and reordered by their dependence; principal axes; and the axes of the skewness."""
    d = len(z)
    given, widest = Frame(np.eye(d)), principal(z, weight)
    if d == 1:
        return [given]
    white = widest.axes / np.sqrt(_centred(widest.axes @ z, weight) ** 2 @ weight + 1e-200)[:, None]
    y = np.clip(_centred(white @ z, weight), -6, 6)
    # Bends and funnels are third moments, whatever their orientation; these axes separate them.
    third = np.array([(y * (weight * row)) @ y.T for row in y]).reshape(d, -1)
    skew = np.linalg.eigh(third @ third.T)[1].T[::-1] @ white
    return [given, _ordered(given, z, weight), widest, _ordered(Frame(skew, widest.cost), z, weight)]


def _centred(y: Array, weight: Array) -> Array:
    return y - (y @ weight)[:, None]


def _ordered(frame: Frame, z: Array, weight: Array) -> Frame:
    """The same axes, with those first that say more about the others than the others say about them."""
    y = _centred(frame.axes @ z, weight)
    y /= np.sqrt(y**2 @ weight + 1e-200)[:, None]
    square = _centred(y**2, weight)
    square -= ((square * y) @ weight)[:, None] * y
    square /= np.sqrt(square**2 @ weight + 1e-200)[:, None]
    size = _centred(np.abs(y), weight)
    size /= np.sqrt(size**2 @ weight + 1e-200)[:, None]
    linear, curved, pinched = ((a * weight) @ b.T for a, b in ((y, y), (square, y), (y, size)))
    # A funnel also shows as "curvature" the wrong way round, but there the spread follows the other coordinate.
    gain = -np.log(np.maximum(1 - linear**2 - curved**2, 1e-6)) + 2 * pinched**2 * (1 - linear**2)
    return Frame(frame.axes[np.argsort((gain.T - gain).sum(1), kind="stable")], frame.cost)
