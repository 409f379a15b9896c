"""What the topics share: the runs, and the ladders of states along which they are read."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

import numpy as np
from pydantic import NonNegativeFloat

from ... import thermo
from ...arrays import Array
from ...errors import ReliabilityWarning
from ...run import Run
from ...run.record import Range, Support
from ...run.state import State
from ..outcome import Outcome
from ..settings import Section


class Quoted(Section):
    value: float
    error: NonNegativeFloat = 0.0


class Published(Section):
    """Values from the literature at T = λ = 1, to print beside ours."""

    source: str
    log_z: Quoted | None = None
    entropy: Quoted | None = None
    kl: Quoted | None = None
    n_eff: Quoted | None = None
    gaussian_entropy: Quoted | None = None
    gaussian_entropy_differenced: Quoted | None = None
    remark: str = ""


@dataclass(frozen=True)
class Study:
    """Runs of one model, by name. The ladders cover the range that was `asked` for, or else what the runs reached."""

    runs: Mapping[str, Run]
    asked: Support | None = None
    parallel: Mapping[str, Any] = field(default_factory=dict)
    published: Published | None = None
    corner: Sequence[str] | None = None
    learning: bool = True
    covolume: bool | None = None
    labels: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def support(self) -> Support:
        reached = (sides for run in self.answers.values() for sides in run.support.rectangles)
        return self.asked or Support(tuple((_inwards(T), _inwards(lam)) for T, lam in reached))

    @cached_property
    def posteriors(self) -> dict[str, State]:
        return {name: run.at(quiet=run.fault is not None) for name, run in self.runs.items()}

    @cached_property
    def answers(self) -> dict[str, Run]:
        """The runs that have a result, the most precise first."""
        good = {name: state for name, state in self.posteriors.items() if state.supported}
        return {
            name: self.runs[name] for name in sorted(good, key=lambda x: np.nan_to_num(good[x].log_z.error, nan=1e9))
        }

    @cached_property
    def lead(self) -> str:
        """The name of the run that speaks for all."""
        return next(iter(self.answers or self.runs))

    @property
    def main(self) -> Run:
        return self.runs[self.lead]

    @property
    def posterior(self) -> State:
        return self.posteriors[self.lead]

    @cached_property
    def gaussian(self) -> thermo.Approximation | None:
        """The Gaussian with the posterior's moments, where its entropy can be compared with the posterior's."""
        continuous = all(p.kind != "discrete" for p in self.main.parameters)
        return thermo.moment_matched(self.main) if continuous and np.isfinite(self.posterior.entropy.value) else None

    @cached_property
    def T(self) -> Array:
        return ladder(*self.support.through_posterior()[0]) if self.main.log_prior is not None else np.ones(1)

    @cached_property
    def lam(self) -> Array:
        """Even in ln λ, from where the ensemble begins to leave the prior; and 0 if that is supported."""
        _, (low, high) = self.support.through_posterior()
        if low > 0:
            return ladder(low, high)
        trials = np.logspace(-16, -1, 16)
        felt = self.main.at(lam=trials, quiet=True).dimension.value > 0.02
        return np.r_[0, ladder(trials[felt].min(initial=0.1) / 10, high)]


def run_files(runs: Mapping[str, Run], covolume: bool | None) -> Outcome:
    """NAME.h5 for each run. See `Run.save` for `covolume`."""
    files = {}
    for name, run in runs.items():
        # The report adds the covolume of a slow matrix if there is time, and that must not decide what the file holds.
        kept = run if covolume or run.covolume_by_default else replace(run, columns={})
        kept.optima.update(run.optima)
        files[f"{quote(name, safe='')}.h5"] = partial(kept.save, covolume=covolume)
    return Outcome(files=files)


def ladder(low: float, high: float) -> Array:
    """Round numbers, about even in the logarithm: 1, 1.3, 1.6, 2, 2.5... The ends and 1 are always rungs."""
    start, stop = np.log10([low, high])
    per_decade = 20 if stop - start < 2 else 10 if stop - start < 8 else 5
    steps = np.arange(np.ceil(start * per_decade), stop * per_decade)
    rungs = [float(f"{x:.2g}") for x in 10 ** (steps / per_decade)]
    return np.unique(np.clip([low, 1.0, high, *rungs], low, high))


def _inwards(ends: Range) -> Range:
    """Rounded to three digits, within the range."""
    low, high = (
        float(Context(prec=3, rounding=way).create_decimal(f"{end:.9g}"))
        for end, way in zip(ends, (ROUND_CEILING, ROUND_FLOOR), strict=True)
    )
    return low, high


def quietly() -> AbstractContextManager[Any]:
    """For a calculation whose gaps the report explains in its own words."""
    return warnings.catch_warnings(action="ignore", category=ReliabilityWarning)
