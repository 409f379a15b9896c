"""How one run of a pipeline is to be carried out."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..model import Model
from ..run import Run
from ..samplers import sample


@dataclass(frozen=True)
class Job:
    """What the command line adds to a pipeline file.

    Parameters
    ----------
    seed
        The seed for everything random.
    engine
        The one engine to use, if the user chose one.
    parallel
        `workers=` or `executor=`, to pass on to any function that takes them.
    checkpoints
        The folder for checkpoints, if they are kept.
    max_time
        Seconds for each run, in place of the pipeline's own limit.
    runs
        Those finished so far, by name, which are saved if anything fails later.
    """

    seed: int
    engine: str | None = None
    parallel: dict[str, Any] = field(default_factory=dict)
    checkpoints: Path | None = None
    progress: bool = False
    max_time: float | None = None
    runs: dict[str, Run] = field(default_factory=dict)

    def sample(self, model: Model, name: str, engine: str = "adaptive", **options: Any) -> Run:
        """`bt.sample` with this job's seed, workers, progress and checkpoint. Each run needs a name of its own."""
        if self.progress:
            print(f"Sampling {name}", file=sys.stderr, flush=True)
        self.runs[name] = sample(model, self.engine or engine, **self.options(name, **options))
        return self.runs[name]

    def options(self, name: str, **options: Any) -> dict[str, Any]:
        """The arguments of `bt.sample` for the run of that name: this job's, with the pipeline's `options`."""
        checkpoint = self.checkpoints and self.checkpoints / f"{quote(name, safe='')}.journal"
        if self.max_time is not None:
            options["max_time"] = self.max_time
        return {"seed": self.seed, "checkpoint": checkpoint, "progress": self.progress, **self.parallel} | options
