"""Signs that a correctly sampled posterior answers the wrong question: an absurd χ², or a prior that cuts the fit."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from .record import Record

ABSURD = 1e-5  # the chance of so extreme a χ²; published supernova fits reach a few times 10⁻⁴
# Mean distance from a wall over its spread: 1.32 if a Gaussian peaks on the wall, and 1 if it peaks far beyond.
PILED = 1.25
# What ln L gains from the far half of the posterior to the near half: 0.86 and 1.39 in those cases, 0 from a prior.
PUSH = 0.9


def concerns(run: Record, weights: Array) -> list[str]:
    """What looks wrong with a posterior of these weights, in sentences."""
    return [*_chi2(run), *_walls(run, weights)]


def _chi2(run: Record) -> list[str]:
    from scipy import special

    fit = run.best_fit()
    if not fit:
        return []
    chi2, data = fit["chi2"], fit["dof"]
    dof = data - len(run.parameters)
    found = f"The best fit has χ² = {chi2:,.5g} for {max(dof, 0):,} degrees of freedom"
    # A parameter that the data hardly constrain takes up no degree of freedom.
    if special.chdtrc(data, chi2) < ABSURD:
        return [f"{found}, which is far too high. The model does not fit the data, or their errors are too small."]
    if dof > 0 and special.chdtr(dof, chi2) < ABSURD:
        return [f"{found}, which is far too low. The errors are too large, or the covariance is really its inverse."]
    return []


def _walls(run: Record, weights: Array) -> list[str]:
    held = weights > 0
    weights, log_l = weights[held], run.log_l[held]
    found = []
    for parameter, values in zip(run.parameters, run.theta.T, strict=True):
        for side, wall in zip(("lower", "upper"), parameter.bounds, strict=True):
            is_wall = parameter.kind == "continuous" and np.isfinite(wall)
            if is_wall and _piled(np.abs(values[held] - wall), weights, log_l):
                found.append(
                    f"The posterior of {parameter.name} is piled against the {side} limit of its prior, {wall:g}. "
                    "The data prefer values beyond it, so the results depend on that limit."
                )
    return found


def _piled(distance: Array, weights: Array, log_l: Array) -> bool:
    with np.errstate(over="ignore"):
        mean = np.average(distance, weights=weights)
        spread = np.sqrt(np.average((distance - mean) ** 2, weights=weights))
    if not mean < PILED * spread:
        return False
    near = distance <= np.quantile(distance, 0.5, weights=weights, method="inverted_cdf")
    if near.all():
        return False
    gain = np.average(log_l[near], weights=weights[near]) - np.average(log_l[~near], weights=weights[~near])
    return bool(gain > PUSH)
