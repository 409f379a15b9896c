"""From a run's best points to the maximum of the likelihood, or of the posterior density."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import optimize, special

from ..arrays import Array
from ..evaluation import Evaluator, OutOfCalls, Points, recheck
from ..model import Model
from ..run.record import Record

TOLERANCE = 1e-6  # the gain in ln L at which a climb ends
SETTLED, ROUNDS = 1e-3, 5  # a climb is begun afresh until that gains less, at most so many times
MOST_STEPS = 2000  # of one climb
DRAWS = 400  # of the posterior, which give the widths
FARTHEST = 8.0  # in z, where a start that lies on a wall is put
PENALTY = 1e3  # how far below the start a point with L = 0 is taken to be, since L-BFGS needs finite values
DIFFERENCE = 1e-3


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
        self.draws = self._coordinates(run.theta[recheck.posterior_rows(run, DRAWS)])

    def begin(self, theta: Array, recorded: Array | None) -> None:
        log_l = self.evaluator.log_l(theta)
        if recorded is not None:
            for i in recheck.differing(theta, recorded, log_l, self.evaluator.probe, recheck.ROUNDING):
                difference = recheck.describe_difference(self.evaluator.model, theta[i], recorded[i], log_l[i])
                raise ValueError(f"This model is not the one that made the run: {difference}.")
        self._height(Points(theta, theta, log_l, self.prior.log_density(theta), log_l))

    def climb(self, theta: Array) -> None:
        for start in self._coordinates(theta) if self.moving.any() else ():
            self._follow_gradient(start)

    def _coordinates(self, theta: Array) -> Array:
        x = self.prior.inverse(theta)
        x = np.nan_to_num(x[~np.isnan(x).any(1)], posinf=FARTHEST, neginf=-FARTHEST)
        x[:, self.periodic] = special.ndtr(x[:, self.periodic])
        return x

    def _z(self, x: Array) -> Array:
        z = x.copy()
        z[:, self.periodic] = np.clip(special.ndtri(x[:, self.periodic] % 1), -FARTHEST, FARTHEST)
        return z

    def _height(self, points: Points) -> Array:
        height = points.log_l + (points.log_prior if self.posterior else 0)
        i = height.argmax()
        if height[i] > self.top:
            self.top, self.theta = height[i], points.theta[i].copy()
            self.log_l, self.log_prior = float(points.log_l[i]), float(points.log_prior[i])
        return height

    def _slope(self, x: Array, widths: Array) -> tuple[float, Array]:
        if not self.evaluator.model.has_gradient:
            steps = DIFFERENCE * np.diag(widths)
            values = self._height(self.evaluator.points(self._z(np.vstack([x, x + steps, x - steps]))))
            with np.errstate(invalid="ignore", divide="ignore"):
                slope = np.subtract(*np.split(values[1:], 2)) / (2 * DIFFERENCE * widths)
            return values[0], np.where(np.isfinite(slope), slope, 0)
        points, gradient = self.evaluator.points_and_gradients(self._z(x[None]))
        if self.posterior:
            gradient += self.prior.pull_back(points.z, points.theta, np.zeros(gradient.shape), density=1.0)
        gradient[:, self.periodic] *= np.sqrt(2 * np.pi) * np.exp(points.z[:, self.periodic] ** 2 / 2)
        return self._height(points)[0], gradient[0]

    def _follow_gradient(self, start: Array) -> None:
        """L-BFGS, in units of the posterior's widths. Its memory and time are linear in the number of parameters."""
        widths = self.moving * (self.draws.std(0) + 1e-12 if len(self.draws) > 1 else 1.0)
        first = self._slope(start, widths)[0]

        def depth(u: Array) -> tuple[float, Array]:
            height, gradient = self._slope(start + widths * u, widths)
            finite = np.isfinite(height + gradient.sum())
            return (first - height, -widths * gradient) if finite else (PENALTY, np.zeros(len(u)))

        options = {"maxfun": MOST_STEPS, "ftol": TOLERANCE**1.5, "gtol": TOLERANCE**0.5 / 10, "maxcor": 20}
        if first > -np.inf:
            optimize.minimize(depth, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
