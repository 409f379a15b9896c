"""Whether one model lies inside another, which Wilks' theorem needs."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..errors import LikelihoodError
from ..evaluation import recheck
from ..run import Run
from .checks import CHECKS, MISMATCH

MOST_SOUGHT = 8  # extra parameters whose values are searched for
STARTS, STEPS = 3, 40
SHARED = 0.03  # the weight of the gap in ln L that all points share, which has false zeros beyond the best fit
FORBIDDEN = 1e6  # the gap where the larger model has no likelihood
CLEAR = 0.01  # of a posterior width: the least distance from a wall


def is_nested(small: Run, large: Run) -> bool:
    """Whether some values of the larger model's extra parameters, clear of its walls, give the smaller one's ln L.

    Unless the smaller model fixes them by name, they are searched for, at a few hundred calls.
    """
    if not set(small.names) < set(large.names):
        return False
    extra = [i for i, name in enumerate(large.names) if name not in small.names]
    if any(large.parameters[i].kind == "discrete" for i in extra):
        return False
    draws = large.theta[recheck.posterior_rows(large, recheck.POSTERIOR_DRAWS)][:, extra]
    low, high = np.array([large.parameters[i].bounds for i in extra]).T
    values = np.array([small.fixed.get(large.names[i], np.nan) for i in extra])
    if np.isnan(values).any() and len(extra) <= MOST_SOUGHT:
        try:
            values = _search(small, large, extra, draws, (low, high))
        except LikelihoodError:  # it may run only on the workers
            return False
    return bool((np.minimum(values - low, high - values) > CLEAR * draws.std(0)).all())


def _search(small: Run, large: Run, extra: list[int], draws: Array, bounds: tuple[Array, Array]) -> Array:
    """The values that give the same ln L at several points of the smaller model's posterior, or else NaN."""
    from scipy import optimize

    model, rows = large.model, recheck.posterior_rows(small, CHECKS + len(extra))
    theta = np.empty((len(rows), len(large.names)))
    theta[:, [large.names.index(name) for name in small.names]] = small.theta[rows]

    def gaps(values: Array) -> Array:
        theta[:, extra] = values
        if model is None or not np.isfinite(model.prior.log_density(theta)).all():
            return np.full(len(rows), FORBIDDEN)
        return np.nan_to_num(model.log_l(theta) - small.log_l[rows], nan=FORBIDDEN, neginf=FORBIDDEN)

    def residuals(values: Array) -> Array:
        gap = gaps(values)
        return gap - (1 - SHARED) * gap.mean()

    for start in draws[:: -(-len(draws) // STARTS)]:
        scale = draws.std(0) + np.finfo(float).tiny
        values = optimize.least_squares(residuals, start, bounds=bounds, x_scale=scale, max_nfev=STEPS).x
        if np.abs(gaps(values)).max() < MISMATCH:
            return values
    return np.full(len(extra), np.nan)
