"""Priors as a pipeline file writes them. Every range is given by its ends, `low` and `high`."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, FiniteFloat, PlainValidator, PositiveFloat, ValidationInfo, model_validator

from ..errors import unknown
from ..priors import Improper, Joint, Periodic
from .settings import Code, Section, Several, blaming, choose, refuse

EXAMPLE = 'Write a number to fix it, or a table such as { prior = "uniform", low = 0, high = 1 }.'
SCIPY = "scipy.stats."


class Entry(Section):
    """One line of [parameters]. A joint prior has a label for each of its names."""

    prior: str
    label: Several[str] = ()

    def build(self) -> Any:
        """What `Model` takes as a prior."""
        raise NotImplementedError


class Ranged(Entry):
    low: float = -np.inf
    high: float = np.inf

    @model_validator(mode="after")
    def _in_order(self) -> Ranged:
        if not self.low < self.high:
            raise ValueError(f"low = {self.low:g} must be less than high = {self.high:g}.")
        return self


class Fixed(Entry):
    value: FiniteFloat

    def build(self) -> Any:
        return self.value


class Uniform(Ranged):
    low: FiniteFloat
    high: FiniteFloat

    def build(self) -> Any:
        return _stats().uniform(self.low, self.high - self.low)


class LogUniform(Uniform):
    low: PositiveFloat

    def build(self) -> Any:
        return _stats().loguniform(self.low, self.high)


class Circle(Uniform):
    low: FiniteFloat = 0.0
    high: FiniteFloat = 2 * np.pi

    def build(self) -> Any:
        return Periodic(self.low, self.high)


class Integer(Ranged):
    low: int
    high: int

    def build(self) -> Any:
        return _stats().randint(self.low, self.high + 1)


class Normal(Ranged):
    mean: FiniteFloat
    sd: PositiveFloat

    def build(self) -> Any:
        ends = (np.array([self.low, self.high]) - self.mean) / self.sd
        return (
            _stats().norm(self.mean, self.sd) if np.isinf(ends).all() else _stats().truncnorm(*ends, self.mean, self.sd)
        )


class MultivariateNormal(Entry):
    mean: list[FiniteFloat]
    covariance: list[list[FiniteFloat]]

    def build(self) -> Any:
        n = len(self.mean)
        if [len(row) for row in self.covariance] != [n] * n:
            refuse(f"The mean has {n} entries, so this must have {n} rows of {n}.", "covariance")
        matrix = np.array(self.covariance)
        if not np.allclose(matrix, matrix.T, atol=0) or np.linalg.eigvalsh(matrix)[0] <= 0:
            refuse("This must be symmetric and positive definite.", "covariance")
        return _stats().multivariate_normal(self.mean, matrix)


class Unnormalised(Ranged):
    power: FiniteFloat = 0.0
    log_density: Code | None = None
    start: FiniteFloat | None = None
    scale: PositiveFloat = 1.0
    spacing: PositiveFloat | None = None

    def build(self) -> Any:
        if self.power and self.low < 0:
            refuse("A power law needs low = 0 or more.", "power")
        if self.power and self.log_density:
            refuse("Give either power or log_density.", "power")
        density = self._power_law if self.power else self.log_density
        return Improper(density, (self.low, self.high), self.start, self.scale, self.spacing)

    def _power_law(self, x: Any) -> Any:
        return self.power * np.log(x)


class Scipy(Entry):
    """Any distribution of scipy.stats, with scipy's own arguments."""

    model_config = ConfigDict(extra="allow")

    def build(self) -> Any:
        stats, name, given = _stats(), self.prior.strip().lower().removeprefix(SCIPY), self.model_extra or {}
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
        return family(**given)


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
