"""A proposal for thousands of parameters, fitted to draws and their gradients in time linear in their number.

A few leading parameters are normal. Given those, so are the rest, with a diagonal and a low-rank part whose scales,
like the mean, depend on the leading ones. That is the shape of a hierarchy. The fit minimises the Fisher divergence
which is exact for a normal from any points, and needs far fewer than a covariance does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, special

from ...arrays import Array, log_normal
from ..tuning import TUNING
from .training import Training

TINY = 1e-150
FARTHEST = 3.5  # in widths of a leading parameter. The others follow it no further than the draws went
FAINTEST_STRETCH = 0.02  # in logarithm. A direction that is stretched less is not worth its cost
HELD_OUT = 8  # one chain in so many judges between fits


@dataclass(frozen=True, eq=False)
class ConditionalNormal:
    """The image of a standard normal y. With h its leading coordinates, and r all of it but with zeros for those,

    z = mean(h) + scale(h) · (r + U (stretch(h) − 1) Uᵀ r), where the leading rows of the mean are linear in h.
    """

    leading: Array  # (k,)
    mean: Array  # (terms, d): the coefficients of 1, h and the products of h
    log_scale: Array  # (1 + k, d): of 1 and h. They are 0 for the leading coordinates
    basis: Array  # U, (d, m), in single precision
    log_stretch: Array  # (1 + k, m)
    cost = 0.0  # gradients leave little to overfit

    @classmethod
    def diagonal(cls, mean: Array, scale: Array) -> ConditionalNormal:
        basis = np.zeros((len(mean), 0), dtype=np.float32)
        return cls(np.zeros(0, dtype=int), mean[None], np.log(scale)[None], basis, np.zeros((1, 0)))

    @cached_property
    def _root(self) -> Array:
        return self.mean[1 : 1 + len(self.leading), self.leading]

    def _conditions(self, h: Array) -> tuple[Array, Array, Array, Array]:
        """The terms of the mean, the scale, the stretch, and ln |dz/dy|."""
        terms = _terms(h)
        linear = _bounded(h) if len(self.leading) else np.ones((1, 1))
        log_det = linear @ (self.log_scale.sum(1) + self.log_stretch.sum(1)) + np.linalg.slogdet(self._root)[1]
        return terms, np.exp(linear @ self.log_scale), np.exp(linear @ self.log_stretch), log_det

    def _stretched(self, r: Array, stretch: Array) -> tuple[Array, Array]:
        """Also the components of r along the basis."""
        if not self.basis.size:
            return r, r[:, :0]
        along = r.astype(np.float32) @ self.basis
        return r + (along * (stretch - 1)).astype(np.float32) @ self.basis.T, along

    def forward(self, y: Array) -> Image:
        h, r = y[:, self.leading], y.copy()
        r[:, self.leading] = 0
        terms, scale, stretch, log_det = self._conditions(h)
        stretched, along = self._stretched(r, stretch)
        offset = scale * stretched
        return Image(self, terms @ self.mean + offset, log_normal(y) - log_det, h, offset, scale, stretch, along)

    def whiten(self, z: Array) -> tuple[Array, Array]:
        """y, and the log density."""
        h = np.linalg.solve(self._root.T, (z[:, self.leading] - self.mean[0, self.leading]).T).T
        terms, scale, stretch, log_det = self._conditions(h)
        r = z - terms @ self.mean
        r /= scale
        r[:, self.leading] = 0
        y = self._stretched(r, 1 / stretch)[0]
        y[:, self.leading] = h
        return y, log_normal(y) - log_det

    def sample(self, u: Array) -> Array:
        return self.forward(special.ndtri(u[:, 1:])).z

    def log_prob(self, z: Array) -> Array:
        step = 2**18 // z.shape[1] + 64
        return np.concatenate([self.whiten(z[k : k + step])[1] for k in range(0, max(len(z), 1), step)])

    def __len__(self) -> int:
        return 1

    def fit(self, data: Training, rng: np.random.Generator, grow: bool = False) -> ConditionalNormal:
        """From equally weighted points with gradients. Without `grow`, only widths and the mean change."""
        z, gradient = data.z, data.gradient
        assert gradient is not None
        if not grow:
            return self._rescaled(z, gradient)
        held = np.arange(len(z)) % HELD_OUT == 0
        own, slope = z[~held], gradient[~held]
        # A parameter whose gradient varies far more than its spread implies is tied to many others.
        tied = own.std(0) * slope.std(0)
        # Where many are, none leads. One that has led goes on doing so, since short windows can hide its ties.
        stands_out = tied > (1 + TUNING.least_tie * np.sqrt(len(tied))) * np.median(tied) ** 2
        stands_out[self.leading] = True
        leading = np.argsort(-tied * stands_out)[: TUNING.most_leading]
        leading = np.sort(leading[stands_out[leading]])
        plain = [_regressed(own, slope, leading[:0])]
        if len(leading) and len(own) > TUNING.least_ess(2 * TUNING.most_leading**2):
            plain.append(_regressed(own, slope, leading))
        options = [self._rescaled(own, slope), *plain, plain[-1]._recentred(own, slope)]
        options += [fit._stretching(fit._fisher_axes(own, slope, rng), own, slope) for fit in plain]
        if data.curvature is not None:
            start = plain[-1] if len(plain) > 1 else plain[0]._evened()
            options.append(start._stretching(start._stiff_axes(data.curvature, rng), own, slope))
        spread = [np.std(data.log_target[held] - option.log_prob(z[held])) for option in options]
        # A few parameters that stand out from the rest mark a hierarchy, whose funnel the held points rarely show.
        if len(plain) > 1:
            spread = [x if len(option.leading) else np.inf for x, option in zip(spread, options, strict=True)]
        return options[int(np.nanargmin(spread))]

    def _evened(self) -> ConditionalNormal:
        """With one width for all parameters that are about as wide as most. Their differences are correlations."""
        gap = self.log_scale - np.median(self.log_scale)
        return replace(self, log_scale=self.log_scale - gap * (np.abs(gap) < 1 / 2))

    def _residuals(self, z: Array, gradient: Array) -> tuple[Array, Array, Array]:
        """h, and the points and gradients where the diagonal part is white."""
        h = np.linalg.solve(self._root.T, (z[:, self.leading] - self.mean[0, self.leading]).T).T
        terms, scale, _, _ = self._conditions(h)
        v, slope = (z - terms @ self.mean) / scale, gradient * scale
        v[:, self.leading] = slope[:, self.leading] = 0
        return h, v, slope

    def _fisher_axes(self, z: Array, gradient: Array, rng: np.random.Generator) -> Array:
        """The principal axes of Σ, where Σ Cov(∇) Σ = Cov(v), in the span in which v + ∇ is furthest from 0."""
        _, v, slope = self._residuals(z, gradient)
        v, slope = ((x - x.mean(0)).astype(np.float32) for x in (v, slope))
        span = (
            np.delete(np.eye(z.shape[1], dtype=np.float32), self.leading, 1) if z.shape[1] <= TUNING.most_rank else None
        )
        rank = min(TUNING.most_rank, len(z) // 3)
        if span is None or span.shape[1] > rank:
            excess = v + slope
            span = _orthonormal(excess.T @ rng.standard_normal((len(z), rank), dtype=np.float32))
            span = _orthonormal(excess.T @ (excess @ span))
        spread, pull = (_gram(x @ span) for x in (v, slope))
        root = _power(pull, 1 / 2)
        inverse = np.linalg.inv(root)
        return span @ np.linalg.eigh(inverse @ _power(root @ spread @ root, 1 / 2) @ inverse)[1].astype(np.float32)

    def _stiff_axes(self, curvature: Callable[[Array], Array], rng: np.random.Generator) -> Array:
        """The axes of greatest curvature at the centre, by subspace iteration (Halko et al. 2011).

        Where the target is far from normal, a few hundred of its directions drown in the scatter of the gradients.
        """
        scale = np.exp(self.log_scale[0])
        scale[self.leading] = 0
        span = rng.standard_normal((len(scale), min(TUNING.most_rank, int(np.sum(scale > 0)))), dtype=np.float32)
        for _ in range(2):
            span = _orthonormal(span * (scale > 0)[:, None])
            span = (scale * curvature(scale * span.T) - span.T).T.astype(np.float32)
        return np.linalg.svd(span, full_matrices=False)[0]

    def _stretching(self, basis: Array, z: Array, gradient: Array) -> ConditionalNormal:
        """With a low-rank part along those of these axes that need it."""
        h, v, slope = self._residuals(z, gradient)
        basis[self.leading] = 0
        gap, pull = ((x - x.mean(0)).astype(np.float32) @ basis for x in (v, slope))
        log_stretch = _log_scales(gap, pull, h)
        worth = np.abs(log_stretch).max(0) > FAINTEST_STRETCH
        wider = replace(self, basis=np.ascontiguousarray(basis[:, worth]), log_stretch=log_stretch[:, worth])
        return wider._rescaled(z, gradient)

    def _recentred(self, z: Array, gradient: Array) -> ConditionalNormal:
        """For a normal, z + Σ∇ is the mean at every point."""
        h, v, slope = self._residuals(z, gradient)
        terms, scale, stretch, _ = self._conditions(h)
        error = scale * (v + self._stretched(slope, stretch**2)[0])
        return replace(self, mean=self.mean + np.linalg.lstsq(terms, error)[0])

    def _rescaled(self, z: Array, gradient: Array) -> ConditionalNormal:
        """The same shape, with the widths that these points ask for."""
        h, v, slope = self._residuals(z, gradient)
        stretch = self._conditions(h)[2]
        y, pull = self._stretched(v, 1 / stretch)[0], self._stretched(slope, stretch)[0]
        log_scale = self.log_scale.copy()
        half = len(z) // 2
        first, second = (
            _log_scales(y[x] - y.mean(0), pull[x] - pull.mean(0), h[x, :0])[0] for x in np.s_[:half, half:]
        )
        # The halves show how much of the change is noise (James & Stein 1961).
        change = (first + second) / 2
        kept = max(1 - np.var(first - second) / 4 / (change.var() + TINY), 0)
        log_scale[0] += change.mean() + kept * (change - change.mean())
        log_scale[0, self.leading] = 0
        return replace(self, log_scale=log_scale)._recentred(z, gradient)


@dataclass(frozen=True, eq=False)
class Image:
    """Points under the map, with what it takes to carry gradients back."""

    source: ConditionalNormal
    z: Array
    log_prob: Array
    h: Array
    offset: Array
    scale: Array
    stretch: Array
    along: Array

    def pull_back(self, gradient: Array) -> Array:
        """The gradient in y of a log density, from that in z. It includes the Jacobian."""
        source, count = self.source, len(self.source.leading)
        result, seen = source._stretched(gradient * self.scale, self.stretch)
        if count:
            by_term = gradient @ source.mean.T
            by_scale = (gradient * self.offset + 1) @ source.log_scale[1:].T
            by_stretch = (seen * self.stretch * self.along + 1) @ source.log_stretch[1:].T
            bends = np.zeros((len(gradient), count, count))
            bends[:, *np.triu_indices(count)] = by_term[:, 1 + count :]
            by_products = np.vecdot(bends + bends.mT, _bounded(self.h)[:, None, 1:])
            within = np.abs(self.h) < FARTHEST
            result[:, source.leading] = by_term[:, 1 : 1 + count] + within * (by_products + by_scale + by_stretch)
        return result


def _bounded(h: Array) -> Array:
    """1 and h, cut off."""
    return np.c_[np.ones(len(h)), np.clip(h, -FARTHEST, FARTHEST)]


def _terms(h: Array) -> Array:
    near, (i, k) = np.clip(h, -FARTHEST, FARTHEST), np.triu_indices(h.shape[1])
    return np.c_[np.ones(len(h)), h, near[:, i] * near[:, k]]


def _orthonormal(columns: Array) -> Array:
    return linalg.qr(columns, mode="economic")[0]


def _gram(x: Array) -> Array:
    """The covariance, with a little of the identity for directions that the points hardly span."""
    return ((x.T @ x).astype(float) + np.eye(x.shape[1]) / 10) / len(x)


def _power(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-12) ** power) @ vectors.T


def _log_scales(gap: Array, slope: Array, h: Array) -> Array:
    """The widths √(|gap|/|slope|) of columns, as coefficients of 1 and h in their logarithm."""
    gap, slope, terms = np.abs(gap) + TINY**0.2, np.abs(slope) + TINY**0.2, _bounded(h)
    coefficients = np.zeros((terms.shape[1], gap.shape[1]))
    if h.size:
        ratio = np.log(gap / slope) / 2
        coefficients = np.linalg.lstsq(terms, ratio)[0]
        # Each slope is shrunk by as much as noise would explain.
        noise = (ratio - terms @ coefficients).var(0) / len(h) * TUNING.familiar_chi2
        coefficients *= np.maximum(1 - noise / (coefficients**2 + TINY), 0)
        coefficients[0] = 0
        local = np.exp(terms @ coefficients)
        gap, slope = gap / local, slope * local
    gap, slope = (np.square(x, dtype=float).mean(0) for x in (gap, slope))
    coefficients[0] = np.log(gap / slope) / 4
    return coefficients


def _regressed(z: Array, gradient: Array, leading: Array) -> ConditionalNormal:
    """A fit with no low-rank part."""
    centre = z[:, leading].mean(0)
    gap = z[:, leading] - centre
    root = np.linalg.cholesky(gap.T @ gap / len(z) + 1e-20 * np.eye(len(leading))).T
    h = np.linalg.solve(root.T, gap.T).T
    terms = _terms(h)
    mean, mean_slope = np.split(np.linalg.lstsq(terms, np.hstack([z, gradient]))[0], 2, axis=1)
    log_scale = _log_scales(z - terms @ mean, gradient - terms @ mean_slope, h)
    mean[:, leading], log_scale[:, leading] = 0, 0
    mean[0, leading], mean[1 : 1 + len(leading), leading] = centre, root
    basis = np.zeros((z.shape[1], 0), dtype=np.float32)
    return ConditionalNormal(leading, mean, log_scale, basis, np.zeros((1 + len(leading), 0)))
