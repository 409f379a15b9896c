"""The learning coefficient of a singular model, and WBIC (Watanabe 2013; Lau et al. 2023)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..model import Model
from ..priors import Prior
from ..priors.normalisation import Constraint
from ..run import Run
from ..run.estimate import Estimate
from ..samplers import sample

LOCAL_PRECISION = 0.003  # a run allows three times its precision at λ ≠ 1, which is the only state that is read here


def _power(n: float) -> float:
    if not 1 < n < np.inf:
        raise ValueError(f"n is the number of data, and must be above 1, not {n}.")
    return 1 / np.log(n)


def coefficient(run: Run, n: float) -> Estimate:
    """Watanabe's learning coefficient, as β² Var(ln L) at β = 1/ln n.

    It is the factor of ln n in −ln Z: half the number of parameters for a regular model, and less for a singular one.

    Parameters
    ----------
    run
        A run that supports λ = 1/ln n at T = 1.
    n
        The number of data.

    Returns
    -------
    Estimate
        Its error is that of the sampling. For a singular model the value nears its limit only as 1/ln n.

    Examples
    --------
    >>> n = 10_000
    >>> model = bt.Model(lambda w: -n * (w[0] * w[1]) ** 2 / 2, {"w": bt.Vector(stats.norm(), 2)})
    >>> run = bt.sample(model, seed=1, lam=(1 / np.log(n), 1))
    >>> bool(bt.learning.coefficient(run, n).value < 0.5)
    True
    """
    return run.at(lam=_power(n)).dimension / 2


def wbic(run: Run, n: float) -> Estimate:
    """The widely applicable Bayesian information criterion, −⟨ln L⟩ at β = 1/ln n.

    Parameters
    ----------
    run, n
        As for `coefficient`.

    Returns
    -------
    Estimate
        An approximation of −ln Z that is good only to order √ln n. `run.at().log_z` is the thing itself.
    """
    return -run.at(lam=_power(n)).mean_log_l


def local_coefficient(
    model: Model, point: ArrayLike | Mapping[str, ArrayLike], n: float, width: ArrayLike, **options: Any
) -> Estimate:
    """The learning coefficient around one minimum of the loss: β (ln L at the point − ⟨ln L⟩), at β = 1/ln n.

    The model is sampled afresh under a normal prior about the point, within the range of its own prior.

    Parameters
    ----------
    model
        A model whose free parameters are continuous.
    point
        A local maximum of ln L: the free parameters in order, or a dict by name.
    n
        The number of data.
    width
        The standard deviation of the normal prior, one for all the free parameters or one for each. It is γ^(−1/2)
        in Lau et al. It should be far above the posterior's width in the directions that the data measure.
    options
        Passed to `bt.sample`, such as `seed` and `precision`.

    Returns
    -------
    Estimate
        It is too low, and can be negative, if the point is not a local maximum.
    """
    power, prior = _power(n), model.prior
    if prior.layout.simplexes or any(parameter.kind == "discrete" for parameter in prior.parameters):
        raise ValueError("A local coefficient needs continuous parameters, and none that sum to 1.")
    centre = _free_values(prior, point)
    if np.shape(width) not in ((), centre.shape) or not np.all((np.asarray(width) > 0) & np.isfinite(width)):
        raise ValueError(f"width must be one positive number, or one for each of the {prior.dim} free parameters.")
    peak = model.log_l(centre[None])[0] if prior.log_density(centre[None])[0] > -np.inf else -np.inf
    if peak == -np.inf:
        raise ValueError(f"The prior or the likelihood is 0 at {model.describe(centre)}.")
    local = model.with_prior(_around(prior, centre, np.broadcast_to(width, centre.shape)))
    options = {"precision": LOCAL_PRECISION} | options
    return power * (peak - sample(local, T=1, lam=power, **options).at(lam=power).mean_log_l)


def _free_values(prior: Prior, point: Any) -> Any:
    if isinstance(point, Mapping):
        free = [name for name, block in prior.layout.blocks.items() if prior.free[block.start]]
        if set(point) != set(free):
            raise ValueError(f"The point needs a value for each of {free}, not for {list(point)}.")
        point = np.concatenate([np.ravel(point[name]) for name in free])
    if np.shape(point) != (prior.dim,):
        raise ValueError(f"The point needs the {prior.dim} free parameters, not shape {np.shape(point)}.")
    return np.asarray(point, dtype=float)


def _around(prior: Prior, centre: Any, width: Any) -> Prior:
    """Independent normal priors, cut to where this prior is not 0."""
    from scipy import stats

    given: dict[str, Any] = dict.fromkeys(prior.names) | prior.fixed
    for parameter, mean, sd in zip(prior.parameters, centre, width, strict=True):
        ends = (np.array(parameter.bounds) - mean) / sd
        bounded = np.isfinite(ends).any()
        given[parameter.name] = stats.truncnorm(*ends, mean, sd) if bounded else stats.norm(mean, sd)
    local = Prior(given, {})
    local.constrain(Constraint(lambda full: prior.log_density(full[:, prior.free]) > -np.inf, True, local.layout))
    return local
