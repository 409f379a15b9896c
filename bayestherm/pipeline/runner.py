"""Carrying out a pipeline, from its file to a folder of results."""

from __future__ import annotations

import platform
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .. import __version__
from ..errors import ReliabilityWarning
from ..run import Run
from ..samplers.driver import ENGINES
from . import cobaya, paper, writing
from .folder import SUMMARY, Folder, claim, default_path, unused
from .job import Job
from .outcome import Outcome
from .reading import read
from .report import write_report
from .settings import choose

REPORT = "report.html"


@dataclass(frozen=True, repr=False)
class Finished:
    """A pipeline's outcome, and the folder that holds it. It prints as the command line does."""

    outcome: Outcome
    folder: Path
    unwritten: Sequence[str] = ()  # files that were asked for, and failed

    def __repr__(self) -> str:
        return f"{writing.terminal_text(self.outcome)}\n\nResults are in {self.folder}. Open {self.folder / REPORT}"


@dataclass(frozen=True)
class Task:
    """Something to compute, and what the report says about it."""

    name: str
    title: str
    command: list[str]
    seed: int
    compute: Callable[[Job], Outcome]
    description: str = ""
    source: str = ""


def run(
    pipeline: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    supernovae: Mapping[str, Sequence[str | PathLike[str]]] | None = None,
    **options: Any,
) -> Finished:
    """Run a pipeline file, or a bundled pipeline by name, as `bayestherm run` does.

    Parameters
    ----------
    pipeline
        The path of a TOML file, or a name such as "union21".
    out
        The folder for the results. The default is a new one under results/.
    supernovae
        For a pipeline of several data sets, such as `desi`: further supernovae, as a table and a covariance by name.
    options
        `engine`, `seed`, `max_time`, `pdf`, `overwrite`, `restart`, `checkpoint`, `workers`, `executor` and `progress`.

    Returns
    -------
    Finished
        The results, and the folder that they were written to.
    """
    further = {key: [str(Path(x).expanduser().absolute()) for x in paths] for key, paths in (supernovae or {}).items()}
    file = cobaya.read(pipeline) if cobaya.is_input(pipeline) and not further else read(pipeline, further)
    settings, name = file.settings, file.path.stem
    task = Task(
        name,
        settings.title or name,
        ["run", str(pipeline), *(word for key, paths in further.items() for word in ("--supernovae", key, *paths))],
        settings.seed,
        lambda job: file.analysis.analyse(settings, job),
        settings.description,
        file.text,
    )
    return carry_out(task, out, **options)


def carry_out(
    task: Task,
    out: str | PathLike[str] | None,
    *,
    engine: str | None = None,
    seed: int | None = None,
    max_time: float | None = None,
    pdf: bool = False,
    overwrite: bool = False,
    restart: bool = False,
    checkpoint: bool = True,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Finished:
    engine = engine and choose("engine", engine, ENGINES)
    seed = task.seed if seed is None else seed
    parallel = {key: x for key, x in {"workers": workers, "executor": executor}.items() if x is not None}
    command = ["bayestherm", *task.command, "--seed", str(seed), *(["--engine", engine] if engine else [])]
    if max_time is not None:
        command += ["--max-time", f"{max_time:g}"]
    path = default_path(task.name, overwrite) if out is None else out
    runs: dict[str, Run] = {}
    with claim(path, overwrite, restart) as folder, _collecting_warnings() as warned, _rescuing(runs, folder):
        checkpoints = folder.checkpoints if checkpoint else None
        outcome = task.compute(Job(seed, engine, parallel, checkpoints, progress, max_time, runs))
        outcome += paper.files(outcome, task.title, runs.values())
        unwritten = writing.write_files(outcome, folder.draft)
        images = writing.write_figures(outcome, folder.draft, pdf)
        about = {
            "title": task.title,
            "command": shlex.join(command + ["--pdf"] * pdf),
            "seed": seed,
            "versions": _versions(),
            "warnings": warned,
            "files": sorted([SUMMARY, REPORT, *(file.name for file in folder.draft.iterdir())]),
        }
        words = {"description": task.description, "source": task.source}
        write_report(folder.draft / REPORT, outcome, images, about | words)
        writing.write_json(folder.draft / SUMMARY, {**outcome.summary, "about": about})
        for note in folder.publish(overwrite):
            print(note, file=sys.stderr)
    return Finished(outcome, folder.path, unwritten)


@contextmanager
def _rescuing(runs: dict[str, Run], folder: Folder) -> Iterator[None]:
    """If the block fails, save the runs that it had finished."""
    try:
        yield
    except Exception:
        for name, finished in runs.items():
            path = unused(folder.path / f"{quote(name, safe='')}.h5", "rescued")
            with suppress(OSError):  # the first failure is the one to report
                finished.save(path, covolume=False)
                print(f"The finished run {name} is saved in {path}.", file=sys.stderr)
        raise


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Show each warning once, as a line, when it arises, and keep it for the report."""
    seen: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.append(str(message))
            print(f"Warning: {message}", file=sys.stderr, flush=True)

    with warnings.catch_warnings(action="always", category=ReliabilityWarning):
        warnings.simplefilter("ignore", DeprecationWarning)  # between libraries, and no part of a result
        warnings.showwarning = show
        yield seen


def _versions() -> dict[str, str]:
    used = [name for name in ("numpy", "scipy", "emcee", "dynesty", "astropy", "matplotlib") if name in sys.modules]
    return {"bayestherm": __version__, "Python": platform.python_version()} | {x: metadata.version(x) for x in used}
