"""The base of every analysis's settings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError, model_validator

from ..errors import unknown


def refuse(message: str, *place: str | int) -> NoReturn:
    """From inside a validator, blame a key below the table that is being checked."""
    error: Any = {"type": "value_error", "loc": place, "input": None, "ctx": {"error": message}}
    raise ValidationError.from_exception_data("pipeline", [error])


@contextmanager
def blaming(*place: str | int) -> Iterator[None]:
    """Inside a validator, give any failure its place in the file."""
    try:
        yield
    except ValidationError:
        raise
    except Exception as error:  # users' own code runs here, and may raise anything
        refuse(str(error) if isinstance(error, ValueError | OSError) else repr(error), *place)


def choose(what: str, given: object, known: Iterable[str]) -> str:
    """The known name that was meant, whatever its letter case, and with - or _ between words."""
    names = list(known)
    if str(given) in names:
        return str(given)
    wanted = str(given).strip().casefold().replace("-", "_")
    for name in names:
        if name.casefold() == wanted:
            return name
    raise ValueError(unknown(what, wanted, names).replace(repr(wanted), repr(given), 1))


class Section(BaseModel):
    """A table of a pipeline file. Keys may be in any letter case. Unknown keys and bad values are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        known: dict[str, Any] = {}
        for key, value in table.items():
            with blaming(key):
                name = choose("key", key, (field.alias or name for name, field in cls.model_fields.items()))
            if name in known:
                refuse(f"The key {name!r} is given twice.", key)
            known[name] = value
        return known


class Pipeline(Section):
    """The top level of a pipeline file. An analysis adds its own keys in a subclass named `Settings`."""

    analysis: str = "model"
    title: str = ""
    description: str = ""
    seed: NonNegativeInt = 1
