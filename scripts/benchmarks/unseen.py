"""Further problems, with ln Z(λ) from quadrature. None but `sinusoid` had a part in choosing the engine's settings."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special, stats

from .problems import Array, Problem, gaussian, loggamma, nodes, on_a_plane, radial


def rotated(dim: int, log_l: Callable[[Array, Array], Array], planes: int, prior_sd: float) -> Problem:
    """Copies of a two-parameter likelihood and narrow normals for the rest, all turned to lie along no axis."""
    axes = stats.ortho_group(dim, seed=dim).rvs()
    x, log_w = nodes(-6 * prior_sd, 6 * prior_sd, 300)
    log_w = log_w + stats.norm(0, prior_sd).logpdf(x)
    grid, rest = cache(lambda: log_l(x[:, None], x)), dim - 2 * planes

    def whole(theta: Array) -> Array:
        y = theta @ axes
        ridges = log_l(y[:, : 2 * planes : 2], y[:, 1 : 2 * planes : 2])
        return ridges.sum(1) - 0.5 * ((y[:, 2 * planes :] / 0.3) ** 2).sum(1)

    def log_z(lam: float) -> float:
        plane = special.logsumexp(lam * grid() + log_w[:, None] + log_w)
        return planes * plane - rest / 2 * np.log1p(lam * (prior_sd / 0.3) ** 2)

    return Problem([("normal", 0.0, prior_sd)] * dim, whole, log_z)


def parabola(a: Array, b: Array) -> Array:
    return -0.5 * ((a - 0.5) / 1.2) ** 2 - 0.5 * ((b + 1 - 0.6 * a**2) / 0.08) ** 2


def ogee(a: Array, b: Array) -> Array:
    return -0.5 * (a / 0.9) ** 2 - 0.5 * ((b - 0.4 * a**3 + a) / 0.1) ** 2


def arc(a: Array, b: Array) -> Array:
    return -0.5 * ((np.hypot(a, b) - 2) / 0.05) ** 2 + 1.5 * a


def far_tail(dim: int) -> Problem:
    """A posterior 12 standard deviations out along each axis of its normal prior."""

    def log_z(lam: float) -> float:
        var = 0.2**2 / lam
        return dim * (0.5 * np.log(var / (var + 1)) - 72 / (var + 1))

    return Problem([("normal", 0.0, 1.0)] * dim, lambda t: -0.5 * (((t - 12) / 0.2) ** 2).sum(1), log_z)


def swapped_labels(parts: int) -> Problem:
    """The means of an equal mixture of unit normals, fitted to 45 data. Every order of the means is a mode."""
    data = stats.norm.ppf((np.arange(45) + 0.5) / 45) * 0.9 + np.resize(np.linspace(-3, 4, parts), 45)

    def log_l(t: Array) -> Array:
        return np.log(np.exp(-0.5 * (data[:, None] - t[:, None]) ** 2).mean(2)).sum(1)

    if parts == 2:
        return on_a_plane([(-8.0, 8.0)] * 2, log_l, 40)
    x, log_w = nodes(-8, 8, 20)
    each = np.exp(-0.5 * (data - x[:, None]) ** 2) / 3
    grid = cache(lambda: np.array([np.log(first + each[:, None] + each).sum(2) for first in each]))
    volume = log_w[:, None, None] + log_w[:, None] + log_w - 3 * np.log(16)
    return Problem([("uniform", -8.0, 8.0)] * 3, log_l, lambda lam: special.logsumexp(lam * grid() + volume))


def sinusoid(span: float) -> Problem:
    """The frequency and two amplitudes of a signal in 40 uneven samples. There are about 3 × span false peaks."""
    rng = np.random.default_rng(0)
    t = rng.uniform(0, span, 40)
    y = 3 * np.sin(2 * np.pi * 1.37 * t + 1) + rng.normal(size=40)
    frequency, log_w = nodes(0, 3, int(40 * span))

    def waves(f: Array) -> Array:
        return np.stack([wave(2 * np.pi * f[:, None] * t) for wave in (np.sin, np.cos)], -1)

    def log_z(lam: float) -> float:
        x = waves(frequency)
        precision, pull = lam * x.mT @ x + np.eye(2) / 4, lam * x.mT @ y
        fit = np.vecdot(pull, np.linalg.solve(precision, pull[..., None])[..., 0]) - lam * y @ y
        return special.logsumexp(log_w + (fit - np.linalg.slogdet(4 * precision)[1]) / 2) - np.log(3)

    def log_l(theta: Array) -> Array:
        return -0.5 * ((y - np.vecdot(waves(theta[:, 0]), theta[:, None, 1:])) ** 2).sum(1)

    return Problem([("uniform", 0.0, 3.0), ("normal", 0.0, 2.0), ("normal", 0.0, 2.0)], log_l, log_z)


UNSEEN: dict[str, Callable[[], Problem]] = {
    "parabola8": lambda: rotated(8, parabola, 1, 2.5),
    "parabolas4": lambda: rotated(4, parabola, 2, 2.5),
    "ogee5": lambda: rotated(5, ogee, 1, 2.0),
    "arc6": lambda: rotated(6, arc, 1, 2.0),
    "student12": lambda: radial(12, 10.0, lambda r: -7 * np.log1p((r / 0.2) ** 2 / 2)),
    "cauchy3": lambda: radial(3, 30.0, lambda r: -2 * np.log1p((r / 0.05) ** 2)),
    "far_tail3": lambda: far_tail(3),
    "labels2": lambda: swapped_labels(2),
    "labels3": lambda: swapped_labels(3),
    "sinusoid": lambda: sinusoid(300),
    "loggamma30": lambda: loggamma(30),
    "gauss50": lambda: gaussian(50),
}
