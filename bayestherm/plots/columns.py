"""Which parameters a figure shows, and their values in each run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import unknown
from ..priors import Parameter
from ..run import Run
from ..run.record import Range
from ..run.summary import unwrap, vectors

Runs = Run | Mapping[str, Run]
Truths = Mapping[str, ArrayLike] | ArrayLike | None

THINNING = 0.7  # the width of the last 0.5% over that of the 2% before it: ¼ at a wall, and over 1 for a Gaussian
MOST_NUMBERED = 24  # more parameters that differ only by a number, as b0, b1, …, are drawn as a vector


def numbered(name: str) -> tuple[str, int | None]:
    """A name's stem, and the number that it ends in."""
    match = re.fullmatch(r"(.*?[^\d_])_?(\d+)", name)
    return (match[1], int(match[2])) if match else (name, None)


def families(names: Sequence[str]) -> dict[str, list[str]]:
    """The names grouped by vector, where a long series of numbered names counts as one."""
    groups = vectors(names)
    series: dict[str, list[str]] = {}
    for name in names:
        series.setdefault(numbered(name)[0], []).append(name)
    for members in series.values():
        if len(members) > MOST_NUMBERED:
            groups = {key: group for key, group in groups.items() if group[0] not in members}
            groups[f"{members[0]} … {members[-1]}"] = members
    return groups


@dataclass(frozen=True, eq=False)
class Column:
    """One parameter at the points that carry weight."""

    parameter: Parameter
    values: Array
    weight: Array
    size: float  # the number of independent points that it is worth

    @cached_property
    def step(self) -> float:
        """The spacing of a discrete parameter, or else 0."""
        if self.parameter.kind != "discrete":
            return 0.0
        gaps = np.diff(np.unique(self.values))
        return float(gaps.min()) if len(gaps) else 1.0

    @cached_property
    def spread(self) -> Array:
        """The values, with discrete ones spread evenly over their cells."""
        return self.values + self.step * (np.random.default_rng(0).random(len(self.values)) - 0.5)

    @cached_property
    def span(self) -> Range:
        """The range to draw: nearly all the probability and a margin, ending at any wall."""
        finite = np.isfinite(self.values)
        if not finite.any():
            return 0.0, 1.0
        levels = [0.005, 0.025, 0.975, 0.995]
        quantiles = np.quantile(self.values[finite], levels, weights=self.weight[finite], method="inverted_cdf")
        low, inner_low, inner_high, high = quantiles
        least, most = self.values[finite].min(), self.values[finite].max()
        # The last point marks a wall, of the prior's or any other, only if the points do not thin out before it.
        if not self.step and low - least > THINNING * (inner_low - low):
            least = max(2 * least - inner_low, min(least, self._walls[0]))
        if not self.step and most - high > THINNING * (high - inner_high):
            most = min(2 * most - inner_high, max(most, self._walls[1]))
        if high == low and not self.step:
            return low - (0.01 * abs(low) or 1.0), high + (0.01 * abs(low) or 1.0)
        margin = 0.2 * (high - low) or self.step
        return max(low - margin, least) - self.step / 2, min(high + margin, most) + self.step / 2

    @property
    def _walls(self) -> Range:
        return (-np.inf, np.inf) if self.parameter.kind == "periodic" else self.parameter.bounds

    def nearest(self, value: float) -> float:
        """The value, or for a periodic parameter its copy that is nearest to the points."""
        if self.parameter.kind != "periodic":
            return value
        period = self.parameter.bounds[1] - self.parameter.bounds[0]
        return value + period * round((sum(self.span) / 2 - value) / period)


