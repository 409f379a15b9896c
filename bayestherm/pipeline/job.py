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
    """

    seed: int
    engine: str | None = None
    parallel: dict[str, Any] = field(default_factory=dict)
    checkpoints: Path | None = None
    progress: bool = False

    def sample(self, model: Model, name: str, engine: str = "adaptive", **options: Any) -> Run:
        """`bt.sample` with this job's seed, workers, progress and checkpoint. Each run needs a name of its own."""
        if self.progress:
            print(f"Sampling {name}", file=sys.stderr, flush=True)
        return sample(model, self.engine or engine, **self.options(name) | options)

    def options(self, name: str) -> dict[str, Any]:
        """The arguments that this job adds to `bt.sample`, for the run of that name."""
        checkpoint = self.checkpoints and self.checkpoints / f"{quote(name, safe='')}.journal"
        return {"seed": self.seed, "checkpoint": checkpoint, "progress": self.progress, **self.parallel}
