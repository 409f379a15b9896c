"""A triangular map of independent noise: the building block of every proposal. Points are columns, shape (d, n)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from ...arrays import Array
from .base_distributions import base_for
from .bounds import NONE, between, unbounded

MOST_PRODUCTS = 100  # in many dimensions, only the first few coordinates are multiplied with all the others
WIDEST = 5.0  # the most that a log scale may move from its mean


@cache
def dictionary(d: int) -> Array:
    """The monomials that a map may use, by rising degree: triples of coordinates, where d stands for a factor of 1."""
    early = range(d - 1)
    products = [(i, k, d) for i in early for k in range(i + 1, d - 1)][:MOST_PRODUCTS]
    lower = [(d, d, d), *((i, d, d) for i in early), *((i, i, d) for i in early)]
    return np.array([*lower, *products, *((i, i, i) for i in early)])


def monomials(y: Array, terms: Array) -> Array:
    """The values of rows of the dictionary, taken in its order."""
    rows = np.empty((len(y) + 1, y.shape[1]))
    rows[:-1], rows[-1] = y, 1
    values = rows[terms[:, 0]]
    for factor in terms.T[1:]:
        if count := np.count_nonzero(factor < len(y)):
            values[-count:] *= rows[factor[-count:]]
    return values


@dataclass(frozen=True, eq=False)
class TriangularMap:
    """With y = axes · (z − centre), each y_j is its mean plus its scale times noise.

    The mean and the log scale are sparse polynomials in the earlier coordinates, which bends the density along
    ridges and pinches it into funnels.
    """

    centre: Array
    axes: Array
    slots: Array  # the terms in use, as rows of the dictionary
    mean: Array  # (d, terms)
    log_scale: Array  # (d, terms)
    scale: Array  # (d,)
    shapes: Array  # (d,)
    cost: float = 0.0  # the number of parameters fitted, weighted by how much each tends to overfit
    frame_cost: float = 0.0  # the part of that spent on the axes
    bounded: Array = field(default_factory=NONE.copy)  # coordinates that are taken between their walls, not as z

    @classmethod
    def normal(cls, centre: Array, root: Array) -> TriangularMap:
        """The normal with covariance root · rootᵀ."""
        d = len(centre)
        lower = np.transpose(np.linalg.qr(root.T, mode="r"))
        none = np.zeros((d, 0))
        return cls(centre, np.linalg.inv(lower), np.zeros(0, int), none, none, np.ones(d), np.zeros(d, int))

    @cached_property
    def terms(self) -> Array:
        return dictionary(len(self.centre))[self.slots]

    @cached_property
    def log_norm(self) -> float:
        return np.linalg.slogdet(self.axes)[1] - np.log(self.scale).sum()

    @cached_property
    def _pinched(self) -> Array:
        return np.flatnonzero(self.log_scale.any(1))

    def own(self, z: Array) -> Array:
        """Points in this component's coordinates."""
        return between(z, self.bounded)[0]

    def whiten(self, x: Array) -> tuple[Array, Array | float]:
        """The noise that leads to points in its own coordinates, and ln |d noise/dx|."""
        r, log_det = self.axes @ (x - self.centre[:, None]), self.log_norm
        if len(self.terms):
            features = monomials(r, self.terms)
            r -= self.mean @ features
            if len(self._pinched):
                log_scale = np.clip(self.log_scale[self._pinched] @ features, -WIDEST, WIDEST)
                r[self._pinched] *= np.exp(-log_scale)
                log_det = log_det - log_scale.sum(0)
        r /= self.scale[:, None]
        return r, log_det

    def log_density(self, z: Array) -> Array:
        return self.log_density_at(*between(z, self.bounded))

    def log_density_at(self, x: Array, log_stretch: Array | float) -> Array:
        r, log_det = self.whiten(x)
        return base_for(len(x)).log_density(r, self.shapes) + (log_det + log_stretch)

    def around(self, z: Array) -> TriangularMap:
        """A copy that follows the same ridges, but has the point z in its core instead of its tail."""
        x = self.own(z[:, None])
        r = self.whiten(x)[0][:, 0]
        far = np.abs(r) >= min(2.2, 0.7 * np.abs(r).max())
        y = self.axes @ (x[:, 0] - self.centre)
        slots = np.union1d(self.slots, [0])
        mean, log_scale = np.zeros((2, len(z), len(slots)))
        kept = slice(len(slots) - len(self.slots), None)
        mean[:, kept], log_scale[:, kept] = self.mean, self.log_scale
        mean[far, 0] += (y - self.mean @ monomials(y[:, None], self.terms)[:, 0])[far]
        scale, shapes = np.where(far, 0.7, 1) * self.scale, np.where(far, 0, self.shapes)
        return replace(self, slots=slots, mean=mean, log_scale=log_scale, scale=scale, shapes=shapes)

    def to_uniform(self, z: Array) -> Array:
        """The inverse of `transform`."""
        return np.array(list(map(base_for(len(z)).cdf, self.whiten(self.own(z))[0], self.shapes)))

    def transform(self, u: Array) -> Array:
        """Draws, from points of the unit cube."""
        base, y = base_for(len(u)), np.ones((len(u) + 1, u.shape[1]))
        for j, shape in enumerate(self.shapes):
            r = self.scale[j] * base.quantile(u[j], shape)
            used = (self.mean[j] != 0) | (self.log_scale[j] != 0)
            if used.any():
                features = y[self.terms[used]].prod(1)
                r *= np.exp(np.clip(self.log_scale[j, used] @ features, -WIDEST, WIDEST))
                # A chain of squares can overflow; such a draw is far beyond any ensemble either way.
                r = np.clip(r + self.mean[j, used] @ features, -1e30, 1e30)
            y[j] = r
        return unbounded(self.centre[:, None] + np.linalg.solve(self.axes, y[:-1]), self.bounded)
