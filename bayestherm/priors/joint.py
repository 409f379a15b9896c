"""A user's own transform of the unit cube, with its density."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..arrays import Array, log_normal, log_sum_exp
from . import newton
from .factor import DEEPEST, Factor, Mapped, clip
from .kinds import Joint
from .ordered import ordered_scores

EDGE = 7.5  # the cube has lost its digits soon after this deviate
STRIDE = 0.25  # of the steps in z from which the map is continued beyond the edge
CAUTION = 0.8  # the share of the continuation that is taken, to stop short of a bound
SHRINK, MOST_SHRINKS = 0.9, 40
TRIALS, MOST_STARTS = 5, 64  # points at which the density is checked, and searches for each one's other origins
TOLERANCE = 1e-3


class Transformed(Factor):
    """θ = transform(Φ(z)). The Jacobian is taken from the density, which is right even for a many-to-one transform."""

    reach, inner = (-DEEPEST, DEEPEST), (-EDGE, EDGE)

    def __init__(self, prior: Joint, size: int) -> None:
        self.prior, self.size = prior, size
        self.sorted: list[Array] = []
        rng = np.random.default_rng(0)
        self.sorted = self._sorted_groups(rng.normal(size=(3, size)))
        self._check(rng)

    def _transform(self, z: Array) -> Array:
        if self.sorted:
            z = z.copy()
            for group in self.sorted:
                z[:, group] = clip(ordered_scores(z[:, group]), -DEEPEST, EDGE + STRIDE)
        with np.errstate(all="ignore"):
            theta = np.array(self.prior.transform(special.ndtr(z)), dtype=float)
        if theta.shape != z.shape:
            raise ValueError(f"transform must map shape {z.shape} to the same shape, not {theta.shape}.")
        return theta

    def log_density(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            value = np.asarray(self.prior.log_density(theta), dtype=float)
        if value.shape != (len(theta),):
            raise ValueError(f"log_density must map shape {theta.shape} to {(len(theta),)}, not {value.shape}.")
        return np.where((value < np.inf) & np.isfinite(theta).all(1), value, -np.inf)

    def forward(self, z: Array) -> Mapped:
        inside = clip(z, -EDGE, EDGE)
        theta = self._transform(inside)
        log_prior = self.log_density(theta)
        # Where θ has rounded onto an edge, the mass is still there. A point nearer the middle stands in for it.
        for shrinks in range(1, MOST_SHRINKS):
            lost = log_prior == -np.inf
            if not lost.any():
                break
            theta[lost] = self._transform(inside[lost] * SHRINK**shrinks)
            log_prior[lost] = self.log_density(theta[lost])
        log_jacobian = log_normal(inside) - log_prior
        far = np.flatnonzero((inside != z).any(1) & (log_prior > -np.inf))
        if len(far):
            shift, log_growth = self._continuation(inside[far], z[far] - inside[far])
            theta[far] += shift
            log_prior[far] = self.log_density(theta[far])
            log_jacobian[far] += log_growth
        return theta, log_prior, log_jacobian

    def _continuation(self, z: Array, excess: Array) -> tuple[Array, Array]:
        """The shift of θ beyond the edge, and ln of the growth of the Jacobian, as a geometric series of steps.

        It is rough, and all of it counts as truncated. It lets an engine see weight that the cube cannot reach.
        """
        rows, axes = np.nonzero(excess)
        back = STRIDE * np.sign(excess[rows, axes])[:, None] * np.eye(self.size)[axes]
        edge, near, nearer = np.split(self._transform(np.vstack([z[rows] - k * back for k in range(3)])), 3)
        count = np.abs(excess[rows, axes]) / STRIDE
        with np.errstate(all="ignore"):
            ratio = np.clip(np.nan_to_num((edge - near) / (near - nearer), posinf=0), 1e-3, 0.999)
            moves = np.nan_to_num(edge - near, posinf=0, neginf=0) * ratio * (1 - ratio ** count[:, None]) / (1 - ratio)
        shift = np.zeros_like(z)
        # The mean over the axes, since moves that each stop short of a bound could cross it together.
        np.add.at(shift, rows, CAUTION * moves / np.bincount(rows)[rows, None])
        return shift, np.bincount(rows, count * np.log(ratio.max(1)), len(z))

    def rounded(self, z: Array) -> Array:
        return self.log_density(self._transform(clip(z, -EDGE, EDGE))) == -np.inf

    def inverse(self, theta: Array) -> Array:
        z, rng = np.full(theta.shape, np.nan), np.random.default_rng(0)
        for spread in (0.1, 1.0, 1.0, 2.0):  # not the very middle, where a folded transform has its crease
            lost = np.isnan(z[:, 0])
            start = np.tile(rng.normal(0, spread, self.size), (lost.sum(), 1))
            z[lost] = newton.solve(self._transform, theta[lost], start, EDGE)
        return z

    def _sorted_groups(self, z: Array) -> list[Array]:
        """Groups of coordinates whose order the transform ignores, as a sort does.

        Each is fed in rising order, or else the engines would meet k! copies of every mode.
        """
        theta, groups, left = self._transform(z), [], np.arange(self.size)
        while len(left) > 1:
            orders = np.tile(np.arange(self.size), (len(left), 1))
            orders[np.arange(len(left)), left] = left[0]
            orders[:, left[0]] = left
            swapped = self._transform(z[:, orders].reshape(-1, self.size)).reshape(len(z), len(left), -1)
            same = np.isclose(swapped, theta[:, None], rtol=1e-12, atol=0).all((0, 2)) | (left == left[0])
            if same.sum() > 1:
                groups.append(left[same])
            left = left[~same]
        return groups

    def _check(self, rng: np.random.Generator) -> None:
        """A density that does not belong to the transform would spoil every entropy without a trace."""
        z = rng.normal(size=(TRIALS, self.size))
        theta = self._transform(z)
        stated = self.log_density(theta)
        count = int(np.clip(4000 // self.size**2, 2, MOST_STARTS))
        starts = rng.normal(size=(TRIALS * count, self.size))
        found = newton.solve(self._transform, np.repeat(theta, count, 0), starts, EDGE).reshape(TRIALS, count, -1)
        gaps, counts = [], []
        for own, others, log_prior in zip(z, found, stated, strict=True):
            origins, complete = _distinct(np.vstack([own, others[~np.isnan(others[:, 0])]]))
            with np.errstate(all="ignore"):
                log_det = np.linalg.slogdet(newton.jacobians(self._transform, origins))[1]
                gap = log_prior - log_sum_exp(log_normal(origins) - log_det)
            gaps.append(gap if complete else min(gap, 0))
            counts.append(len(origins) * int(np.prod([special.factorial(len(group)) for group in self.sorted])))
        middle = np.argsort(np.abs(gaps))[TRIALS // 2]
        if not abs(gaps[middle]) < TOLERANCE:
            folds = f" That counts {counts[middle]} points of the cube for each draw." if counts[middle] > 1 else ""
            raise ValueError(
                f"log_density is off by {gaps[middle]:+.3g} from the density of the transform's draws. "
                f"It must be normalised.{folds}"
            )


def _distinct(z: Array) -> tuple[Array, bool]:
    """The distinct rows, and whether they seem to be all: many that came up only once suggest more."""
    first = (np.abs(z[:, None] - z).max(2) < 1e-3).argmax(1)
    rows, times = np.unique(first, return_counts=True)
    return z[rows], len(rows) == 1 or not (times == 1).any()
