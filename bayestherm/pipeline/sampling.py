"""The keys of a pipeline file that steer the engines."""

from __future__ import annotations

from importlib import import_module
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, TypeAdapter, field_validator

from ..samplers.driver import ENGINES
from .settings import Code, Pipeline, blaming, choose

Engine = Annotated[str, AfterValidator(lambda name: choose("engine", name, ENGINES))]
COMMON = {"precision": PositiveFloat, "max_calls": PositiveInt, "max_time": PositiveFloat}


class Sampling(Pipeline):
    """`precision`, `max_calls` and `max_time` hold for every engine, unless its table in `sampler` says otherwise."""

    precision: PositiveFloat | None = None
    max_calls: PositiveInt | None = None
    max_time: PositiveFloat | None = None
    sampler: dict[Engine, dict[str, Any]] = Field(default_factory=dict)
    nan_is_zero: bool = False
    named: bool = False
    constraint: Code | None = None

    @field_validator("sampler")
    @classmethod
    def _engines_take_them(cls, tables: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        checked: dict[str, dict[str, Any]] = {engine: {} for engine in tables}
        for engine, table in tables.items():
            types = COMMON if set(table) <= set(COMMON) else COMMON | _own_settings(engine)
            for key, value in table.items():
                with blaming(engine, key):
                    name = choose("setting", key, types)
                    checked[engine][name] = TypeAdapter(types[name]).validate_python(value)
        return checked

    def options(self, engine: str) -> dict[str, Any]:
        return {key: getattr(self, key) for key in COMMON} | self.sampler.get(engine, {})


def _own_settings(engine: str) -> dict[str, Any]:
    """The arguments of an engine that TOML can hold, with their types."""
    hints = get_type_hints(import_module(f"..samplers.{ENGINES[engine]}", __package__).draw)
    return {name: hint for name, hint in list(hints.items())[3:] if name not in ("start", "earlier", "return")}
