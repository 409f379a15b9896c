"""Checks, counts and limits the calls of a model's likelihood."""

from __future__ import annotations

import os
from concurrent.futures import Executor

import numpy as np

from ..arrays import Array
from ..estimate import Estimate
from ..model import Model
from .points import Points

CHUNK = 2048  # most points in one call of a vectorised likelihood, which bounds its memory


class OutOfCalls(Exception):
    """The next batch would pass `max_calls`. None of it was evaluated."""


class Evaluator:
    """Use it as a context manager."""

    def __init__(
        self,
        model: Model,
        *,
        max_calls: float = np.inf,
        workers: int | None = None,
        executor: Executor | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> None:
        self.model, self.max_calls = model, max_calls
        self.calls = self.nans = 0

    def __enter__(self) -> Evaluator:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    @property
    def calls_left(self) -> float:
        return self.max_calls - self.calls

    def log_l(self, theta: Array) -> Array:
        """ln L at points of the free parameters."""
        if len(theta) > self.calls_left:
            raise OutOfCalls
        values = np.empty(len(theta))
        for start in range(0, len(theta), CHUNK):
            values[start : start + CHUNK] = self.model.log_l(theta[start : start + CHUNK])
        self.calls += len(theta)
        if self.model.nan_is_zero:
            self.nans += int(np.isnan(values).sum())
            values[np.isnan(values)] = -np.inf
        return values

    def points(self, z: Array) -> Points:
        """Map z to θ and evaluate the likelihood wherever the prior allows."""
        theta, log_prior, log_jacobian = self.model.prior.forward(z)
        inside = log_prior > -np.inf
        log_l = np.full(len(z), -np.inf)
        log_l[inside] = self.log_l(theta[inside])
        return Points(z, theta, log_l, log_prior, log_jacobian)

    def report(self, stage: str, log_z: Estimate | float | None = None, total: float | None = None) -> None:
        """Tell the progress display the stage, the present ln Z and the number of calls expected in all."""
