"""Checks, counts and limits the calls of a model's likelihood."""

from __future__ import annotations

import os
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import ZERO, Model
from ..run.estimate import Estimate
from .checkpoint import Checkpoint
from .chunks import Dispatcher
from .journal import Batch, Journal
from .points import Points
from .progress import Progress
from .threads import one_thread


class OutOfCalls(Exception):
    """The next batch would pass `max_calls`. None of it was evaluated."""


class Evaluator:
    """Use it as a context manager. Inside, BLAS has one thread.

    Parameters
    ----------
    workers, executor, checkpoint, progress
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
        workers: int | None = None,
        executor: Executor | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not (checkpoint is None or isinstance(checkpoint, str | os.PathLike)):
            raise TypeError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
        self.model, self.max_calls = model, max_calls
        self.seed = secrets.randbits(32) if seed is None else int(seed)
        self.calls = self.nans = self._batches = 0
        self._path, self._seeded, self._settings = checkpoint, seed is not None, settings or {}
        self._checkpoint: Checkpoint | None = None
        self._dispatcher = Dispatcher(model, workers, executor)
        self._progress = Progress(progress, "calls")
        self._plain = checkpoint is None and self._dispatcher.pool.executor is None and not self._progress.on

    def __enter__(self) -> Evaluator:
        with ExitStack() as stack:
            stack.enter_context(one_thread)
            stack.enter_context(self._progress)
            if self._path is not None:
                journal = stack.enter_context(closing(Journal(self._path)))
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
        return self.max_calls - self.calls

    @property
    def shows_progress(self) -> bool:
        return self._progress.on and self._progress.shown

    def log_l(self, theta: Array) -> Array:
        """ln L at points of the free parameters."""
        theta = np.asarray(theta, dtype=float)
        return self._log_l(theta, self._recorded("", theta[:0], theta))

    def points(self, z: Array) -> Points:
        """Map z to θ and evaluate the likelihood wherever the prior allows.

        Use the z that comes back. From a checkpoint made on another processor it may differ by rounding.
        """
        theta, log_prior, log_jacobian = self.model.prior.forward(z)
        inside = log_prior > -np.inf
        batch = self._recorded("", z, theta[inside])
        if batch is not None and batch.z is not z:
            if not np.array_equal(batch.z, z):
                theta, log_prior, log_jacobian = self.model.prior.forward(z := batch.z.copy())
                inside = log_prior > -np.inf
            theta[inside] = batch.theta
        log_l = np.full(len(z), -np.inf)
        log_l[inside] = self._log_l(theta[inside], batch)
        return Points(z, theta, log_l, log_prior, log_jacobian)

    def derived(self, theta: Array) -> dict[str, Array]:
        """The model's derived parameters, which use the workers and the checkpoint too. They are not `calls`."""
        names, count = self.model.derived, self._progress.count
        self.report("derived parameters", total=count + len(theta) * len(names))
        columns = {name: self._values(name, theta, self._recorded(name, theta[:0], theta)) for name in names}
        self._progress.count = count
        return columns

    def report(self, stage: str, log_z: Estimate | float | None = None, total: float | None = None) -> None:
        """Tell the progress display the stage, the present ln Z and the number of calls expected in all."""
        self._progress.describe(stage, log_z, total)

    def _recorded(self, name: str, z: Array, theta: Array) -> Batch | None:
        """The checkpoint's entry for the next batch, old or new."""
        if not name and len(theta) > self.calls_left:
            raise OutOfCalls
        if self._checkpoint is None or not len(theta):
            return None
        if (batch := self._checkpoint.recorded(self._batches, name, z, theta)) is None:
            self._checkpoint.start(batch := Batch.new(self._batches, name, z, theta))
        return batch

    def _log_l(self, theta: Array, batch: Batch | None) -> Array:
        values = self._values("", theta, batch)
        self.calls += len(theta)
        if not (len(values) == 1 and ZERO < values[0] < np.inf):  # single points come by the million
            self.model.screen(values, theta)
            if self.model.nan_is_zero:
                self.nans += int(np.isnan(values).sum())
                values[np.isnan(values)] = -np.inf
        return values

    def _values(self, name: str, theta: Array, batch: Batch | None) -> Array:
        if not len(theta):
            return np.empty(0)
        position, self._batches = self._batches, self._batches + 1
        if self._plain:
            return self._dispatcher.at_once(name, theta, position)
        batch = batch or Batch.new(position, name, theta[:0], theta)
        edges = self._dispatcher.edges(len(theta), position)
        done = np.logical_and.reduceat(batch.known, edges[:-1])
        if done.any():
            self._progress.advance(int(np.diff(edges)[done].sum()), replayed=True)
        with closing(self._dispatcher.parts(name, theta, edges, (~done).nonzero()[0])) as parts:
            for rows, values in parts:
                # A value that stops the run is not recorded, so that a mended likelihood can continue.
                if not (name or values.max() < np.inf):
                    self.model.screen(values.copy(), theta[rows])
                batch.values[rows] = values
                if self._checkpoint is not None:
                    self._checkpoint.journal.add_values(batch, rows)
                self._progress.advance(len(rows))
        return batch.values.copy()
