"""Models compared by how well they predict, and the mixture of them that predicts best (Yao et al. 2018)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from .cross_validation import LeaveOneOut, leave_one_out, standard_error

TOLERANCE = 1e-14  # on the mean log score, which is flat at its peak: the weights get about half as many digits


@dataclass(frozen=True, eq=False, repr=False)
class Stacking(Printable):
    """Leave-one-out for several models of the same data. Each quantity is a dict by model, the best first.

    Attributes
    ----------
    loo
        Each model's own `LeaveOneOut`.
    difference, difference_se
        Its elpd less that of the best model, and the standard error of that over the data.
    weight
        Its share in the mixture of predictions that has the highest elpd. It is no probability of being true.
    """

    loo: dict[str, LeaveOneOut]
    difference: dict[str, Estimate]
    difference_se: dict[str, float]
    weight: dict[str, Estimate]

    def table(self) -> Table:
        rows = [
            [name, own.elpd, f"{own.elpd_se:.3g}", self.difference[name], f"{self.difference_se[name]:.3g}"]
            for name, own in self.loo.items()
        ]
        rows = [[*row, format(weight, ".3f")] for row, weight in zip(rows, self.weight.values(), strict=True)]
        header = ["model", "elpd", "se", "difference", "se", "stacking weight"]
        return Table(header, rows, "Models by leave-one-out", "se is over the data; ± is the error of the sampling.")


def compare(models: Mapping[str, Run | LeaveOneOut]) -> Stacking:
    """Differences in elpd between models, and their stacking weights.

    Unlike a Bayes factor, this hardly depends on the width of a wide prior, and allows improper priors and MCMC chains.

    Parameters
    ----------
    models
        By name, a run whose model has `pointwise`, or its result from `leave_one_out` or `analyse`. The data must be
        the same in all, and in the same order.

    Returns
    -------
    Stacking
        If a model's elpd is NaN, so are its difference and all the weights.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError("Give a dict of at least two runs, by the names of their models.")
    for name, given in models.items():
        if not isinstance(given, Run | LeaveOneOut):
            raise TypeError(f"{name!r} must be a run or its leave-one-out result, not {type(given).__name__}.")
    loo = {name: leave_one_out(given) if isinstance(given, Run) else given for name, given in models.items()}
    sizes = {name: own.size for name, own in loo.items()}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"The models must be of the same data, but have different numbers of them: {sizes}.")
    ranked = sorted(loo, key=lambda name: np.nan_to_num(-loo[name].elpd.value, nan=np.inf))
    gaps = {name: loo[name].log_predictive - loo[ranked[0]].log_predictive for name in ranked}
    best = stacking_weights(np.array([gap.value for gap in gaps.values()]))
    weights = propagate(lambda *each: stacking_weights(np.array(each), best), *gaps.values())
    return Stacking(
        {name: loo[name] for name in ranked},
        {name: propagate(np.sum, gap) for name, gap in gaps.items()},
        {name: standard_error(gap.value) for name, gap in gaps.items()},
        dict(zip(ranked, weights, strict=True)),
    )


def stacking_weights(log_predictive: Array, start: Array | None = None) -> Array:
    """The weights w, summing to 1, that maximise Σ_i ln Σ_k w_k p_ki, given ln p of shape (models, data)."""
    from scipy.optimize import minimize

    count = len(log_predictive)
    if np.isnan(log_predictive).any():
        return np.full(count, np.nan)
    density = np.exp(log_predictive - log_predictive.max(0))

    def loss(weight: Array) -> tuple[float, Array]:
        mixture = weight @ density + np.finfo(float).eps
        return -np.log(mixture).mean(), -(density @ (1 / mixture)) / len(mixture)

    found = minimize(
        loss,
        np.full(count, 1 / count) if start is None else start,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda weight: weight.sum() - 1, "jac": np.ones_like},
        options={"ftol": TOLERANCE, "maxiter": 1000},
    )
    return found.x / found.x.sum()
