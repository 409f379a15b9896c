"""The dynesty engine: nested sampling, deep enough for the coldest state asked for."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np
from dynesty import NestedSampler
from scipy import special

from ...arrays import Array, log_sum_exp, normalise
from ...evaluation import Evaluator, OutOfCalls, Points
from ...inference.nesting import weigh
from ...run.record import Support
from ..common import first_points, floor_to_leave, restrict_support, warn_imprecise
from ..request import Draws, Request
from .cube import EDGE, MOST_SCOUTS, TAIL_SHARE, Cube
from .supply import Supply

PRECISION = 0.1
MAX_CALLS = 50_000_000
INFORMATION = 8.0  # the first run is sized for this KL, in nats. More runs follow if there turns out to be more.
MOST_LIVE, MOST_POINTS = 5000, 200_000  # in one run of dynesty, and in all once the first is done
# A run stops when the best live point could add no more than these shares to Z: at λ = 1, and at the coldest state.
LEFT = np.array([0.005, 0.1])
FLOOR = -1e300


@dataclass(frozen=True, eq=False)
class Descent:
    """One run of dynesty: its dead and final live points."""

    points: Points
    birth: Array
    live: int
    cut: str | None  # why it was cut short
    unfinished: Array  # marks the live points if so


def draw(evaluator: Evaluator, request: Request, rng: np.random.Generator, live_points: int | None = None) -> Draws:
    """`live_points` fixes the size of the run, in place of `precision`."""
    cube, dim = Cube(evaluator), evaluator.model.prior.dim
    least, fewest = 50 + 10 * dim, 4 * dim + 20  # live points to plan for, and to make do with
    if live_points is not None and not live_points >= least:
        raise ValueError(f"{dim} parameters need at least {least} live points, not {live_points}.")
    coldest = max(1, *(lam[1] / T[0] for T, lam in request.support.rectangles))
    affordable = evaluator.calls_left / (50 + 25 * dim**2)
    live = round(live_points or max(least, min(INFORMATION / request.precision**2, MOST_LIVE, affordable)))
    runs: list[Descent] = []
    for_tails = int(min(MOST_SCOUTS, TAIL_SHARE * evaluator.calls_left)) if cube.open.any() else 0

    def from_prior(size: int) -> Points:
        return evaluator.points(cube.z(rng.normal(size=(size, dim))))

    while live >= least:
        try:
            with evaluator.holding_back(for_tails):
                first = first_points(evaluator, from_prior, live, live, fewest)
                runs.append(_descend(cube, first, _first_live(cube, first, fewest), coldest, rng))
        except OutOfCalls:
            if not runs:
                raise
            break
        points, birth = Points.join([run.points for run in runs]), np.concatenate([run.birth for run in runs])
        nesting = weigh(height := np.maximum(cube.height(points), FLOOR), rng, birth=birth)
        shortfall = 0 if live_points or runs[0].cut else _error(height, nesting.log_weight) / request.precision
        total = sum(run.live for run in runs)
        needed = max(total * (shortfall**2 - 1), least) if shortfall > 1.05 else 0
        room = min(MOST_POINTS / len(points) - 1, 0.8 * evaluator.calls_left / evaluator.calls)
        live = int(min(needed, room * total, MOST_LIVE))
    truncated = nesting.truncated | (np.abs(cube.y(points.z)) > EDGE).any(1)
    truncated[: len(runs[0].points)] |= runs[
        0
    ].unfinished  # a later run that is cut short only leaves fewer live points
    draws = Draws(
        points, nesting.log_weight - cube.log_density(points.z), nesting.replicates, request.support, truncated
    )
    if cube.open.any():
        draws = cube.with_tails(draws, rng)
    draws = replace(draws, diagnostics={"live_points": total, "runs": len(runs)})
    if runs[0].cut and not draws.as_run(evaluator.model).at(quiet=True).supported:
        return replace(draws, fault=runs[0].cut)
    if shortfall > 1.2:
        full = len(points) * (1 + least / total) > MOST_POINTS
        warn_imprecise(shortfall, f"its limit of {MOST_POINTS:,} points" if full else evaluator.limit)
    return restrict_support(draws, evaluator.model, _sure(cube, request.support))


def _first_live(cube: Cube, first: Points, fewest: int) -> Array:
    """Which of the first points dynesty starts from. Those with L = 0 or on a floor die before that."""
    height = cube.height(first)
    low = first.log_l <= floor_to_leave(first.log_l, fewest)
    above = height > height.max(where=low, initial=-np.inf)
    return above if above.sum() >= fewest else height > -np.inf  # under an improper prior a floor is not flat


def _descend(cube: Cube, first: Points, alive: Array, coldest: float, rng: np.random.Generator) -> Descent:
    """Run dynesty from those of the first points that are alive."""
    supply, starts = Supply(cube, first, float(np.log(alive.mean())), rng), first[alive]
    u, live, cut = special.ndtr(cube.y(starts.z)), len(starts), None
    betas, log_z, dead, start = np.array([[1.0], [coldest]]), np.full(2, -np.inf), [], supply.log_x
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="dynesty")  # of plateaus and loose bounds, which are dealt with here
        given = [u, u.copy(), cube.height(starts).copy()]
        sampler = NestedSampler(
            float, float, u.shape[1], live, "none", supply.handover(), rstate=rng, live_points=given
        )
        sampler.update_bound_if_needed(-np.inf, force=True)  # hands over from dynesty's own first draws at once
        try:
            for step in sampler.sample(dlogz=None, save_bounds=False):
                dead.append((step.loglstar, step.logvol))
                supply.log_x = start + step.logvol
                if len(dead) < live // 4:
                    continue
                height, log_x = np.array(dead).T
                log_z, dead = np.logaddexp(log_z, log_sum_exp(betas * height + log_x) - np.log(live)), []
                best = sampler.live_logl.argmax()
                cube.evaluator.report("nested sampling", float(start + log_z[0]))
                left = betas[:, 0] * sampler.live_logl[best] + step.logvol - log_z
                if (left < np.log(LEFT)).all():
                    break
                if np.abs(special.ndtri(sampler.live_u[best])).max() > EDGE:
                    cut = "the likelihood still rises further out in the prior than dynesty can go. Try another engine."
                    break
        except OutOfCalls:
            cut = f"{cube.evaluator.limit} ran out before the live points reached the posterior. Raise it."
    points = supply.points()
    unfinished = (cube.height(points) >= sampler.live_logl.min()) & bool(cut)
    return Descent(points, np.array(supply.births), live, cut, unfinished)


def _error(height: Array, log_mass: Array) -> float:
    """The error of ln Z without the noise of replicates: each shrinkage 1/n scales the evidence that lies inside it."""
    order = np.argsort(height, kind="stable")
    weight, log_mass = normalise(height + log_mass)[order[::-1]], log_mass[order[::-1]]
    shrinkage = np.exp(log_mass - np.logaddexp.accumulate(log_mass))
    return float(np.linalg.norm(shrinkage * np.cumsum(weight) - weight))


def _sure(cube: Cube, support: Support) -> Support:
    """The states whose density is constant on every contour."""
    if not cube.open.any():
        return support
    return Support((((1.0, 1.0), (0.0, np.inf) if cube.prior.proper else (1.0, 1.0)),))
