"""Smooth densities of weighted points in one or two dimensions, on a grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..run.record import Range

BINS = 160
BROADER = 2.0  # than cross-validation asks of a kernel whose bias stays in
SQUEEZES = [(1.0, 1.0), (1.0, 0.4), (0.4, 1.0), (1.0, 0.16), (0.16, 1.0)]
MIRROR = 40  # cells
FAINTEST = 1e-3  # of the peak: below it a lone point is not sharpened


def smooth(points: Array, weight: Array, ranges: Sequence[Range], size: float) -> Array:
    """The probability in each cell of a grid, from points (dimensions, n) that are worth `size` independent ones.

    The kernel has the shape of the points' covariance, so a narrow ridge is not widened. It is as broad as Scott's
    rule asks unless cross-validation finds finer structure, such as several modes. Then it is made broader still,
    which calms the tails, and the bias of that is divided out (Jones, Linton & Nielsen 1995).
    """
    cells, weight, counts = histogram(points, weight, ranges)
    shape = counts.shape

    padded, axes = (BINS * 3 // 2,) * len(points), range(len(points))
    kernel = _kernel(counts, np.atleast_2d(np.cov(cells, aweights=weight, ddof=0)), padded, size)

    def blur(x: Array) -> Array:
        return np.fft.irfftn(np.fft.rfftn(x, padded, axes) * kernel, padded, axes)[tuple(map(slice, shape))]

    # Dividing by the smoothed box keeps the density from sagging at the edge of a prior.
    reach = blur(np.ones(shape))
    pilot = blur(counts) / reach
    pilot = np.maximum(pilot, 0) + FAINTEST * pilot.max()
    density = pilot * np.maximum(blur(counts / pilot) / reach, 0)
    return density * counts.sum() / density.sum()


def _kernel(counts: Array, covariance: Array, padded: tuple[int, ...], size: float) -> Array:
    """Its Fourier transform. Modes that lie apart along one axis need it narrower along that axis alone."""
    frequencies = [*map(np.fft.fftfreq, padded[:-1]), np.fft.rfftfreq(padded[-1])]
    k = 2 * np.pi * np.stack(np.meshgrid(*frequencies, indexing="ij"), -1)
    floor = np.vecdot(k, k) * 0.4**2 / 2  # a kernel much narrower than the cells would ring
    # The step at a wall is no fine structure, so while the kernel is chosen a fading mirror image lies beyond it.
    fade = np.sin(np.linspace(0, np.pi / 2, MIRROR)) ** 2
    ramp = np.r_[fade, np.ones(BINS), fade[::-1]]
    tapered = np.pad(counts, MIRROR, "symmetric") * (ramp if counts.ndim == 1 else np.outer(ramp, ramp))
    power = np.abs(np.fft.rfftn(tapered, padded, range(counts.ndim))) ** 2
    signal = power - 4 * tapered.sum() / size  # four times the true noise, to err towards smooth curves
    mirrored = np.where(k[..., -1] > 0, 2.0, 1.0)  # the transform holds half of the frequencies

    def risk(exponent: Array) -> float:
        kernel = np.exp(-exponent - floor)
        return np.sum(mirrored * kernel * (kernel * power - 2 * signal))

    squeezes = SQUEEZES if counts.ndim == 2 else [(1.0,)]
    shapes = [np.vecdot(k @ (covariance * np.outer(squeeze, squeeze)), k) / 2 for squeeze in squeezes]
    widths = size ** (-1 / (4 + counts.ndim)) * 0.7 ** np.arange(8)
    best = min((width**2 * shape for shape in shapes for width in widths), key=risk)
    return np.exp(-(BROADER**2) * best - floor)


def histogram(points: Array, weight: Array, ranges: Sequence[Range]) -> tuple[Array, Array, Array]:
    """The points that lie on the grid, in units of its cells; their weights; and the weight in each cell."""
    low, high = np.transpose(ranges)[..., None]
    cells = (points - low) / (high - low) * BINS
    inside = ((cells >= 0) & (cells <= BINS)).all(0)
    cells, weight, shape = cells[:, inside], weight[inside], (BINS,) * len(points)
    index = np.ravel_multi_index(tuple(cells.astype(int)), shape, mode="clip")
    return cells, weight, np.bincount(index, weight, BINS ** len(points)).reshape(shape)


def heights(cells: Array, counts: Array, levels: Array) -> Array:
    """The densities above which the points themselves hold these probabilities, however they were smoothed."""
    order = np.argsort(cells, axis=None)[::-1]
    held = np.cumsum(counts.ravel()[order])
    return cells.ravel()[order[np.searchsorted(held, np.minimum(levels, 0.999 * held[-1]))]]


def centres(span: Range) -> Array:
    return span[0] + (np.arange(BINS) + 0.5) / BINS * (span[1] - span[0])
