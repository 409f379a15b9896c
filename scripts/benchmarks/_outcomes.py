"""What the seeds of one trial add up to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from .problems import Array
from .real_problems import LOWER_BOUNDS
from .trial import EXACT, REAL, Row, log_z


@cache
def answer(name: str) -> tuple[float, float]:
    """ln Z at T = λ = 1, and its uncertainty."""
    return (EXACT[name]().log_z(1.0), 0.0) if name in EXACT else (REAL[name].log_z, REAL[name].error)


@dataclass(frozen=True)
class Seeds:
    """The rows of one sampler on one problem. Arrays have an entry for each, which is NaN where it gave no result."""

    rows: list[Row]

    @property
    def problem(self) -> str:
        return self.rows[0]["problem"]

    def mean(self, key: str) -> float:
        return float(np.mean([row[key] for row in self.rows]))

    def cost(self, key: str, spec: str) -> str:
        """The mean, after > if a trial did not finish."""
        return ">" * (not all(row["finished"] for row in self.rows)) + format(self.mean(key), spec)

    @property
    def misses(self) -> Array:
        return np.array([log_z(row)[0] for row in self.rows]) - answer(self.problem)[0]

    @property
    def errors(self) -> Array:
        return np.array([log_z(row)[1] for row in self.rows])

    @property
    def failures(self) -> int:
        return int(np.isnan(self.misses).sum())

    @property
    def pulls(self) -> Array:
        """Misses in units of the run's error and the answer's together. Only falling short of a bound is a miss."""
        pulls = self.misses / np.hypot(self.errors, answer(self.problem)[1])
        return np.minimum(pulls, 0) if self.problem in LOWER_BOUNDS else pulls

    def reached(self) -> list[str]:
        """The ranges of λ and of T that every run with a result supports."""
        ranges = np.array([row["range"] for row in self.rows if "range" in row and not row["fault"]])
        if not len(ranges):
            return ["", ""]
        return [f"{ranges[:, axis, 0].max():.2g}–{ranges[:, axis, 1].min():.3g}" for axis in (1, 0)]


def pooled_pulls(groups: list[Seeds]) -> Array:
    """Of all the trials whose answer is known, and not just bounded."""
    return np.array([pull for seeds in groups if seeds.problem not in LOWER_BOUNDS for pull in seeds.pulls])


def largest(x: Array) -> float:
    """The entry that is furthest from 0, with its sign."""
    return float(x[np.nanargmax(np.abs(x))]) if np.isfinite(x).any() else np.nan
