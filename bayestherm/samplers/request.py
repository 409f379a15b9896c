"""What an engine is asked for, and what it hands back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from ..evaluation import Points
from ..model import Model
from ..run import Run
from ..run.record import Range, Support
from ..run.replicates import Replicates

MOST_PARAMETERS, MOST_WITH_GRADIENT = 200, 10_000
IMPROPER_FLOOR = 0.1  # an improper prior has no ensemble at λ = 0, so the default range stops here


class NoResult(Exception):
    """The engine has to give up. The message is the run's fault."""


@dataclass(frozen=True)
class Request:
    support: Support
    precision: float  # the error wanted on ln Z at T = λ = 1; three times this elsewhere
    binding: bool = True  # False for the default range, which an engine may cover only as far as is cheap


@dataclass(frozen=True, eq=False)
class Draws:
    """An engine's result. `log_weight` is volume in z: Σ w f(z) ≈ ∫ f(z) dⁿz."""

    points: Points
    log_weight: Array
    replicates: Replicates
    support: Support  # what was reached, which may be less than was asked for
    truncated: Array | None = None
    fault: str | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    resume: dict[str, Array] = field(default_factory=dict)

    def as_run(self, model: Model, engine: str = "") -> Run:
        keep = (self.points.log_prior > -np.inf) & (self.log_weight > -np.inf)
        points, prior = self.points[keep], model.prior
        return Run(
            parameters=prior.parameters,
            theta=points.theta,
            log_l=points.log_l,
            log_prior=points.log_prior,
            log_weight=self.log_weight[keep] + points.log_jacobian,
            replicates=self.replicates if keep.all() else self.replicates.subset(keep),
            support=self.support,
            engine=engine,
            proper=prior.proper,
            truncated=prior.truncated(points.z) | (False if self.truncated is None else self.truncated[keep]),
            fault=self.fault,
            fixed=prior.fixed,
            prior_table=prior.table,
            diagnostics=self.diagnostics,
            resume=self.resume,
            model=model,
        )


def requested_support(T: Range | float | None, lam: Range | float | None, proper: bool) -> Support:
    """The default cross of states, or the rectangle asked for, in which a range left out is just the value 1."""
    if T is None and lam is None:
        return Support((((1.0, 1.0), (0.0 if proper else IMPROPER_FLOOR, 2.0)), ((0.5, 10.0), (1.0, 1.0))))
    temperatures, couplings = _range("T", T), _range("lam", lam)
    if temperatures[0] == 0 or couplings[1] == 0:
        raise ValueError("T must be above 0, and lam must reach above 0.")
    if couplings[0] == 0 and not proper:
        raise ValueError("An improper prior has no ensemble at λ = 0. Start lam above 0.")
    return Support(((temperatures, couplings),))


def _range(name: str, given: Range | float | None) -> Range:
    ends = np.atleast_1d(np.asarray(1.0 if given is None else given, dtype=float))
    if ends.shape not in ((1,), (2,)) or not 0 <= ends[0] <= ends[-1] < np.inf:
        raise ValueError(f"{name} must be a number or a pair (low, high) with 0 ≤ low ≤ high, not {given!r}.")
    return float(ends[0]), float(ends[-1])
