"""The prior mass of each point of a nested-sampling run, whichever code made it, with its uncertainty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..run.estimate import REPLICATES
from ..run.replicates import Bootstrap

CHUNK = 2048
MANY_LIVE = 300  # with fewer final live points, even an equal share of the weight would look like a cut-off


@dataclass(frozen=True, eq=False)
class Nesting:
    """Per point, in the order given."""

    log_weight: Array  # prior mass, which sums to 1
    replicates: Bootstrap
    truncated: Array


def weigh(
    log_l: ArrayLike, rng: np.random.Generator, *, birth: ArrayLike | None = None, live: ArrayLike | None = None
) -> Nesting:
    """Weigh the dead and final live points of a run, or of several merged runs, given in any order.

    A death among n live points shrinks ln X by g/n, where g is a unit exponential: 1 in the weights, and drawn afresh
    in each replicate. Every point takes the whole shell that its own death removes. Its g then acts as its weight in
    a Bayesian bootstrap, so the replicates carry the scatter of θ within a contour, as resampled threads would
    (Higson et al. 2018), together with the noise of the volumes. The live count falls through a tie
    (Fowlie et al. 2021), which makes plateaus and regions of L = 0 right.

    Parameters
    ----------
    birth
        The contour inside which each point was drawn. The lowest value marks draws from the whole prior, so if points
        of L = 0 were replaced, give their ln L and their successors' birth as one finite floor, such as −1e300.
    live
        Without `birth`: the number of live points at each death, or one number for a run of constant size
        whose final live points are included.
    """
    values = np.asarray(log_l, dtype=float)
    if values.ndim != 1 or len(values) < 2 or not (values < np.inf).all():
        raise ValueError("A nested run needs ln L at 2 or more points, and none may be NaN or +inf.")
    if (birth is None) == (live is None):
        raise ValueError("A nested run needs either its birth contours or its live counts.")
    order = np.argsort(values, kind="stable")
    values = values[order]
    if birth is not None:
        count = _count_from_births(values, np.asarray(birth, dtype=float)[order])
    else:
        count = np.asarray(live, dtype=float)
        count = count[order] if count.ndim else _count_at_fixed_size(values, count)
    if not (count >= 1).all():
        raise ValueError("These points are not a nested run: some die when no point is alive.")
    shrink = 1 / count
    log_weight, truncated = np.empty(len(values)), np.zeros(len(values), dtype=bool)
    log_weight[order] = shrink - np.cumsum(shrink) + np.append(np.log(-np.expm1(-shrink[:-1])), 0)
    final = np.argmax(np.append(np.diff(count)[::-1] >= 0, True)) + 1
    truncated[order[-1]] = values[-1] > values[-2] and not 1 < final < MANY_LIVE
    return Nesting(log_weight, Bootstrap(_simulate(shrink, order, rng)), truncated)


def _count_from_births(log_l: Array, birth: Array) -> Array:
    first = birth == birth.min()
    if not (first | (birth <= log_l)).all():
        raise ValueError("These points are not a nested run: some lie below their birth contour, or it is NaN.")
    # Rounding in a text file can put a point on its own contour. It was born just below.
    later = np.minimum(birth, np.nextafter(log_l, -np.inf))[~first]
    return first.sum() + np.searchsorted(np.sort(later), log_l) - np.arange(len(log_l))


def _count_at_fixed_size(log_l: Array, size: Array) -> Array:
    index = np.arange(len(log_l))
    born = np.minimum(np.searchsorted(log_l, log_l) + size, len(log_l))
    # A code that replaces tied points by more of the same leaves ties longer than its live set. They shrink as usual.
    long = np.searchsorted(log_l, log_l, "right") > born
    return np.where(long, np.minimum(size, len(log_l) - index), born - index)


def _simulate(shrink: Array, order: Array, rng: np.random.Generator) -> Array:
    """The relative change of every weight in every replicate."""
    changes = np.empty((len(order), REPLICATES), dtype=np.float32)
    drift = np.zeros(REPLICATES, dtype=np.float32)  # of ln X, from the run's own
    for start in range(0, len(order), CHUNK):
        mean = shrink[start : start + CHUNK, None].astype(np.float32)
        step = mean * rng.standard_exponential((len(mean), REPLICATES), dtype=np.float32)
        shell = np.expm1(-step) / np.expm1(-mean)
        if start + CHUNK >= len(order):
            shell[-1] = 1  # the last point takes all that is left
        excess = mean - step
        after = drift + np.cumsum(excess, 0)
        changes[order[start : start + CHUNK]] = np.exp(after - excess) * shell - 1
        drift = after[-1]
    return changes
