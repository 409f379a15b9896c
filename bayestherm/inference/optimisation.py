"""Local maxima, from many starts in lockstep so that each step is one batch of calls."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import LOG_2PI, Array
from ..evaluation import POSTERIOR, Evaluator, Points
from .proposals.triangular import TriangularMap

STRIDES = np.array([0.25, 1.0, 3.0])
SPAN = 0.3  # the stencil's step, in widths of the mode


def _stencil(d: int) -> Array:
    eye, (i, k) = np.eye(d), np.triu_indices(d, 1)
    return SPAN * np.r_[np.zeros((1, d)), eye, -eye, eye[i] + eye[k]]


@dataclass(frozen=True, eq=False)
class Mode:
    """A maximum, with enough points around it to give the Laplace approximation of any ensemble."""

    points: Points  # the stencil; the first is the maximum
    root: Array

    def laplace(self, exponents: Array, offset: float) -> tuple[Array, Array, float]:
        """The centre, the root of the covariance, and the log mass."""
        d, f = len(self.root), self.points.log_density(exponents, offset)
        slope, curvature = np.zeros(d), np.eye(d) * max(exponents[2], 1e-6)
        if np.isfinite(f).all():  # otherwise the mode is at a wall, and the climb's own estimate must do
            ahead, behind = f[1 : d + 1] - f[0], f[d + 1 : 2 * d + 1] - f[0]
            i, k = np.triu_indices(d, 1)
            slope, curvature = (ahead - behind) / (2 * SPAN), np.diag(-ahead - behind)
            curvature[i, k] = curvature[k, i] = ahead[i] + ahead[k] - (f[2 * d + 1 :] - f[0])
            curvature /= SPAN**2
        values, vectors = np.linalg.eigh(curvature)
        axes, widths, _ = np.linalg.svd(self.root @ vectors / np.sqrt(np.abs(values) + 1e-20))
        widths = np.clip(widths, 1e-14, 1.5 / np.sqrt(min(exponents[0] + exponents[1], 1)))  # no wider than the prior
        root = (axes * widths) @ axes.T  # symmetric, so that it does not depend on the order or sign of the axes
        step = root.T @ np.linalg.solve(self.root.T, slope)
        log_mass = f[0] + np.log(widths).sum() + d * LOG_2PI / 2
        return self.points.z[0] + root @ step, root, log_mass + min(step @ step / 2, d)

    def component(self, exponents: Array, offset: float) -> TriangularMap:
        return TriangularMap.normal(*self.laplace(exponents, offset)[:2])

    def height(self, offset: float) -> float:
        return self.points[:1].log_density(POSTERIOR, offset)[0]

    def whiten(self, z: Array) -> Array:
        """Points in the mode's own widths."""
        return (z - self.points.z[0]) @ np.linalg.inv(self.root).T

    def holds(self, z: Array, f: Array | float, offset: float) -> Array:
        """Whether points of height f are within the mode's core, and not on a spike that rises from it."""
        return (np.square(self.whiten(z)).sum(1) < 1 + len(self.root) / 2) & (f < self.height(offset) + 2)


