"""MultiNest's dead and live points."""

from __future__ import annotations

import numpy as np

from ..run import Run
from .columns import Columns
from .nested import compared, joined, nested_run
from .output import read_output
from .settings import beside, last_number, optional_text


def read(prefix: str, rng: np.random.Generator) -> Run:
    """Dead points are the parameters, ln L, (birth,) ln of the prior mass, and the mode. Live ones lack the mass."""
    endings = ("dead-birth.txt", "phys_live-birth.txt")
    births = all(beside(prefix, ending).is_file() for ending in endings)
    dead_file, live_file = (beside(prefix, x) for x in (endings if births else ("ev.dat", "phys_live.points")))
    dead = read_output(dead_file, 4 + births).values[:, :-2]
    live = read_output(live_file, 3 + births).values[:, :-1]
    if not len(live):
        raise ValueError(f"{live_file} holds no live points. If MultiNest is writing it just now, read it again.")
    points = joined(prefix, dead, live)
    if not births:  # each death was some point's birth, and the weights need not know whose
        points = points[np.argsort(points[:, -1], kind="stable")]
        points = np.c_[points, np.r_[np.full(len(points) - len(dead), -np.inf), np.sort(dead[:, -1])]]
    columns = Columns.from_paramnames(prefix, points.shape[1] - 2)
    run = nested_run("MultiNest", columns, points[:, :-2], points[:, -2], rng, final=len(live), birth=points[:, -1])
    stats = optional_text(beside(prefix, "stats.dat"))
    return compared(run, last_number("(?<!Importance Sampling )Global Log-Evidence *:", stats))
