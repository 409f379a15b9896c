"""Merging independent runs of one model, once they are shown to be that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np

from .arrays import Array
from .evaluation import recheck
from .model import Model
from .run import Run
from .run.estimate import Estimate
from .run.pooling import members_of, pool
from .run.record import Support
from .run.reliability import AGREEMENT, SLACK, largest_pull
from .run.state import State


def merge(runs: Iterable[Run], model: Model | None = None) -> Run:
    """One run from independent runs of one model, with smaller errors than any of them.

    Parameters
    ----------
    runs
        From any engines, each with a seed of its own. Runs that disagree beyond their errors are refused.
    model
        Their model, if the runs were loaded. With one, several hundred points of each run are evaluated again.

    Returns
    -------
    Run
        It supports the states that all the runs support. Wherever they disagree on Z, it gives NaN.
    """
    runs = list(runs) if isinstance(runs, Iterable) else []
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise TypeError("bt.merge takes a list of runs, from bt.sample, bt.load or bt.read.")
    _require_alike(runs)
    _require_independent(runs)
    support = reduce(_overlap, (run.support for run in runs))
    states = _central_states(runs, support)
    model = model or next((run.model for run in runs if run.model), None)
    if model:
        _require_model(runs, model, support)
    if len(runs) == 1:
        return replace(runs[0], model=model)
    shares = _shares(runs, states)
    _require_agreement(states, shares)
    return replace(pool(runs, shares, support), model=model)


def _require_alike(runs: Sequence[Run]) -> None:
    first = runs[0]
    for i, run in enumerate(runs):
        if run.fault:
            raise ValueError(f"Leave out run {i}, which gives no result: {run.fault}")
        if not run.normalised:
            raise ValueError(f"Run {i} is an MCMC chain, with no evidence. To join chains, give them all to bt.read.")
        if run.names != first.names or run.fixed != first.fixed:
            held = [f"{own.names!r:.200} with fixed values {own.fixed!r:.200}" for own in (first, run)]
            raise ValueError(f"Run 0 has the parameters {held[0]}, but run {i} has {held[1]}.")
        if (run.log_prior is None, run.separate, run.proper) != (first.log_prior is None, first.separate, first.proper):
            raise ValueError(f"Runs 0 and {i} do not hold the same prior. Read another sampler's run with its model=.")
        for old, new in zip(first.parameters, run.parameters, strict=True):
            if old.kind != new.kind or not np.allclose(old.bounds, new.bounds, rtol=1e-12, atol=0):
                raise ValueError(f"The prior of {old.name} differs between runs 0 and {i}.")


def _require_independent(runs: Sequence[Run]) -> None:
    owners: dict[object, int] = {}
    for i, run in enumerate(runs):
        for member in members_of(run):
            seeded = [] if member["seed"] is None else [(member["engine"], member["seed"])]
            for mark in (member["origin"], *seeded):
                if owners.setdefault(mark, i) != i:
                    raise ValueError(
                        f"Runs {owners[mark]} and {i} share a seed or points, so their errors are not independent. "
                        "Give each run a seed of its own, and leave out a run whose extension is there."
                    )


def _overlap(first: Support, second: Support) -> Support:
    rectangles = []
    for pair in product(first.rectangles, second.rectangles):
        T, lam = ((max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(*pair, strict=True))
        if T[0] <= T[1] and lam[0] <= lam[1]:
            rectangles.append((T, lam))
    return Support(tuple(own for own in dict.fromkeys(rectangles) if not _is_covered(own, rectangles)))


def _is_covered(rectangle: tuple, others: Sequence[tuple]) -> bool:
    return any(Support((other,)).contains(*np.array(rectangle)).all() for other in others if other != rectangle)


def _central_states(runs: Sequence[Run], support: Support) -> list[State]:
    """Each run at the posterior, or at the state nearest to it that they all support."""
    if not support.rectangles:
        raise ValueError("The runs support no state in common. To widen a run's range, use bt.extend.")
    nearest = [np.clip(1.0, *np.transpose(rectangle)) for rectangle in support.rectangles]
    T, lam = min(nearest, key=lambda state: np.abs(state - 1).sum())
    states = [run.at(T, lam, quiet=True) for run in runs]
    for i, state in enumerate(states):
        if not state.supported:
            raise ValueError(f"Leave out run {i}, which has no result at T = {T:g}, λ = {lam:g}.")
    return states


def _require_model(runs: Sequence[Run], model: Model, support: Support) -> None:
    def probe(theta: Array, regrouped: bool = False) -> Array:
        return np.nan_to_num(model.log_l(theta), nan=-np.inf, neginf=-np.inf)

    for i, run in enumerate(runs):
        difference = recheck.model_difference(run, run.require_model(model, "Merging"), probe, support)
        if difference:
            raise ValueError(f"Run {i} was made with another model: {difference}.")


def _own_log_z(state: State) -> Estimate:
    """ln Z without the error of the prior's normalisation, which all the runs have in common."""
    source = state.run.replicates.source
    return Estimate(state.log_z.value, {source: state.log_z.shifts[source]})


def _shares(runs: Sequence[Run], states: Sequence[State]) -> Array:
    """Inverse variances of ln Z, as each engine's typical variance per effective point over the run's points.

    A run's own error bar is noisy. To weight by it would favour runs that understate theirs.
    """
    engines, ess = np.array([run.engine for run in runs]), np.array([state.ess for state in states])
    per_point = ess * np.array([_own_log_z(state).error ** 2 + (SLACK / 100) ** 2 for state in states])
    precision = ess / np.array([per_point[engines == engine].mean() for engine in engines])
    return precision / precision.sum()


def _require_agreement(states: Sequence[State], shares: Array) -> None:
    """Runs in two modes of equal mass agree on ln Z, so the parameters are compared too."""
    first = states[0].run
    names = ["ln Z", "⟨ln L⟩", *(f"the mean of {name}" for name in first.names)]
    found = [(_own_log_z(state), state.mean_log_l, state.mean) for state in states]
    values, errors = (
        np.array([np.hstack([getattr(x, key) for x in own]) for own in found]) for key in ("value", "error")
    )
    weight = states[0].weights
    with np.errstate(over="ignore", invalid="ignore"):
        spread = np.sqrt(weight @ (first.theta - values[0, 2:]) ** 2)
    slack = SLACK * np.r_[1, 1, spread] + 1e-12 * np.abs(values[0])
    gaps = np.abs(values - shares @ values)
    variances = (1 - 2 * shares[:, None]) * errors**2 + shares**2 @ errors**2
    excess = np.nan_to_num(gaps / (largest_pull(AGREEMENT / gaps.size) * np.sqrt(variances) + slack + 1e-300))
    if excess.max() > 1:
        column = int(excess.max(0).argmax())
        low, high = values[:, column].argmin(), values[:, column].argmax()
        shown = [f"{Estimate.quoted(values[i, column], errors[i, column])} in run {i}" for i in (low, high)]
        raise ValueError(
            f"The runs disagree: {names[column]} is {shown[0]}, but {shown[1]}. Either their models differ, or one has "
            "missed a mode. bt.sample(model, start=run) searches from where a run has been."
        )
