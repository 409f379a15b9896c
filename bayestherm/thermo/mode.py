"""The minimum of Φ_J, and its derivatives there by finite differences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..evaluation import Evaluator
from ..inference.differences import derivatives, stencil
from ..run.estimate import Estimate
from ..run.state import State
from .moments import unwrapped

STEP = 0.02  # in standard deviations of the local Gaussian
MOST_ITERATIONS = 60
NOT_SMOOTH = "the mode lies at a wall of the prior or likelihood, or its Hessian is singular or undefined"


class NoExpansion(Exception):
    """Φ has no smooth interior minimum. The message says why."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Φ_J in local coordinates x, where θ = centre + x·basis. At the mode its Hessian in x is nearly the identity."""

    evaluator: Evaluator
    lam: float
    J: Array
    centre: Array
    basis: Array

    def theta(self, x: Array) -> Array:
        """Periodic parameters are wrapped into their range."""
        theta = self.centre + x @ self.basis
        for i, p in enumerate(self.evaluator.model.prior.parameters):
            if p.kind == "periodic":
                theta[:, i] = p.bounds[0] + (theta[:, i] - p.bounds[0]) % (p.bounds[1] - p.bounds[0])
        return theta

    def __call__(self, x: Array) -> Array:
        theta = self.theta(x)
        potential = -self.evaluator.model.prior.log_density(theta) - theta @ self.J
        if self.lam:
            inside = np.isfinite(potential)
            potential[inside] -= self.lam * self.evaluator.log_l(theta[inside])
        return potential

    def moved(self, x: Array, whiten: Array) -> Frame:
        return replace(self, centre=self.theta(x[None])[0], basis=whiten @ self.basis)

    @property
    def origin(self) -> Array:
        return np.zeros(len(self.centre))


def quadratic(function: Callable[[Array], Array], x: Array, step: float = STEP) -> tuple[float, Array, Array]:
    """Value, gradient and Hessian at x, from one batch of d² + d + 1 points. Not finite next to a wall."""
    values = function(x + stencil(len(x), step))
    return values[0], *derivatives(values, len(x), step)


def extrapolated(fine: Any, coarse: Any) -> Estimate:
    """Richardson's limit of a second-order difference at steps h and 2h, with the correction as its error."""
    return Estimate.quoted(fine + (fine - coarse) / 3, (fine - coarse) / 3)


def find_mode(evaluator: Evaluator, state: State) -> Frame:
    """Newton's method from the best point of a run. Steps are in units of the local width, so no scale matters."""
    run, lam = state.run, float(state.lam)
    if not state.supported or not run.parameters or any(p.kind == "discrete" for p in run.parameters):
        raise NoExpansion("it needs a supported state with continuous free parameters")
    density = evaluator.model.prior.log_density(run.theta) + run.theta @ state.J + (lam * run.log_l if lam else 0)
    widths = np.sqrt(np.diag(np.atleast_2d(np.cov(unwrapped(state).T, aweights=state.weights))))
    frame = Frame(evaluator, lam, state.J, run.theta[np.argmax(density)], np.diag(widths))
    for _ in range(MOST_ITERATIONS):
        frame, arrived = _improve(frame)
        if arrived:
            return _polish(frame)
    raise NoExpansion(NOT_SMOOTH)


def _polish(frame: Frame) -> Frame:
    """A last Newton step, with the leading error of the differences removed."""
    (_, *fine), (_, *coarse) = (quadratic(frame, frame.origin, step) for step in (STEP, 2 * STEP))
    # A cusp, or a flat bottom such as θ⁴, has a curvature that depends on the step.
    if not np.abs(np.array([fine[1], coarse[1]]) - np.eye(len(frame.centre))).max() < 0.1:
        raise NoExpansion(NOT_SMOOTH)
    gradient, hessian = (extrapolated(*pair).value for pair in zip(fine, coarse, strict=True))
    whiten = np.linalg.inv(np.linalg.cholesky(hessian))
    return frame.moved(-whiten @ gradient @ whiten, whiten)


def _improve(frame: Frame) -> tuple[Frame, bool]:
    """One damped Newton step, and whether the frame was already whitened and at the minimum."""
    value, gradient, hessian = quadratic(frame, frame.origin)
    if not np.isfinite(hessian).all():
        return replace(frame, basis=frame.basis / 4), False
    curvature, axes = np.linalg.eigh(hessian)
    whiten = (axes / np.sqrt(np.maximum(np.abs(curvature), 0.01))).T
    trials = np.r_[0.5 ** np.arange(8), 0][:, None] * -(whiten @ gradient @ whiten)
    values = frame(trials)
    best = np.argmin(values)
    settled = value - values[best] < 1e-5 and np.abs(gradient).max() < 0.02
    return frame.moved(trials[best], whiten), bool(settled and np.abs(curvature - 1).max() < 0.02)
