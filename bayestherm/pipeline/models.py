"""From the likelihoods and priors of a pipeline file to a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from ..likelihoods import bind, named, plugins
from ..likelihoods.base import Function, Sum
from ..model import Model
from ..priors import Prior
from ..priors.layout import ByName
from ..priors.normalisation import Constraint
from ..priors.product import BadPrior
from .priors import Entry
from .sampling import Sampling
from .settings import Section, Several, blaming, refuse


class Plugin(Section):
    """One likelihood. `parameters` and `vectorized` stand in for attributes that its function lacks."""

    name: str
    options: dict[str, Any] = Field(default_factory=dict)
    label: str = ""
    parameters: Several[str] = ()
    vectorized: bool | None = None

    def load(self, folder: str | PathLike[str], options: Mapping[str, Any]) -> Function:
        options = {**self.options, **options}
        if ":" in str(options.get("cosmology")):  # TOML cannot hold the function or class itself
            with plugins.found(str(options["cosmology"]), Path(folder).resolve()) as expansion:
                options["cosmology"] = expansion
        function = plugins.load(self.name, options, folder)
        if self.vectorized is not None:
            # A copy, since the function may be an installed package's.
            extras = {key: getattr(function, key) for key in plugins.ATTRIBUTES if hasattr(function, key)}
            function = partial(function)
            vars(function).update(extras, vectorized=self.vectorized)
        return named(function, self.parameters) if self.parameters else function


def load_all(
    likelihoods: Sequence[Plugin], folder: str | PathLike[str], options: Mapping[str, Any] | None = None
) -> list[Function]:
    if not likelihoods:
        refuse("Name at least one likelihood.", "likelihood")
    functions = []
    for i, plugin in enumerate(likelihoods):
        with blaming("likelihood", i):
            functions.append(plugin.load(folder, options or {}))
    return functions


def data_sets(function: Any) -> list[Any]:
    """The likelihoods that a sum is made of."""
    return [leaf for part in function.parts for leaf in data_sets(part)] if isinstance(function, Sum) else [function]


def names_in(key: str) -> tuple[str, ...]:
    """The key of a joint prior lists its parameters: "a, b"."""
    return tuple(name.strip() for name in key.split(","))


def build(
    functions: Sequence[Function],
    parameters: Mapping[str, Entry],
    settings: Sampling,
    derived: Mapping[str, Function] | None = None,
) -> Model:
    prior = _prior(parameters)

    def of_array(function: Any) -> Function:
        """A likelihood that names its parameters takes an array, as the built-in ones do."""
        return ByName(function, prior.layout) if settings.named and not hasattr(function, "parameters") else function

    if settings.constraint:
        with blaming("constraint"):
            allowed = of_array(settings.constraint)
            prior.constrain(Constraint(allowed, getattr(allowed, "vectorized", False), prior.layout))
    with blaming("parameters"):
        log_likelihood = bind([of_array(function) for function in functions], prior)
    with blaming("derived"):
        # A sum of one takes single points and batches alike, whichever the function itself takes.
        recorded = {name: Sum([of_array(function)], prior.names) for name, function in (derived or {}).items()}
    with blaming():
        return Model(log_likelihood, prior, derived=recorded, nan_is_zero=settings.nan_is_zero)


def _prior(parameters: Mapping[str, Entry]) -> Prior:
    priors: dict[Any, Any] = {}
    labels: dict[str, str] = {}
    keys: dict[Any, str] = {}
    for key, entry in parameters.items():
        names = names_in(key)
        own = names if len(names) > 1 else names[0]
        with blaming("parameters", key):
            if entry.label and len(entry.label) != len(names):
                refuse(f"Give one label for each of {', '.join(names)}.", "label")
            priors[own], keys[own] = entry.build(), key
        labels |= dict(zip(names, entry.label, strict=False))
    with blaming("parameters"):
        try:
            return Prior(priors, labels)
        except BadPrior as error:
            refuse(str(error), keys[error.key])
