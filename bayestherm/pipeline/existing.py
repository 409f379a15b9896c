"""The analysis of a run that already exists, ours or another sampler's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .. import io
from ..io.export import to_netcdf
from ..io.reading import as_found, completed
from ..run import Run
from . import cobaya
from .analyses.model import Settings
from .job import Job
from .outcome import Outcome
from .reading import read
from .runner import Finished, Task, carry_out
from .settings import choose
from .topics import Study, discuss, run_files

EXPORTS: dict[str, tuple[str, Callable[[Run, Path], object]]] = {
    "csv": ("posterior.csv", io.to_csv),
    "getdist": ("getdist", lambda run, path: io.to_getdist(run).saveAsText(str(path))),
    "anesthetic": ("anesthetic.csv", lambda run, path: io.to_anesthetic(run).to_csv(path)),
    "arviz": ("arviz.nc", to_netcdf),
}


def analyse(
    path: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] | None = None,
    export: Sequence[str] = (),
    **options: Any,
) -> Finished:
    """Analyse whatever `bt.read` takes from disk, as `bayestherm analyse` does.

    Parameters
    ----------
    model
        A pipeline file, or a bundled pipeline, that defines the run's likelihood and priors.
    export
        Other formats to write the posterior in: "csv", "getdist", "anesthetic" or "arviz".
    out, options
        As for `run`.
    """
    formats = [choose("export", name, EXPORTS) for name in ([export] if isinstance(export, str) else export)]
    file = None if model is None else (cobaya.read if cobaya.is_input(model) else read)(model)
    settings = file and file.settings
    if not isinstance(settings, Settings | None):
        raise ValueError(f'{model} does not define one model: its analysis is not "model".')
    command = ["analyse", str(path), *(["--model", str(model)] if model else []), *(f"--export={x}" for x in formats)]

    def compute(job: Job) -> Outcome:
        study = _study(path, settings, job, formats)
        exports = {EXPORTS[name][0]: partial(EXPORTS[name][1], study.main) for name in formats}
        converted = {} if Path(path).suffix == ".h5" else study.runs
        return discuss(study) + run_files(converted, study.covolume) + Outcome(files=exports if study.answers else {})

    name = Path(path).resolve().stem
    task = Task(f"{name}-analysis", f"Analysis of {path}", command, 1, compute, source=file.text if file else "")
    return carry_out(task, out, **options)


def _rehearse(formats: Sequence[str], chain: Run) -> None:
    """Export the chain itself, so that a missing library shows before any sampling."""
    if not chain.at(quiet=True).supported:
        return
    with TemporaryDirectory() as scratch:
        for name in formats:
            file, write = EXPORTS[name]
            write(chain, Path(scratch, file))


def _study(path: str | PathLike[str], settings: Settings | None, job: Job, formats: Sequence[str]) -> Study:
    if settings is None:
        run = io.read(path, seed=job.seed)
        return Study({run.engine: run})
    found = as_found(path, rng := np.random.default_rng(job.seed))
    options = job.options("adaptive", T=settings.T, lam=settings.lam, **settings.options("adaptive"))
    seed = options.pop("seed")
    if found.normalised:
        run = completed(found, settings.model, None, rng, seed, {})
    else:
        _rehearse(formats, found)
        run = job.runs["adaptive"] = completed(found, settings.model, None, rng, seed, options)
    return settings.study({run.engine: run}, job, run.support)
