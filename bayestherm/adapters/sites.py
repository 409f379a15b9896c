"""The latent variables of a probabilistic program, as our priors.

Each is given the map of its own distribution. So ln π is in the variables as the user wrote them, with none of the
framework's Jacobians, and a centred hierarchy is sampled as easily as a non-centred one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from scipy import stats

from ..arrays import Array
from ..errors import extra
from ..priors import LKJ, Conditional, Density, Ordered, Prior, Vector
from ..priors.freezing import with_quick_families
from .factors import Gaussians, Pushed, Walks
from .jax import Batched

Values = Mapping[str, Any]
MOST_DENSITIES = 64  # distinct ones in a site, since each is tabulated
DENSITY_BATCHES, ARGUMENT_BATCHES = (1024,), (32, 512)  # few sizes, since each is compiled
ROWS = ("multivariate_normal", "zero_sum_normal", "random_walk")  # families of vectors, which may have parents
REWRITE = "Write it as a function of simpler variables."


@dataclass(frozen=True)
class Site:
    """A latent variable. Its functions are in JAX, and take a dict that holds at least its parents' values.

    Attributes
    ----------
    distribution
        Its name in the framework, for messages.
    family, arguments
        A family of scipy.stats, with its shapes, location and scale. Or "dirichlet" (α), "multivariate_normal" (mean,
        Cholesky root), "zero_sum_normal" (σ), "random_walk" (the steps' means and sizes), "lkj" or "lkj_cholesky" (η),
        "cholesky_covariance" (η), "transformed", or None for any other distribution.
    bounds, log_density
        The range that the framework samples, and ln π of each element. Only for a distribution of one variable.
    order
        1 or −1 if the framework samples only rising or falling values along the last axis.
    base, transform
        For "transformed", the variable that is transformed, and a function and its inverse.
        For "cholesky_covariance", the standard deviations.
    """

    name: str
    shape: tuple[int, ...]
    distribution: str
    parents: tuple[str, ...]
    family: str | None
    arguments: Callable[[Values], Sequence[Any]]
    bounds: Callable[[Values], Sequence[Any]] | None = None
    log_density: Callable[[Values], Any] | None = None
    order: int = 0
    base: Site | None = None
    transform: tuple[Callable[[Any], Any], Callable[[Any], Any]] | None = None

    @property
    def elements(self) -> list[str]:
        return [f"{self.name}[{','.join(map(str, i))}]" for i in np.ndindex(self.shape)] if self.shape else [self.name]

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"The prior of {self.name!r}, {self.distribution}, {reason}")


@dataclass(frozen=True)
class Part:
    """A site's entries in the dict of priors, and how its value follows from their columns."""

    site: Site
    priors: dict[Any, Any]
    complete: Callable[[Any], Any] | None = None  # where only some of the elements are columns
    order: int = 0  # one that the priors do not yet impose
    log_measure: float = 0.0  # ln of our density over the framework's, where that takes another measure

    @cached_property
    def blocks(self) -> list[str]:
        return [name for key in self.priors for name in ([key] if isinstance(key, str) else key)]

    @cached_property
    def columns(self) -> list[str]:
        return self.blocks if self.complete else self.site.elements

    @property
    def size(self) -> int:
        return len(self.columns)

    def value(self, columns: Any) -> Any:
        return (self.complete(columns) if self.complete else columns).reshape(self.site.shape)


def unpack(parts: Sequence[Part], theta: Any) -> dict[str, Any]:
    """The value of each site at one point of their columns."""
    ends = np.cumsum([part.size for part in parts])
    return {part.site.name: part.value(theta[end - part.size : end]) for part, end in zip(parts, ends, strict=True)}


def part_of(site: Site, earlier: Mapping[str, Part]) -> Part:
    parents = [earlier[name] for name in site.parents]
    if site.bounds is not None:
        return _univariate(site, parents)
    if site.family in ROWS:
        return _normal_rows(site, parents)
    if site.family is None:
        raise site.refusal(f"is not among the multivariate distributions that are supported. {REWRITE}")
    if parents or site.order:
        raise site.refusal(f"is supported only with constant arguments, and unordered. {REWRITE}")
    if site.family == "dirichlet":
        alpha = np.broadcast_to(_constants(site.arguments)[0], site.shape).reshape(-1, site.shape[-1])
        return Part(site, _by_rows(site, [stats.dirichlet(row) for row in alpha]))
    if site.family == "transformed":
        assert site.base and site.transform
        base, (push, pull) = part_of(site.base, {}), site.transform
        factor = Pushed(Prior(base.priors, {}), _flat(push, site.shape), _flat(pull, site.shape))
        if factor.size != prod(site.shape):
            raise site.refusal(f"transforms variables that follow from one another. {REWRITE}")
        return Part(site, {_key(site): factor})
    return _correlations(site)


def _key(site: Site) -> Any:
    """A number or a vector goes by its name, and anything else by those of its elements."""
    return site.name if not site.shape or (len(site.shape) == 1 and site.shape[0] > 1) else tuple(site.elements)


def _by_rows(site: Site, priors: Sequence[Any]) -> dict[Any, Any]:
    if len(priors) == 1:
        return {_key(site): priors[0]}
    return dict(zip(map(tuple, np.reshape(site.elements, (len(priors), -1)).tolist()), priors, strict=True))


def _flat(function: Callable[[Any], Any], shape: tuple[int, ...]) -> Callable[[Any], Any]:
    return lambda x: function(x.reshape(shape)).ravel()


def _constants(function: Callable[[Values], Sequence[Any]], parents: Sequence[Part] = ()) -> list[Array]:
    """A site's arguments or bounds. Any parents are put at an arbitrary point."""
    with extra("jax").enable_x64(True):
        values = {part.site.name: np.full(part.site.shape, 0.25) for part in parents}
        return [np.asarray(x, dtype=float) for x in function(values)]


def _elementwise(site: Site, arguments: Sequence[Array]) -> list[Any]:
    """Each argument as one number if the elements share it, and otherwise as a flat array."""
    return [x.flat[0] if (x == x.flat[0]).all() else np.broadcast_to(x, site.shape).ravel() for x in arguments]


def _univariate(site: Site, parents: Sequence[Part]) -> Part:
    assert site.bounds is not None
    size, bounds = prod(site.shape), site.bounds
    low, high, *arguments = _elementwise(site, _constants(lambda x: (*bounds(x), *site.arguments(x)), parents))
    known = site.family is not None
    if site.family:
        distribution = getattr(stats, site.family)(*arguments)
        least, most = distribution.support()
        known = not np.any(((low > least) & ~np.isclose(low, least)) | ((high < most) & ~np.isclose(high, most)))
    if parents:
        if not known:
            problem = "is cut off by its transform" if site.family else "is not among the supported families"
            raise site.refusal(f"depends on {', '.join(site.parents)}, and {problem}. {REWRITE}")
        prior = Conditional(_Given(site, parents), size if site.shape else None)
        return Part(site, {_key(site): prior}, order=site.order)
    each = [distribution] if known else _densities(site, low, high)
    if len(each) > 1:
        return Part(site, dict(zip(site.elements, each, strict=True)), order=site.order)
    if site.order == 1 and not (known and any(map(np.ndim, arguments))):
        return Part(site, _by_rows(site, [Ordered(each[0], site.shape[-1])] * (size // site.shape[-1])))
    return Part(site, {_key(site): Vector(each[0], size) if site.shape else each[0]}, order=site.order)


def _densities(site: Site, low: Any, high: Any) -> list[Density]:
    """The framework's own density of each element, or one for all if they share it."""
    size, log_density = prod(site.shape), site.log_density
    assert log_density is not None
    every = Batched(lambda x: log_density({site.name: x + np.zeros(site.shape)}).ravel(), DENSITY_BATCHES)
    ends = np.column_stack([np.broadcast_to(end, size) for end in (low, high)])
    trials = every(np.clip(np.sinh(np.linspace(-5, 5)), *ends[0]))
    shared = (ends == ends[0]).all() and np.allclose(trials, trials[:, :1], rtol=1e-12, atol=0, equal_nan=True)
    if not shared and size > MOST_DENSITIES:
        raise site.refusal(f"has {size} different densities, and at most {MOST_DENSITIES} are tabulated. {REWRITE}")
    return [Density(partial(_column, every, i), tuple(ends[i])) for i in range(1 if shared else size)]


def _column(function: Batched, column: int, x: Array) -> Array:
    return function(x)[:, column]


def _normal_rows(site: Site, parents: Sequence[Part]) -> Part:
    length, complete, log_measure = site.shape[-1], None, 0.0
    key, size = _key(site), prod(site.shape)
    if site.family == "zero_sum_normal":  # the last of each row follows from the rest
        key = tuple(name for i, name in enumerate(site.elements, 1) if i % length)
        size = len(key)
        complete = partial(_with_zero_sum, length)
        log_measure = (prod(site.shape) - size) * np.log(length) / 2
    given = _Given(site, parents)
    prior = Conditional(given, size) if parents else given.of(np.zeros((1, 0)))
    return Part(site, {key: prior}, complete, site.order, log_measure)


def _with_zero_sum(length: int, columns: Any) -> Any:
    rows = columns.reshape(-1, length - 1)
    return extra("jax").numpy.hstack([rows, -rows.sum(1, keepdims=True)])


class _Given:
    """The distribution of a site at many values of its parents, as `Conditional` wants it."""

    def __init__(self, site: Site, parents: Sequence[Part]) -> None:
        self.family, self.parameters = site.family, [name for part in parents for name in part.blocks]
        self.arguments = Batched(lambda x: _shaped(site, site.arguments(unpack(parents, x))), ARGUMENT_BATCHES)

    def __call__(self, /, **blocks: Array) -> Any:
        return self.of(np.hstack([blocks[name] for name in self.parameters]))

    def of(self, parents: Array) -> Any:
        arguments = self.arguments(parents)
        if self.family in ROWS:
            return (Walks if self.family == "random_walk" else Gaussians)(*arguments)
        return with_quick_families(_frozen)(self.family, arguments)


def _frozen(family: str, arguments: Sequence[Array]) -> Any:
    return getattr(stats, family)(*arguments)


def _shaped(site: Site, arguments: Sequence[Any]) -> list[Any]:
    """The arguments at one point, laid out for the site's factor. What the elements share is not repeated."""
    jnp = extra("jax").numpy
    arguments = [jnp.asarray(x, dtype=float) for x in arguments]
    if site.family not in ROWS:
        return [x.ravel() if x.size == 1 else jnp.broadcast_to(x, site.shape).ravel() for x in arguments]
    *batch, length = site.shape
    if site.family == "random_walk":
        return [jnp.broadcast_to(x, site.shape).reshape(-1, length) for x in arguments]
    if site.family == "zero_sum_normal":
        length -= 1
        arguments = [jnp.zeros(()), arguments[0][..., None] * np.linalg.cholesky(np.eye(length) - 1 / (length + 1))]
    mean, root = arguments
    if root.size > length**2:
        root = jnp.broadcast_to(root, (*batch, length, length))
    return [jnp.broadcast_to(mean, (*batch, length)).reshape(-1, length), root.reshape(-1, length, length)]


def _correlations(site: Site) -> Part:
    """An LKJ matrix, its Cholesky root, or the packed root of a covariance that has such correlations."""
    eta = _constants(site.arguments)[0]
    if eta.size > 1 or len(site.shape) != (1 if site.base else 2):
        raise site.refusal("is supported only for a single matrix. Give each its own variable.")
    order = site.base.shape[0] if site.base else site.shape[0]
    correlations = {"correlations": LKJ(order, eta.item())}
    if site.base:
        base = Prior(part_of(site.base, {}).priors | correlations, {})
        factor = Pushed(base, partial(_packed_root, order), partial(_scales_and_correlations, order))
        return Part(site, {_key(site): factor})
    upper, lower = np.triu_indices(order, 1), np.tril_indices(order, -1)
    prior: Any = correlations["correlations"]
    if site.family == "lkj_cholesky":
        prior = Pushed(
            Prior(correlations, {}),
            lambda x: extra("jax").numpy.linalg.cholesky(_symmetric(order, x))[lower],
            lambda x: (_unit_root(order, x) @ _unit_root(order, x).T)[upper],
        )
    held = np.ravel_multi_index(upper if site.family == "lkj" else lower, site.shape)
    complete = partial(_symmetric if site.family == "lkj" else _unit_root, order)
    return Part(site, {tuple(site.elements[i] for i in held): prior}, complete)


def _symmetric(order: int, upper: Any) -> Any:
    half = extra("jax").numpy.zeros((order, order)).at[np.triu_indices(order, 1)].set(upper)
    return half + half.T + np.eye(order)


def _unit_root(order: int, lower: Any) -> Any:
    """The Cholesky root of a correlation matrix, from its entries below the diagonal."""
    jnp = extra("jax").numpy
    root = jnp.zeros((order, order)).at[np.tril_indices(order, -1)].set(lower)
    return root + jnp.diag(jnp.sqrt(1 - (root**2).sum(1)))


def _packed_root(order: int, x: Any) -> Any:
    root = extra("jax").numpy.linalg.cholesky(_symmetric(order, x[order:]))
    return (x[:order, None] * root)[np.tril_indices(order)]


def _scales_and_correlations(order: int, packed: Any) -> Any:
    jnp = extra("jax").numpy
    root = jnp.zeros((order, order)).at[np.tril_indices(order)].set(packed)
    scales = jnp.linalg.norm(root, axis=1)
    return jnp.concatenate([scales, (root @ root.T / jnp.outer(scales, scales))[np.triu_indices(order, 1)]])
