"""Whether runs can be compared: evidences that mean something, one prior, and likelihoods that add up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ..errors import warn
from ..evaluation import recheck
from ..run import Run

MISMATCH = 0.01  # in ln L, between a joint likelihood and the sum of its parts
CHECKS = 8  # points of the joint posterior at which that is tested
QUADRATURE = 1e-3  # the most that two tables of one prior differ by
SOURCES = np.outer([-1, 1], 10.0 ** np.arange(-4, 1)).ravel()  # J, in units of a parameter's spread in its run


def require_evidence(runs: Mapping[str, Run]) -> None:
    for name, run in runs.items():
        if not isinstance(run, Run):
            raise TypeError(f"{name!r} must be a run, from bt.sample, bt.load or bt.read, not {type(run).__name__}.")
        if not run.proper:
            raise ValueError(
                f"{name!r} has an improper prior, whose arbitrary constant would decide the result. "
                "Give every parameter a proper prior."
            )
        if not run.normalised:
            raise ValueError(
                f"{name!r} has no evidence: like any MCMC chain, it knows Z only up to a factor. "
                "bt.sample(model, start=run) makes a run that has one."
            )


def check_data(runs: Mapping[str, Run]) -> None:
    """Only a likelihood with Gaussian noise says how many data it has."""
    counts = {name: run.best_fit()["dof"] for name, run in runs.items() if run.best_fit()}
    if len(set(counts.values())) > 1:
        warn(
            f"The likelihoods have different numbers of data, less their free offsets: {counts}. "
            "A Bayes factor means nothing unless all the models are fitted to the same data."
        )


def _same_priors(label: str, part: Run, joint: Run) -> bool:
    """Refuse a part whose prior is not the joint run's. Returns False if the runs hold too little to tell."""
    if not all(run.model or run.prior_table or "bayestherm" in run.versions for run in (part, joint)):
        return False  # another sampler's file has no more than the names
    declared: dict[str, Any] = {parameter.name: parameter for parameter in joint.parameters} | joint.fixed
    for parameter in part.parameters:
        if parameter.name not in declared:
            raise ValueError(
                f"'joint' lacks the parameter {parameter.name!r} of {label!r}. Give the runs as a, b, joint."
            )
        other = declared[parameter.name]
        if parameter.name in joint.fixed or other.kind != parameter.kind or not _close(other.bounds, parameter.bounds):
            _refuse_prior([parameter.name], label)
    for name, value in part.fixed.items():
        if declared.get(name, value) != value:
            _refuse_prior([name], label)
    columns = [joint.names.index(name) for name in part.names]
    by_table = _same_tables(label, part, joint, columns)
    return _same_densities(label, part, joint, columns) or by_table


def _refuse_prior(names: Sequence[str], label: str) -> NoReturn:
    which = " or ".join(map(repr, names))
    raise ValueError(f"The prior of {which} differs between {label!r} and 'joint'. Tension needs one prior.")


def _close(x: ArrayLike, y: ArrayLike, tolerance: float = 0.0) -> bool:
    return bool(np.allclose(x, y, rtol=1e-9, atol=tolerance))


def _same_tables(label: str, part: Run, joint: Run, columns: list[int]) -> bool:
    """Compare ln⟨exp(J·θ)⟩ under the two priors, which a run file can give. For heavy tails it is infinite."""
    if part.prior_table is None or joint.prior_table is None:
        return False
    spread = np.subtract(*np.quantile(part.theta, [0.75, 0.25], axis=0))
    steps = np.diag(1 / np.where(spread > 0, spread, 1.0))
    told = True
    # Each parameter alone, and then each with those before it, which shows their correlations.
    for i in range(len(columns)):
        for names, direction in ([part.names[i]], steps[i]), (part.names[: i + 1], steps[: i + 1].sum(0)):
            own = SOURCES[:, None] * direction
            full = np.zeros((len(own), len(joint.names)))
            full[:, columns] = own
            first, second = (
                part.prior_table.log_z(np.ones(len(own)), own),
                joint.prior_table.log_z(np.ones(len(own)), full),
            )
            finite = np.isfinite(first) & np.isfinite(second)
            if not np.allclose(first[finite], second[finite], rtol=QUADRATURE, atol=QUADRATURE):
                _refuse_prior(names, label)
            told &= bool(finite[np.abs(SOURCES) == 1].any())
    return told


def _same_densities(label: str, part: Run, joint: Run, columns: list[int]) -> bool:
    """Compare the joint model's prior with the ln π that the part recorded, holding its other parameters still."""
    if joint.model is None or part.log_prior is None:
        return False
    rows = recheck.posterior_rows(part, recheck.POSTERIOR_DRAWS)
    gaps = []
    for others in joint.theta[recheck.posterior_rows(joint, CHECKS)]:
        theta = np.tile(others, (len(rows), 1))
        theta[:, columns] = part.theta[rows]
        gaps.append(joint.model.prior.log_density(theta) - part.log_prior[rows])
    if len(columns) == len(joint.names):
        if not _close(gaps[0], 0, QUADRATURE):
            _refuse_prior(part.names, label)
        return True
    with np.errstate(invalid="ignore"):
        shapes = np.array(gaps) - np.max(gaps, axis=1, keepdims=True)
    if not _close(shapes, shapes[0], QUADRATURE):
        return False  # they are tied to the other parameters, so this is not their marginal prior
    if not _close(shapes, 0, QUADRATURE):
        _refuse_prior(part.names, label)
    return True


def _adds_up(a: Run, b: Run, joint: Run) -> bool:
    """Refuse a joint likelihood that is not the sum of the others. Returns False if the runs hold too little to tell.

    A constant left out of one likelihood, or runs in the wrong order, would otherwise pass for tension.
    """
    if a.model is None or b.model is None or not {*a.names, *b.names} <= set(joint.names):
        return False
    rows = recheck.posterior_rows(joint, CHECKS)
    total = np.zeros(len(rows))
    for model, names in (a.model, a.names), (b.model, b.names):
        total += model.log_l(joint.theta[rows][:, [joint.names.index(name) for name in names]])
    if not np.allclose(total, joint.log_l[rows], rtol=1e-12, atol=MISMATCH):
        raise ValueError(
            f"The joint likelihood is not the sum of the other two: ln L differs by "
            f"{np.abs(total - joint.log_l[rows]).max():.3g} in its posterior. Give the runs in the order a, b, joint, "
            "and normalise each likelihood alone as it is in the sum."
        )
    return True


def check_tension(a: Run, b: Run, joint: Run) -> None:
    if a.fault or b.fault or joint.fault:
        return  # every result is NaN
    unchecked = []
    if not all([_same_priors("a", a, joint), _same_priors("b", b, joint)]):
        unchecked.append("that the three runs have one prior")
    if not _adds_up(a, b, joint):
        unchecked.append("that the joint ln L is the sum of the other two")
    if unchecked:
        warn(
            f"Tension rests on what could not be checked: {', and '.join(unchecked)}. "
            "Runs from files can be checked if bt.load or bt.read is given their model=."
        )
