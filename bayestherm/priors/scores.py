"""From a row of masses to the normal deviates z that divide them."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..arrays import Array, log_sum_exp

VALLEY = 3.0  # a valley lies this many nats below the density on both sides of it
FAINTEST = 100.0  # humps this many nats below the highest are left to the tail
SPARE = 0.1  # the share of z that is spread evenly over the humps, and again over the valleys
SHEER = 100.0  # a cliff drops this many times further than the steps beside it
HOT = 10.0  # the top of the default range of T
MOST_LIFT = 30.0  # nats by which heat may raise a tail, or a heavy one would send draws out by a hundred decades
GAP = 1e-3  # a gap needs only enough of z to keep the map continuous


def normal_scores(log_mass: Array) -> Array:
    """z at the edges of consecutive cells, from −inf to inf. Each tail is summed from its own end."""
    below = np.r_[-np.inf, np.logaddexp.accumulate(log_mass)]
    above = np.r_[np.logaddexp.accumulate(log_mass[::-1])[::-1], -np.inf]
    tail = special.ndtri_exp(np.minimum(below, above) - below[-1])
    return np.where(below < above, tail, -tail)


def filled(log_density: Array, log_width: Array) -> Array:
    """ln of a density like this one, but under which every hump and every valley has a fair share.

    The prior's own quantiles would squeeze a light hump, or the valley between two, into a sliver of z that no
    engine finds, although a likelihood or a high temperature can put all the weight there. One hump is left alone.
    What lies below a cliff counts as a hump of its own.
    """
    from_left = np.maximum.accumulate(log_density)
    from_right = np.maximum.accumulate(log_density[::-1])[::-1]
    level = np.minimum(from_left, from_right)
    valley = (log_density < level - VALLEY) & (level > from_left[-1] - FAINTEST)
    begins = np.r_[True, np.diff(valley) | (_cliffs(log_density) & ~valley[1:])]
    starts, stretch = np.flatnonzero(begins), np.cumsum(begins) - 1
    if len(starts) == 1:
        return log_density

    def shared_out(log_shape: Array) -> Array:
        """This shape, with a mass of 1 in each hump and each valley."""
        totals = np.logaddexp.reduceat(log_shape + log_width, starts)
        return log_shape - np.where(totals > -np.inf, totals, 0)[stretch]

    support = log_density > -np.inf
    even = np.where(support, shared_out(np.where(support, 0, -np.inf)), shared_out(0 * log_width) + np.log(GAP))
    valleys = np.logaddexp(even, shared_out(log_density / HOT)) - np.log(2 * max(valley[starts].sum(), 1))
    # A hump may stand on the tail of a wider one. Such low shoulders get the room that heat would give them.
    height = log_density - from_left[-1]
    heated = shared_out(np.minimum(height / HOT, height + MOST_LIFT))
    humps = np.logaddexp(shared_out(log_density), heated) - np.log(2 * (~valley[starts]).sum())
    own = log_density - log_sum_exp(log_density + log_width)
    return np.logaddexp(np.log(1 - 2 * SPARE) + own, np.log(SPARE) + np.where(valley, valleys, humps))


def _cliffs(log_density: Array) -> Array:
    """Whether the density jumps between each node and the next, by more than a valley is deep, and not to 0."""
    with np.errstate(invalid="ignore"):
        drop = np.abs(np.diff(log_density))
    beside = np.pad(drop, 1)
    counts = np.minimum(log_density[:-1], log_density[1:]) > log_density.max() - FAINTEST
    return counts & (drop > VALLEY) & (drop > SHEER * np.maximum(beside[:-2], beside[2:]))
