"""Finding and checking a pipeline file. A fault is reported with its line, before any sampling."""

from __future__ import annotations

import re
import tomllib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from ..bundled import PIPELINES
from ..errors import unknown
from . import analyses
from .settings import Pipeline, blaming, choose, wording

LARGEST = 2**20  # bytes


@dataclass(frozen=True)
class PipelineFile:
    path: Path
    text: str
    analysis: ModuleType
    settings: Pipeline


def bundled() -> dict[str, Path]:
    """The ready-made pipelines, by name."""
    return {path.stem: path for path in sorted(PIPELINES.glob("*.toml"))}


def find(name: str | PathLike[str]) -> Path:
    """A file of that name, with or without its .toml, or else the bundled pipeline."""
    for path in (Path(name), Path(f"{name}.toml")):
        if path.is_file():
            return path
    try:
        return bundled()[choose("pipeline", str(name).removesuffix(".toml"), bundled())]
    except ValueError:
        nearby = map(str, Path(name).parent.glob("*.toml"))
        raise FileNotFoundError(f"No such file. {unknown('pipeline', str(name), [*nearby, *bundled()])}") from None


def parse(path: Path) -> tuple[str, dict[str, Any]]:
    if path.stat().st_size > LARGEST:
        raise ValueError(f"{path} is larger than 1 MB, the limit for a pipeline file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, which TOML requires. Save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        lines = (text.split("\n")[int(number) - 1] for number in re.findall(r"at line (\d+),", str(error)))
        raise ValueError(
            f"{path} is not valid TOML: {error}{''.join(f' in {line!r:.100}' for line in lines)}. Write key = value, "
            "with plain spaces, decimal points, 'single quotes' around backslashes, and # before a remark."
        ) from error


def read(name: str | PathLike[str], supernovae: Mapping[str, Sequence[str]] | None = None) -> PipelineFile:
    """A pipeline, with its likelihoods loaded and every setting checked. `supernovae` joins its table of that name."""
    path = find(name)
    text, document = parse(path)
    try:
        with blaming("analysis"):
            given = next((value for key, value in document.items() if key.casefold() == "analysis"), "model")
            known = (module.name for module in iter_modules(analyses.__path__))
            analysis = import_module(f".{choose('analysis', given, known)}", analyses.__name__)
        if supernovae:
            if "supernovae" not in analysis.Settings.model_fields:
                raise ValueError(f'{path} takes no further supernovae. Only analysis = "datasets" does, as in desi.')
            document["supernovae"] = {**document.get("supernovae", {}), **supernovae}
        settings = analysis.Settings.model_validate(document, context={"folder": path.resolve().parent})
    except ValidationError as error:
        raise ValueError("\n".join(_explain(path, text, fault) for fault in error.errors()[:10])) from error
    return PipelineFile(path, text, analysis, settings)


def _explain(path: Path, text: str, fault: Any) -> str:
    line, keys = _line(text, fault["loc"]), ".".join(key for key in fault["loc"] if isinstance(key, str))
    return ", ".join(filter(None, [str(path), f"line {line}" if line else "", keys])) + f": {wording(fault)}"


def _line(text: str, place: Sequence[str | int]) -> int:
    """Where a key is. tomllib keeps no positions, so find the shortest head of the file that holds the key."""
    lines = text.split("\n")

    def reached(count: int) -> int:
        for end in range(count, len(lines)):  # a head may stop inside a value of several lines
            with suppress(tomllib.TOMLDecodeError):
                return _depth(tomllib.loads("\n".join(lines[:end])), place)
        return _depth(tomllib.loads(text), place)

    return bisect_left(range(len(lines)), reached(len(lines)), key=reached)


def _depth(node: Any, place: Sequence[str | int]) -> int:
    """How many of the nested keys exist."""
    depth = 0
    for key in place:
        if isinstance(node, dict) and isinstance(key, int):  # a lone table stands for a list of one
            continue
        items = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
        found = [value for name, value in items if str(name).casefold() == str(key).casefold()]
        if not found:
            break
        node, depth = found[0], depth + 1
    return depth
