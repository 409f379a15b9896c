"""Likelihoods of cosmological distances, at a cost that does not grow with the data.

The expansion is smooth in x = ln(1 + z), so a few Chebyshev nodes hold all of it. Their number is the least that
agrees with the direct integral on a set of extreme universes. A point whose series converges more slowly than any
of those is done again with more nodes, and in the end directly. Other cosmologies borrow the nodes of a simple one.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..likelihoods import differences
from ..likelihoods.base import in_blocks
from ..likelihoods.gaussian import GaussianNoise
from ..likelihoods.noise import Noise, require
from .expansion import Cosmology, LateTime, Universes
from .quadrature import Rule

TOLERANCE = 5e-6  # in ln L at the probes, which leaves room to be within 1e-4 between them
NODES = (12, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 80, 96)
PROBES = {
    "omega_m": (0.0, 0.001, 0.01, 0.04, 0.3, 1.0),
    "w0": (-3.0, -1.0, 1.0),
    "wa": (-3.0, 2.0),
    "omega_k": (0.0,),
    "hr_d": (50.0,),
    "H0": (70.0,),
}
ROUNDING = 1e-26  # a roughness that more nodes would not lower
UNKNOWN_SHAPE = 1e-3  # of the limit on roughness, for an expansion that may have kinks
MOST_REDSHIFT = 20.0


class Stage:
    """One way to compute: a rule, and what turns values of shape (..., N, n) into predictions and χ².

    A prediction is its `anchor`, plus its value where `moves` is true.
    """

    def __init__(
        self, rule: Rule, noise: Noise, data: Array, anchor: Array | float = 0.0, moves: Array | bool = True
    ) -> None:
        self.rule, self._noise, self._anchor, self._gap, self._moves = rule, noise, anchor, data - anchor, moves

    def predict(self, values: Array) -> Array:
        return values.T * self._moves + self._anchor

    def chi2(self, values: Array) -> Array:
        return self._noise.chi2(self._gap - values.T * self._moves)

    def jacobian(self, slopes: Array) -> Array:
        """Whitened, from shape (d, N, n) to (n, d, N)."""
        return self._noise.whiten(slopes.transpose(2, 0, 1) * self._moves)

    def fisher(self, slopes: Array) -> Array:
        white = self.jacobian(slopes)
        return white @ white.mT


class Compressed(Stage):
    """Values at the nodes only. Interpolation and whitening fold into one small triangle, by QR."""

    def __init__(self, rule: Rule, noise: Noise, data: Array, anchor: Array, interpolation: Array) -> None:
        super().__init__(rule, noise, data, anchor)
        self._interpolation = interpolation
        both = np.asarray(np.linalg.qr(noise.whiten(np.vstack([interpolation.T, self._gap])).T, mode="r"))
        self._triangle, self._target = np.ascontiguousarray(both[:, :-1]), both[:, -1:].copy()

    def predict(self, values: Array) -> Array:
        return values.T @ self._interpolation.T + self._anchor

    def chi2(self, values: Array) -> Array:
        white = self._triangle @ values
        white -= self._target
        return np.einsum("in,in->n", white, white)

    def jacobian(self, slopes: Array) -> Array:
        return super().jacobian(self._interpolation @ slopes)

    def fisher(self, slopes: Array) -> Array:
        white = self._triangle @ slopes
        return np.einsum("ain,bin->abn", white, white).transpose(2, 0, 1)


class Distances(GaussianNoise):
    """What supernovae and BAO share. A universe whose expansion does not reach back to the data has L = 0."""

    def __init__(
        self,
        redshift: ArrayLike,
        data: ArrayLike,
        covariance: ArrayLike,
        cosmology: Cosmology,
        scale: tuple[str, ...],
        normalised: bool,
        offset: bool = False,
    ) -> None:
        """`scale` names what sets the size of the distances, unless the cosmology is physical and does so itself."""
        super().__init__(data, covariance, self._expect, vectorized=True, normalised=normalised, offset=offset)
        self._scale, self.references = scale, cosmology.references
        self._adopt(cosmology)
        self.redshift = self._redshifts(redshift)
        self._x = np.log1p(self.redshift)

    def _adopt(self, cosmology: Cosmology) -> None:
        self.cosmology, self.chunk_size, self.exclusions = cosmology, cosmology.chunk_size, cosmology.exclusions
        self._name(dict.fromkeys(cosmology.parameters + (() if cosmology.physical else self._scale)))

    def late_time(self) -> Self:
        """A copy for χ² alone, under the nearest cosmology whose parameters have known ranges."""
        twin = copy.copy(self)
        twin._adopt(self.cosmology.stand_in)
        return twin

    def _universes(self, theta: Array, rule: Rule) -> Universes:
        return Universes(self.cosmology, self.parameters, theta, rule)

    def _redshifts(self, redshift: ArrayLike) -> Array:
        z = np.array(redshift, dtype=float)
        if z.shape != self.data.shape:
            raise ValueError(f"Give one redshift for each of the {len(self.data)} data, not shape {z.shape}.")
        require((z > 0) & (z <= MOST_REDSHIFT), z, "A redshift", f"above 0 and at most {MOST_REDSHIFT:g}")
        return z

    def _stage(self, nodes: int | None) -> Stage:
        """With so many Chebyshev nodes, or direct."""
        raise NotImplementedError

    def _observe(self, universes: Universes) -> tuple[Array, Array]:
        """The values that a stage takes, and the function on the nodes whose smoothness they rely on."""
        raise NotImplementedError

    def _differentiate(self, universes: Universes, values: Array) -> Array:
        """The derivatives of the values, with the parameters on a new first axis."""
        raise NotImplementedError

    def _derivatives(self, universes: Universes, values: Array) -> Array:
        """`_differentiate`, or finite differences on the same nodes where the cosmology has no formula."""
        if isinstance(self.cosmology, LateTime):
            return self._differentiate(universes, values)

        def observe(theta: Array) -> Array:
            return self._observe(self._universes(theta, universes.rule))[0].T

        return differences.jacobian(observe, universes.theta, values.T, np.ones(len(values))).transpose(1, 2, 0)

    def _calibrate(self) -> None:
        """Choose the number of nodes, and the roughness up to which it has been checked."""
        twin = self.late_time()
        probes = np.array(list(itertools.product(*(PROBES[name] for name in twin.parameters))))

        def trial(stage: Stage) -> Array:
            def block(theta: Array) -> Array:
                values, series = twin._observe(twin._universes(theta, stage.rule))
                return np.c_[stage.chi2(values), stage.rule.roughness(series)]

            return in_blocks(block, probes, stage.rule.size).T

        exact = trial(self._stage(None))[0]
        for self.nodes in NODES:
            stage = self._stage(self.nodes)
            chi2, roughness = trial(stage)
            if np.allclose(chi2, exact, rtol=1e-12, atol=2 * TOLERANCE):
                self._limit = 1.2 * roughness.max() * (1 if self.cosmology.smooth else UNKNOWN_SHAPE)
                break
        else:
            self._limit = 0.0
        self._stages = [stage]

    def _compute(self, finish: Callable[[Stage, Universes, Array], Array], theta: Array, level: int = 0) -> Array:
        """A result for each point, from the first stage that resolves it."""
        if level == len(self._stages):
            self._stages[level : level + 1] = [self._stage((2 * self.nodes, 3 * self.nodes, None)[level - 1])]
        # A series that converges slowly has more beyond its last terms, so the finer stages must do better.
        stage, limit = self._stages[level], max(self._limit * 1e-3**level, ROUNDING)

        def block(x: Array) -> Array:
            universes = self._universes(x, stage.rule)
            values, series = self._observe(universes)
            result, rough = finish(stage, universes, values), stage.rule.roughness(series) > limit
            if np.count_nonzero(rough):
                result[rough] = self._compute(finish, x[rough], level + 1)
            return result

        with np.errstate(all="ignore"):
            return in_blocks(block, theta, 10 * stage.rule.size)  # arrays that fit the cache, and malloc reuses

    def _chi2(self, theta: Array) -> Array:
        return np.fmin(self._compute(lambda stage, _, values: stage.chi2(values), theta), np.inf)

    def _expect(self, theta: Array) -> Array:
        return _or_else(self._compute(lambda stage, _, values: stage.predict(values), theta), np.inf)

    def _slopes(self, theta: Array) -> Array:
        return _or_else(self._compute(lambda stage, *at: stage.jacobian(self._derivatives(*at)), theta), 0.0)

    def _fisher(self, theta: Array) -> Array:
        return _or_else(self._compute(lambda stage, *at: stage.fisher(self._derivatives(*at)), theta), 0.0)


def _or_else(results: Array, value: float) -> Array:
    """Replace the whole result of each point for which any of it is not finite."""
    if not (finite := np.isfinite(results)).all():
        results[~finite.reshape(len(results), -1).all(1)] = value
    return results
