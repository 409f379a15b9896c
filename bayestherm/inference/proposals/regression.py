"""Fit triangular maps to weighted points, by sparse regression of each coordinate on the earlier ones.

Every function works on a stack of independent problems, so that twenty components cost little more than one.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from ..tuning import TUNING
from .base_distributions import base_for
from .frames import Frames
from .polynomials import dictionary, monomials
from .training import Subsets
from .triangular import FARTHEST, TriangularMaps, local_log_scale

RESOLUTION = 1e-4  # the least relative variance that single precision resolves in a Gram matrix
NARROWEST = 1e-15  # in z, where all points coincide
SCORING_STEPS = 2
LEAST_SIGNAL = 0.3  # in correlations. Turning the axes for less gains little, and blurs humps that lie along them


def select(gram: Array, cross: Array, total: Array, allowed: Array, least_gain: Array, most: int) -> Array:
    """Forward selection: which terms lower each row's log variance by their `least_gain`. The first always does.

    Parameters
    ----------
    gram, cross, total
        ⟨term · term⟩ of shape (sets, terms, terms), ⟨row · term⟩ of shape (sets, rows, terms), and ⟨row²⟩.
    """
    shape, count = cross.shape, cross.shape[2]
    owner = np.repeat(np.arange(shape[0]), shape[1])
    cross, total = cross.reshape(-1, count).copy(), total.ravel().copy()
    least = np.where(allowed, -np.expm1(-least_gain), np.inf).astype(cross.dtype).reshape(-1, count)
    norm = np.diagonal(gram, axis1=1, axis2=2)[owner]
    floor = RESOLUTION * norm + RESOLUTION**2
    basis = np.zeros((len(cross), 0, count), dtype=cross.dtype)
    chosen = np.zeros(cross.shape, dtype=bool)
    rows, pick = np.arange(len(cross)), np.zeros(len(cross), dtype=int)
    for _ in range(most + 1):
        chosen[rows, pick] = True
        each = np.arange(len(rows))
        # The picked term, made orthogonal to those before it.
        new = gram[owner[rows], pick] - (basis[each, :, pick][:, None] @ basis)[:, 0]
        length = np.sqrt(norm[each, pick])
        new /= length[:, None]
        along = cross[each, pick] / length
        cross -= along[:, None] * new
        norm -= new**2
        total = np.maximum(total - along**2, RESOLUTION**2)
        excess = np.where(norm > floor, cross**2 / np.maximum(norm, floor) - least * total[:, None], 0)
        pick = excess.argmax(1)
        going = excess[each, pick] > 0
        if not going.any():
            break
        basis = np.concatenate([basis, new[:, None]], 1)[going]
        rows, pick, cross, norm, total, least, floor = (
            x[going] for x in (rows, pick, cross, norm, total, least, floor)
        )
    return chosen.reshape(shape)


class _Rows:
    """Least squares for some rows of some sets, each on its own few terms."""

    def __init__(self, chosen: Array, wanted: Array) -> None:
        self.sets, self.rows = np.nonzero(wanted)
        own = chosen[self.sets, self.rows]
        self.index = np.argsort(~own, axis=1, kind="stable")[:, : own.sum(1).max(initial=1)]
        self.real = np.take_along_axis(own, self.index, 1)  # False in the padding

    def block(self, gram: Array) -> Array:
        return gram[self.sets[:, None, None], self.index[:, :, None], self.index[:, None]]

    def terms(self, terms: Array) -> Array:
        return terms[self.sets[:, None], self.index]

    @property
    def place(self) -> tuple[Array, Array, Array]:
        """The index of their coefficients in an array of shape (sets, rows, terms)."""
        return self.sets[:, None], self.rows[:, None], self.index

    def solve(self, block: Array, cross: Array) -> Array:
        eye = np.eye(self.index.shape[1])
        padded = np.where(self.real[:, :, None] & self.real[:, None], block * (1 + 1e-6 * eye) + 1e-20 * eye, eye)
        return np.linalg.solve(padded, (cross * self.real)[..., None])[..., 0].astype(np.float32)


class _Design:
    """The dictionary at the points of each set."""

    def __init__(self, y: Array, data: Subsets) -> None:
        self.y, self.dictionary = y, dictionary(y.shape[1])
        self.weight, self.ess = data.weight.astype(np.float32)[:, None], data.ess[:, None, None]
        self.terms = monomials(y, self.dictionary.factors)
        self.weighted = self.terms * self.weight
        self.gram = self.weighted @ self.terms.mT
        self.norm = np.diagonal(self.gram, axis1=1, axis2=2)[:, None] + RESOLUTION**2
        # A term that rests on a few heavy points is less certain than the number of points suggests.
        self.doubt = np.maximum(1, self.ess * np.vecdot(self.weighted, self.weighted)[:, None] / self.norm)
        self.by_chance = 2 * np.log(self.dictionary.allowed.sum())  # the χ² of the best of all useless terms

    def average(self, values: Array) -> Array:
        return np.vecdot(values, self.weight)

    def means(self, familiar: Array, whitened: Array) -> tuple[Array, Array]:
        """The terms chosen for each coordinate's mean, and their coefficients."""
        dim, degree = self.y.shape[1], self.dictionary.degree
        cross = self.y @ self.weighted.mT
        # Among the parameters as given, linear terms are to be expected.
        linear = 2 + 2 * np.where(whitened, np.log(dim), 1)[:, None, None]
        least = self.doubt * np.where(degree == 1, linear, 2 * degree + self.by_chance)
        least = np.where(familiar, TUNING.familiar_chi2, least)
        most = self.dictionary.parents + TUNING.most_curved_terms
        chosen = select(self.gram, cross, self.average(self.y**2), self.dictionary.allowed, least / self.ess, most)
        rows, mean = _Rows(chosen, chosen[:, :, 0]), np.zeros_like(cross)
        mean[rows.place] = rows.solve(rows.block(self.gram), cross[rows.place])
        return chosen, mean

    def log_scales(self, residual: Array, familiar: Array) -> Array:
        """Coefficients of ln |residual|, by Fisher scoring. Its square would be at the mercy of single points."""
        own = slice(self.dictionary.scale_terms)
        gram, allowed, doubt = self.gram[:, own, own], self.dictionary.allowed[:, own], self.doubt[..., own]
        size = np.abs(residual)
        size /= self.average(size)[..., None] + RESOLUTION**2
        excess = np.minimum(size, TUNING.largest_residual)
        excess -= self.average(excess)[..., None]
        cross, total = excess @ self.weighted[:, own].mT, self.average(excess**2) + RESOLUTION**2
        # A hierarchical scale acts weakly on each of many coordinates, so it is tested on all of them together.
        chi2 = allowed * self.ess * cross**2 / (total[..., None] * self.norm[..., own] * doubt)
        others = np.maximum(allowed.sum(0) - 1, 1)
        shared = chi2.sum(1) - chi2.max(1) > others + TUNING.shared_scale_sigmas * np.sqrt(2 * others)
        least = np.where(familiar, TUNING.familiar_chi2, doubt * (4 + self.by_chance))
        least = np.where(shared[:, None], 1, least)
        chosen = select(gram, cross, total, allowed, least / self.ess, TUNING.most_scale_terms)
        rows, coefficients = _Rows(chosen, chosen.sum(2) > 1), np.zeros_like(cross)
        if len(rows.sets):
            block, terms, size = rows.block(gram), rows.terms(self.terms), size[rows.sets, rows.rows, None]
            fitted = rows.solve(block, cross[rows.place])
            for _ in range(SCORING_STEPS):
                excess = (
                    np.minimum(size * np.exp(-local_log_scale(fitted[:, None], terms)), TUNING.largest_residual) - 1
                )
                fitted += rows.solve(block, np.vecdot(terms, excess * self.weight[rows.sets]))
            coefficients[rows.place] = fitted
        return coefficients

    def reweighted_means(self, mean: Array, chosen: Array, log_scale: Array, pinched: Array) -> None:
        """Fit the means again where the scale varies, since they matter most where it is small."""
        rows = _Rows(chosen, pinched)
        terms = rows.terms(self.terms)
        precise = terms * (self.weight[rows.sets] * np.exp(-2 * log_scale[pinched])[:, None])
        mean[rows.place] = rows.solve(precise @ terms.mT, np.vecdot(precise, self.y[pinched][:, None]))


