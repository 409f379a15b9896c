"""Improve a mixture of triangular maps: expectation–maximisation, new axes, splits and pruning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from ...arrays import Array, normalise
from ..tuning import TUNING
from . import frames, regression
from .frames import Frames
from .training import TINY, Subsets, Training
from .triangular import TriangularMaps

FAINTEST = -40.0  # ln of the least responsibility, clear of slow denormal numbers
BLOCK = 2**16  # coordinates fitted at once, whose monomials stay in a processor's cache


def responsibilities(log_parts: Array) -> tuple[Array, Array]:
    """Each component's share of each point, and the mixture's log density."""
    top = log_parts.max(0)
    share = np.exp(np.maximum(log_parts - top, FAINTEST))
    total = share.sum(0)
    return share / total, top + np.log(total)


def _log_prob(maps: TriangularMaps, data: Subsets) -> Array:
    x, log_stretch = data.points(maps.linear)
    return maps.log_prob(x) + log_stretch


def _best(data: Subsets, options: Sequence[Frames], current: TriangularMaps | None = None) -> TriangularMaps:
    """For each set, the best of the fits on these frames and of its current map."""
    count, stack = len(data), Frames.join(options)
    owner = np.tile(np.arange(count), len(options))
    step = max(BLOCK // (data.index.shape[1] * data.source.coordinates.dim), 1)
    fits = [regression.fit(data[owner[k : k + step]], stack[k : k + step]) for k in range(0, len(owner), step)]
    if current is not None:
        fits.append((current, _log_prob(current, data)))
    maps = TriangularMaps.join([maps for maps, _ in fits])
    if len(maps) == count:
        return maps
    log_prob = np.concatenate([values for _, values in fits]).reshape(-1, *data.weight.shape)
    score = data.score(log_prob, maps.cost.reshape(-1, count))
    score += TUNING.linear_bonus * maps.linear.reshape(-1, count)
    return maps[score.argmax(0) * count + np.arange(count)]


def _cuts(maps: TriangularMaps, data: Subsets) -> Array:
    """Soft ways to part each set, (cuts, sets, m): across its longest axis, its most two-humped, and core from halo."""
    gap, weight = data.centred(maps.linear)[1], data.weight[:, None]
    y = np.concatenate([frames.eigenvectors((gap * weight) @ gap.mT) @ gap, gap], 1)
    y = np.clip(frames.standardised(y, weight), -frames.FARTHEST, frames.FARTHEST)
    square = y * y
    skew = np.vecdot(square * y, weight)
    humps = np.argmin(np.vecdot(square * square, weight) - skew**2, 1)  # 1 for two points, 3 for a normal
    y -= skew[..., None] / 2
    base = maps.whiten(data.points(maps.linear)[0])[0].astype(float)
    radius = frames.standardised(np.log(np.square(base).sum(1) + TINY), data.weight)
    return special.expit(TUNING.cut_sharpness * np.array([y[:, 0], y[np.arange(len(y)), humps], radius]))


def _split(maps: TriangularMaps, data: Subsets, rng: np.random.Generator) -> tuple[TriangularMaps, Array, Array]:
    """The best pair for each set, all first halves and then all second ones; their shares; and the score gained."""
    count = len(data)

    def halves(parent: Array, first: Array, earlier: TriangularMaps, fresh: bool) -> tuple[Any, ...]:
        whole = data[np.tile(parent, 2)]
        share = np.concatenate([first, 1 - first])
        own = whole.scaled(share).thinned(whole.index.shape[1] // 2, rng)
        options = [Frames.of(earlier), frames.principal(own, earlier.linear)] if fresh else [Frames.of(earlier)]
        pairs, shares = _best(own, options), np.vecdot(whole.weight, share)
        log_parts = _log_prob(pairs, whole) + np.log(shares + TINY)[:, None]
        responsibility, log_prob = responsibilities(log_parts.reshape(2, len(parent), -1))
        score = data[parent].score(log_prob, pairs.cost.reshape(2, -1).sum(0))
        return pairs, shares, responsibility[0], np.where(own.enough.reshape(2, -1).all(0), score, -np.inf)

    cuts = _cuts(maps, data)
    parent = np.tile(np.arange(count), len(cuts))
    pairs, _, first, score = halves(parent, np.concatenate(cuts), maps[np.tile(parent, 2)], False)
    best = score.reshape(-1, count).argmax(0) * count + np.arange(count)
    pairs, shares, _, score = halves(np.arange(count), first[best], pairs[np.r_[best, best + len(parent)]], True)
    return pairs, shares, score - data.score(_log_prob(maps, data), maps.cost)


def _needed(log_parts: Array, shares: Array, cost: Array, data: Training) -> Array:
    """The indices of the components whose work the others could not do as well."""
    keep = np.arange(len(shares))
    responsibility, log_prob = responsibilities(log_parts)
    while len(keep) > 1:
        share = shares[keep] / shares[keep].sum()
        # By how much each point's weight would rise without each component.
        rise = (1 - share[:, None]).astype(np.float32) / np.maximum(1 - responsibility, 1e-9)
        gap = data.log_target - log_prob
        second = normalise(np.log(data.weight + TINY) + gap)
        mean, square = (np.where(x > 1e-20, x, 0).astype(np.float32) for x in (data.weight, second))
        harm = np.maximum(np.log(rise + TINY) @ mean, (rise @ square - 1) / 2).astype(float)
        harm -= np.minimum(cost[keep] / data.ess / 2, share / 4) + TUNING.least_gain / 2
        if harm.min() > 0:
            break
        keep = np.delete(keep, harm.argmin())
        responsibility, log_prob = responsibilities(log_parts[keep])
    return keep


def improve(
    maps: TriangularMaps, log_parts: Array, data: Training, rng: np.random.Generator, grow: bool
) -> tuple[TriangularMaps, Array]:
    """One step of expectation–maximisation. Returns the new maps and their shares.

    With `grow`, idle components are dropped, and those with the most to gain try other axes and then a split.
    """
    responsibility = responsibilities(log_parts)[0]
    shares = responsibility @ data.weight
    keep = np.flatnonzero(shares * max(data.ess, TUNING.most_components) > TUNING.least_component_points)
    if grow and len(keep) > 1:
        keep = keep[_needed(log_parts[keep], shares[keep], maps.cost[keep], data)]
    if len(keep) < len(maps):
        maps, responsibility = maps[keep], responsibilities(log_parts[keep])[0]
        shares = responsibility @ data.weight
    own = data.split(responsibility, rng)
    # A component with too few points stays as it is.
    able = np.flatnonzero(own.enough)
    if not len(able):
        return maps, shares
    maps = _replaced(maps, able, _best(own[able], [Frames.of(maps[able])], maps[able]))
    if not grow:
        return maps, shares
    poor = _promising(maps, own, shares, able)
    if len(poor):
        options = frames.alternatives(own[poor], maps.linear[poor])
        if len(maps.coordinates.bounded):
            options.append(frames.switched(maps[poor], own[poor]))
        if options:
            maps = _replaced(maps, poor, _best(own[poor], options, maps[poor]))
        poor = _promising(maps, own, shares, poor, splitting=True)[: TUNING.most_components - len(maps)]
    if not len(poor):
        return maps, shares
    pairs, halves, gain = _split(maps[poor], own[poor], rng)
    better = np.tile(gain > TUNING.least_gain, 2)
    whole = np.setdiff1d(np.arange(len(maps)), poor[gain > TUNING.least_gain])
    shares = np.r_[shares[whole], (halves * np.tile(shares[poor], 2))[better]]
    return TriangularMaps.join([maps[whole], pairs[better]]), shares


def _promising(maps: TriangularMaps, own: Subsets, shares: Array, among: Array, splitting: bool = False) -> Array:
    """Those of some components that have the most to gain. A split must also pay for a second component."""
    data = own[among]
    excess = data.misfit(_log_prob(maps[among], data)) - TUNING.good_misfit - splitting * maps.cost[among] / data.ess
    order = np.argsort(-shares[among] * excess)[: TUNING.most_grown]
    return among[order[excess[order] > 0]]


def _replaced(maps: TriangularMaps, index: Array, new: TriangularMaps) -> TriangularMaps:
    order = np.arange(len(maps))
    order[index] = len(maps) + np.arange(len(index))
    return TriangularMaps.join([maps, new])[order]