class Posterior:
    """One run at one state, with its free and derived parameters by name."""

    def __init__(self, run: Run, T: float, lam: float) -> None:
        self.state = run.at(T, lam)
        if not self.state.supported:
            raise ValueError(f"This run has no result at T = {T:g}, λ = {lam:g}, so there is nothing to draw.")
        self.known = {p.name: (p, x) for p, x in zip(run.parameters, run.theta.T, strict=True)}
        self.known |= {name: (Parameter(name, name), x) for name, x in run.derived.items()}
        self._keep = self.state.weights > 1e-9 * self.state.weights.max()
        self.weight = self.state.weights[self._keep]

    def values(self, name: str) -> Array:
        return self.known[name][1][self._keep]

    def quantiles(self, name: str, levels: Sequence[float]) -> Array:
        parameter, x = self.known[name][0], self.values(name)
        x = unwrap(x, self.weight, parameter.bounds) if parameter.kind == "periodic" else x
        return np.quantile(x, levels, weights=self.weight, method="inverted_cdf")

    def column(self, name: str, label: str | None, near: Column | None) -> Column:
        """A periodic parameter is moved by whole periods to lie by `near`, the same one in another run."""
        (parameter, every), x = self.known[name], self.values(name)
        if parameter.kind == "periodic":
            x = unwrap(x, self.weight, parameter.bounds)
            middle = self.weight @ x
            x = x + (near.nearest(middle) - middle if near else 0)
            every = np.zeros(len(every))
            every[self._keep] = x
        # The error of one probability tells how much a chain's correlated points are worth.
        below = self.state.average(every < np.median(x))
        worth = below.value * (1 - below.value) / below.error**2 if below.error > 1e-9 else np.inf
        shown = replace(parameter, label=label) if label else parameter
        return Column(shown, x, self.weight, max(min(self.state.ess, worth), 30))


class Selection:
    """Runs by label, and the parameters to draw: those named, where a vector's name means all of it, or else all."""

    def __init__(self, runs: Runs, names: Sequence[str] | None, T: float, lam: float) -> None:
        named = dict(runs) if isinstance(runs, Mapping) else {"posterior": runs}
        self.posteriors = {label: Posterior(run, T, lam) for label, run in named.items()}
        every = list(dict.fromkeys(name for posterior in self.posteriors.values() for name in posterior.known))
        self.groups = {name: [name] for name in every} | vectors(every)
        wanted = every if names is None else [names] if isinstance(names, str) else names
        for name in set(wanted) - set(self.groups):
            raise ValueError(unknown("free or derived parameter", name, vectors(every) if len(every) > 30 else every))
        self.names = [element for name in wanted for element in self.groups[name]]
        if not self.names:
            raise ValueError("There is no free parameter to draw.")

    def few(self, most: int) -> list[str]:
        """Single parameters first, which are often a hierarchy's; then each vector's elements, its extremes first."""
        groups = families(self.names).values()
        single = [names[0] for names in groups if len(names) == 1]
        ranked = [self._extremes_first(names) for names in groups if len(names) > 1]
        elements = [name for turn in zip_longest(*ranked) for name in turn if name]
        single = single[: most - min(len(elements), most // 4)]
        chosen = {*single, *elements[: most - len(single)]}
        return [name for name in self.names if name in chosen]

    def _extremes_first(self, names: list[str]) -> list[str]:
        owners = [next(x for x in self.posteriors.values() if name in x.known) for name in names]
        order = np.argsort([owner.weight @ owner.values(name) for owner, name in zip(owners, names, strict=True)])
        return [names[i] for i in np.column_stack([order[::-1], order]).ravel()[: len(names)]]

    def columns(self, name: str, labels: Mapping[str, str] | None) -> dict[int, Column]:
        """The parameter in each run that has it, by the run's number."""
        found: dict[int, Column] = {}
        for k, posterior in enumerate(self.posteriors.values()):
            if name in posterior.known:
                found[k] = posterior.column(name, (labels or {}).get(name), next(iter(found.values()), None))
        return found

    def truths(self, given: Truths, shown: Sequence[str]) -> dict[str, float]:
        """The finite values among a dict by name, or among a list with one for each parameter that is shown."""
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            if np.shape(given) != (len(shown),):
                raise ValueError(f"Give one truth for each of the {len(shown)} parameters drawn, or a dict by name.")
            given = dict(zip(shown, np.asarray(given, dtype=float), strict=True))
        fixed = {name for posterior in self.posteriors.values() for name in posterior.state.run.fixed}
        found: dict[str, float] = {}
        for name in set(given) - fixed - set(self.groups):
            raise ValueError(unknown("parameter in truths:", name, vectors(self.groups)))
        for name in set(given) & set(self.groups):
            values, names = np.ravel(np.asarray(given[name], dtype=float)), self.groups[name]
            if len(values) != len(names):
                raise ValueError(f"The truth of {name!r} needs {len(names)} values, not {len(values)}.")
            found |= {element: x for element, x in zip(names, values, strict=True) if np.isfinite(x)}
        return found
