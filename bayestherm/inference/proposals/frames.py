"""Choices of axes for a triangular map. A ridge is easy only if what bends comes after what it bends with."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...arrays import Array
from .bounds import NONE, between
from .regression import Frame
from .triangular import TriangularMap


def eigenvectors(matrix: Array) -> Array:
    """As rows, the largest eigenvalue first, with signs that do not depend on the processor."""
    rows = np.linalg.eigh(matrix)[1].T[::-1]
    return rows * np.where(rows @ np.sqrt(np.arange(2, len(rows) + 2)) < 0, -1, 1)[:, None]


def principal(z: Array, weight: Array, bounded: Array) -> Frame:
    """Principal axes, the thinnest last."""
    gap = _centred(between(z, bounded)[0], weight)
    return Frame(eigenvectors((gap * weight) @ gap.T), len(z) * (len(z) - 1) / 2, bounded)


def alternatives(z: Array, weight: Array, bounded: Array) -> list[Frame]:
    """The parameters as given and reordered by their dependence; principal axes; and axes that are far from normal."""
    d = len(z)
    given, widest = Frame(np.eye(d), 0, bounded), principal(z, weight, bounded)
    z = between(z, bounded)[0]
    if d == 1:
        return [given]
    white = widest.axes / np.sqrt(_centred(widest.axes @ z, weight) ** 2 @ weight + 1e-200)[:, None]
    y = np.clip(_centred(white @ z, weight), -8, 8)
    # Bends and funnels are third moments, whatever their orientation.
    third = np.array([(y * (weight * row)) @ y.T for row in y])
    skewness = third.reshape(d, -1) @ third.reshape(d, -1).T
    independent = _independent(y, weight, third)
    turns = eigenvectors(skewness), independent, _paired(independent, skewness)
    turned = (Frame(turn @ white, widest.cost, bounded) for turn in turns)
    return [given, widest, *(_ordered(frame, z, weight) for frame in (given, *turned))]


def _independent(y: Array, weight: Array, third: Array) -> Array:
    """A rotation of white points to the axes that are least normal (Hyvärinen 1999)."""
    turn = eigenvectors(np.tensordot(np.cos(np.arange(len(y))), third, 1))
    for _ in range(20):
        x = turn @ y
        bell = np.exp(-x * x / 2)
        # The contrasts x·bell and bell see skewness and tails, and each pulls with its own departure from normal.
        odd, even = (x * bell) @ weight, bell @ weight - 0.5**0.5
        slope = bell * (7.4 * odd[:, None] * (1 - x * x) - 24.3 * even[:, None] * x)
        pull = (slope * weight) @ y.T
        bend = (bell * (7.4 * odd[:, None] * (x * x - 3) * x + 24.3 * even[:, None] * (x * x - 1))) @ weight
        left, _, right = np.linalg.svd(pull - (bend[:, None] - 1e-4) * turn)
        turn = left @ right
    return turn


def _paired(turn: Array, skewness: Array) -> Array:
    """The least normal axes of a bent ridge are its two arms. Turn each such pair to lie along and across it."""
    turn, coupling = turn.copy(), turn @ skewness @ turn.T
    strength = np.abs(np.triu(coupling, 1)) / np.sqrt(np.outer(np.diag(coupling), np.diag(coupling)) + 1e-300)
    while strength.max() > 0.15:
        pair = list(np.unravel_index(strength.argmax(), strength.shape))
        turn[pair] = eigenvectors(coupling[np.ix_(pair, pair)]) @ turn[pair]
        strength[pair], strength[:, pair] = 0, 0
    return turn


def switched(component: TriangularMap, z: Array, weight: Array, bounded: Array) -> list[Frame]:
    """The component's frame in the other coordinates, if it is wide enough for them to differ."""
    centre = z[bounded] @ weight
    if not ((z[bounded] - centre[:, None]) ** 2 @ weight > 0.03**2).any():
        return []
    axes = component.axes.copy()
    axes[:, bounded] *= np.exp(np.clip(centre, -8, 8) ** 2 / 2 + 0.92) ** (-1 if len(component.bounded) else 1)
    return [replace(Frame.of(component), axes=axes, bounded=NONE if len(component.bounded) else bounded)]


def aligned(component: TriangularMap, z: Array, weight: Array) -> Frame | None:
    """The axes after a Gauss–Newton step for those that others bend with. A thin ridge needs them exact."""
    d, terms = len(z), component.terms
    curved = (component.mean.any(0) & (terms[:, 1] < d)) | component.log_scale.any(0)
    parents = np.setdiff1d(terms[curved], [d])[: 1 + 300 // d]
    if not len(parents) or not component.frame_cost:
        return None
    z = component.own(z)
    (r, log_det), y = component.whiten(z), component.axes @ (z - component.centre[:, None])
    force, scores = -r / (1 + r * r / 16), []  # the slope of ln(noise), tamed in the tails
    for i, step in zip(parents, 1e-4 * np.linalg.inv(component.axes).T[parents], strict=True):
        moved, moved_det = component.whiten(z + step[:, None])
        scores.append(((force * (moved - r)).sum(0) + moved_det - log_det) / 1e-4 * np.delete(y, i, 0))
    score = np.concatenate(scores)
    information = (score * weight) @ score.T
    change = np.linalg.solve(information + 0.3 * np.eye(len(score)), score @ weight).reshape(len(parents), -1)
    axes = component.axes.copy()
    for i, row in zip(parents, change, strict=True):
        axes[i] += row @ np.delete(component.axes, i, 0)
    return replace(Frame.of(component), axes=axes)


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
    return replace(frame, axes=frame.axes[np.argsort((gain.T - gain).sum(1), kind="stable")])
