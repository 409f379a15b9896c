"""Importing the user's own files, afresh each time and in a form that can be sent to workers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import abc, import_module, invalidate_caches, util
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

PREFIX = "bayestherm_plugin_"  # before a file's name, so that it hides no other module
CACHED: Any = type(lru_cache(len))


class FreshLoader(SourceFileLoader):
    """Without cached bytecode, which misses an edit that keeps the file's size and comes within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class FolderFinder(abc.MetaPathFinder):
    """Finds the modules and packages of one folder, and remembers those that are Python source."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.found: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec: ModuleSpec | None
        if path is not None:
            spec = PathFinder.find_spec(name, path) if name.rpartition(".")[0] in self.found else None
        elif name.startswith(PREFIX):
            spec = util.spec_from_file_location(name, self.folder / f"{_stem(name)}.py")
        else:
            spec = PathFinder.find_spec(name, [str(self.folder)])
            if spec and spec.origin is None and PathFinder.find_spec(name):
                return None  # a plain folder does not hide an installed package
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = FreshLoader(name, spec.loader.path)
        if spec and (spec.origin is None or isinstance(spec.loader, FreshLoader)):
            self.found.add(name)
        return spec


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let the folder's modules be imported, and then take them out of Python's cache of modules.

    Left there, they would stand in for an edited file, or for another folder's of the same name. And cloudpickle
    sends the code of a module that is not there, instead of its name, so workers need not find the file.
    """
    finder = FolderFinder(folder)
    invalidate_caches()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in finder.found & sys.modules.keys():
            _send_caches_whole(sys.modules.pop(name))


def import_file(file: Path) -> ModuleType:
    """A file of the folder that is being imported from."""
    return import_module(PREFIX + file.stem.replace(".", "/"))  # a dot would mean a package


def _stem(name: str) -> str:
    return name.removeprefix(PREFIX).replace("/", ".")


def _send_caches_whole(module: ModuleType) -> None:
    """A function under `functools.cache` pickles by its name, which no longer leads anywhere."""
    for value in vars(module).values():
        if isinstance(value, CACHED) and value.__module__ == module.__name__:
            recipe = _cached, (value.__wrapped__, value.cache_parameters())
            vars(value)["__reduce_ex__"] = lambda _, recipe=recipe: recipe


def _cached(function: Callable[..., Any], settings: Mapping[str, Any]) -> Callable[..., Any]:
    return lru_cache(**settings)(function)
