"""Likelihoods by name: from a file, a module or an installed package."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import unknown
from .base import Function
from .importing import importing_from, run_file

GROUP = "bayestherm.likelihoods"
PATH_WORDS = ("path", "file", "filename", "dir", "directory", "folder")
# What a wrapper keeps.
ATTRIBUTES = ("__name__", "vectorized", "chunk_size", "parameters", "value_and_grad", "fisher", "pointwise")
STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def installed() -> dict[str, str]:
    """The entry points in the group `bayestherm.likelihoods`. Nothing is imported.

    Returns
    -------
    dict
        `module:function` by the name that `load` takes.
    """
    return dict(sorted((point.name, point.value) for point in metadata.entry_points(group=GROUP)))


def load(spec: str, options: Mapping[str, Any] | None = None, base_dir: str | os.PathLike[str] = ".") -> Function:
    """The log-likelihood that `spec` names. This runs the named code.

    If the options leave the named function's first argument without a value,
    that argument is θ and the function is the log-likelihood. Otherwise it is called once, and must return one.

    Parameters
    ----------
    spec
        `file.py:function`, `module:function`, or the name of an installed likelihood.
    options
        Keyword arguments of the named function.
    base_dir
        The folder that the file, and any option that is a path, is relative to.

    Returns
    -------
    callable
        A log-likelihood, for `Model`.
    """
    folder = Path(base_dir).resolve()
    with found(spec, folder) as function:
        return _build(spec, function, options or {}, folder)


@contextmanager
def found(spec: str, folder: Path) -> Iterator[Callable[..., Any]]:
    """The function or class that `spec` names. Within the block it can still import its neighbours."""
    source, _, name = _target(spec.strip()).rpartition(":")
    if (folder / f"{source}.py").is_file():
        source += ".py"
    file = folder / Path(source).expanduser() if source.endswith(".py") else None
    if file is not None and not file.is_file():
        nearby = sorted(path.name for path in file.parent.glob("*.py"))
        raise FileNotFoundError(f"No such file: {file}. {unknown('file', file.name, nearby) if nearby else ''}".strip())
    with importing_from(folder if file is None else file.parent):
        function: Any = _import(source, folder) if file is None else run_file(file)
        for part in name.split("."):
            if not hasattr(function, part):
                known = (key for key in dir(function) if callable(getattr(function, key)) and key[0] != "_")
                raise ValueError(f"In {source}: {unknown('function', part, known)}")
            function = getattr(function, part)
        if not callable(function):
            raise ValueError(f"{spec} is not a function, but {function!r:.60}.")
        yield function


def _target(spec: str) -> str:
    if spec.endswith(".py"):
        raise ValueError(f"Name the function too, as in '{spec}:log_likelihood'.")
    if ":" in spec:
        return spec
    targets = {point.value for point in metadata.entry_points(group=GROUP) if point.name.lower() == spec.lower()}
    if not targets:
        raise ValueError(f"{unknown('likelihood', spec, installed())} For your own, write 'file.py:function'.")
    if len(targets) > 1:
        raise ValueError(f"Several packages install {spec!r}. Write one of these instead: {sorted(targets)}.")
    return targets.pop()


def _import(name: str, folder: Path) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module is there, and one that it needs is not
        known = [*(path.stem for path in folder.glob("*.py")), *(x.partition(":")[0] for x in installed().values())]
        raise ValueError(unknown("module", name, dict.fromkeys(known))) from None


def _build(spec: str, function: Callable[..., Any], options: Mapping[str, Any], folder: Path) -> Function:
    try:
        every = list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled code may have no signature
        every = list(inspect.signature(lambda theta, **options: None).parameters.values())
    named = {argument.name: argument for argument in every if argument.kind not in STARRED}
    unset = [name for name, argument in named.items() if argument.default is argument.empty and name not in options]
    direct = bool(unset) and _is_theta(every[0], unset[0]) and not inspect.isclass(function)
    if not any(argument.kind is argument.VAR_KEYWORD for argument in every):
        for key in sorted(set(options) - set(named)):
            known = [name for name in named if not (direct and name == unset[0])]
            raise ValueError(f"For {spec}: {unknown('option', key, named)}" if known else f"{spec} takes no options.")
    if missing := unset[direct:]:
        hint = f" Its first argument, {unset[0]!r}, gets all the parameters as one array." * direct
        raise ValueError(f"{spec} needs the option {missing[0]!r}.{hint}")
    keywords = {key: _resolve(value, named.get(key), folder) for key, value in options.items()}
    if direct:
        return _with_options(function, keywords)
    likelihood = function(**keywords)
    if not callable(likelihood):
        raise ValueError(
            f"{spec} was left no argument for the parameters, so it must return the log-likelihood function. "
            f"It returned {likelihood!r:.60}."
        )
    return likelihood


def _is_theta(first: inspect.Parameter, name: str) -> bool:
    return first.name == name and first.kind is not first.KEYWORD_ONLY and not _is_path(first)


def _is_path(argument: inspect.Parameter) -> bool:
    return "Path" in str(argument.annotation) or argument.name.lower().rpartition("_")[2] in PATH_WORDS


def _resolve(value: Any, argument: inspect.Parameter | None, folder: Path) -> Any:
    """A path is declared by its argument's name or annotation, or is text such as `a.txt` or `a/b` that exists."""
    if isinstance(value, list):
        return [_resolve(item, argument, folder) for item in value]
    if not isinstance(value, str | os.PathLike) or not value:
        return value
    path = folder / os.path.expanduser(value)
    if argument is not None and _is_path(argument):
        return path if "Path" in str(argument.annotation) else str(path)
    return str(path) if {".", "/", os.sep} & set(str(value)) and os.path.exists(path) else value


def _with_options(function: Callable[..., Any], options: Mapping[str, Any]) -> Function:
    """The function of θ alone, with its attributes. `fisher` and `pointwise` get the options that they take."""
    if not options:
        return function
    bound = partial(function, **options)
    for name in ATTRIBUTES:
        if callable(value := getattr(function, name, None)):
            takes = inspect.signature(value).parameters
            everything = any(argument.kind is argument.VAR_KEYWORD for argument in takes.values())
            value = partial(value, **{key: option for key, option in options.items() if everything or key in takes})
        if value is not None:
            setattr(bound, name, value)
    return bound
