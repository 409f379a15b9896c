"""Checks, counts and limits the calls of a model's likelihood."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import ZERO, Model
from ..outputs import GRADIENT, Output
from ..run.estimate import Estimate
from ..run.record import Record
from .checkpoint import Checkpoint
from .chunks import LIKELIHOODS, Dispatcher
from .journal import Batch, Journal, Replay
from .points import Points
from .progress import Progress
from .threads import one_thread

Seed = int | np.random.Generator | np.random.SeedSequence | None


class OutOfCalls(Exception):
    """A batch would pass `max_calls`, or `max_time` is up. The evaluator's `limit` says which."""


class Evaluator:
    """Use it as a context manager. Inside, BLAS has one thread.

    Parameters
    ----------
    max_calls, max_time, workers, executor, checkpoint, progress
        As for `bt.sample`.
    seed
        Kept as `seed`, for the caller's generator. For None that is the checkpoint's, or else a new one.
    settings
        Whatever else decides which points are asked for. A checkpoint with other settings is refused.
    """

    def __init__(
        self,
        model: Model,
        *,
        max_calls: float = np.inf,
        max_time: float | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        checkpoint: str | os.PathLike[str] | Replay | None = None,
        progress: bool | None = None,
        seed: Seed = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not (checkpoint is None or isinstance(checkpoint, str | os.PathLike | Replay)):
            raise TypeError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
        self.model, self.max_calls = model, max_calls
        self.max_time = np.inf if max_time is None else max_time
        if not self.max_time > 0:
            raise ValueError(f"max_time must be a positive number of seconds, not {max_time}.")
        self._started = time.monotonic()
        self._held_calls, self._held_seconds, self._late = 0, 0.0, False
        self.observer: Callable[[Array, Output], None] | None = None  # is shown every batch of ln L, with its θ
        self.probes = 0  # calls spent on checks, which are not among `calls`
        self.seed = _whole_number(seed)
        self.calls = self.nans = self._batches = 0
        self._path, self._seeded, self._settings = checkpoint, seed is not None, settings or {}
        self._checkpoint: Checkpoint | None = None
        self._dispatcher = Dispatcher(model, workers, executor)
        self._progress = Progress(progress, "calls")
        watched = checkpoint is not None or self._progress.on or self.max_time < np.inf
        self._plain = not watched and self._dispatcher.pool.executor is None

    def __enter__(self) -> Evaluator:
        with ExitStack() as stack:
            stack.enter_context(one_thread)
            stack.enter_context(self._progress)
            if self._path is not None:
                given = self._path
                journal = given if isinstance(given, Replay) else stack.enter_context(closing(Journal(given)))
                if journal.header and not self._seeded:
                    self.seed = journal.header["exact"]["seed"]
                settings = {**self._settings, "seed": self.seed}
                self._checkpoint = Checkpoint(journal, self._dispatcher, settings, self.max_calls)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    @property
    def calls_left(self) -> float:
        return max(self.max_calls - self._held_calls - self.calls, 0)

    @property
    def time_left(self) -> float:
        """Seconds until `max_time` is up: infinite without one, and 0 once it is."""
        return max(self._started + self.max_time - self._held_seconds - time.monotonic(), 0.0)

    @property
    def limit(self) -> str:
        """The limit that ended the run, in words."""
        if self.max_time == 0:
            return "the end of the checkpoint"
        if self._late or not self.time_left:
            return f"max_time = {self.max_time:g} s"
        return f"max_calls = {self.max_calls:,.0f}"

    @property
    def too_soon(self) -> str:
        """The fault of a run that its limit ended before it had a result."""
        if self.max_time == 0:
            return "the job has none yet. Look again later."
        return f"{self.limit} ran out before there was any result. Raise it."

    @contextmanager
    def holding_back(self, calls: int, seconds: float = 0.0) -> Iterator[None]:
        """Keep part of the budget for what has to follow the block."""
        before = self._held_calls, self._held_seconds
        self._held_calls += calls
        self._held_seconds += seconds
        try:
            yield
        finally:
            self._late |= not self.time_left
            self._held_calls, self._held_seconds = before

    @property
    def shows_progress(self) -> bool:
        return self._progress.on and self._progress.shown

    def log_l(self, theta: Array) -> Array:
        """ln L at points of the free parameters."""
        theta = np.asarray(theta, dtype=float)
        return self._log_l("", theta, self._recorded("", theta[:0], theta)).values

    def points(self, z: Array) -> Points:
        """Map z to θ and evaluate the likelihood wherever the prior allows.

        Use the z that comes back. From a checkpoint made on another processor it may differ by rounding.
        """
        return self._points("", z)[0]

    def points_and_gradients(self, z: Array) -> tuple[Points, Array]:
        """`points`, and ∂ ln L/∂z at each, for one call a point. A row is 0 where L is, or where it is not finite."""
        if not self.model.has_gradient:
            raise ValueError("This model has no gradient. Pass value_and_grad= to bt.Model.")
        points, output = self._points(GRADIENT, z)
        if not output.extras:
            return points, np.zeros(z.shape)
        gradient = self.model.prior.pull_back(points.z, points.theta, output.extras[GRADIENT])
        with np.errstate(all="ignore"):
            gradient[~np.isfinite(gradient.sum(1) + points.log_l)] = 0
        return points, gradient

    def _points(self, name: str, z: Array) -> tuple[Points, Output]:
        theta, log_prior, log_jacobian = self.model.prior.forward(z)
        inside = log_prior > -np.inf
        allowed = theta if inside.all() else theta[inside]
        batch = self._recorded(name, z, allowed)
        if batch is not None and batch.z is not z:
            if not np.array_equal(batch.z, z):
                theta, log_prior, log_jacobian = self.model.prior.forward(z := batch.z.copy())
                inside = log_prior > -np.inf
            theta[inside] = allowed = batch.theta
        output = found = self._log_l(name, allowed, batch)
        if len(found) < len(z):
            output = Output(np.full(len(z), -np.inf))
            output[inside] = found
        return Points(z, theta, output.values, log_prior, log_jacobian), output

    def derived(self, name: str, theta: Array) -> Array:
        """A derived parameter, NaN where it fails. It uses the workers and the checkpoint too, but no `calls`."""
        count = self._progress.count
        self.report(f"derived parameter {name}", total=count + len(theta))
        values = self._values(name, theta, self._recorded(name, theta[:0], theta)).values
        self._progress.count = count
        return values

    def probe(self, theta: Array, name: str = "", regrouped: bool = False) -> Array:
        """ln L or a derived parameter, for a check: never taken from the checkpoint, and refused by no limit."""
        return self.probe_output(theta, name, regrouped).values

    def probe_output(self, theta: Array, name: str = "", regrouped: bool = False) -> Output:
        """`probe`, with the by-products, and under the name `GRADIENT` with the gradient."""
        if name not in LIKELIHOODS:
            return self._dispatcher.probe(theta, name, regrouped)
        self.probes += len(theta)
        self._progress.advance(len(theta))
        return self._fresh(theta, name, regrouped)

    def confirm_checkpoint(self, run: Record) -> None:
        """Evaluate again what a finished run took from the checkpoint, by weight. These are not counted."""
        if self._checkpoint is not None and not isinstance(self._path, Replay):
            self._checkpoint.confirm(run, lambda theta, regrouped=False: self._fresh(theta, "", regrouped).values)

    def _fresh(self, theta: Array, name: str, regrouped: bool) -> Output:
        output = self._dispatcher.probe(theta, name, regrouped)
        self.model.screen(output.values, theta)
        output.values[np.isnan(output.values)] = -np.inf
        return output

    def report(self, stage: str, log_z: Estimate | float | None = None, total: float | None = None) -> None:
        """Tell the progress display the stage, the present ln Z and the number of calls expected in all."""
        self._progress.describe(stage, log_z, total)
        if self._checkpoint is not None:
            self._checkpoint.journal.describe(stage, log_z, total)

    def _recorded(self, name: str, z: Array, theta: Array) -> Batch | None:
        """The checkpoint's entry for the next batch, old or new."""
        limited = name in LIKELIHOODS
        if limited and len(theta) > self.calls_left:
            raise OutOfCalls
        if not len(theta):
            return None
        batch = self._checkpoint.recorded(self._batches, name, z, theta) if self._checkpoint else None
        finished = batch is not None and batch.known.all()  # which a checkpoint gives back however late it is
        if isinstance(self._path, Replay) and not finished:
            self.max_time = 0
        if limited and not (finished or self.time_left):
            raise OutOfCalls
        if batch is None and self._checkpoint is not None:
            batch = Batch.new(self._batches, name, z, theta)
            self._checkpoint.start(batch)
        return batch

    def _log_l(self, name: str, theta: Array, batch: Batch | None) -> Output:
        output = self._values(name, theta, batch)
        values = output.values
        self.calls += len(theta)
        if not (len(values) == 1 and ZERO < values[0] < np.inf):  # single points come by the million
            self.model.screen(values, theta)
            if self.model.nan_is_zero:
                self.nans += int(np.isnan(values).sum())
                values[np.isnan(values)] = -np.inf
        if self.observer is not None and len(values):
            self.observer(theta, output)
        return output

    def _values(self, name: str, theta: Array, batch: Batch | None) -> Output:
        if not len(theta):
            return Output(np.empty(0))
        position, self._batches = self._batches, self._batches + 1
        if self._plain:
            return self._dispatcher.at_once(name, theta)
        batch = batch or Batch.new(position, name, theta[:0], theta)
        edges = self._dispatcher.edges(len(theta))
        done = np.logical_and.reduceat(batch.known, edges[:-1])
        count = int(np.diff(edges)[done].sum())
        if count:
            self._progress.advance(count, replayed=True)
        limited = name in LIKELIHOODS
        with closing(self._dispatcher.parts(name, theta, edges, (~done).nonzero()[0])) as parts:
            for rows, found in parts:
                # A value that stops the run is not recorded, so that a mended likelihood can continue.
                if limited and not found.values.max() < np.inf:
                    self.model.screen(found.values.copy(), theta[rows])
                batch.output[rows] = found
                if self._checkpoint is not None:
                    self._checkpoint.journal.add_values(batch.position, rows, found)
                self._progress.advance(len(rows))
                count += len(rows)
                if count < len(theta) and limited and not self.time_left:  # one slow batch can take hours
                    self.calls += count
                    raise OutOfCalls
        return batch.output


def _whole_number(seed: Seed) -> int:
    """A seed that a run and its checkpoint can record. A generator gives one, and moves on."""
    if seed is None:
        return secrets.randbits(32)
    if isinstance(seed, int | float | np.number):
        return int(seed)
    return int(np.random.default_rng(seed).integers(2**63))
