"""From the likelihoods and priors of a pipeline file to a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

from pydantic import Field

from ..likelihoods import bind, named, plugins
from ..likelihoods.base import Function, Sum
from ..model import Model
from .priors import Entry
from .settings import Section, Several, blaming, refuse


class Plugin(Section):
    """One likelihood. `parameters` and `vectorized` stand in for attributes that its function lacks."""

    name: str
    options: dict[str, Any] = Field(default_factory=dict)
    label: str = ""
    parameters: Several[str] = ()
    vectorized: bool | None = None

    def load(self, folder: str | PathLike[str], options: Mapping[str, Any]) -> Function:
        function = plugins.load(self.name, {**self.options, **options}, folder)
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


def names_in(key: str) -> tuple[str, ...]:
    """The key of a joint prior lists its parameters: "a, b"."""
    return tuple(name.strip() for name in key.split(","))


def build(
    functions: Sequence[Function],
    parameters: Mapping[str, Entry],
    derived: Mapping[str, Function] | None = None,
    nan_is_zero: bool = False,
) -> Model:
    priors: dict[Any, Any] = {}
    labels: dict[str, str] = {}
    for key, entry in parameters.items():
        names = names_in(key)
        with blaming("parameters", key):
            if entry.label and len(entry.label) != len(names):
                refuse(f"Give one label for each of {', '.join(names)}.", "label")
            own = {names if len(names) > 1 else names[0]: entry.build()}
            Model(float, own)  # a bad prior fails here, at its own line
        priors |= own
        labels |= dict(zip(names, entry.label, strict=False))
    with blaming("parameters"):
        log_likelihood = bind(functions, priors)
    order = [name for key in parameters for name in names_in(key)]
    with blaming("derived"):
        # A sum of one takes single points and batches alike, whichever the function itself takes.
        recorded = {name: Sum([function], order) for name, function in (derived or {}).items()}
    with blaming():
        return Model(log_likelihood, priors, labels=labels, derived=recorded, nan_is_zero=nan_is_zero)
