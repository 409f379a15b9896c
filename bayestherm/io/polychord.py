"""PolyChord's dead and live points."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..run import Run
from .columns import Columns
from .nested import TOLERANCE, compared, joined, nested_run, unfinished, with_missing_mass
from .output import read_output
from .settings import beside, last_number, optional_text

UNCONFIRMED = 0.05  # the tolerance for a run that never wrote its ending; by default it goes on to 0.001


def read(root: str, rng: np.random.Generator) -> Run:
    """Columns are the parameters, ln L and the birth contour."""
    live_file = beside(root, "_phys_live-birth.txt")
    dead = _without_failed_spawns(root, read_output(beside(root, "_dead-birth.txt")).values)
    points = joined(root, dead, read_output(live_file).values if live_file.is_file() else dead[:0])
    values, log_l, birth = points[:, :-2], points[:, -2], points[:, -1]
    size = max(1, int(np.median(np.searchsorted(np.sort(birth), np.sort(log_l)) - np.arange(len(points)))))
    # On finishing, PolyChord moves its live points to the dead, where they lie above the last birth.
    ended = len(points) == len(dead) and (log_l > birth.max()).sum() >= size / 2
    columns = Columns.from_paramnames(root, values.shape[1])
    tolerance = TOLERANCE if ended else UNCONFIRMED
    run = nested_run("PolyChord", columns, values, log_l, rng, final=size, birth=birth, tolerance=tolerance)
    stats = optional_text(beside(root, ".stats"))
    if "still active" in stats.lower():
        run = unfinished(run, "its stats file says that it is still active")
    run = compared(run, last_number(r"log\(Z\) *=", stats))
    run = replace(run, calls=int(last_number("nlike:", stats) or 0))
    return _split_by_cobaya(_with_discarded(run, optional_text(beside(root, ".prior_info")), rng))


def _without_failed_spawns(root: str, dead: Array) -> Array:
    """A new point that ends below its contour is written among the dead, though it was never alive."""
    failed = dead[:, -2] < dead[:, -1]
    if not 0 < failed.sum() < len(dead) / 2:  # so many would mean that the columns are not PolyChord's
        return dead
    warn(f"The failed spawns of {root} were left out ({failed.sum():,}). They lie below their birth contours.")
    return dead[~failed]


def _with_discarded(run: Run, prior_info: str, rng: np.random.Generator) -> Run:
    """PolyChord draws its first points again where L = 0, so its ln Z is too high by the share that it kept."""
    kept, drawn = last_number("nprior *=", prior_info), last_number("ndiscarded *=", prior_info)
    if not kept or not drawn or drawn <= kept:
        return run
    return with_missing_mass(run, kept / drawn, np.sqrt(1 / kept - 1 / drawn), rng)


def _split_by_cobaya(run: Run) -> Run:
    """Cobaya hands PolyChord a likelihood that includes the prior, and records the two as derived parameters."""
    log_l, log_prior = (
        [x for name, x in run.derived.items() if name.startswith(kind)] for kind in ("loglike__", "logprior__")
    )
    if not (log_l and log_prior) or not np.isfinite(log_l + log_prior).all():
        return run
    total = np.sum(log_l + log_prior, 0)
    log_weight = run.log_weight + run.log_l - total
    return replace(run, log_l=np.sum(log_l, 0), log_prior=np.sum(log_prior, 0), log_weight=log_weight)
