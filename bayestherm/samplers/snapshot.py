"""A look at a job through its checkpoint, from another process, while it runs or after it has stopped."""

from __future__ import annotations

import os
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..evaluation.chunks import LIKELIHOODS
from ..evaluation.identity import MODEL_KEYS
from ..evaluation.journal import Contents, Entry, Replay
from ..model import ZERO, Model
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate
from .driver import sample

MOST_SHOWN = 20  # parameters of the best point


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot(Printable):
    """What a checkpoint held when `bt.peek` read it.

    Attributes
    ----------
    path, settings
        The file, and the engine, seed and other settings of its job.
    age
        Seconds since it was last written.
    calls, expected_calls
        Likelihood calls so far, and the engine's latest forecast of all of them, or None.
    stage, log_z
        What the engine last reported. ln Z is None until it has one, and is provisional: it has passed no checks.
    names
        The free parameters.
    best, best_log_l
        The point of highest likelihood so far, by name, and ln L there.
    """

    path: Path
    settings: dict[str, Any]
    age: float
    calls: int
    expected_calls: float | None
    stage: str
    log_z: Estimate | float | None
    names: tuple[str, ...]
    best: dict[str, float]
    best_log_l: float

    def points(self) -> tuple[Array, Array]:
        """θ and ln L of every call that the file now holds, in order. They are not draws from the posterior."""
        with closing(Contents(self.path)) as contents:
            entries = _calls(contents)
            theta = [contents.load(entry).theta[entry.known] for entry in entries]
        return np.vstack([np.empty((0, len(self.names))), *theta]), _log_l(entries)

    def run(self, model: Model, **options: Any) -> Run:
        """The run that the job would give if it stopped now. The checkpoint is left as it is.

        Parameters
        ----------
        model
            The job's model. Checking it takes about 130 likelihood calls.
        options
            For `bt.sample`: `workers` or `executor`, and `start` if the job had one.

        Returns
        -------
        Run
            With a warning if the job is short of its precision, and with NaN for whatever it cannot yet support.
        """
        settings = dict(self.settings)
        ranges = settings.pop("ranges of (T, lam)", [])
        if len(ranges) == 1:  # and not the default cross
            settings["T"], settings["lam"] = ranges[0]
        if "engine" not in settings:
            raise ValueError(f"{self.path} is not the checkpoint of bt.sample, so it gives no run.")
        with closing(Replay(self.path)) as replay:
            options["checkpoint"] = replay
            return sample(model, **settings | options)

    def table(self) -> Table:
        calls = f"{self.calls:,}"
        if self.expected_calls and self.calls < self.expected_calls < np.inf:
            calls += f" of about {self.expected_calls:,.0f}"
        log_z = f"{self.log_z:.2f}" if isinstance(self.log_z, float) else self.log_z
        rows: list[list[object]] = [["stage", self.stage or "starting"]]
        rows.append(["ln Z, provisional", "none yet" if log_z is None else log_z])
        rows.append(["highest ln L", f"{self.best_log_l:.10g}"])
        rows += [[f"  at {name}", f"{value:.6g}"] for name, value in list(self.best.items())[:MOST_SHOWN]]
        note = f"and {len(self.best) - MOST_SHOWN:,} more parameters" if len(self.best) > MOST_SHOWN else ""
        return Table(["likelihood calls", calls], rows, f"{self.path}, last written {self.age:,.0f} s ago", note)


def peek(path: str | os.PathLike[str]) -> Snapshot:
    """Read the checkpoint of a job, which may be running. It takes no lock, writes nothing, and needs no model.

    Parameters
    ----------
    path
        The file that was given as `checkpoint=`.

    Returns
    -------
    Snapshot
        The calls, the stage, ln Z and the best point so far. Its `run(model)` gives a provisional run.
    """
    with closing(Contents(path)) as contents:
        if not contents.header:
            raise ValueError(f"{path} is empty, so no job has begun to write it.")
        exact, status, entries = contents.header["exact"], contents.status, _calls(contents)
        names = tuple(key.removeprefix("the prior of ") for key in contents.header["rounded"])[: contents.header["dim"]]
        log_l, best = _log_l(entries), {}
        if (log_l > -np.inf).any():
            ends = np.cumsum([np.count_nonzero(entry.known) for entry in entries])
            k = np.searchsorted(ends, log_l.argmax(), side="right")
            theta = contents.load(entries[k]).theta[entries[k].known][log_l.argmax() - ends[k]]
            best = dict(zip(names, theta.tolist(), strict=True))
        age = max(time.time() - os.fstat(contents.source.fileno()).st_mtime, 0)
    settings = {key: value for key, value in exact.items() if key not in MODEL_KEYS}
    if contents.header["max_calls"] < np.inf:
        settings["max_calls"] = int(contents.header["max_calls"])
    value, error = status.get("log_z", (None, np.nan))
    return Snapshot(
        contents.path,
        settings,
        age,
        calls=len(log_l),
        expected_calls=status.get("total"),
        stage=status.get("stage", ""),
        log_z=value if np.isnan(error) else Estimate.quoted(value, error),
        names=names,
        best=best,
        best_log_l=float(log_l.max(initial=-np.inf)),
    )


def _calls(contents: Contents) -> list[Entry]:
    return [entry for entry in contents.batches if entry.name in LIKELIHOODS and entry.known.any()]


def _log_l(entries: list[Entry]) -> Array:
    values = np.concatenate([[], *(entry.values[entry.known] for entry in entries)])
    return np.where(values > ZERO, values, -np.inf)
