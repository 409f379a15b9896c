"""The base of every analysis's settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from ..errors import LikelihoodError, unknown
from ..likelihoods import plugins

Item = TypeVar("Item")


def refuse(message: str, *place: str | int) -> NoReturn:
    """From inside a validator, blame a key below the table that is being checked."""
    error: Any = {"type": "value_error", "loc": place, "input": None, "ctx": {"error": message}}
    raise ValidationError.from_exception_data("pipeline", [error])


@contextmanager
def blaming(*place: str | int) -> Iterator[None]:
    """Inside a validator, give any failure its place in the file."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        refuse(wording(fault), *place, *fault["loc"])
    except Exception as error:  # users' own code runs here, and may raise anything
        refuse(str(error) if isinstance(error, ValueError | OSError | LikelihoodError) else repr(error), *place)


def wording(fault: Any) -> str:
    """One of pydantic's errors, in the terms of TOML."""
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return "This is required, but missing."
    wanted = "Input should be a table" if fault["type"] in ("model_type", "dict_type") else fault["msg"]
    return f"{wanted.replace('tuple', 'list').replace('Tuple', 'List')}; it is {fault['input']!r:.60}."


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


def folder_of(info: ValidationInfo) -> Any:
    """The folder of the pipeline file, which its paths are relative to."""
    return (info.context or {}).get("folder", ".")


def _function(spec: Any, info: ValidationInfo) -> Callable[..., Any]:
    if ":" not in str(spec):
        raise ValueError(f"Name a function as 'file.py:function' or 'module:function', not {spec!r}.")
    with blaming():
        return plugins.load(spec, base_dir=folder_of(info))


Code = Annotated[Callable[..., Any], PlainValidator(_function)]
Several = Annotated[tuple[Item, ...], BeforeValidator(lambda x: x if isinstance(x, list | tuple) else [x])]


class Section(BaseModel):
    """A table of a pipeline file. Keys may be in any letter case. Unknown keys and bad values are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict) or cls.model_config["extra"] == "allow":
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
