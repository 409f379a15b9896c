"""Switching the likelihood on at a finite rate: the relations of Jarzynski (1997) and Crooks (1999)."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import warn
from ..evaluation import Evaluator, Points, powers
from ..inference.space import Space
from ..model import Model
from ..run.display import Printable, Table
from ..run.estimate import Estimate
from .protocol import SETTLING, Kernel, Pilot
from .work import Average, averages

MOST_STEPS = 10**6
MOST_TRAJECTORIES = 10**6
MOST_MOVES = 10**9


@dataclass(frozen=True, eq=False, repr=False)
class Switch(Printable):
    """The result of `switch`. An estimate of ΔG that has not converged is NaN."""

    delta_g: Estimate  # Jarzynski's −T ln⟨e^(−W/T)⟩ over the forward trajectories
    bennett: Estimate  # from both, by Crooks's relation; more precise, and works at higher speed
    equilibrium: Estimate  # from the pilot run
    mean_work: Estimate
    dissipation: Estimate  # ⟨W⟩ − ΔG, which is infinite if L = 0 on part of the prior
    reverse_dissipation: Estimate
    forward_work: Array
    reverse_work: Array  # the work done on the system on the way back, about −ΔG
    doubt: str | None  # why `delta_g` is NaN
    schedule: Array
    length: float  # Λ = ∫ √Var(ln L) dλ/T
    acceptance: float
    T: float
    calls: int
    seed: int

    @property
    def converged(self) -> bool:
        """Whether the forward exponential average can be trusted."""
        return self.doubt is None

    @property
    def steps(self) -> int:
        return len(self.schedule) - 1

    @property
    def ideal_dissipation(self) -> float:
        """TΛ²/2K, the limit for many steps K if every move reached equilibrium."""
        return self.T * self.length**2 / (2 * self.steps)

    def table(self) -> Table:
        rows = [
            ("ΔG, Jarzynski", self.delta_g),
            ("ΔG, Bennett", self.bennett),
            ("ΔG, in equilibrium", self.equilibrium),
            ("mean work", self.mean_work),
            ("dissipation", self.dissipation),
        ]
        title = f"{len(self.forward_work):,} trajectories each way, {self.steps:,} steps, {self.calls:,} calls"
        return Table(["", "value"], rows, title, f"Not converged: {self.doubt}." if self.doubt else "")


def switch(
    model: Model,
    steps: int | None = None,
    trajectories: int = 1000,
    seed: int | None = None,
    *,
    T: float = 1.0,
    lam: float = 1.0,
    schedule: ArrayLike | None = None,
    **execution: Any,
) -> Switch:
    """Drive λ from 0 to `lam` and back at a finite rate, and find ΔG from the work.

    Each step adds −Δλ ln L to a trajectory's work, then makes one Metropolis move. A pilot run fixes the schedule
    and the moves beforehand. The cost is about 2 × steps × trajectories likelihood calls, in batches.

    Parameters
    ----------
    model
        A model with a proper prior.
    steps
        The number of changes of λ, equally spaced in thermodynamic length. One step is the instant switch.
        The default is 2Λ² for a path of length Λ, between 100 and 10,000.
    trajectories
        How many to run in each direction.
    seed
        One seed gives one result. Without it a seed is drawn, and kept in the result.
    T, lam
        The temperature, and the λ at which the switch ends.
    schedule
        Your own values of λ, rising from 0. They replace `steps` and `lam`.
    execution
        `workers`, `executor` and `progress`, as in `bt.sample`.

    Returns
    -------
    Switch
        ΔG, the dissipation, and the work of every trajectory in both directions.
    """
    if schedule is not None:
        schedule = _checked_schedule(schedule)
        steps, lam = len(schedule) - 1, schedule[-1]
    _check(model, 1 if steps is None else steps, trajectories, T, lam)
    with Evaluator(model, seed=seed, **execution) as evaluator:
        rng = np.random.default_rng(evaluator.seed)
        pilot = Pilot.draw(evaluator, float(T), float(lam), rng)
        steps, trajectories = int(steps or pilot.ample_steps), int(trajectories)
        lams = pilot.schedule(steps) if schedule is None else schedule
        kernels = pilot.kernels(lams, rng)
        evaluator.report("switching", total=evaluator.calls + (2 * steps + SETTLING) * trajectories)
        (forward, moved), (reverse, moved_back) = (
            _drive(pilot.space, pilot.starts(way[0], moves[0], trajectories, rng), T, way, moves, rng)
            for way, moves in ((lams, kernels), (lams[::-1], kernels[::-1]))
        )
    found = averages(forward / T, reverse / T)
    jarzynski, bennett = found.jarzynski.checked(pilot.delta_g / T), found.bennett.checked(pilot.delta_g / T)
    _warn(jarzynski, bennett, max(2 * steps, pilot.ample_steps))
    best = pilot.delta_g / T if bennett.doubt else bennett.estimate
    return Switch(
        delta_g=T * jarzynski.trusted,
        bennett=T * bennett.trusted,
        equilibrium=pilot.delta_g,
        mean_work=T * found.mean_forward,
        dissipation=T * (found.mean_forward - best),
        reverse_dissipation=T * (found.mean_reverse + best),
        forward_work=forward,
        reverse_work=reverse,
        doubt=jarzynski.doubt,
        schedule=lams,
        length=pilot.length,
        acceptance=float(np.mean(moved + moved_back or np.nan)),
        T=T,
        calls=evaluator.calls,
        seed=evaluator.seed,
    )


def _drive(
    space: Space, points: Points, T: float, lams: Array, kernels: list[Kernel], rng: np.random.Generator
) -> tuple[Array, list[float]]:
    """The work of each trajectory through `lams`, and the acceptance of each step.

    A move at the last λ would add no work, so it is left out, and both directions take the same form.
    """
    work, acceptance = -(lams[1] - lams[0]) * points.log_l, []
    alive = work < np.inf
    points = points[alive]
    for k in range(1, len(lams) - 1) if alive.any() else ():
        points, moved = kernels[k].move(space, points, powers(T, lams[k]), rng)
        work[alive] -= (lams[k + 1] - lams[k]) * points.log_l
        acceptance.append(moved)
    return work, acceptance


def _warn(jarzynski: Average, bennett: Average, enough: int) -> None:
    names = {"The exponential average (delta_g)": jarzynski, "Bennett's estimate": bennett}
    if doubts := [f"{name} has not converged, and is NaN: {x.doubt}." for name, x in names.items() if x.doubt]:
        warn(f"{' '.join(doubts)} Use more trajectories, or more steps: try {enough:,}.")


def _checked_schedule(given: ArrayLike) -> Array:
    lams = np.array(given, dtype=float)
    if lams.ndim != 1 or len(lams) < 2 or lams[0] != 0 or not (np.diff(lams) > 0).all():
        raise ValueError("A schedule is a list of values of λ that starts at 0 and rises at every step.")
    return lams


def _check(model: Model, steps: int, trajectories: int, T: float, lam: float) -> None:
    if not isinstance(model, Model):
        raise TypeError("switch takes a model: bt.Model(log_likelihood, priors), or run.model.")
    if not model.prior.proper or not model.prior.dim:
        raise ValueError("A switch starts from draws of the prior, so it needs a proper prior on a free parameter.")
    for name, count, least, most in (
        ("steps", steps, 1, MOST_STEPS),
        ("trajectories", trajectories, 2, MOST_TRAJECTORIES),
    ):
        if not isinstance(count, Real) or not least <= count <= most or count % 1:
            raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {count!r}.")
    if steps * trajectories > MOST_MOVES:
        raise ValueError(f"steps × trajectories may be at most {MOST_MOVES:,}, not {steps * trajectories:,}.")
    if np.ndim(T) or np.ndim(lam) or not (0 < T < np.inf and 0 < lam < np.inf):
        raise ValueError(f"T and lam must each be one positive, finite number, not {T!r} and {lam!r}.")
