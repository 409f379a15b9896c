"""Fit one component to weighted points, by sparse regression of each coordinate on the earlier ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ...arrays import Array, effective_size
from .base_distributions import base_for
from .bounds import NONE, between
from .triangular import WIDEST, TriangularMap, dictionary, monomials

SELECTED = 2.0  # a term picked from many overfits like this many fixed ones
LIKELY = 2.5  # the χ² asked of a term that there is other reason to expect


@dataclass(frozen=True)
class Frame:
    """Axes, as rows and in the order of the map, and the number of parameters that were fitted to find them."""

    axes: Array
    cost: float = 0.0
    bounded: Array = field(default_factory=NONE.copy)
    earlier: TriangularMap | None = None  # a fit on these axes, whose terms are likely to be needed again

    @classmethod
    def of(cls, component: TriangularMap) -> Frame:
        return cls(component.axes, component.frame_cost, component.bounded, component)

    def familiar(self, count: int) -> Array:
        """Masks (2, d, count) of the terms in the earlier mean and log scale."""
        masks = np.zeros((2, len(self.axes), count), dtype=bool)
        if self.earlier is not None:
            masks[:, :, self.earlier.slots] = np.array([self.earlier.mean, self.earlier.log_scale]) != 0
        return masks


@cache
def _candidates(d: int) -> tuple[Array, Array]:
    """The degree of each term of the dictionary, and which of them each coordinate may use."""
    terms = dictionary(d)
    return (terms < d).sum(1), np.where(terms == d, -1, terms).max(1) < np.arange(d)[:, None]


def _select(gram: Array, cross: Array, total: Array, allowed: Array, least_gain: Array, most: int) -> Array:
    """Forward selection for all rows at once: which terms lower each row's log variance by their `least_gain`."""
    d, count = cross.shape
    rows, chosen = np.arange(d), np.zeros((d, count), dtype=bool)
    cross, total, norm = cross.copy(), total.copy(), np.tile(np.diag(gram), (d, 1))
    floor, basis = 1e-9 * norm + 1e-300, np.zeros((d, most + 1, count))
    pick, active = np.zeros(d, int), np.ones(d, dtype=bool)
    least = -np.expm1(-least_gain)
    for step in range(most + 1):
        chosen[rows[active], pick[active]] = True
        scale = active / np.sqrt(np.maximum(norm[rows, pick], 1e-300))
        explained = (basis[rows, :step, pick][:, None] @ basis[:, :step])[:, 0]
        basis[:, step] = new = (gram[pick] - explained) * scale[:, None]
        along = cross[rows, pick] * scale
        cross -= along[:, None] * new
        norm -= new**2
        total -= along**2
        excess = cross**2 / np.maximum(norm, floor) - least * np.maximum(total, 1e-14)[:, None]
        excess[chosen | ~allowed | (norm <= floor)] = 0
        pick = excess.argmax(1)
        active = excess[rows, pick] > 0
        if not active.any():
            break
    return chosen


def _inverse(gram: Array, chosen: Array) -> tuple[Array, Array]:
    """For each row, the padded indices of its chosen terms, and their inverse Gram matrix (0 in the padding)."""
    index = np.argsort(~chosen, axis=1, kind="stable")[:, : chosen.sum(1).max()]
    real = np.take_along_axis(chosen, index, 1)
    both = real[:, :, None] & real[:, None]
    block = gram[index[:, :, None], index[:, None]]
    eye = np.eye(index.shape[1])
    return index, np.linalg.inv(np.where(both, block * (1 + 1e-12 * eye), eye)) * both


def _solve(index: Array, inverse: Array, cross: Array) -> Array:
    coefficients, rows = np.zeros_like(cross), np.arange(len(cross))[:, None]
    coefficients[rows, index] = (inverse @ cross[rows, index][..., None])[..., 0]
    return coefficients


