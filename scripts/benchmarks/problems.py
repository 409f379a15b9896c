"""Evidence problems whose ln Z(λ) = ln ∫ π L^λ dθ is known without sampling.

Every answer comes from a closed form or a low-dimensional quadrature, so none depends on bayestherm.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special, stats

HERE = Path(__file__).resolve().parent
LAMBDAS = (0.01, 0.1, 0.5, 1.0, 2.0)
TARGETS = json.loads((HERE / "targets.json").read_text())["calls"]
Array = np.ndarray


@dataclass(frozen=True)
class Problem:
    """Independent priors, ("uniform", low, high) or ("normal", mean, sd), and a batched ln L."""

    priors: list[tuple[str, float, float]]
    log_likelihood: Callable[[Array], Array]
    log_z: Callable[[float], float]

    def kl(self, lam: float) -> float:
        """KL divergence of the posterior at λ from the prior: λ ∂ln Z/∂λ − ln Z."""
        step = 1e-3
        slope = (self.log_z(lam * (1 + step)) - self.log_z(lam * (1 - step))) / (2 * step)
        return slope - self.log_z(lam)

    def dimension(self, lam: float) -> float:
        """2λ² ∂²ln Z/∂λ², which is n_eff under a flat prior."""
        step = 1e-3
        return 2 * (self.log_z(lam * (1 + step)) - 2 * self.log_z(lam) + self.log_z(lam * (1 - step))) / step**2

    def distributions(self) -> dict[str, Any]:
        """The priors as scipy.stats distributions, by parameter name."""
        return {
            f"x{i}": stats.uniform(a, b - a) if kind == "uniform" else stats.norm(a, b)
            for i, (kind, a, b) in enumerate(self.priors)
        }


def nodes(low: float, high: float, panels: int, order: int = 8) -> tuple[Array, Array]:
    """Composite Gauss-Legendre nodes and their log weights."""
    x, w = np.polynomial.legendre.leggauss(order)
    edges = np.linspace(low, high, panels + 1)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (x + 1)).ravel(), np.log(half * w).ravel()


def on_a_plane(box: list[tuple[float, float]], log_l: Callable[[Array], Array], panels: int) -> Problem:
    """A two-parameter problem with a flat prior, integrated on a grid."""

    @cache
    def grid() -> tuple[Array, Array]:
        (x, log_wx), (y, log_wy) = (nodes(*side, panels) for side in box)
        values = np.array([log_l(np.c_[np.full_like(y, a), y]) for a in x])
        return values, log_wx[:, None] + log_wy - np.log(np.prod(np.diff(box)))

    return Problem(
        [("uniform", *side) for side in box], log_l, lambda lam: special.logsumexp(lam * grid()[0] + grid()[1])
    )


def radial(dim: int, prior_sd: float, profile: Callable[[Array], Array]) -> Problem:
    """A likelihood that depends on |θ| alone, under a centred normal prior."""
    log_r, log_w = nodes(np.log(1e-6 * prior_sd), np.log(15 * prior_sd), 4000)
    r = np.exp(log_r)
    log_w = log_w + log_r + stats.chi(dim, scale=prior_sd).logpdf(r)
    return Problem(
        [("normal", 0.0, prior_sd)] * dim,
        lambda t: profile(np.linalg.norm(t, axis=1)),
        lambda lam: special.logsumexp(lam * profile(r) + log_w),
    )


def union21() -> Problem:
    """Flat wCDM, H0 = 70, ln L = −χ²/2, Ω_m in [0, 1], w0 in [−3, 0]."""
    z, mu, sigma = np.loadtxt(HERE / "../../data/union21.txt", usecols=(0, 1, 2)).T
    x, w = np.polynomial.legendre.leggauss(10)
    log_a, weights = np.log1p(z[:, None] * (x + 1) / 2), z[:, None] * w / 2
    matter = np.exp(3 * log_a)

    def one(om: float, w0: float) -> float:
        comoving = (weights / np.sqrt(om * matter + (1 - om) * np.exp(3 * (1 + w0) * log_a))).sum(1)
        model = 5 * np.log10((1 + z) * comoving * 299792.458 / 70) + 25
        return -0.5 * np.sum(((mu - model) / sigma) ** 2)

    return on_a_plane([(0.0, 1.0), (-3.0, 0.0)], lambda t: np.array([one(*row) for row in t]), 40)


def eggbox() -> Problem:
    """Eighteen modes, ten of them cut by the prior's edge."""
    return on_a_plane([(0.0, 10 * np.pi)] * 2, lambda t: (2 + np.cos(t / 2).prod(1)) ** 5, 200)


def gaussian(dim: int) -> Problem:
    """A rotated Gaussian with widths from 0.03 to 1, off the centre of a N(0, 3²) prior."""
    k = np.arange(dim)
    axes = np.linalg.qr(np.cos(np.outer(k + 0.5, k + 1) * 1.7) + np.eye(dim))[0]
    widths, centre = np.geomspace(0.03, 1, dim), 2 * np.sin(k + 1.0)

    def log_z(lam: float) -> float:
        var = widths**2 / lam
        return np.sum(0.5 * np.log(var / (var + 9)) - 0.5 * (centre @ axes) ** 2 / (var + 9))

    return Problem([("normal", 0.0, 3.0)] * dim, lambda t: -0.5 * (((t - centre) @ axes / widths) ** 2).sum(1), log_z)


