"""A nautilus sampler, in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..run import Run
from ..run.estimate import REPLICATES
from ..run.replicates import Jackknife
from .columns import Columns
from .nested import unfinished


def read(sampler: Any, rng: np.random.Generator) -> Run:
    """Points are independent draws within shells of known volume, so any random division of them gives replicates."""
    if not np.sum(sampler.shell_n):
        raise ValueError("The nautilus sampler has not been run.")
    named = not callable(sampler.prior) or sampler.pass_dict
    points, _, log_l = sampler.posterior(return_as_dict=named)
    if named:
        table = points if isinstance(points, dict) else {name: [x[name] for x in points] for name in points[0]}
        fixed = frozenset(name for name, x in table.items() if not np.ptp(x))
        columns, points = Columns(list(table), fixed), np.column_stack(list(table.values()))
    else:
        columns = Columns.numbered(points.shape[1])
    log_mass = np.repeat(sampler.shell_log_v - np.log(np.maximum(sampler.shell_n, 1)), sampler.shell_n)
    part = rng.integers(2 * REPLICATES, size=len(log_l))
    order = np.argsort(part, kind="stable")
    run = columns.run(
        points[order],
        log_l[order],
        log_prior=None,
        log_weight=log_mass[order],
        replicates=Jackknife(np.searchsorted(part[order], np.arange(2 * REPLICATES + 1))),
        engine="nautilus",
        from_prior=True,
        calls=int(sampler.n_like),
    )
    return run if sampler.explored else unfinished(run, "it is still exploring")
