"""The files of PolyChord, MultiNest and UltraNest."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..run import Run
from .columns import Columns
from .nested import TOLERANCE, final_count, nested_run, unfinished, with_missing_mass
from .text import beside, read_table, read_text

UNCONFIRMED = 0.05  # the tolerance for a PolyChord run that never wrote its ending; by default it goes on to 0.001


def polychord(root: str, rng: np.random.Generator) -> Run:
    """Columns are the parameters, ln L and the birth contour."""
    live_file = beside(root, "_phys_live-birth.txt")
    dead = read_table(beside(root, "_dead-birth.txt"))[1]
    points = _joined(root, dead, read_table(live_file)[1] if live_file.is_file() else dead[:0])
    values, log_l, birth = points[:, :-2], points[:, -2], points[:, -1]
    size = max(1, int(np.median(np.searchsorted(np.sort(birth), np.sort(log_l)) - np.arange(len(points)))))
    # On finishing, PolyChord moves its live points to the dead, where they lie above the last birth.
    ended = len(points) == len(dead) and (log_l > birth.max()).sum() >= size / 2
    columns = Columns.from_paramnames(root, values.shape[1])
    tolerance = TOLERANCE if ended else UNCONFIRMED
    run = nested_run("PolyChord", columns, values, log_l, rng, final=size, birth=birth, tolerance=tolerance)
    stats = read_text(beside(root, ".stats"))
    if "still active" in stats.lower():
        run = unfinished(run, "its stats file says that it is still active")
    run = _compared(run, _find(r"log\(Z\) *=", stats))
    run = replace(run, calls=int(_find("nlike:", stats) or 0))
    return _split_by_cobaya(_with_discarded(run, read_text(beside(root, ".prior_info")), rng))


def _with_discarded(run: Run, prior_info: str, rng: np.random.Generator) -> Run:
    """PolyChord draws its first points again where L = 0, so its ln Z is too high by the share that it kept."""
    kept, drawn = _find("nprior *=", prior_info), _find("ndiscarded *=", prior_info)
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


def multinest(prefix: str, rng: np.random.Generator) -> Run:
    """Dead points are the parameters, ln L, (birth,) ln of the prior mass, and the mode. Live ones lack the mass."""
    endings = ("dead-birth.txt", "phys_live-birth.txt")
    births = all(beside(prefix, ending).is_file() for ending in endings)
    dead_file, live_file = (beside(prefix, x) for x in (endings if births else ("ev.dat", "phys_live.points")))
    dead, live = read_table(dead_file, 4 + births)[1][:, :-2], read_table(live_file, 3 + births)[1][:, :-1]
    if not len(live):
        raise ValueError(f"{live_file} holds no live points. If MultiNest is writing it just now, read it again.")
    points = _joined(prefix, dead, live)
    if not births:  # each death was some point's birth, and the weights need not know whose
        points = points[np.argsort(points[:, -1], kind="stable")]
        points = np.c_[points, np.r_[np.full(len(points) - len(dead), -np.inf), np.sort(dead[:, -1])]]
    columns = Columns.from_paramnames(prefix, points.shape[1] - 2)
    run = nested_run("MultiNest", columns, points[:, :-2], points[:, -2], rng, final=len(live), birth=points[:, -1])
    return _compared(run, _find("Global Log-Evidence *:", read_text(beside(prefix, "stats.dat"))))


def ultranest(root: str, rng: np.random.Generator) -> Run:
    """The chains, which UltraNest writes on stopping. Its points.hdf5 also holds draws that were never used."""
    folder = Path(root)
    if not (folder / "chains/run.txt").is_file():
        raise ValueError(f"The UltraNest run in {folder} is unfinished: it has not yet written chains/run.txt.")
    header, points = read_table(folder / "chains/weighted_post.txt")
    live = read_table(folder / "chains/run.txt", 5)[1][:, 3]
    if len(live) != len(points) or not len(live):
        raise ValueError(f"run.txt has {len(live)} rows and weighted_post.txt {len(points)}, in {folder / 'chains'}.")
    info = json.loads(read_text(folder / "info/results.json") or "{}")
    names = info.get("paramnames", header[2:])
    if len(names) != points.shape[1] - 2:
        raise ValueError(f"{folder} names {len(names)} parameters, but has columns for {points.shape[1] - 2}.")
    free = len(info.get("maximum_likelihood", {}).get("point_untransformed", names))
    columns = Columns(names, frozenset(names[free:]))
    run = nested_run("UltraNest", columns, points[:, 2:], points[:, 1], rng, final=final_count(live), live=live)
    return replace(_compared(run, info.get("logz")), calls=info.get("ncall", 0))


def _joined(root: str, dead: Array, live: Array) -> Array:
    """The dead points, and the live ones that are not among them."""
    if not len(dead):
        raise ValueError(f"The run at {root} is unfinished: it has no dead points yet.")
    if len(live) and live.shape[1] != dead.shape[1]:
        raise ValueError(f"The dead and live points of {root} differ in their columns, so they are not of one run.")
    known = set(map(bytes, dead[np.isin(dead[:, 0], live[:, 0])]))
    return np.vstack([dead, *(row for row in live if bytes(row) not in known)])


def _find(label: str, text: str) -> float | None:
    match = re.search(label + r"\s*([-+]?[\d.]+(?:E[-+]?\d+)?)", text, re.IGNORECASE)
    return float(match[1]) if match else None


def _compared(run: Run, reported: float | None) -> Run:
    """The run, checked against the evidence that its sampler wrote down."""
    if reported is None or run.fault:
        return run
    log_z = run.at(quiet=True).log_z
    if abs(log_z.value - reported) > 3 * log_z.error + 0.05:
        warn(f"The points give ln Z = {log_z}, but {run.engine} reported {reported:.6g}. Are all the files of one run?")
    return replace(run, diagnostics=run.diagnostics | {"reported_log_z": reported})
