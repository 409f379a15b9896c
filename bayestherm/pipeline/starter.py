"""Help in getting started: what is installed, and a pipeline to edit."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from ..bundled import PIPELINES
from ..likelihoods import plugins
from ..run.display import Table
from .reading import bundled, parse

STARTER = ("line.toml", "line.py", "line.csv")


def catalogue() -> str:
    pipelines = [[name, parse(path)[1].get("title", "")] for name, path in bundled().items()]
    tables = [
        Table(["pipeline", "what it does"], pipelines, note=f"Their files are in {PIPELINES}"),
        Table(["likelihood", "where it is"], list(plugins.installed().items())),
    ]
    return "\n\n".join(map(str, tables))


def write_starter(folder: Path) -> str:
    """Copy the worked example, and say how to run it."""
    for existing in (folder / name for name in STARTER if (folder / name).exists()):
        raise FileExistsError(f"{existing} already exists, so nothing was written. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in STARTER:
        shutil.copyfile(PIPELINES / name, folder / name)
    command = shlex.join(["bayestherm", "run", str(folder / STARTER[0])])
    return f"Wrote {', '.join(STARTER)} in {folder}. They work as they are:\n\n    {command}"