def rosenbrock(dim: int) -> Problem:
    """The chained Rosenbrock valley on [−5, 5]^dim, integrated link by link."""

    def link(a: Array, b: Array) -> Array:
        return -100 * (b - a**2) ** 2 - (1 - a) ** 2

    def log_z(lam: float) -> float:
        x, log_w = nodes(-5, 5, 250)
        kernel, carried = np.exp(lam * link(x[:, None], x)), np.exp(log_w) / 10
        for _ in range(dim - 1):
            carried = carried @ kernel * np.exp(log_w) / 10
        return np.log(carried.sum())

    return Problem([("uniform", -5.0, 5.0)] * dim, lambda t: link(t[:, :-1], t[:, 1:]).sum(1), log_z)


def loggamma(dim: int) -> Problem:
    """Four modes with skewed, heavy tails, on the unit cube."""
    scale = 1 / 30

    def skewed(x: Array, at: float = 2 / 3) -> Array:
        return (x - at) / scale - np.exp((x - at) / scale) - np.log(scale)

    def normal(x: Array, at: float = 2 / 3) -> Array:
        return -0.5 * ((x - at) / scale) ** 2 - np.log(scale * np.sqrt(2 * np.pi))

    def twin(shape: Callable[..., Array]) -> Callable[[Array], Array]:
        return lambda x: np.logaddexp(shape(x, 1 / 3), shape(x)) - np.log(2)

    factors = [twin(skewed), twin(normal)] + [skewed, normal] * (dim // 2 - 1)
    x, log_w = nodes(0, 1, 400)
    return Problem(
        [("uniform", 0.0, 1.0)] * dim,
        lambda t: sum(f(t[:, i]) for i, f in enumerate(factors)),
        lambda lam: sum(special.logsumexp(lam * f(x) + log_w) for f in factors),
    )


def funnel(dim: int) -> Problem:
    """θ0 ~ N(0, 1) is the log variance of all the others, on [−10, 10]^dim."""

    def log_l(t: Array) -> Array:
        v = t[:, 0]
        return -0.5 * (v**2 + (t[:, 1:] ** 2).sum(1) * np.exp(-v) + (dim - 1) * v)

    def log_z(lam: float) -> float:
        v, log_w = nodes(-10, 10, 400)
        sd = np.sqrt(np.exp(v) / lam)
        other = np.log(np.sqrt(2 * np.pi) * sd * special.erf(10 / sd / np.sqrt(2))) - lam * v / 2
        return special.logsumexp(-lam * v**2 / 2 + (dim - 1) * other + log_w) - dim * np.log(20)

    return Problem([("uniform", -10.0, 10.0)] * dim, log_l, log_z)


def spike(dim: int) -> Problem:
    """A first-order phase transition: nine tenths of the evidence lie in a spike five times narrower than the slab."""

    def part(r: Array, sd: float, weight: float) -> Array:
        return np.log(weight) - 0.5 * (r / sd) ** 2 - dim * np.log(sd)

    return radial(dim, 1.0, lambda r: np.logaddexp(part(r, 0.2, 0.1), part(r, 0.04, 0.9)))


def unequal_modes(dim: int) -> Problem:
    """A wide and a narrow mode of equal evidence. The narrow one is all but invisible while the system is hot."""
    axis = np.cos(np.arange(dim)) / np.linalg.norm(np.cos(np.arange(dim)))

    def profile(along: Array, across_sq: Array) -> Array:
        wide, narrow = (
            -0.5 * ((along - at) ** 2 + across_sq) / sd**2 - dim * np.log(sd) for at, sd in ((1.2, 0.25), (-1.2, 0.08))
        )
        return np.logaddexp(wide, narrow)

    (s, log_ws), (r, log_wr) = nodes(-7, 7, 200), nodes(0, 9, 200)
    log_w = (log_ws + stats.norm.logpdf(s))[:, None] + log_wr + stats.chi(dim - 1).logpdf(r)
    return Problem(
        [("normal", 0.0, 1.0)] * dim,
        lambda t: profile(t @ axis, (t**2).sum(1) - (t @ axis) ** 2),
        lambda lam: special.logsumexp(lam * profile(s[:, None], r**2) + log_w),
    )


def ring(dim: int) -> Problem:
    """A thin spherical shell: curved in every direction and along no axis."""
    return radial(dim, 1.0, lambda r: -0.5 * ((r - 1.5) / 0.03) ** 2)


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "union21": union21,
    "eggbox": eggbox,
    "gauss10": lambda: gaussian(10),
    "gauss30": lambda: gaussian(30),
    "rosenbrock10": lambda: rosenbrock(10),
    "loggamma10": lambda: loggamma(10),
    "funnel10": lambda: funnel(10),
    "spike10": lambda: spike(10),
    "modes6": lambda: unequal_modes(6),
    "ring4": lambda: ring(4),
}