class Optimiser:
    """Climbs the posterior."""

    def __init__(self, evaluator: Evaluator, offset: float) -> None:
        self.evaluator, self.offset = evaluator, offset

    def height(self, z: Array) -> Array:
        points = self.evaluator.points(z.reshape(-1, z.shape[-1]))
        return points.log_density(POSTERIOR, self.offset).reshape(z.shape[:-1])

    def _slope(self, z: Array, f: Array, root: Array) -> Array:
        """The gradient, by forward differences that scale with the mode and stay above rounding."""
        step = np.clip(30 * np.sqrt(2e-16 * (np.abs(f) + abs(self.offset))), 2e-3, 0.1)[:, None]
        rise = (self.height(z[:, None] + step[..., None] * root.mT) - f[:, None]) / step
        return np.linalg.solve(root.mT, np.where(np.isfinite(rise), rise, 0)[..., None])[..., 0]

    def _stride(self, z: Array, f: Array, direction: Array) -> tuple[Array, Array]:
        """The first peak along each direction, so that a start does not hop out of its own basin."""
        length = np.linalg.norm(direction, axis=1, keepdims=True)
        trials = z[:, None] + STRIDES[:, None] * (direction / np.maximum(length, 1))[:, None]
        heights = np.c_[f, self.height(trials)]
        best, rows = np.cumprod(heights[:, 1:] > heights[:, :-1], axis=1).sum(1), np.arange(len(z))
        return np.concatenate([z[:, None], trials], 1)[rows, best], heights[rows, best]

    def ascend(self, z: Array, f: Array, known: list[Mode], budget: float) -> tuple[Array, Array, Array]:
        """BFGS. Returns the distinct end points, highest first, with their heights and the roots of their widths."""
        count, d = z.shape
        z, f, root = z.copy(), f.copy(), np.tile(0.05 * np.eye(d), (count, 1, 1))
        slope = self._slope(z, f, root)
        # A long first step would leave a small basin for that of a known mode beside it.
        reach = np.min([np.full(count, 2), *(np.linalg.norm(z - mode.points.z[0], axis=1) for mode in known)], 0) / 10
        root = np.eye(d) * np.sqrt(reach / (np.linalg.norm(slope, axis=1) + reach + 1e-300) + 1e-30)[:, None, None]
        moving, alive, fresh = (np.ones(count, dtype=bool) for _ in range(3))
        limit, stalls = self.evaluator.calls + budget, np.zeros(count)
        for _ in range(min(25 + 5 * d, 80)):
            if not len(k := np.flatnonzero(moving & alive)):
                break
            if self.evaluator.calls > limit:  # over budget, only the highest goes on
                k = k[[f[k].argmax()]]
            pull = (root[k].mT @ slope[k, :, None])[..., 0]
            ahead, height = self._stride(z[k], f[k], (root[k] @ pull[..., None])[..., 0])
            stuck = height <= f[k]
            root[k[stuck]] /= 4
            stalls[k] = np.where(height - f[k] < 0.01, stalls[k] + 1, 0)
            moving[k] = (stalls[k] < np.where(stuck, 8, 2)) & (np.vecdot(pull, pull) > 1e-3)
            k, ahead, height = k[~stuck], ahead[~stuck], height[~stuck]
            new = self._slope(ahead, height, root[k])
            for j, s, y in zip(k, ahead - z[k], slope[k] - new, strict=True):
                root[j], fresh[j] = _update(root[j], s, y, fresh[j])
            z[k], f[k], slope[k] = ahead, height, new
            alive &= ~_shadowed(z, np.where(alive, f, -np.inf), root, ~fresh)
            for mode in known:
                alive &= ~mode.holds(z, f, self.offset)
        order = np.flatnonzero(alive)[np.argsort(-f[alive])]
        return z[order], f[order], root[order]

    def polish(self, z: Array, root: Array, rounds: int) -> list[Mode]:
        """Newton steps on the full stencil, until it sits on the maximum and has the maximum's own widths."""
        d, modes = z.shape[1], []
        stencil = _stencil(d)
        for last in np.arange(rounds) == rounds - 1:
            if not len(z):
                break
            points = self.evaluator.points((z[:, None] + stencil @ root.mT).reshape(-1, d))
            found = [Mode(points[i * len(stencil) : (i + 1) * len(stencil)], r) for i, r in enumerate(root)]
            centre, better, _ = map(
                np.array, zip(*(mode.laplace(POSTERIOR, self.offset) for mode in found), strict=True)
            )
            change = np.linalg.svd(np.linalg.solve(root, better), compute_uv=False)
            shift = np.linalg.norm(np.linalg.solve(better, (centre - z)[..., None])[..., 0], axis=1)
            done = last | ((shift < 1) & (change[:, 0] < 30) & (change[:, -1] > 0.25))
            modes += [mode for mode, finished in zip(found, done, strict=True) if finished]
            f = points.log_density(POSTERIOR, self.offset)[:: len(stencil)]
            z, root = self._stride(z[~done], f[~done], (centre - z)[~done])[0], better[~done]
        return modes


def _update(root: Array, s: Array, y: Array, fresh: bool) -> tuple[Array, bool]:
    """The BFGS update in product form, which keeps the inverse Hessian root · rootᵀ positive."""
    along = s @ y
    if not along > 1e-10 * np.linalg.norm(s) * np.linalg.norm(y):
        return root * min(2, 1 / np.abs(root).max()), fresh  # no curvature yet: lengthen the steps
    if fresh:
        root = np.eye(len(s)) * np.sqrt(along / (y @ y))
    u = np.linalg.solve(root, s)
    return root + np.outer(s, u / np.sqrt(u @ u * along) - root.T @ y / along), False


def _shadowed(z: Array, f: Array, root: Array, trusted: Array) -> Array:
    """Whether each point lies within one width of a higher one."""
    distance = np.sum(np.linalg.solve(root, (z[None] - z[:, None]).mT) ** 2, 1)
    return ((distance < 1) & (f[:, None] > f) & trusted[:, None]).any(0)
