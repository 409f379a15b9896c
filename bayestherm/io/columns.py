"""The named columns of another sampler's output, and the run that they make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import ZERO
from ..priors import Parameter
from ..run import Run
from ..run.record import Range, Support
from .settings import beside, optional_text

STEPS = np.array([1.05, 1.1, 1.25, 1.5, 2.0, 10.0])  # the factors in T and λ at which a run's reach is tried


@dataclass(frozen=True)
class Columns:
    """What each column of parameters is."""

    names: Sequence[str]
    derived: frozenset[str] = frozenset()
    labels: dict[str, str] = field(default_factory=dict)
    named: bool = True  # False where the names are ours

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"The run has more than one column named {repeated[0]!r}.")

    @classmethod
    def numbered(cls, count: int) -> Columns:
        return cls([f"p{i}" for i in range(count)], named=False)

    @classmethod
    def from_paramnames(cls, root: str, count: int) -> Columns:
        """From GetDist's list of names and LaTeX labels, in which a star marks a derived parameter."""
        path = beside(root, ".paramnames")
        lines = (line.split("#")[0].strip() for line in optional_text(path).splitlines())
        rows = [line.split(maxsplit=1) for line in lines if line]
        if not rows:
            return cls.numbered(count)
        if len(rows) != count:
            raise ValueError(f"{path} names {len(rows)} parameters, but the run's files have columns for {count}.")
        names = [row[0].rstrip("*") for row in rows]
        return cls(
            names,
            frozenset(name for name, row in zip(names, rows, strict=True) if row[0].endswith("*")),
            {name: f"${row[1]}$" for name, row in zip(names, rows, strict=True) if row[1:]},
        )

    @property
    def free(self) -> Array:
        return np.array([name not in self.derived for name in self.names], dtype=bool)

    def run(self, values: Array, log_l: Array, T: float = 1.0, **fields: Any) -> Run:
        """The run with these columns of `values`. It sampled temperature T, and the `fields` are its own."""
        theta = values[:, self.free]
        if not np.isfinite(theta).all():
            raise ValueError(f"Point {np.argmin(np.isfinite(theta).all(1)) + 1} has a parameter that is not finite.")
        return Run(
            parameters=tuple(Parameter(x, self.labels.get(x, x)) for x in self.names if x not in self.derived),
            theta=theta,
            log_l=np.where(log_l <= ZERO, -np.inf, log_l),
            derived={name: x.copy() for name, x in zip(self.names, values.T, strict=True) if name in self.derived},
            settings={"named": self.named, "temperature": T},
            support=Support((((T, T), (1.0, 1.0)),)),
            **fields,
        )


def with_reach(run: Run) -> Run:
    """The run, with its support stretched along T and along λ as far as its weights hold."""
    if run.fault:
        return replace(run, support=Support(()))
    T, low = run.settings["temperature"], 0.0 if "live_points" in run.diagnostics else 1.0
    run = replace(run, support=Support((((T, T), (low, 1.0)),)))

    def stretch(axis: str, end: float, factors: Array) -> float:
        for value in end * factors if end else []:
            if not run.at(*((value, 1.0) if axis == "T" else (T, value)), quiet=True).supported:
                break
            end = float(value)
        return end

    def span(axis: str, low: float, high: float) -> Range:
        return stretch(axis, low, 1 / STEPS), stretch(axis, high, STEPS)

    temperatures, couplings = span("T", T, T), span("lam", low, 1.0)
    rectangles = [((T, T), couplings), (temperatures, (1.0, 1.0))]
    wide = [sides for sides in rectangles if any(a < b for a, b in sides)]
    return replace(run, support=Support(tuple(wide or rectangles[:1])))
