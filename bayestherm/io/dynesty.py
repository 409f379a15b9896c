"""The results of dynesty, in memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..run import Run
from .columns import Columns
from .nested import TOLERANCE, final_count, nested_run, with_missing_mass


def read(results: Any, rng: np.random.Generator) -> Run:
    values = np.asarray(results.samples, dtype=float)
    if len(values) < 2:
        raise ValueError("The dynesty sampler has not been run.")
    start = _first_log_volume(results)
    # Each of dynesty's steps leaves n/(n + 1) of the volume, in static, dynamic and merged runs and through ties.
    live = np.maximum(1, np.round(1 / np.expm1(-np.diff(results.logvol, prepend=start)), 3))
    final = final_count(live)
    tolerance = TOLERANCE + 0.001 * final  # its default stop loosens with the number of live points
    columns = Columns.numbered(values.shape[1])
    run = nested_run("dynesty", columns, values, results.logl, rng, final=final, live=live, tolerance=tolerance)
    run = replace(run, calls=int(np.sum(results.ncall)))
    return with_missing_mass(run, np.exp(start), 0.0, rng) if start < 0 else run


def _first_log_volume(results: Any) -> float:
    """Where few draws have L > 0, dynesty draws k sets of them and starts from a volume of 1/k.

    Before version 3.2 it does not record that, but the first two steps point back to it.
    """
    if hasattr(results, "logvol_init"):
        return float(results.logvol_init)
    first, second = results.logvol[:2]
    return -float(np.log(max(1, round(np.exp(second - 2 * first)))))
