"""Figures fit for a paper. Each function draws on the axes given as `ax=`, or on new ones, and returns them.

Whatever a module of this package lists in its `__all__` is public here.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def _public() -> dict[str, Any]:
    modules = [import_module(f".{found.name}", __name__) for found in iter_modules(__path__)]
    return {name: getattr(module, name) for module in modules for name in getattr(module, "__all__", ())}


def __getattr__(name: str) -> Any:
    if not name.startswith("_") and name not in (found.name for found in iter_modules(__path__)):
        globals().update(_public())
        if name in globals():
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_public())
