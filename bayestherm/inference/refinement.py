"""From a run's best points to the maximum of the likelihood, or of the posterior density."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from ..arrays import Array
from ..evaluation import Evaluator, OutOfCalls, Points, recheck
from ..model import Model
from ..run.record import Record
from .optimisation import ascend

TOLERANCE = 1e-5  # the gain in ln L at which a climb ends
SETTLED, ROUNDS = 1e-3, 5  # a climb is begun afresh until that gains less, at most so many times
LBFGS = {"maxfun": 2000, "ftol": 1e-9, "gtol": 1e-4, "maxcor": 20}
DRAWS, FEWEST_DRAWS = 400, 10  # of the posterior, which give its widths
WIDTH = 0.01  # of the posterior as `ascend` sees it, so that its first differences stay above a solver's noise
RIDGE = 1e-10  # keeps a correlation matrix positive definite
SIMPLEX, MOST_SLIDING = 0.3, 20  # its first size in widths, and the most parameters that it suits
FARTHEST = 8.0  # in z, where a start that lies on a wall is put
PENALTY = 1e3  # how far below the best a point with L = 0 is taken to be, since L-BFGS needs finite values


def maximise(run: Record, model: Model, rows: Array, posterior: bool, **execution: Any) -> dict[str, Any]:
    """Climb from some of a run's points. Returns the fields of `run.best.Point` that the run file keeps."""
    with Evaluator(model, **execution) as evaluator:
        search, settled = Search(evaluator, run, posterior), False
        with suppress(OutOfCalls):
            starts = run.theta[rows]
            search.begin(starts, run.log_l[rows] if run.separate else None)
            for _ in range(ROUNDS):
                before = search.top
                search.climb(starts)
                starts, settled = search.theta[None], search.top - before < SETTLED
                if settled:
                    break
    best = {"theta": search.theta.tolist(), "log_l": search.log_l, "log_prior": search.log_prior}
    return best | {"refined": bool(settled), "calls": evaluator.calls}


class Search:
    """The height over the continuous parameters, and the highest point so far. Discrete ones stay as they start.

    The coordinates are z, in which no step leaves the prior, except that an angle is in turns and so has no seam.
    """

    def __init__(self, evaluator: Evaluator, run: Record, posterior: bool) -> None:
        self.evaluator, self.prior, self.posterior = evaluator, evaluator.model.prior, posterior
        kinds = np.array([parameter.kind for parameter in self.prior.parameters])
        self.moving, self.periodic = kinds != "discrete", kinds == "periodic"
        self.theta, self.top = np.full(len(kinds), np.nan), -np.inf
        self.log_l = self.log_prior = np.nan
        self.axes = _axes(self._coordinates(run.theta[recheck.posterior_rows(run, DRAWS)])[:, self.moving])
        self.origin, self.blocked = np.zeros((1, self.moving.sum())), False

    def begin(self, theta: Array, recorded: Array | None) -> None:
        log_l = self.evaluator.log_l(theta)
        if recorded is not None:
            for i in recheck.differing(theta, recorded, log_l, self.evaluator.probe, recheck.ROUNDING):
                difference = recheck.describe_difference(self.evaluator.model, theta[i], recorded[i], log_l[i])
                raise ValueError(f"This model is not the one that made the run: {difference}.")
        self._height(Points(theta, theta, log_l, self.prior.log_density(theta), log_l))

    def climb(self, theta: Array) -> None:
        for start in self._coordinates(theta) if self.moving.any() else ():
            self.blocked = False
            if self.evaluator.model.has_gradient:
                self._follow_gradient(start)
            else:
                with suppress(np.linalg.LinAlgError):  # its widths can shrink to nothing against an edge
                    ascend(partial(self._height_from, start), self.origin, tolerance=TOLERANCE)
        if self.blocked and 0 < self.origin.size <= MOST_SLIDING:
            for start in self._coordinates(self.theta[None]):
                self._slide(start)

    def _coordinates(self, theta: Array) -> Array:
        x = self.prior.inverse(theta)
        x = np.nan_to_num(x[~np.isnan(x).any(1)], posinf=FARTHEST, neginf=-FARTHEST)
        x[:, self.periodic] = special.ndtr(x[:, self.periodic])
        return x

    def _z(self, start: Array, steps: Array) -> Array:
        """The points at some steps from a start, which are along the posterior's axes."""
        z = np.tile(start, (len(steps), 1))
        z[:, self.moving] += steps @ self.axes
        z[:, self.periodic] = np.clip(special.ndtri(z[:, self.periodic] % 1), -FARTHEST, FARTHEST)
        return z

    def _height(self, points: Points) -> Array:
        height = points.log_l + (points.log_prior if self.posterior else 0)
        self.blocked |= bool((height == -np.inf).any())
        i = height.argmax()
        if height[i] > self.top:
            self.top, self.theta = height[i], points.theta[i].copy()
            self.log_l, self.log_prior = float(points.log_l[i]), float(points.log_prior[i])
        return height

    def _height_from(self, start: Array, steps: Array) -> Array:
        return self._height(self.evaluator.points(self._z(start, steps / WIDTH)))

    def _follow_gradient(self, start: Array) -> None:
        """L-BFGS, which unlike `ascend` holds no matrix, and so takes thousands of parameters."""
        level = self.top

        def depth(step: Array) -> tuple[float, Array]:
            points, slope = self.evaluator.points_and_gradients(self._z(start, step[None]))
            if self.posterior:
                slope += self.prior.pull_back(points.z, points.theta, np.zeros(slope.shape), density=1.0)
            slope[:, self.periodic] *= np.sqrt(2 * np.pi) * np.exp(points.z[:, self.periodic] ** 2 / 2)
            height = self._height(points)[0]
            if not np.isfinite(height + slope.sum()):
                return PENALTY, np.zeros(len(step))
            return level - height, -(self.axes @ slope[0, self.moving])

        optimize.minimize(depth, self.origin[0], jac=True, method="L-BFGS-B", options=LBFGS)

    def _slide(self, start: Array) -> None:
        """Nelder-Mead, which moves along the edge of a region where L = 0. A gradient only points into it."""
        level, simplex = self.top, SIMPLEX * np.vstack([self.origin, np.eye(self.origin.size)])

        def depth(step: Array) -> float:
            return min(level - self._height(self.evaluator.points(self._z(start, step[None])))[0], PENALTY)

        options = {"initial_simplex": simplex, "adaptive": self.origin.size > 1, "xatol": np.inf, "fatol": TOLERANCE}
        optimize.minimize(depth, self.origin[0], method="Nelder-Mead", options=options)


def _axes(draws: Array) -> Any:
    """Rows that span one width of these draws. They follow the correlations too, if there are enough draws to tell."""
    count, dim = draws.shape
    spread = draws.std(0) if count >= FEWEST_DRAWS else np.zeros(dim)
    if dim < 2 or count < FEWEST_DRAWS * dim or not spread.all():
        return sparse.diags_array(np.where(spread > 0, spread, WIDTH))
    return np.linalg.cholesky(np.corrcoef(draws.T) + RIDGE * np.eye(dim)).T * spread
