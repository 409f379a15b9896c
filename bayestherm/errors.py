"""The package's own exceptions and warnings, and the wording that its messages share."""

from __future__ import annotations

import difflib
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from typing import Any


class LikelihoodError(RuntimeError):
    """The user's likelihood raised an exception. The message names the point."""


class ReliabilityWarning(UserWarning):
    """A result is missing (NaN) or less precise than was asked for."""


def warn(message: str) -> None:
    """Issue a ReliabilityWarning that points at the caller's own line, however deep in the package we are."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in ("bayestherm", "functools"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ReliabilityWarning, stacklevel=level)


def extra(module: str, name: str | None = None) -> Any:
    """A module of an optional extra, which by default has the module's name."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"{error}. Install it with: pip install 'bayestherm[{name or module}]'") from error


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among the known ones, with the likeliest correction."""
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    return f"Unknown {what} {name!r}. {hint}Choose from: {', '.join(choices)}."
