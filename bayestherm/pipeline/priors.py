"""Priors as a pipeline file writes them. Every range is given by its ends, `low` and `high`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    ConfigDict,
    FiniteFloat,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    StrictBool,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from ..errors import unknown
from ..priors import LKJ, Conditional, Density, Improper, Joint, Ordered, Periodic, Posterior, Vector
from ..priors.conditional import Dependent
from ..run import load
from . import reading
from .settings import Code, Section, Several, blaming, choose, folder_of, refuse

EXAMPLE = 'Write a number to fix it, or a table such as { prior = "uniform", low = 0, high = 1 }.'
SCIPY = "scipy.stats."


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and value.isidentifier() and value.lower() not in ("inf", "infinity", "nan")


OrName = WrapValidator(lambda value, as_number: value if _is_name(value) else as_number(value))


class Entry(Section):
    """One line of [parameters]. A joint prior has a label for each of its names."""

    prior: str
    label: Several[str] = ()

    @property
    def parents(self) -> list[str]:
        """The parameters on which it depends."""
        return []

    def build(self) -> Any:
        """What `Model` takes as a prior."""
        raise NotImplementedError


class Single(Entry):
    """A prior of one variable, which `size` makes a vector."""

    size: PositiveInt | None = None
    ordered: StrictBool = False

    def arguments(self) -> dict[str, Any]:
        """Those that may be names of other parameters."""
        return {}

    def one(self) -> Any:
        """The prior of each element."""
        raise NotImplementedError

    @property
    def parents(self) -> list[str]:
        return list(dict.fromkeys(filter(_is_name, self.arguments().values())))

    def build(self) -> Any:
        if self.ordered and (self.size is None or self.parents):
            refuse("An ordered vector needs a size, and a prior that depends on no other parameter.", "ordered")
        if self.parents:
            return Conditional(self.one(), self.size)
        return self.one() if self.size is None else (Ordered if self.ordered else Vector)(self.one(), self.size)

    def _of_parents(self, family: Callable[..., Any]) -> Any:
        """The distribution with these arguments, or if some are names, the function of them that makes it."""
        given = self.arguments()

        def distribution(**values: Any) -> Any:
            return family(**{key: values[value] if _is_name(value) else value for key, value in given.items()})

        keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in self.parents]
        vars(distribution)["__signature__"] = inspect.Signature(keywords)
        return distribution if self.parents else distribution()


class Ranged(Single):
    low: float = -np.inf
    high: float = np.inf

    @model_validator(mode="after")
    def _in_order(self) -> Ranged:
        if not self.low < self.high:
            raise ValueError(f"low = {self.low:g} must be less than high = {self.high:g}.")
        return self


class Fixed(Single):
    value: FiniteFloat

    def one(self) -> Any:
        return self.value


class Uniform(Ranged):
    low: FiniteFloat
    high: FiniteFloat

    def one(self) -> Any:
        return _stats().uniform(self.low, self.high - self.low)


class LogUniform(Uniform):
    low: PositiveFloat

    def one(self) -> Any:
        return _stats().loguniform(self.low, self.high)


class Circle(Uniform):
    low: FiniteFloat = 0.0
    high: FiniteFloat = 2 * np.pi

    def one(self) -> Any:
        return Periodic(self.low, self.high)


class Integer(Ranged):
    low: int
    high: int

    def one(self) -> Any:
        return _stats().randint(self.low, self.high + 1)


class Normal(Ranged):
    mean: Annotated[FiniteFloat, OrName]
    sd: Annotated[PositiveFloat, OrName]

    def arguments(self) -> dict[str, Any]:
        return {"loc": self.mean, "scale": self.sd}

    def one(self) -> Any:
        return self._of_parents(_stats().norm if np.isinf([self.low, self.high]).all() else self._truncated)

    def _truncated(self, loc: Any, scale: Any) -> Any:
        return _stats().truncnorm((self.low - loc) / scale, (self.high - loc) / scale, loc, scale)


class MultivariateNormal(Entry):
    mean: list[FiniteFloat]
    covariance: list[list[FiniteFloat]]

    def build(self) -> Any:
        return _stats().multivariate_normal(self.mean, _matrix(self.covariance, len(self.mean), "covariance"))


class MultivariateT(Entry):
    mean: list[FiniteFloat]
    shape: list[list[FiniteFloat]]
    df: PositiveFloat

    def build(self) -> Any:
        return _stats().multivariate_t(self.mean, _matrix(self.shape, len(self.mean), "shape"), self.df)


def _matrix(rows: list[list[float]], n: int, key: str) -> Any:
    if [len(row) for row in rows] != [n] * n:
        refuse(f"The mean has {n} entries, so this must have {n} rows of {n}.", key)
    matrix = np.array(rows)
    if not np.allclose(matrix, matrix.T, atol=0) or np.linalg.eigvalsh(matrix)[0] <= 0:
        refuse("This must be symmetric and positive definite.", key)
    return matrix


class Dirichlet(Entry):
    """With `size`, one number serves for every share."""

    alpha: Several[PositiveFloat]
    size: PositiveInt | None = None

    def build(self) -> Any:
        if self.size is not None and len(self.alpha) not in (1, self.size):
            refuse(f"Give one number, or {self.size}.", "alpha")
        return _stats().dirichlet(np.broadcast_to(self.alpha, self.size or len(self.alpha)))


class Correlations(Entry):
    size: PositiveInt
    eta: PositiveFloat = 1.0

    def build(self) -> Any:
        return LKJ(self.size, self.eta)


class ByFunction(Entry):
    """A distribution that a function in the user's own code makes of other parameters."""

    function: Code
    size: PositiveInt | None = None

    @property
    def parents(self) -> list[str]:
        return Dependent(self.build(), 1).names

    def build(self) -> Any:
        return Conditional(self.function, self.size)


