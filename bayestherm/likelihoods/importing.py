"""Running the user's own files, in a form that can be sent to workers that do not have them."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from importlib import invalidate_caches, reload
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle

CACHED: Any = type(lru_cache(len))
_neighbours: dict[str, tuple[Path, Path, bytes]] = {}  # by module: its folder, its file and the text that was imported


def run_file(file: Path) -> SimpleNamespace:
    """What the file defines, as it is now. It is no imported module, so cloudpickle sends its code and not its name."""
    defined = runpy.run_path(str(file), run_name="bayestherm_plugin")
    _send_caches_whole(defined)
    return SimpleNamespace(**defined)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let the folder's modules be imported, and have their code sent to workers too."""
    others = sys.modules.keys() - {name.partition(".")[0] for name in _neighbours}
    sys.path.insert(0, str(folder))
    invalidate_caches()
    try:
        _refresh(folder)
        yield
    finally:
        sys.path.remove(str(folder))
        for name, module in list(sys.modules.items()):
            package = name.partition(".")[0]
            if package in others:
                continue
            file = Path(getattr(module, "__file__", None) or "")
            if file.suffix == ".py" and file.with_suffix("").is_relative_to(folder / package):
                _neighbours[name] = folder, file, file.read_bytes()
                cloudpickle.register_pickle_by_value(sys.modules[package])
                _send_caches_whole(vars(module))


def _refresh(folder: Path) -> None:
    """Python imports a name once, so an old module would stand in for an edited file, or for another folder's."""
    for name, (home, file, text) in _neighbours.items():
        here = folder / file.relative_to(home)
        if name not in sys.modules or not here.is_file():
            continue
        if here != file:
            raise ImportError(f"{here} cannot be imported as {name!r}, because {file} already is. Rename one of them.")
        if file.read_bytes() != text:
            reload(sys.modules[name])


def _send_caches_whole(defined: Mapping[str, Any]) -> None:
    """A function under `functools.cache` pickles by its name, which leads nowhere in a worker."""
    for value in defined.values():
        if isinstance(value, CACHED) and value.__module__ == defined["__name__"]:
            recipe = _cached, (value.__wrapped__, value.cache_parameters())
            vars(value)["__reduce_ex__"] = lambda _, recipe=recipe: recipe


def _cached(function: Callable[..., Any], settings: Mapping[str, Any]) -> Callable[..., Any]:
    return lru_cache(**settings)(function)
