"""A model's whole prior: the product of its factors, and its fixed values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from ..arrays import Array, log_normal
from ..errors import unknown
from . import maps
from .building import Entry, build
from .conditional import Dependent, finite_forward
from .derivatives import Weights
from .factor import Elementwise, Factor, Mapped, clip
from .kinds import Conditional, Density, Posterior
from .layout import Block, Layout, element_labels, element_names
from .normalisation import Constraint
from .parents import Parents
from .table import PriorTable

Placed = tuple[slice | Array, Factor]  # a factor, and the free parameters that it covers
EXACT = 0.01  # the spread in ln weight below which normal z are draws from the prior as they stand
LONG = 200  # gathering a vector this long into a group with others costs more than a call of its own
PILOT, MOST_BATCHES = 4096, 2000


class BadPrior(ValueError):
    """A mistake in the prior under one `key` of a model's dict."""

    key: Any


@dataclass(frozen=True)
class Parameter:
    """A free parameter. Its kind is "continuous", "periodic" or "discrete"."""

    name: str
    label: str
    kind: str = "continuous"
    bounds: tuple[float, float] = (-np.inf, np.inf)


class Prior:
    """The prior of the free parameters, built from the dict that a `Model` takes. Arrays have shape (n, dim)."""

    def __init__(self, priors: Mapping[Any, Any], labels: Mapping[str, str]) -> None:
        entries = _entries(priors)
        self.given = dict(priors)
        self.layout = _layout(entries)
        self.names, self.fixed, self.free = self.layout.names, self.layout.fixed, self.layout.free
        self.factors: list[tuple[slice, Factor]] = []
        self.dim, keys = 0, []
        for key, entry in entries.items():
            for factor in entry.factors:
                self.factors.append((slice(self.dim, self.dim + factor.size), factor))
                self.dim += factor.size
                keys.append(key)
        self.proper = all(factor.proper for _, factor in self.factors)
        self.flat = all(factor.flat for _, factor in self.factors)
        self.log_error = float(np.linalg.norm([factor.log_error for _, factor in self.factors]))
        self.constraint: Constraint | None = None
        self.log_share = 0.0
        self._order = self._dependents_in_order(keys)
        self._try_dependents(keys)
        self.reach = self._ends("reach")
        self._limited = _compact(np.flatnonzero(np.isfinite(self.reach).any(0)))
        self.parameters = self._parameters(labels)

    def __getstate__(self) -> dict[str, Any]:
        """A copy whose `factors` are removed holds no distribution, so workers need not import scipy.stats."""
        state = {key: value for key, value in vars(self).items() if key not in ("_groups", "table")}
        return state if self.factors else state | {"given": {}, "constraint": None}

    def constrain(self, constraint: Constraint) -> None:
        """Cut the prior to where a condition holds, and normalise it again if it is proper."""
        if not self.dim:
            if not constraint(np.empty((1, 0)))[0]:
                raise ValueError("The constraint fails at the fixed values.")
        elif self.proper:
            self.log_share, error = constraint.log_share(self.forward, self.dim)
            self.log_error = float(np.hypot(self.log_error, error))
        self.constraint = constraint

    @cached_property
    def table(self) -> PriorTable | None:
        return None if self.constraint or self._order else PriorTable.of(self._groups, self.dim)

    @cached_property
    def uniform_axes(self) -> Array:
        """Indices of the coordinates whose prior is uniform, periodic ones included."""
        axes = [np.arange(self.dim)[where] for where, factor in self.factors if isinstance(factor, maps.Uniform)]
        return np.concatenate([np.zeros(0, dtype=int), *axes])

    @property
    def normalised_blindly(self) -> bool:
        """Whether some part is a `Density`, whose integral was sought with no quantiles to show where its mass lies."""
        return any(isinstance(getattr(given, "prior", given), Density) for given in self.given.values())

    @property
    def parents(self) -> set[str]:
        """The names of the parameters on which a conditional prior depends."""
        return {name for _, factor in self.factors if isinstance(factor, Dependent) for name in factor.names}

    @cached_property
    def periodic_axes(self) -> Array:
        """Indices of the coordinates that lie on a circle."""
        return np.flatnonzero([parameter.kind == "periodic" for parameter in self.parameters])

    def forward(self, z: Array) -> Mapped:
        """θ, ln π(θ) and ln |dθ/dz|. Beyond the maps' reach ln π is −inf."""
        theta = np.zeros(z.shape)
        log_prior, log_jacobian = np.zeros(len(z)), np.zeros(len(z))
        inside = self._within_reach(z)
        if inside is not z:
            log_prior[(inside != z).any(1)] = -np.inf
            z = inside
        for where, factor in self._groups:
            theta[:, where], density, stretch = factor.forward(z[:, where])
            log_prior += density
            log_jacobian += stretch
        for where, factor in self._dependents(theta):
            theta[:, where], density, stretch = finite_forward(factor, z[:, where])
            log_prior += density
            log_jacobian += stretch
        log_prior = self._cut(theta, log_prior)
        return theta, log_prior, np.where(log_prior > -np.inf, log_jacobian, 0.0)

    def pull_back(
        self, z: Array, theta: Array, gradient: Array, density: float | Array = 0.0, jacobian: float | Array = 0.0
    ) -> Array:
        """The gradient in z of f(θ) + density · ln π(θ) + jacobian · ln |dθ/dz|.

        Parameters
        ----------
        z, theta
            Points, and θ from `forward`.
        gradient
            ∂f/∂θ there, shape (n, dim).
        density, jacobian
            Numbers, or one for each point. One call with both costs no more than one with neither.

        Returns
        -------
        Array
            Shape (n, dim). Steps, as of a discrete parameter, add nothing. It has no meaning where π = 0.
        """
        density, jacobian = (x[:, None] if isinstance(x, np.ndarray) and x.ndim else x for x in (density, jacobian))
        weights, result = Weights(gradient, density, jacobian), np.empty(z.shape)
        if not len(z):
            return result
        z = self._within_reach(z)
        if self._order:
            gradient = gradient.astype(float)  # a copy, to which children add
        with np.errstate(all="ignore"):
            for i in reversed(self._order):
                where, factor = self.factors[i]
                assert isinstance(factor, Dependent)
                values, own = factor.parents.of(theta), weights.on(gradient[:, where])
                result[:, where], by_values = factor.differentiate(values, z[:, where], theta[:, where], own)
                factor.parents.add_to(gradient, by_values)
            for axes, group in self._groups:
                result[:, axes] = group.pull_back(z[:, axes], theta[:, axes], weights.on(gradient[:, axes]))
        return result

    def log_density_gradient(self, z: Array, theta: Array) -> Array:
        """∂ ln π(θ(z))/∂z, shape (n, dim)."""
        return self.pull_back(z, theta, np.zeros(z.shape), density=1.0)

    def inverse(self, theta: Array) -> Array:
        """z at θ. A row may be NaN if it lies outside the prior, or if a `Joint` could not be solved there."""
        z = np.empty(theta.shape)
        with np.errstate(all="ignore"):
            for where, factor in (*self._groups, *self._dependents(theta)):
                z[:, where] = factor.inverse(theta[:, where])
        return z

    def log_density(self, theta: Array) -> Array:
        total = np.zeros(len(theta))
        with np.errstate(all="ignore"):
            for where, factor in (*self._groups, *self._dependents(theta)):
                total += factor.log_density(theta[:, where])
        return self._cut(theta, np.where(np.isnan(total), -np.inf, total))

    def truncated(self, z: Array) -> Array:
        """Whether each point lies at the limit of the maps, so that an ensemble with weight there is cut off."""
        found = np.zeros(len(z), dtype=bool)
        for where, factor in (*self._groups, *(self.factors[i] for i in self._order)):
            found |= factor.truncated(z[:, where])
        return found

    def rounded(self, z: Array) -> Array:
        """Whether ln π at each point is only a stand-in, because θ has rounded onto an edge."""
        found = np.zeros(len(z), dtype=bool)
        z = self._within_reach(z)
        dependents = self._dependents(self.forward(z)[0]) if self._order else ()
        for where, factor in (*self._groups, *dependents):
            found |= factor.rounded(z[:, where])
        return found

    def draw_z(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws from the prior, in z. Where the maps do not make z exactly normal, by rejection."""
        if not self.proper:
            raise ValueError("An improper prior has no draws, because it cannot be normalised. Give it a finite range.")
        z = rng.normal(size=(size, self.dim))
        if np.abs(self._log_weight(z)).max(initial=0) < EXACT:
            return z
        kept: list[tuple[Array, Array]] = []
        top = -np.inf
        for _ in range(MOST_BATCHES):
            z = rng.normal(size=(max(size, PILOT), self.dim))
            log_weight = self._log_weight(z)
            # Each point would be kept under any ceiling up to its level, so the ceiling may still rise.
            level, top = log_weight + rng.exponential(size=len(z)), max(top, log_weight.max())
            kept = [(x[own > top], own[own > top]) for x, own in (*kept, (z, level))]
            if sum(len(x) for x, _ in kept) >= size:
                return np.vstack([x for x, _ in kept])[:size]
        raise ValueError(f"This prior is too far from a product of single humps to give {size:,} independent draws.")

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws from the prior."""
        return self.forward(self.draw_z(size, rng))[0]

    def complete(self, theta: Array) -> Array:
        """A new array with the fixed and implied values put in their places, as the likelihood takes it."""
        return self.layout.complete(theta)

    def _within_reach(self, z: Array) -> Array:
        """z, clipped to the reach of the maps. Usually that is the same array."""
        limited, (low, high) = z[:, self._limited], self.reach[:, self._limited]
        return z if ((limited >= low) & (limited <= high)).all() else clip(z, self.reach[0], self.reach[1])

    def _log_weight(self, z: Array) -> Array:
        _, log_prior, log_jacobian = self.forward(z)
        return log_prior + log_jacobian - log_normal(z)

    def _cut(self, theta: Array, log_prior: Array) -> Array:
        return log_prior if self.constraint is None else self.constraint.cut(theta, log_prior) - self.log_share

    @cached_property
    def _groups(self) -> list[Placed]:
        """The independent factors, with all that share a standard map joined into one."""
        groups: list[Placed] = []
        alike: dict[Any, list[tuple[slice, Elementwise]]] = {}
        for where, factor in self.factors:
            if isinstance(factor, Elementwise):
                alone = where.start if factor.size >= LONG else None
                alike.setdefault((type(factor), factor.standard, alone), []).append((where, factor))
            elif not isinstance(factor, Dependent):
                groups.append((where, factor))
        for members in alike.values():
            axes = np.concatenate([np.arange(where.start, where.stop) for where, _ in members])
            joined = type(members[0][1]).join([factor for _, factor in members])
            groups.append((_compact(axes), joined))
        return groups

    def _dependents(self, theta: Array) -> Iterator[Placed]:
        """Each conditional prior's factor at these points. θ may be filled in as they come."""
        for i in self._order:
            where, factor = self.factors[i]
            assert isinstance(factor, Dependent)
            yield where, factor.given(factor.parents.of(theta))

    def _dependents_in_order(self, keys: list[Any]) -> list[int]:
        """The places of the conditional priors among the factors, each after those that it depends on."""
        dependents = {keys[i]: (i, own) for i, (_, own) in enumerate(self.factors) if isinstance(own, Dependent)}
        owners = {name: key for key in dependents for name in _names(key)}
        graph = {}
        for key, (_, factor) in dependents.items():
            for name in set(factor.names) - set(self.layout.blocks):
                with _blaming(key):
                    raise ValueError(unknown("parameter", name, self.layout.blocks))
            graph[key] = [owners[name] for name in factor.names if name in owners]
        try:
            return [dependents[key][0] for key in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            cycle = ", which depends on ".join(map(repr, error.args[1][::-1]))
            raise ValueError(f"The conditional priors form a cycle: {cycle}.") from None

    def _try_dependents(self, keys: list[Any]) -> None:
        if not self._order:
            return
        rows = max(2**16 // self.dim, 100) + 1
        z, theta = np.random.default_rng(0).normal(size=(rows, self.dim)), np.zeros((rows, self.dim))
        for where, factor in self._groups:
            theta[:, where] = factor.forward(clip(z[:, where], *factor.reach))[0]
        for i in self._order:
            where, factor = self.factors[i]
            assert isinstance(factor, Dependent)
            parents = Parents(factor.names, self.layout, theta, self._ends("bounds"), self._kinds())
            with _blaming(keys[i]):
                theta[:, where] = factor.try_out(parents, parents.of(theta), z[:, where])

    def _ends(self, which: str) -> Array:
        """One of the factors' ranges, for each free parameter: shape (2, dim)."""
        ends = np.empty((2, self.dim))
        for where, factor in self.factors:
            ends[0, where], ends[1, where] = getattr(factor, which)
        return ends

    def _kinds(self) -> list[str]:
        return [kind for _, factor in self.factors for kind in np.broadcast_to(factor.kind, factor.size).tolist()]

    def _parameters(self, labels: Mapping[str, str]) -> tuple[Parameter, ...]:
        known = dict.fromkeys([*self.layout.blocks, *self.names])
        for name in set(labels) - set(known):
            raise ValueError(unknown("parameter in labels:", name, known))
        shown: dict[str, str] = {}
        for name, block in self.layout.blocks.items():
            own = element_labels(labels.get(name, name), block.shape)
            shown |= dict(zip(self.names[block.start : block.stop], own, strict=True))
        names = [name for name, free in zip(self.names, self.free, strict=True) if free]
        return tuple(
            Parameter(name, labels.get(name, shown[name]), kind, (low, high))
            for name, kind, (low, high) in zip(names, self._kinds(), self._ends("bounds").T.tolist(), strict=True)
        )


def _compact(axes: Array) -> slice | Array:
    """Rising indices, as a slice if they are consecutive."""
    return slice(axes[0], axes[-1] + 1) if len(axes) and np.ptp(axes) < len(axes) else axes


def _names(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


@contextmanager
def _blaming(key: Any) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, LookupError) as error:
        mistake = BadPrior(f"The prior of {key!r}: {error}")
        mistake.key = key
        raise mistake from error


def _entries(priors: Mapping[Any, Any]) -> dict[Any, Entry]:
    entries, built = {}, {}
    for key, given in priors.items():
        names = _names(key)
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(f"Parameter names must be distinct strings, which {key!r} is not.")
        with _blaming(key):
            if (id(given), len(names)) not in built or isinstance(given, Conditional):
                built[id(given), len(names)] = build(given, len(names))
            entries[key] = entry = built[id(given), len(names)]
            if len(names) > 1 and entry.count == 1:
                raise ValueError("several names need a prior of several parameters, such as bt.Joint or bt.Vector.")
            if len(names) > 1 and entry.count != len(names):
                raise ValueError(f"it has {entry.count} dimensions, so its key must be one name, or that many.")
            if isinstance(given, Posterior) and set(names) == set(given.run.names) and names != given.run.names:
                raise ValueError(f"the earlier run has its parameters in the order {given.run.names}.")
    return entries


def _layout(entries: Mapping[Any, Entry]) -> Layout:
    names: list[str] = []
    fixed: dict[str, float] = {}
    taken: set[str] = set()
    blocks, simplexes = {}, []
    for key, entry in entries.items():
        start = len(names)
        whole = len(_names(key)) == 1 and (entry.count > 1 or isinstance(key, str))
        for name in _names(key):
            own = element_names(name, entry.shape if whole else ())
            if taken & {name, *own}:
                raise ValueError(f"Parameter names must be distinct strings, which {key!r} is not.")
            taken |= {name, *own}
            blocks[name] = Block(len(names), len(names) + len(own), entry.shape if whole else ())
            names += own
        fixed |= dict(zip(names[start:], entry.fixed, strict=False))
        if entry.simplex:
            simplexes.append(slice(start, len(names) - 1))
    return Layout(names, blocks, fixed, simplexes)