class _Design:
    """The dictionary at the points, under weights that are flattened until they can carry a regression.

    Flatter weights mean a hotter ensemble, whose ridges run the same way and further.
    """

    def __init__(self, y: Array, weight: Array) -> None:
        for _ in range(4):
            self.size = float(effective_size(weight))
            if self.size > 100 + 40 * len(y):
                break
            weight = weight**0.7
        self.weight, self.size = weight / weight.sum(), float(effective_size(weight))
        self.y, self.features = y, monomials(y, dictionary(len(y)))
        self.weighted = self.features * self.weight
        self.gram = self.weighted @ self.features.T
        self.degree, self.allowed = _candidates(len(y))
        # A term that rests on a few heavy points is less certain than the number of points suggests.
        self.doubt = np.maximum(1, self.size * np.vecdot(self.weighted, self.weighted) / np.diag(self.gram))
        self.by_chance = 2 * np.log(self.allowed.sum())

    def means(self, familiar: Array, whitened: bool) -> tuple[Array, Array]:
        """The terms chosen for each coordinate's mean, and their coefficients."""
        d, cross = len(self.y), self.y @ self.weighted.T
        linear = 2 + 2 * np.log(d) if whitened else 4.0
        least = np.where(
            familiar, LIKELY, self.doubt * np.where(self.degree == 1, linear, 2 * self.degree + self.by_chance)
        )
        most = int(min(d + 12, self.size / 6))
        chosen = _select(self.gram, cross, self.y**2 @ self.weight, self.allowed, least / self.size, most)
        return chosen, _solve(*_inverse(self.gram, chosen), cross)

    def log_scales(self, r: Array, familiar: Array) -> Array:
        """Coefficients of ln |r|, by Fisher scoring. |r| is used because r² is at the mercy of single points."""
        size_of = np.abs(r)
        size_of /= (size_of @ self.weight)[:, None] + 1e-300
        excess = np.minimum(size_of, 5) - 1
        excess -= (excess @ self.weight)[:, None]
        own = slice(2 * len(r) - 1)  # 1, the coordinates and their squares
        features, weighted, gram = self.features[own], self.weighted[own], self.gram[own, own]
        cross, total, allowed = excess @ weighted.T, excess**2 @ self.weight, self.allowed[:, own]
        # A hierarchical scale acts weakly on each of many coordinates: test it on all of them together.
        chi2 = allowed * self.size * cross**2 / (total[:, None] * np.diag(gram) * self.doubt[own] + 1e-300)
        others = allowed.sum(0) - 1
        shared = chi2.sum(0) - chi2.max(0) > others + 4 * np.sqrt(2 * np.maximum(others, 1))
        least = np.where(shared, 1, np.where(familiar[:, own], LIKELY, self.doubt[own] * (5 + self.by_chance)))
        chosen = _select(gram, cross, total, allowed, least / self.size, 4)
        coefficients, rows = np.zeros(familiar.shape), np.flatnonzero(chosen.sum(1) > 1)
        if len(rows):
            index, inverse = _inverse(gram, chosen[rows])
            fitted = _solve(index, inverse, cross[rows])
            for _ in range(3):
                excess = np.minimum(size_of[rows] * np.exp(-np.clip(fitted @ features, -WIDEST, WIDEST)), 8) - 1
                fitted += _solve(index, inverse, excess @ weighted.T)
            coefficients[rows, own] = fitted
        return coefficients


def fit(z: Array, weight: Array, frame: Frame) -> tuple[TriangularMap, Array]:
    """The component for points (d, n) with weights that sum to 1, and its log density at them."""
    x, log_stretch = between(z, frame.bounded)
    d, size, centre = len(z), float(effective_size(weight)), x @ weight
    y = frame.axes @ (x - centre[:, None])
    spread = np.sqrt(y**2 @ weight)[:, None] + 1e-100
    design = _Design(y / spread, weight)
    y, features, familiar = design.y, design.features, frame.familiar(len(design.features))
    chosen, mean = design.means(familiar[0], whitened=frame.cost > 0)
    r = y - mean @ features
    log_scale, log_det = design.log_scales(r, familiar[1]), np.zeros(z.shape[1]) + log_stretch
    pinched = log_scale.any(1)
    mean[~pinched, 0] += r[~pinched] @ weight
    r[~pinched] -= (r[~pinched] @ weight)[:, None]
    # The mean matters most where the scale is small.
    for j, local in zip(np.flatnonzero(pinched), np.clip(log_scale[pinched] @ features, -WIDEST, WIDEST), strict=True):
        own, shrink = features[chosen[j]], np.exp(-local)
        precise = own * (design.weight * shrink**2)
        block = precise @ own.T
        mean[j, chosen[j]] = np.linalg.solve(block + 1e-12 * np.diag(np.diag(block)), precise @ y[j])
        r[j] = (y[j] - mean[j, chosen[j]] @ own) * shrink
        log_det -= local
    scale = np.sqrt(r**2 @ weight) + 1e-7
    r /= scale[:, None]
    base = base_for(d)
    shapes = base.choose(r, weight, 4 / size)
    counts = chosen.sum(1) + np.count_nonzero(log_scale, axis=1)
    widen = 1.01 + 2 / size + counts / design.size  # new points fall further from a fit than its own did
    picked = chosen[:, design.degree > 1].sum() + np.count_nonzero(log_scale[:, 1:]) + np.count_nonzero(shapes)
    cost = frame.cost + 2 * d + 1.3 * chosen[:, design.degree == 1].sum() + SELECTED * picked
    used = np.flatnonzero(mean.any(0) | log_scale.any(0))
    shape = (used, mean[:, used], log_scale[:, used], scale * widen, shapes)
    component = TriangularMap(centre, frame.axes / spread, *shape, cost, frame.cost, frame.bounded)
    return component, base.log_density(r / widen[:, None], shapes) + log_det + component.log_norm
