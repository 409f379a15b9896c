"""Priors drawn at random, each with a likelihood whose ln Z is known without any of bayestherm's maps."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
from scipy import special, stats

import bayestherm as bt

STATES = np.array([[1.0, 1.0], [1.0, 0.1], [0.5, 1.0], [3.0, 1.0]])  # (T, λ), the evidence first
ERRORS, SLACK = 5, 0.001  # an answer is wrong beyond this many errors, plus the slack
MOST_NAN = 0.02
Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    name: str
    prior: Any
    log_l: Callable[[np.ndarray], np.ndarray]
    log_z: Callable[[float, float], float]  # of T and λ; inf where the integral diverges


def _between(rng: Rng, low: float, high: float, size: int | None = None) -> Any:
    """Log-uniform."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _place(rng: Rng) -> tuple[float, float]:
    """A location and a scale."""
    scale = _between(rng, 1e-6, 1e6)
    return rng.choice([0, 1]) * rng.normal(0, 30) * scale, scale


def _gaussian(centre: float, width: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: -0.5 * np.minimum(np.abs(x - centre) / width, 1e100) ** 2


def gamma(rng: Rng) -> Case:
    """A rate or a variance, under its conjugate prior: L = x^k e^(−nx), where x is the rate or 1/variance."""
    a, scale, power = _between(rng, 1e-3, 300), _between(rng, 1e-4, 1e4), rng.choice([1, -1])
    k = rng.choice([0, 1]) * np.round(_between(rng, 1, 300))
    n = _between(rng, 0.03, 30) * (k + 1) / (a + 1) / scale**power

    def log_z(T: float, lam: float) -> float:
        shape = (a - power + lam * k) / T + power
        constant = -special.gammaln(a) - power * a * np.log(scale)
        rate = (scale**-power + lam * n) / T
        return constant / T + special.gammaln(shape) - shape * np.log(rate) if shape > 0 else np.inf

    family = stats.gamma if power == 1 else stats.invgamma
    name = f"{family.name}({a:.3g}, scale={scale:.3g}), k={k:g}, n={n:.3g}"
    return Case(name, family(a, scale=scale), lambda x: k * power * np.log(x) - n * x ** float(power), log_z)


def beta(rng: Rng) -> Case:
    """Coin tosses, often all alike, so that the posterior keeps a pole."""
    (a, b), (loc, scale) = _between(rng, 0.02, 100, 2), _place(rng)
    heads, tails = rng.choice([0, 1], 2) * np.round(_between(rng, 1, 300, 2))

    def log_l(x: np.ndarray) -> np.ndarray:
        return special.xlogy(heads, (x - loc) / scale) + special.xlogy(tails, (loc + scale - x) / scale)

    def log_z(T: float, lam: float) -> float:
        shapes = (np.array([a, b]) - 1 + lam * np.array([heads, tails])) / T + 1
        constant = (1 - 1 / T) * np.log(scale) - special.betaln(a, b) / T
        return constant + special.betaln(*shapes) if shapes.min() > 0 else np.inf

    name = f"beta({a:.3g}, {b:.3g}, {loc:.3g}, {scale:.3g}), {heads:g} heads, {tails:g} tails"
    return Case(name, stats.beta(a, b, loc, scale), log_l, log_z)


def _by_quadrature(name: str, prior: Any, knots: np.ndarray, centre: float, width: float) -> Case:
    """A Gaussian likelihood. The knots resolve the prior, and include its jumps and kinks."""
    between = np.linspace(min(centre, np.median(knots)), max(centre, np.median(knots)), 2000)
    edges = np.unique(np.clip(np.r_[knots, between, centre + width * np.linspace(-60, 60, 601)], *prior.support()))
    halvings = np.r_[0, 0.5 ** np.arange(12, 1, -1), 1 - 0.5 ** np.arange(1, 13)]  # a steep tail hugs one end
    edges = np.r_[(edges[:-1, None] + np.diff(edges)[:, None] * halvings).ravel(), edges[-1]]
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half, log_l = np.diff(edges)[:, None] / 2, _gaussian(centre, width)
    x = edges[:-1, None] + half * (1 + nodes)
    log_prior = prior.logpdf(x)
    log_prior = np.where(log_prior < np.inf, log_prior, -np.inf)

    def log_z(T: float, lam: float) -> float:
        return special.logsumexp((log_prior + lam * log_l(x)) / T + np.log(half * weights))

    return Case(f"{name}, L at {centre:.6g} ± {width:.3g}", prior, log_l, log_z)


SHAPES: dict[str, Callable[[Rng], tuple[float, ...]]] = {
    **dict.fromkeys(["norm", "cauchy", "halfcauchy", "halfnorm", "expon", "logistic", "uniform"], lambda rng: ()),
    **dict.fromkeys(["laplace", "gumbel_r", "rayleigh", "levy"], lambda rng: ()),
    "t": lambda rng: (_between(rng, 0.3, 30),),
    "lognorm": lambda rng: (_between(rng, 0.05, 3),),
    "pareto": lambda rng: (_between(rng, 0.3, 10),),
    "weibull_min": lambda rng: (_between(rng, 1, 8),),
    "weibull_max": lambda rng: (_between(rng, 1, 8),),
    "skewnorm": lambda rng: (rng.normal(0, 4),),
    "gennorm": lambda rng: (_between(rng, 0.5, 6),),
    "triang": lambda rng: (rng.uniform(),),
    "loguniform": lambda rng: (_between(rng, 1e-8, 0.1), 1.0),
    "truncnorm": lambda rng: tuple(np.sort(rng.normal(0, 4, 2))),
}


def family(rng: Rng) -> Case:
    """A named family, with the likelihood anywhere from its middle to one part in 10⁹ of a tail."""
    name = rng.choice(list(SHAPES))
    shapes, (loc, scale) = SHAPES[name](rng), _place(rng)
    prior = getattr(stats, name)(*shapes, loc=loc, scale=scale)
    z = rng.uniform(-6, 6)
    centre, step = prior.ppf(special.ndtr(z)), np.ptp(prior.ppf(special.ndtr([z - 0.5, z + 0.5])))
    width = _between(rng, 0.01, 10) * max(step, 1e-4 * scale)
    knots = np.r_[prior.ppf(special.ndtr(np.linspace(-8, 8, 401))), loc + scale * np.linspace(-50, 50, 401)]
    knots = np.r_[knots[np.isfinite(knots)], loc + scale * np.array(shapes)]
    return _by_quadrature(f"{name}{np.round(shapes, 3)} at {loc:.3g}, {scale:.3g}", prior, knots, centre, width)


def mixture(rng: Rng) -> Case:
    """Normal humps of very different weights and widths."""
    count, (loc, scale) = rng.integers(2, 5), _place(rng)
    means, sds = loc + scale * rng.normal(0, 20, count), scale * _between(rng, 0.03, 5, count)
    weights = special.softmax(np.log(_between(rng, 1e-6, 1, count)))
    prior = stats.Mixture([stats.Normal(mu=m, sigma=s) for m, s in zip(means, sds, strict=True)], weights=weights)
    knots = (means[:, None] + sds[:, None] * np.linspace(-25, 25, 101)).ravel()
    centre, width = rng.choice(means) + scale * rng.normal(0, 5), scale * _between(rng, 0.1, 30)
    return _by_quadrature(f"mixture of {count}", prior, knots, centre, width)


def histogram(rng: Rng) -> Case:
    """Bins of very different weights, with gaps."""
    count, (loc, scale) = rng.integers(3, 12), _place(rng)
    edges = loc + scale * np.cumsum(_between(rng, 0.1, 10, count + 1))
    weights = _between(rng, 1e-8, 1, count) * (rng.random(count) < 0.7)
    weights[rng.integers(count)] = 1
    prior = stats.rv_histogram((weights, edges), density=False)()
    centre, width = rng.uniform(edges[0], edges[-1]), scale * _between(rng, 0.3, 30)
    return _by_quadrature(f"histogram of {count}", prior, edges, centre, width)


COUNTS: dict[str, Callable[[Rng], tuple[float, ...]]] = {
    "poisson": lambda rng: (_between(rng, 0.01, 1e4),),
    "binom": lambda rng: (int(_between(rng, 1, 3000)), rng.uniform(0.01, 0.99)),
    "nbinom": lambda rng: (_between(rng, 0.1, 30), rng.uniform(0.02, 0.9)),
    "geom": lambda rng: (_between(rng, 1e-3, 0.9),),
    "zipf": lambda rng: (1 + _between(rng, 0.3, 4),),
    "betabinom": lambda rng: (int(_between(rng, 2, 500)), *_between(rng, 0.05, 20, 2)),
    "randint": lambda rng: (0, int(_between(rng, 2, 1e5))),
}


def discrete(rng: Rng) -> Case:
    """A count, with the likelihood at any value whose probability is above e⁻⁶⁰."""
    name = rng.choice(list(COUNTS))
    shapes, loc = COUNTS[name](rng), int(rng.choice([0, 1]) * rng.integers(-50, 50))
    prior = getattr(stats, name)(*shapes, loc=loc)
    k = loc + np.arange(120_000.0)
    log_prior = prior.logpmf(k)
    possible = k[:100_000][log_prior[:100_000] > -60]
    centre = possible[int(_between(rng, 1, len(possible) + 1)) - 1] + rng.uniform(-0.5, 0.5)
    width = _between(rng, 0.2, 300)
    log_l = _gaussian(centre, width)
    name = f"{name}{np.round(shapes, 3)} at {loc}, L at {centre:.6g} ± {width:.3g}"
    return Case(name, prior, log_l, lambda T, lam: special.logsumexp((log_prior + lam * log_l(k)) / T))


KINDS = (gamma, beta, family, family, mixture, histogram, discrete)


def draw(seed: int) -> Case:
    """The case of this seed. Consecutive seeds go through the kinds in turn."""
    with np.errstate(all="ignore"):
        return KINDS[seed % len(KINDS)](np.random.default_rng(seed))


def judge(case: Case, seed: int) -> tuple[bt.Estimate, np.ndarray, np.ndarray]:
    """ln Z at `STATES` from a default run, the exact values, and which answers are wrong. NaN is not wrong."""

    def log_l(theta: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return case.log_l(theta[:, 0])

    with warnings.catch_warnings(action="ignore", category=bt.ReliabilityWarning):
        found = bt.sample(bt.Model(log_l, {"x": case.prior}, vectorized=True), seed=seed).at(*STATES.T).log_z
    with np.errstate(all="ignore"):
        exact = np.array([case.log_z(*state) for state in STATES])
    return found, exact, np.abs(found.value - exact) > ERRORS * found.error + SLACK


@click.command()
@click.option("--draws", default=1000, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first seed.")
def main(draws: int, first: int) -> None:
    """Whether ln Z is right or NaN under priors drawn at random: family, shape, place, mixtures and counts."""
    start, wrong, pulls, unanswered = time.process_time(), 0, [], []
    for seed in range(first, first + draws):
        case = draw(seed)
        found, exact, bad = judge(case, seed)
        wrong += bad.any()
        unanswered.append(np.isnan(found.value) & np.isfinite(exact))
        pulls.append((found.value[0] - exact[0]) / np.hypot(found.error[0], SLACK / ERRORS))
        for i in np.flatnonzero(bad):
            T, lam = STATES[i]
            click.echo(f"WRONG  seed {seed}, {case.name}: {found[i]} for {exact[i]:.4f} at T = {T:g}, λ = {lam:g}")
        if unanswered[-1][0]:
            click.echo(f"NaN    seed {seed}, {case.name}")
    shares = np.mean(unanswered, 0)
    click.echo(f"{draws} priors in {time.process_time() - start:.0f} CPU s.")
    click.echo(f"Wrong by {ERRORS} errors + {SLACK} at any state: {wrong}. Target: 0.{'  MISSED' if wrong else ''}")
    click.echo(
        f"NaN evidences: {shares[0]:.1%}. Target: under {MOST_NAN:.0%}.{'  MISSED' * int(shares[0] >= MOST_NAN)}"
    )
    for (T, lam), share in zip(STATES[1:], shares[1:], strict=True):
        click.echo(f"NaN for a finite Z at T = {T:g}, λ = {lam:g}: {share:.1%}")
    click.echo(f"rms of (evidence − exact)/error: {np.sqrt(np.nanmean(np.square(pulls))):.2f}")
