"""A run's points of highest likelihood and highest posterior density, and its separate modes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..model import Model
from .display import Printable, Table
from .estimate import Estimate
from .modes import separate, share_stack
from .record import Record
from .state import State

KINDS = ("likelihood", "posterior")
MOST_STARTS = 8  # modes from which a search begins
MOST_ROWS = 40  # of a printed table


@dataclass(frozen=True, eq=False, repr=False)
class Point(Printable):
    """One point.

    Attributes
    ----------
    theta
        The free parameters.
    values
        Every parameter by name, as a number or an array. Without a model, each free or fixed number by its own name.
    log_l, log_prior
        ln L and ln π there, or NaN if the run does not tell.
    refined
        True if optimisation settled on it. Otherwise it is only the highest point that was seen.
    calls
        The likelihood calls that the optimisation took.
    """

    theta: Array
    values: dict[str, Any]
    log_l: float
    log_prior: float
    refined: bool = False
    calls: int = 0

    @property
    def log_posterior(self) -> float:
        """ln Lπ, which is not divided by Z."""
        return self.log_l + self.log_prior

    def table(self) -> Table:
        rows = [[name, _text(value)] for name, value in self.values.items()]
        title = f"ln L = {self.log_l:.10g}, ln π = {self.log_prior:.10g}" + ("" if self.refined else ", not refined")
        return _table(["parameter", "value"], rows, title)


@dataclass(frozen=True, eq=False)
class Mode:
    """A separate part of the posterior.

    Attributes
    ----------
    share, log_z
        Its share of Z, and ln of the evidence that it holds.
    point
        The run's point of highest posterior density in it.
    rows
        The indices of the run's points that belong to it.
    """

    share: Estimate
    log_z: Estimate
    point: Point
    rows: Array


class Modes(Printable, list[Mode]):
    def table(self) -> Table:
        rows = [[i, mode.share, mode.log_z, f"{mode.point.log_l:.8g}"] for i, mode in enumerate(self)]
        return _table(["mode", "share", "ln Z", "ln L at its best"], rows)


class Best(Printable):
    """`run.best`. Each point is optimised on first use, from the run's best, and is then saved with the run."""

    def __init__(self, run: Record) -> None:
        self.run = run

    @property
    def likelihood(self) -> Point:
        """The point of highest likelihood among those that the prior allows."""
        return self._found("likelihood")

    @property
    def posterior(self) -> Point:
        """The point of highest posterior density, in the parameters as they were written."""
        return self._found("posterior")

    def refine(self, *kinds: str, model: Model | None = None, **execution: Any) -> Best:
        """Optimise now, with a choice of where and for how long.

        Parameters
        ----------
        kinds
            "likelihood", "posterior", or by default both.
        model
            The run's model, if it was loaded without one.
        execution
            `workers`, `executor`, `max_calls`, `max_time` and `progress`, as for `bt.sample`, for each of the kinds.

        Returns
        -------
        Best
            This object.
        """
        model = self.run.require_model(model, "Refining the best points")
        if set(kinds) - set(KINDS):
            raise ValueError(f"The best points are {KINDS}, not {kinds}.")
        # By name, since it calls the likelihood, which the layer of runs otherwise never does.
        refinement = import_module("..inference.refinement", __package__)
        for kind in () if self.run.fault else kinds or KINDS:
            height = self._height(kind, model)
            starts = [height.argmax(), *(rows[height[rows].argmax()] for rows in self._parts[:MOST_STARTS])]
            found = refinement.maximise(self.run, model, np.unique(starts), kind == "posterior", **execution)
            self.run.optima[kind] = found
            if not found["refined"]:
                warn(
                    f"The {kind} was still rising after {found['calls']:,} calls, so its best point is only the "
                    "highest seen. It may have no maximum, as when a scale can shrink to 0 or the prior is unbounded."
                )
        return self

    @cached_property
    def modes(self) -> Modes:
        """The separate modes of the posterior, the heaviest first. They cost no likelihood call."""
        run, posterior = self.run, State(self.run, 1.0, 1.0, None, "flat")
        modes, height = Modes(), self._height("posterior", run.model)
        for rows in self._parts:
            stack, estimate = share_stack(run, posterior.weights, rows), run.replicates.source.estimate
            log_z = posterior.log_z + estimate(np.log(np.maximum(stack, 1e-300)))
            modes.append(Mode(estimate(stack), log_z, self._sampled(rows[height[rows].argmax()]), rows))
        return modes

    @cached_property
    def _parts(self) -> list[Array]:
        posterior = State(self.run, 1.0, 1.0, None, "flat", quiet=True)
        return separate(self.run, posterior.weights) if posterior.supported else []

    def _height(self, kind: str, model: Model | None) -> Array:
        run = self.run
        if kind == "likelihood":
            return run.log_l
        if run.log_prior is not None:
            return run.log_l + run.log_prior
        return run.log_l if model is None else run.log_l + model.prior.log_density(run.theta)

    def _found(self, kind: str) -> Point:
        run = self.run
        if run.fault:
            warn(f"This run has no best point: {run.fault}")
            return self._point(np.full(len(run.parameters), np.nan), np.nan, np.nan)
        if kind not in run.optima and run.model is None:
            warn(
                f"This is only the highest {kind} among the run's points, which may be well below the peak. "
                "To optimise it, load the run with model=."
            )
            return self._sampled(self._height(kind, None).argmax())
        if kind not in run.optima:
            self.refine(kind)
        return self._point(**run.optima[kind])

    def _sampled(self, row: Any) -> Point:
        run = self.run
        log_prior = np.nan if run.log_prior is None or not run.separate else run.log_prior[row]
        return self._point(run.theta[row], run.log_l[row] if run.separate else np.nan, log_prior)

    def _point(self, theta: Any, log_l: float, log_prior: float, refined: bool = False, calls: int = 0) -> Point:
        run, theta = self.run, np.array(theta, dtype=float)
        values: dict[str, Any] = dict(zip(run.names, theta.tolist(), strict=True)) | run.fixed
        if run.model is not None:
            named = run.model.prior.layout.named(run.model.prior.complete(theta[None])[0])
            values = {name: x if x.ndim else float(x) for name, x in named.items()}
        return Point(theta, values, float(log_l), float(log_prior), refined, calls)

    def table(self) -> Table:
        points = self.likelihood, self.posterior
        rows = [["ln L", *(f"{x.log_l:.10g}" for x in points)], ["ln π", *(f"{x.log_prior:.10g}" for x in points)]]
        rows += [[name, *(_text(x.values[name]) for x in points)] for name in points[0].values]
        shares = ", ".join(f"{mode.share}" for mode in self.modes[:MOST_STARTS]) if len(self._parts) > 1 else ""
        note = f"{len(self._parts)} separate modes. The largest shares of Z: {shares}" if shares else ""
        return _table(["", "highest likelihood", "highest posterior"], rows, note=note)


def _text(value: Any) -> str:
    return np.array2string(np.ravel(value), precision=4, threshold=4, edgeitems=2) if np.ndim(value) else f"{value:.6g}"


def _table(header: list[str], rows: list[list[Any]], title: str = "", note: str = "") -> Table:
    more = f"and {len(rows) - MOST_ROWS:,} more rows\n" if len(rows) > MOST_ROWS else ""
    return Table(header, rows[:MOST_ROWS], title, (more + note).strip())