class ByDensity(Single):
    """With lists for `low` and `high`, of several parameters."""

    log_density: Code
    low: Several[float] = (-np.inf,)
    high: Several[float] = (np.inf,)

    def one(self) -> Any:
        if len(self.low) != len(self.high):
            refuse(f"low has {len(self.low)} entries, and this must have as many.", "high")
        return Density(self.log_density, np.squeeze(np.c_[self.low, self.high]).tolist())


InFolder = Annotated[Path, WrapValidator(lambda value, as_path, info: folder_of(info) / as_path(value).expanduser())]


class Earlier(Entry):
    """The posterior of a saved run, whose model is in another pipeline file."""

    run: InFolder
    model: InFolder

    def build(self) -> Any:
        with blaming("model"), _reading_once(self.model):
            model = getattr(reading.read(self.model).settings, "model", None)
            if model is None:
                raise ValueError('That pipeline does not define one model: its analysis is not "model".')
        with blaming("run"):
            return Posterior(load(self.run, model))


class Unnormalised(Ranged):
    power: FiniteFloat = 0.0
    log_density: Code | None = None
    start: FiniteFloat | None = None
    scale: PositiveFloat = 1.0
    spacing: PositiveFloat | None = None

    def one(self) -> Any:
        if self.power and self.low < 0:
            refuse("A power law needs low = 0 or more.", "power")
        if self.power and self.log_density:
            refuse("Give either power or log_density.", "power")
        density = self._power_law if self.power else self.log_density
        return Improper(density, (self.low, self.high), self.start, self.scale, self.spacing)

    def _power_law(self, x: Any) -> Any:
        return self.power * np.log(x)


_BEING_READ: ContextVar[tuple[Path, ...]] = ContextVar("being read", default=())


@contextmanager
def _reading_once(path: Path) -> Iterator[None]:
    if path.resolve() in _BEING_READ.get():
        raise ValueError(f"{path.name} takes its prior from itself. Name the pipeline file of the earlier run.")
    token = _BEING_READ.set((*_BEING_READ.get(), path.resolve()))
    try:
        yield
    finally:
        _BEING_READ.reset(token)


class Scipy(Single):
    """Any distribution of scipy.stats, with scipy's own arguments."""

    model_config = ConfigDict(extra="allow")

    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}

    def one(self) -> Any:
        stats, name, given = _stats(), self.prior.strip().lower().removeprefix(SCIPY), self.arguments()
        if name == "uniform":
            refuse('scipy\'s loc and scale are easily taken for the ends. Write prior = "uniform", low, high.', "prior")
        families = {k: x for k, x in vars(stats).items() if isinstance(x, stats.rv_continuous | stats.rv_discrete)}
        if name not in families:
            refuse(unknown("distribution", name, families).split(" Choose from")[0], "prior")
        family = families[name]
        shapes = (family.shapes or "").replace(",", " ").split()
        known = [*shapes, "loc", *["scale"] * isinstance(family, stats.rv_continuous)]
        for key in set(given) - set(known):
            refuse(unknown("key", key, known), key)
        for key in set(shapes) - set(given):
            refuse("This is required, but missing.", key)
        return self._of_parents(family)


class Custom(Entry):
    """Any proper prior, from two functions in the user's own code."""

    transform: Code
    log_density: Code

    def build(self) -> Any:
        return Joint(self.transform, self.log_density)


KINDS: dict[str, type[Entry]] = {
    "uniform": Uniform,
    "log_uniform": LogUniform,
    "normal": Normal,
    "periodic": Circle,
    "integer": Integer,
    "fixed": Fixed,
    "improper": Unnormalised,
    "multivariate_normal": MultivariateNormal,
    "multivariate_t": MultivariateT,
    "dirichlet": Dirichlet,
    "lkj": Correlations,
    "conditional": ByFunction,
    "density": ByDensity,
    "posterior": Earlier,
    "custom": Custom,
}


def _entry(given: Any, info: ValidationInfo) -> Entry:
    """The checked form of a value in [parameters]."""
    if isinstance(given, int | float) and not isinstance(given, bool):
        return Fixed(prior="fixed", value=given)
    if not isinstance(given, dict):
        raise ValueError(f"{given!r} is not a prior. {EXAMPLE}")
    kind = next((str(value) for key, value in given.items() if key.casefold() == "prior"), None)
    if kind is None:
        raise ValueError(f"The key 'prior' is missing. {EXAMPLE}")
    if kind.strip().lower().startswith(SCIPY):
        return Scipy.model_validate(given)
    with blaming("prior"):
        kind = choose("prior", kind, [*KINDS, f"{SCIPY}NAME"])
    return KINDS[kind].model_validate(given, context=info.context)


Parameters = dict[str, Annotated[Entry, PlainValidator(_entry)]]


def _stats() -> Any:
    from scipy import stats

    return stats
