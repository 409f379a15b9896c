"""Whether `value_and_grad` belongs to `log_likelihood`, at a cost that does not grow with the number of parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..model import Model
from ..outputs import GRADIENT, Output
from . import recheck
from .chunks import agree
from .evaluator import Evaluator

POINTS, CANDIDATES = 3, 60  # each point is checked along a random direction of its own
SPREAD = 0.6  # of the points in z: inside the prior's bulk, where ln L has more digits left
STEP = 3e-3  # the change in ln L that each parameter's step is to make, and its largest length in z
STENCIL = np.array([-2.0, -1.0, 1.0, 2.0])
CALLS = POINTS * (2 + len(STENCIL))  # if the gradient is right. Finding the parameter to blame takes 8 log₂ d more
RELATIVE = 1e-4  # the error that is let pass
MARGIN = 10  # times the roughness of ln L, which bounds the error of the differences
FAR = 1e-5  # of |ln L|: far from the data, a solver's small error moves a large χ²


@dataclass(frozen=True)
class Slope:
    """The change in ln L over one step, as the gradient states it and as finite differences find it."""

    stated: float
    found: float
    allowed: float

    @property
    def miss(self) -> float:
        """Above 1, the gradient is wrong."""
        return abs(self.stated - self.found) / self.allowed


def check(evaluator: Evaluator, precision: float) -> None:
    """Refuse a value that is not the likelihood's, and warn of a gradient that is not its slope."""
    model, rng = evaluator.model, np.random.default_rng(0)
    z = SPREAD * rng.normal(size=(CANDIDATES, model.prior.dim))
    theta, log_prior, _ = model.prior.forward(z)
    z, theta, plain = _first_points(evaluator, z[log_prior > -np.inf], theta[log_prior > -np.inf])
    both = evaluator.probe_output(theta, GRADIENT)
    difference = value_difference(model, theta, plain.values, both.values, precision, far=True)
    if difference:
        raise ValueError(f"No run was made, because {difference}")
    rows = np.flatnonzero(plain.values > -np.inf)
    if len(rows) and plain.by_products.keys() != both.by_products.keys():
        raise ValueError(
            f"The likelihood has the by-products {list(plain.by_products)}, but value_and_grad has "
            f"{list(both.by_products)}. It must return ((ln L, by-products), gradient), with the same ones."
        )
    for i in rows:
        fault = _fault(evaluator, z[i], theta[i], plain.values[i], both.extras[GRADIENT][i], rng)
        if fault:
            warn(
                f"The gradient seems wrong: {fault}, at {model.describe(theta[i])}. "
                "That cannot bias the result, but the run may be slow or give none."
            )
            return


def _first_points(evaluator: Evaluator, z: Array, theta: Array) -> tuple[Array, Array, Output]:
    """The first few of these points, or the next few for as long as L = 0 at them all."""
    plain = evaluator.probe_output(theta[:POINTS])
    if (plain.values > -np.inf).any() or len(z) <= POINTS or evaluator.calls_left < 2 * (evaluator.probes + CALLS):
        return z[:POINTS], theta[:POINTS], plain
    return _first_points(evaluator, z[POINTS:], theta[POINTS:])


def value_difference(
    model: Model, theta: Array, plain: Array, both: Array, precision: float, far: bool = False
) -> str | None:
    """How ln L from `log_likelihood` and from `value_and_grad` disagree, in words, if by enough to matter."""
    size = np.where(np.isfinite(plain), np.abs(plain), 0.0)
    rounding = np.nan_to_num(recheck.single_precision(plain) + recheck.single_precision(both))
    same = agree(both, plain, precision / 5 + rounding + far * FAR * size)
    if same.all():
        return None
    i = same.argmin()
    return (
        f"value_and_grad gives ln L = {both[i]:.12g} where the likelihood gives {plain[i]:.12g}, at "
        f"{model.describe(theta[i])}. They must be the same function, constants and sign included, without the prior."
    )


def _fault(
    evaluator: Evaluator, z: Array, theta: Array, log_l: float, gradient: Array, rng: np.random.Generator
) -> str | None:
    """The worst entry of the gradient at one point, in words, if any is wrong."""
    prior = evaluator.model.prior
    continuous = np.array([parameter.kind != "discrete" for parameter in prior.parameters])
    broken = continuous & ~np.isfinite(gradient)
    if broken.any():
        return f"∂ ln L/∂{prior.parameters[broken.argmax()].name} is {gradient[broken.argmax()]}"
    gradient = np.where(continuous, gradient, 0.0)
    nudged = prior.forward(z + STEP * rng.choice([-1, 1], len(z)) * rng.uniform(0.5, 1, len(z)) * continuous[None])[0]
    step = (nudged[0] - theta) * continuous
    # Every parameter gets an equal say, or else the steepest would hide the others.
    step = theta + step / np.maximum(np.abs(gradient * step) / STEP, 1) - theta

    def slope(axes: Array, stretch: float = 1.0) -> Slope:
        own = np.zeros(len(step))
        own[axes] = stretch * step[axes]
        return _slope(evaluator, theta, log_l, gradient, own)

    axes = np.flatnonzero(step)
    if not len(axes) or slope(axes).miss <= 1:
        return None
    while len(axes) > 1:
        halves = np.array_split(axes, 2)
        slopes = [slope(half) for half in halves]
        axes = halves[np.argmax([abs(x.stated - x.found) * (1 if x.miss > 1 else 1e-9) for x in slopes])]
    # A longer step too, in case the short one was lost in rounding.
    short, i = slope(axes), axes[0]
    if short.miss <= 1 or (short.found == 0 and 0 < slope(axes, 30).miss <= 1):
        return None
    name = prior.parameters[i].name
    return f"∂ ln L/∂{name} is {gradient[i]:.6g} where finite differences give {short.found / step[i]:.6g}"


def _slope(evaluator: Evaluator, theta: Array, log_l: float, gradient: Array, step: Array) -> Slope:
    line, unknown = theta + STENCIL[:, None] * step, Slope(0.0, 0.0, 1.0)
    if (
        evaluator.calls_left < evaluator.probes + len(line)
        or (evaluator.model.prior.log_density(line) == -np.inf).any()
    ):
        return unknown
    values = np.insert(evaluator.probe(line), 2, log_l)
    if not np.isfinite(values).all():
        return unknown
    found = (8 * (values[3] - values[1]) - (values[4] - values[0])) / 12
    roughness = np.abs(np.diff(values, 3)).sum()
    rounding = MARGIN * np.spacing(abs(log_l)) + recheck.single_precision(values).max()
    allowed = RELATIVE * np.hypot(np.linalg.norm(gradient * step), STEP / 100) + MARGIN * roughness + rounding
    return Slope(float(gradient @ step), found, allowed)
