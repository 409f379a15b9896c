"""A run from the dead and live points of any nested sampler, with a verdict on whether it finished."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array, log_sum_exp
from ..errors import warn
from ..inference.nesting import weigh
from ..run import Run
from ..run.replicates import Bootstrap
from .columns import Columns

TOLERANCE = 1.0  # ln Z that may be left in the live points: twice what MultiNest and dynesty leave by default


def nested_run(
    engine: str,
    columns: Columns,
    values: Array,
    log_l: Array,
    rng: np.random.Generator,
    *,
    final: int,
    birth: Array | None = None,
    live: Array | None = None,
    tolerance: float = TOLERANCE,
) -> Run:
    """`final` is the number of points alive at the end. `birth` and `live` are as for `nesting.weigh`."""
    nesting = weigh(log_l, rng, birth=birth, live=live)
    run = columns.run(
        values,
        log_l,
        log_prior=None,
        log_weight=nesting.log_weight,
        replicates=nesting.replicates,
        truncated=nesting.truncated,
        engine=engine,
        from_prior=True,
    )
    left = _left_in_live_points(run, min(final, len(log_l)))
    run = replace(run, diagnostics={"live_points": int(final), "log_z_left": left})
    if not left <= tolerance:
        return unfinished(run, f"its last {final:,} points could still raise ln Z by {left:.3g}")
    return run


def unfinished(run: Run, sign: str) -> Run:
    return replace(run, fault=f"the {run.engine} run is unfinished ({sign}). Resume it, and read it again.")


def final_count(live: Array) -> int:
    """The number of points alive at the end, from the live count at each death in order."""
    falling = np.argmax(np.append(np.diff(live)[::-1] >= 0, True)) + 1
    return round(max(falling, live[-1]))


def _left_in_live_points(run: Run, final: int) -> float:
    """ln of the ratio of Z with all the live points at their best L, to Z with all at their worst."""
    order = np.argsort(run.log_l, kind="stable")
    log_l, log_mass = run.log_l[order], run.log_weight[order]
    dead, volume = log_sum_exp((log_l + log_mass)[:-final]), log_sum_exp(log_mass[-final:])
    worst, best = np.logaddexp(dead, volume + log_l[[-final, -1]])
    return float(best - worst) if worst > -np.inf else np.inf


def with_missing_mass(run: Run, share: float, error: float, rng: np.random.Generator) -> Run:
    """A run that covered only `share` of the prior, give or take a relative `error`, because L = 0 on the rest.

    The rest goes to the points of L = 0, if any were kept.
    """
    assert isinstance(run.replicates, Bootstrap)
    changes, zero = run.replicates.changes, run.log_l == -np.inf
    log_weight = run.log_weight + np.log(share)
    if zero.any():
        log_weight[zero] = np.logaddexp(log_weight[zero], np.log((1 - share) / zero.sum()))
    factor = np.exp(error * rng.normal(size=changes.shape[1])).astype(changes.dtype)
    return replace(run, log_weight=log_weight, replicates=Bootstrap((1 + changes) * factor - 1))


def joined(root: str, dead: Array, live: Array) -> Array:
    """The dead points, and the live ones that are not among them."""
    if not len(dead):
        raise ValueError(f"The run at {root} is unfinished: it has no dead points yet.")
    if len(live) and live.shape[1] != dead.shape[1]:
        raise ValueError(f"The dead and live points of {root} differ in their columns, so they are not of one run.")
    known = set(map(bytes, dead[np.isin(dead[:, 0], live[:, 0])]))
    return np.vstack([dead, *(row for row in live if bytes(row) not in known)])


def compared(run: Run, reported: float | None) -> Run:
    """The run, checked against the evidence that its sampler wrote down."""
    if reported is None or run.fault:
        return run
    log_z = run.at(quiet=True).log_z
    if abs(log_z.value - reported) > 3 * log_z.error + 0.05:
        warn(f"The points give ln Z = {log_z}, but {run.engine} reported {reported:.6g}. Are all the files of one run?")
    return replace(run, diagnostics=run.diagnostics | {"reported_log_z": reported})
