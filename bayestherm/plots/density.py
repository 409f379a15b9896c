"""Smooth densities of weighted points in one or two dimensions, on a grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..run.record import Range

BINS = 160


def smooth(points: Array, weight: Array, ranges: Sequence[Range], size: float) -> Array:
    """The probability in each cell of a grid, from points (dimensions, n) that are worth `size` independent ones.

    The kernel has the shape of the points' covariance, so a narrow ridge is not widened. It is as broad as Scott's
    rule asks unless cross-validation finds finer structure, such as several modes.
    """
    low, high = np.transpose(ranges)[..., None]
    cells = (points - low) / (high - low) * BINS
    inside = ((cells >= 0) & (cells <= BINS)).all(0)
    cells, weight, shape = cells[:, inside], weight[inside], (BINS,) * len(points)
    index = np.ravel_multi_index(tuple(cells.astype(int)), shape, mode="clip")
    counts = np.bincount(index, weight, BINS ** len(points)).reshape(shape)

    padded, axes = (BINS * 3 // 2,) * len(points), range(len(points))
    spectrum, box = (np.fft.fftn(x, padded, axes) for x in (counts, np.ones(shape)))
    k = np.stack(np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n) for n in padded), indexing="ij"), -1)
    exponent = np.vecdot(k @ np.atleast_2d(np.cov(cells, aweights=weight, ddof=0)), k) / 2
    floor = np.vecdot(k, k) * 0.4**2 / 2  # a kernel much narrower than the cells would ring
    widths = size ** (-1 / (4 + len(points))) * 0.7 ** np.arange(8)
    power, noise = np.abs(spectrum) ** 2, 4 / size  # four times the true noise, to err towards smooth curves
    kernels = (np.exp(-(width**2) * exponent - floor) for width in widths)
    kernel = min(kernels, key=lambda x: np.sum(x**2 * power - 2 * x * (power - noise)))

    # Dividing by the smoothed box keeps the density from sagging at the edge of a prior.
    blurred, reach = (np.fft.ifftn(x * kernel).real[tuple(map(slice, shape))] for x in (spectrum, box))
    density = np.maximum(blurred / reach, 0)
    return density * counts.sum() / density.sum()


def heights(cells: Array, levels: Array) -> Array:
    """The densities above which the cells hold these probabilities. What lies outside the grid counts as below."""
    ranked = np.sort(cells, axis=None)[::-1]
    return ranked[np.searchsorted(np.cumsum(ranked), np.minimum(levels, 0.999 * cells.sum()))]


def centres(span: Range) -> Array:
    return span[0] + (np.arange(BINS) + 0.5) / BINS * (span[1] - span[0])