def _decorrelation(residual: Array, design: _Design) -> tuple[Array, Array]:
    """Matrices that whiten residuals as far as their correlations stand above the noise, and what that costs."""
    count = residual.shape[1]
    covariance = ((residual * design.weight) @ residual.mT).astype(float)
    spread = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)) + RESOLUTION
    correlation = covariance / spread[:, :, None] / spread[:, None] * (1 - np.eye(count))
    noise = count * (count - 1) / design.ess
    kept = np.clip(1 - noise / np.square(correlation).sum((1, 2), keepdims=True), 0, 1 - RESOLUTION)  # Ledoit & Wolf
    kept *= kept > LEAST_SIGNAL
    values, vectors = np.linalg.eigh(np.eye(count) + kept * correlation)
    whiten = (vectors / np.sqrt(np.maximum(values, RESOLUTION))[:, None]) @ vectors.mT
    return spread[:, :, None] * whiten / spread[:, None], kept.ravel() * count * (count - 1) / 2


def fit(data: Subsets, frames: Frames) -> tuple[TriangularMaps, Array]:
    """A map for each set, on the axes of its frame, and its log density in z at the set's points."""
    centre, gap, log_stretch = data.centred(frames.linear)
    dim, ess = centre.shape[1], data.ess[:, None]
    y = frames.axes @ gap
    spread = np.sqrt(np.vecdot(y**2, data.weight[:, None]))[..., None]
    spread += NARROWEST * np.linalg.norm(frames.axes, axis=2, keepdims=True)
    axes, axes_cost = frames.axes / spread, frames.cost
    design = _Design(np.clip(y / spread, -FARTHEST, FARTHEST).astype(np.float32), data)
    chosen, mean = design.means(frames.mean_terms, whitened=frames.cost > 0)
    residual = design.y - mean @ design.terms
    if design.dictionary.parents < dim - 1:  # no term relates the other coordinates to each other
        rest = slice(design.dictionary.parents, None)
        whiten, cost = _decorrelation(residual[:, rest], design)
        for rows in (axes, mean, residual, design.y):
            rows[:, rest] = whiten.astype(rows.dtype) @ rows[:, rest]
        axes_cost = np.maximum(axes_cost, cost)
    log_scale = design.log_scales(residual, frames.scale_terms)
    pinched = np.asarray(log_scale.any(2))
    if pinched.any():
        local = local_log_scale(log_scale, design.terms)
        if design.dictionary.parents == dim - 1:
            design.reweighted_means(mean, chosen, local, pinched)
            residual = design.y - mean @ design.terms
        residual *= np.exp(-local)
        log_stretch = log_stretch - local.sum(1)
    scale = np.sqrt(design.average(residual**2)) + RESOLUTION
    residual /= scale[..., None]
    base = base_for(dim)
    shapes = base.choose(residual, data.weight, 2 * TUNING.selected_cost / data.ess)
    # New points fall further from a fit than its own did.
    widen = (1 + 2 * (2 + chosen.sum(2) + np.count_nonzero(log_scale, axis=2)) / ess).astype(np.float32)
    residual /= widen[..., None]
    degree = design.dictionary.degree
    selected = chosen[..., degree > 1].sum((1, 2)) + np.count_nonzero(log_scale[..., 1:], axis=(1, 2))
    selected += np.count_nonzero(shapes, axis=1)
    cost = axes_cost + 2 * dim + chosen[..., degree == 1].sum((1, 2)) + TUNING.selected_cost * selected
    mean[:, :, 0] *= mean[:, :, 1:].any(2)  # y is centred, so a lone constant is only rounding
    coordinates = data.source.coordinates
    maps = TriangularMaps(
        coordinates, frames.linear, centre, axes, mean, log_scale, scale * widen, shapes, cost, axes_cost
    )
    return maps, base.log_prob(residual, shapes).sum(1) + log_stretch + maps.log_norm[:, None]
