"""The separate modes of weighted points, found with no likelihood call.

Points are cut in two wherever some projection of them has a nearly empty valley, and each part is tried again.
So a ridge or a ring, however curved, stays whole, and so do modes that no plane separates.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, effective_size, resample
from .record import Record

MOST_DRAWS = 10_000
WINDOW = 8  # draws over which a density is measured
DEPTH = 20.0  # a valley's density is this many times below the median density on either side
VALLEYS = 5  # that are looked at closely, along each direction
SIGNIFICANCE, LARGE = 3.0, 0.1  # a mode's share is this many errors, unlike one excursion of a chain, or this large
MOST_ROTATED, DRAWS_PER_AXIS = 200, 20  # beyond these only the parameters' own axes are tried
STARTS, ROUNDS = 6, 15  # of the search for an oblique direction


@dataclass(frozen=True)
class Valley:
    depth: float
    place: float


def separate(run: Record, weight: Array) -> list[Array]:
    """The rows of each mode, the heaviest first. Together they are all the rows that have weight."""
    axes = [i for i, parameter in enumerate(run.parameters) if parameter.kind != "discrete"]
    size = min(int(effective_size(weight)), MOST_DRAWS)
    drawn = np.unique(resample(weight, size, np.random.default_rng(0)))
    # A chain repeats its points, and copies would look like a narrow mode.
    drawn = drawn[np.unique(run.theta[drawn] @ np.sin(1 + np.arange(run.theta.shape[1])), return_index=True)[1]]
    x = _unrolled(run, drawn)
    modes, waiting = [], [(np.flatnonzero(weight > 0), drawn)]
    while waiting:
        rows, drawn = waiting.pop()
        beyond = _cut(x, drawn, axes)
        if beyond is None or not all(_is_sure(run, weight, rows[beyond[rows] == side]) for side in (False, True)):
            modes.append(rows)
        else:
            waiting += [(rows[beyond[rows] == side], drawn[beyond[drawn] == side]) for side in (False, True)]
    return sorted(modes, key=lambda rows: -weight[rows].sum())


def share_stack(run: Record, weight: Array, rows: Array) -> Array:
    """The share of the weight that some rows hold, with its replicates."""
    own = np.zeros(len(weight))
    own[rows] = weight[rows]
    return run.replicates.sums(own) / run.replicates.sums(weight)


def _is_sure(run: Record, weight: Array, rows: Array) -> bool:
    """Whether the rows are more than a chance clump."""
    share = run.replicates.source.estimate(share_stack(run, weight, rows))
    return bool(share.value > min(SIGNIFICANCE * share.error, LARGE))


def _unrolled(run: Record, drawn: Array) -> Array:
    """θ, with each circle opened at its emptiest place."""
    periodic = [i for i, parameter in enumerate(run.parameters) if parameter.kind == "periodic"]
    x = run.theta.copy() if periodic else run.theta
    for i in periodic:
        period, angles = np.ptp(run.parameters[i].bounds), np.sort(x[drawn, i])
        gaps = np.diff(angles, append=angles[0] + period)
        x[:, i] = (x[:, i] - angles[gaps.argmax()] - gaps.max() / 2) % period
    return x


def _cut(x: Array, drawn: Array, axes: list[int]) -> Array | None:
    """Which of all the points lie beyond the deepest valley among the drawn ones, if there is any."""
    if len(drawn) < 4 * WINDOW or not axes:
        return None
    valleys = [_deepest(x[drawn, i]) for i in axes]
    best = int(np.argmax([valley.depth for valley in valleys]))
    if valleys[best].depth > DEPTH:
        return x[:, axes[best]] > valleys[best].place
    if not 1 < len(axes) <= min(MOST_ROTATED, len(drawn) / DRAWS_PER_AXIS):
        return None
    sample = x[drawn][:, axes]
    centre = sample.mean(0)
    directions = _oblique(sample - centre)
    valleys = [_deepest(projection) for projection in directions @ (sample - centre).T]
    best = int(np.argmax([valley.depth for valley in valleys]))
    if valleys[best].depth > DEPTH:
        return (x[:, axes] - centre) @ directions[best] > valleys[best].place
    return None


def _deepest(values: Array) -> Valley:
    """The deepest valley in the density of some numbers."""
    y = np.sort(values)
    span = y[WINDOW:] - y[:-WINDOW] + np.finfo(float).tiny  # the inverse of the density
    # The highest peak on each side bounds the depth, which rules out nearly every place at once.
    left, right = np.minimum.accumulate(span), np.minimum.accumulate(span[::-1])[::-1]
    with np.errstate(over="ignore"):
        bound = span[WINDOW:-WINDOW] / np.maximum(left[: -2 * WINDOW], right[2 * WINDOW :])
    best = Valley(0.0, 0.0)
    for _ in range(VALLEYS):
        k = int(bound.argmax())
        if bound[k] <= max(DEPTH, best.depth):
            break
        i = k + WINDOW
        depth = span[i] / max(np.median(span[: k + 1]), np.median(span[i + WINDOW :]), 1e-300 * span[i])
        if depth > best.depth:
            gap = i + np.diff(y[i : i + WINDOW + 1]).argmax()
            best = Valley(depth, (y[gap] + y[gap + 1]) / 2)
        bound[max(k - WINDOW, 0) : k + WINDOW + 1] = 0
    return best


def _oblique(x: Array) -> Array:
    """Directions in which centred points may fall into groups: shape (directions, d).

    They start from the extremes of kurtosis (Peña, Prieto and Viladomat 2010) and of variance, and from the skewness.
    Two-means then sharpens each.
    """
    sd = x.std(0) + np.finfo(float).tiny
    variances, axes = np.linalg.eigh((x / sd).T @ (x / sd) / len(x))
    whiten = axes / np.sqrt(np.maximum(variances, 1e-14)) / sd[:, None]
    white = x @ whiten
    radius = np.vecdot(white, white)
    kurtosis = np.linalg.eigh(white.T * radius @ white)[1].T
    starts = np.vstack([kurtosis[:STARTS], kurtosis[-STARTS:], np.eye(len(sd))[-STARTS:], radius @ white])
    directions, threshold = starts, np.zeros(len(starts))
    for _ in range(ROUNDS):
        beyond = (directions @ white.T > threshold[:, None]).astype(float)
        count, total = np.clip(beyond.sum(1, keepdims=True), 1, len(x) - 1), beyond @ white
        far, near = total / count, -total / (len(x) - count)
        directions, threshold = far - near, np.vecdot(far - near, far + near) / 2
    return np.vstack([starts, directions]) @ whiten.T
