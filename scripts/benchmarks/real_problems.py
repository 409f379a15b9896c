"""Evidence problems on real data, whose answers were found apart from bayestherm.

The data are not bundled. They are read from `real/` in the folder that BAYESTHERM_TEST_DATA names.
Likelihoods are vectorised and, but for the pines, normalised.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special, stats

import bayestherm as bt
from bayestherm.arrays import Array

from ._many_parameters import SYNTHETIC
from ._problem import LOG_2PI, Parts, Problem, log_normal

Function = Callable[[Array], Array]


def data_file(name: str) -> Path:
    if "BAYESTHERM_TEST_DATA" not in os.environ:
        raise FileNotFoundError(f"Set BAYESTHERM_TEST_DATA to a folder that holds real/{name}.")
    return Path(os.environ["BAYESTHERM_TEST_DATA"]) / "real" / name


def load(name: str) -> dict[str, Array]:
    return {key: np.array(value) for key, value in json.loads(data_file(f"{name}.json").read_text()).items()}


def summed(pointwise: Function, block: int = 2000) -> Function:
    return lambda t: np.concatenate([pointwise(t[i : i + block]).sum(1) for i in range(0, len(t), block)])


def numbered(name: str, prior: Any, count: int) -> dict[str, Any]:
    return {f"{name}{j}": prior for j in range(count)}


def schools() -> Parts:
    """Eight schools (Rubin 1981), with the priors of posteriordb."""
    data = load("eight_schools")
    y, sd = data["y"], data["sigma"]

    def pointwise(t: Array) -> Array:
        return log_normal(y, t[:, :1] + t[:, 1:2] * t[:, 2:], sd)

    def both(t: Array) -> tuple[Array, Array]:
        pull = (y - t[:, :1] - t[:, 1:2] * t[:, 2:]) / sd**2
        return pointwise(t).sum(1), np.column_stack([pull.sum(1), np.vecdot(pull, t[:, 2:]), pull * t[:, 1:2]])

    top = {"mu": stats.norm(0, 5), "tau": stats.halfcauchy(0, 5)}
    vectors = top | {"z": bt.Vector(stats.norm(), 8)}
    return Parts(summed(pointwise), top | numbered("z", stats.norm(), 8), pointwise, both, vectors)


def schools_centred() -> Parts:
    data = load("eight_schools")
    y, sd = data["y"], data["sigma"]

    def transform(u: Array) -> Array:
        mu, tau = 5 * special.ndtri(u[:, :1]), stats.halfcauchy.ppf(u[:, 1:2], 0, 5)
        return np.c_[mu, tau, mu + tau * special.ndtri(u[:, 2:])]

    def density(t: Array) -> Array:
        top = log_normal(t[:, 0], 0, 5) + stats.halfcauchy.logpdf(t[:, 1], 0, 5)
        return top + log_normal(t[:, 2:], t[:, :1], t[:, 1:2]).sum(1)

    def pointwise(t: Array) -> Array:
        return log_normal(y, t[:, 2:], sd)

    def both(t: Array) -> tuple[Array, Array]:
        return pointwise(t).sum(1), np.column_stack([np.zeros((len(t), 2)), (y - t[:, 2:]) / sd**2])

    priors = {("mu", "tau", *(f"theta{j}" for j in range(8))): bt.Joint(transform, density)}
    vectors = {
        "mu": stats.norm(0, 5),
        "tau": stats.halfcauchy(0, 5),
        "theta": bt.Conditional(lambda mu, tau: stats.norm(mu, tau), size=8),
    }
    return Parts(summed(pointwise), priors, pointwise, both, vectors)


def signed_design(name: str) -> Array:
    """An intercept and the standardised predictors of "german" or "sonar", times ±1 for the outcome: (d, N)."""
    if name == "german":
        table = np.loadtxt(data_file("german.data-numeric"))
        predictors, outcome = table[:, :-1], table[:, -1] - 1
    else:
        table = np.loadtxt(data_file("sonar.all-data"), delimiter=",", dtype=str)
        predictors, outcome = table[:, :-1].astype(float), 1.0 * (table[:, -1] == "M")
    return (np.c_[np.ones(len(outcome)), stats.zscore(predictors)] * (2 * outcome - 1)[:, None]).T


def logistic(name: str) -> Parts:
    design = signed_design(name)

    def of_margin(margin: Array) -> Array:
        return np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin)))

    def pointwise(t: Array) -> Array:
        return of_margin(t @ design)

    def both(t: Array) -> tuple[Array, Array]:
        terms = pointwise(t)
        return terms.sum(1), -np.expm1(terms) @ design.T

    vectors = {"b": bt.Vector(stats.norm(), len(design))}
    return Parts(summed(pointwise), numbered("b", stats.norm(), len(design)), pointwise, both, vectors)


def radon(centred: bool = False) -> Parts:
    """Varying intercepts for the 85 counties of Minnesota (Gelman and Hill 2007), with the priors of posteriordb."""
    data = load("radon_mn")
    county, x, y, counties = data["county_idx"] - 1, data["floor_measure"], data["log_radon"], int(data["J"])
    n, sum_x, sum_y = (np.bincount(county, weights) for weights in (None, x, y))
    xx, xy, yy = x @ x, x @ y, y @ y

    def intercepts(t: Array) -> Array:
        return t[:, 4:] if centred else t[:, :1] + t[:, 2:3] * t[:, 4:]

    def squares(t: Array, a: Array) -> Array:
        slope = t[:, 1]
        return yy - 2 * slope * xy + slope**2 * xx + np.vecdot(a, n * a - 2 * (sum_y - t[:, 1:2] * sum_x))

    def of_squares(total: Array, sd: Array) -> Array:
        return -0.5 * total / sd**2 - len(y) * (np.log(sd) + LOG_2PI / 2)

    def log_l(t: Array) -> Array:
        return of_squares(squares(t, intercepts(t)), t[:, 3])

    def pointwise(t: Array) -> Array:
        return log_normal(y, intercepts(t)[:, county] + t[:, 1:2] * x, t[:, 3:4])

    def both(t: Array) -> tuple[Array, Array]:
        a, sd, gradient = intercepts(t), t[:, 3], np.zeros(t.shape)
        total, by_a = squares(t, a), (sum_y - n * a - t[:, 1:2] * sum_x) / t[:, 3:4] ** 2
        gradient[:, 1] = (xy - t[:, 1] * xx - a @ sum_x) / sd**2
        gradient[:, 3] = total / sd**3 - len(y) / sd
        if centred:
            gradient[:, 4:] = by_a
        else:
            gradient[:, 0], gradient[:, 2], gradient[:, 4:] = by_a.sum(1), np.vecdot(by_a, t[:, 4:]), by_a * t[:, 2:3]
        return of_squares(total, sd), gradient

    top = {"mu": stats.norm(0, 10), "beta": stats.norm(0, 10), "sigma_a": stats.halfnorm(), "sigma_y": stats.halfnorm()}
    if centred:
        effects = bt.Conditional(lambda mu, sigma_a: stats.norm(mu, sigma_a), size=counties)
        return Parts(log_l, top | {"a": effects}, pointwise, both)
    vectors = top | {"z": bt.Vector(stats.norm(), counties)}
    return Parts(log_l, top | numbered("z", stats.norm(), counties), pointwise, both, vectors)


def seeds() -> Parts:
    """Germination on 21 plates (Crowder 1978), with the priors of posteriordb."""
    data = load("seeds_data")
    grown, sown = data["n"], data["N"]
    design = np.c_[np.ones(21), data["x1"], data["x2"], data["x1"] * data["x2"]].T
    ways = special.gammaln(sown + 1) - special.gammaln(grown + 1) - special.gammaln(sown - grown + 1)

    def logits(t: Array) -> Array:
        return t[:, :4] @ design + t[:, 4:5] * t[:, 5:]

    def pointwise(t: Array) -> Array:
        logit = logits(t)
        return ways + grown * logit - sown * np.logaddexp(0, logit)

    def both(t: Array) -> tuple[Array, Array]:
        pull = grown - sown * special.expit(logits(t))
        return pointwise(t).sum(1), np.column_stack([pull @ design.T, np.vecdot(pull, t[:, 5:]), pull * t[:, 4:5]])

    priors = numbered("a", stats.norm(), 4) | {"sigma": stats.halfcauchy()} | numbered("z", stats.norm(), 21)
    vectors = {"a": bt.Vector(stats.norm(), 4), "sigma": stats.halfcauchy(), "z": bt.Vector(stats.norm(), 21)}
    return Parts(summed(pointwise), priors, pointwise, both, vectors)


def volatility(days: int = 100) -> Parts:
    """Stochastic volatility of daily returns of the pound against the dollar, non-centred."""
    rates = np.loadtxt(data_file("GBP_vs_USD_9798.txt"), skiprows=2, usecols=3, comments="(C)")
    y = 100 * np.diff(np.log(rates))[:days]

    def first_scale(t: Array) -> Array:
        return 1 / np.sqrt(np.maximum(1 - t[:, 1] ** 2, 1e-16))

    def path(t: Array) -> Array:
        """The log variance about its mean: (days, n)."""
        h = (t[:, 2:3] * t[:, 3:]).T.copy()
        h[0] *= first_scale(t)
        for i in range(1, days):
            h[i] += t[:, 1] * h[i - 1]
        return h

    def chi2(h: Array) -> Array:
        return y**2 * np.exp(np.minimum(-h, 600))

    def pointwise(t: Array) -> Array:
        h = path(t).T + t[:, :1]
        return -0.5 * (LOG_2PI + h + chi2(h))

    @np.errstate(over="ignore", invalid="ignore")
    def both(t: Array) -> tuple[Array, Array]:
        phi, scale, centred = t[:, 1], first_scale(t), path(t)
        h = centred.T + t[:, :1]
        misfit = chi2(h)
        back = (0.5 * (misfit - 1)).T.copy()
        by_mu = back.sum(0)
        for i in range(days - 2, -1, -1):
            back[i] += phi * back[i + 1]
        by_phi = (back[1:] * centred[:-1]).sum(0) + back[0] * centred[0] * phi * scale**2
        back[0] *= scale
        gradient = np.column_stack([by_mu, by_phi, np.vecdot(back.T, t[:, 3:]), back.T * t[:, 2:3]])
        return -0.5 * (LOG_2PI + h + misfit).sum(1), gradient

    top = {"mu": stats.norm(0, 2), "phi": stats.beta(20, 1.5, loc=-1, scale=2), "sigma": stats.halfnorm(0, 0.5)}
    vectors = top | {"z": bt.Vector(stats.norm(), days)}
    return Parts(summed(pointwise), top | numbered("z", stats.norm(), days), pointwise, both, vectors)


def flat_dirichlet(size: int) -> bt.Joint:
    """All but the last of the shares, by stick breaking."""

    def transform(u: Array) -> Array:
        left = np.cumprod((1 - u) ** (1 / np.arange(size - 1, 0, -1)), 1)
        return -np.diff(np.c_[np.ones(len(u)), left], axis=1)

    return bt.Joint(transform, lambda w: np.full(len(w), special.gammaln(size)))


def ordered(prior: Any, size: int) -> bt.Joint:
    """Order statistics, as a smooth bijection."""

    def transform(u: Array) -> Array:
        return prior.ppf(np.cumprod((u ** (1 / np.arange(1, size + 1)))[:, ::-1], 1)[:, ::-1])

    return bt.Joint(transform, lambda x: prior.logpdf(x).sum(1) + special.gammaln(size + 1))


def galaxy3() -> Parts:
    """Three normals for the velocities of 82 galaxies, with the priors of Chib (1995) and Neal (1999)."""
    y = np.loadtxt(data_file("galaxies.csv"), skiprows=1) / 1000
    y[77] = 26.96  # a typo that MASS documents

    def pointwise(t: Array) -> Array:
        shares = np.c_[t[:, 6:], np.maximum(1 - t[:, 6:].sum(1), 0)]
        with np.errstate(divide="ignore"):
            terms = np.log(shares.T)[..., None] + log_normal(y, t[:, :3].T[..., None], np.sqrt(t[:, 3:6].T)[..., None])
        top = terms.max(0)
        return top + np.log(np.exp(terms - top).sum(0))

    priors = numbered("m", stats.norm(20, 10), 3) | numbered("v", stats.invgamma(3, scale=20), 3)
    return Parts(summed(pointwise), priors | {("w0", "w1"): flat_dirichlet(3)}, pointwise)


def lotka(steps: int = 5) -> Parts:
    """Lotka-Volterra for the lynx and hares of Hudson's Bay, as in posteriordb. Runge-Kutta in the logarithms."""
    data = load("hudson_lynx_hare")
    log_y, step = np.log(np.r_[[data["y_init"]], data["y"]])[..., None], 1 / steps

    def pointwise(t: Array) -> Array:
        linear, cross, z = np.array([t[:, 0], -t[:, 2]]), np.array([-t[:, 1], t[:, 3]]), np.log(t[:, 4:6].T)

        def slope(z: Array) -> Array:
            return linear + cross * np.exp(np.minimum(z[::-1], 30))

        path = [z]
        for _ in range(20):
            for _ in range(steps):
                a = slope(z)
                b = slope(z + step / 2 * a)
                c = slope(z + step / 2 * b)
                z = z + step / 6 * (a + 2 * b + 2 * c + slope(z + step * c))
            path.append(z)
        return (log_normal(log_y, np.array(path), t[:, 6:].T) - log_y).reshape(42, -1).T

    rate, meeting = stats.truncnorm(-2, np.inf, 1, 0.5), stats.truncnorm(-1, np.inf, 0.05, 0.05)
    start, noise = stats.lognorm(1, scale=10), stats.lognorm(1, scale=np.exp(-1))
    priors = {"alpha": rate, "beta": meeting, "gamma": rate, "delta": meeting}
    return Parts(summed(pointwise), priors | {"u0": start, "v0": start, "s_u": noise, "s_v": noise}, pointwise)


def exponentials(in_order: bool = False) -> Parts:
    """Three exponentials through the 11 indometacin concentrations of one subject (Kwan et al. 1976)."""
    table = np.loadtxt(data_file("indometh.csv"), delimiter=",", skiprows=1)
    x, y = table[table[:, 0] == 1, 1:].T

    def pointwise(t: Array) -> Array:
        return log_normal(y, (t[:, :3, None] * np.exp(-t[:, 3:6, None] * x)).sum(1), t[:, 6:])

    rate = stats.loguniform(0.01, 10)
    rates = {("k0", "k1", "k2"): ordered(rate, 3)} if in_order else numbered("k", rate, 3)
    priors = numbered("A", stats.norm(0, 2), 3) | rates | {"sigma": stats.loguniform(0.005, 0.5)}
    return Parts(summed(pointwise), priors, pointwise)


def kepler(t: Array, period: Array, amplitude: Array, e: Array, omega: Array, phase: Array) -> Array:
    mean_anomaly = (2 * np.pi * t / period + phase) % (2 * np.pi) - np.pi
    anomaly = mean_anomaly + 0.85 * e * np.sign(mean_anomaly)
    for _ in range(30):  # Halley's method
        sin, cos = np.sin(anomaly), np.cos(anomaly)
        miss, slope = anomaly - e * sin - mean_anomaly, 1 - e * cos
        step = miss / (slope - 0.5 * miss * e * sin / slope)
        anomaly -= step
        if np.abs(step).max() < 1e-4:
            break
    sin, cos = sin - step * cos - 0.5 * step**2 * sin, cos + step * sin - 0.5 * step**2 * cos
    along = ((cos - e) * np.cos(omega) - np.sqrt(1 - e * e) * sin * np.sin(omega)) / (1 - e * cos)
    return amplitude * (along + e * np.cos(omega))


def planets(periods: Sequence[tuple[float, float]]) -> Parts:
    """One planet for each range of periods, in days: the first set of the EPRV3 challenge (Nelson et al. 2020)."""
    t, velocity, sd = np.loadtxt(data_file("rvs_0001.txt")).T
    lag = t[:, None] - t
    activity = 3 * np.exp(-0.5 * (np.sin(np.pi * lag / 20) ** 2 / 0.25 + lag**2 / 2500))
    noise, axes = np.linalg.eigh(activity + np.diag(sd * sd))

    def terms(x: Array) -> Array:
        orbits = (kepler(t - 300, *x[:, 2 + 5 * i : 7 + 5 * i].T[:, :, None]) for i in range(len(periods)))
        return log_normal((velocity - x[:, :1] - sum(orbits)) @ axes, 0, np.sqrt(noise + x[:, 1:2] ** 2))

    priors, scale = {"C": stats.uniform(-1000, 2000), "jitter": stats.loguniform(1, 100, loc=-1)}, 0.2 * 2**0.5
    for i, ends in enumerate(periods):
        priors[f"P{i}"] = stats.loguniform(*ends)
        priors[f"K{i}"] = stats.loguniform(1, 1000, loc=-1)
        priors[f"e{i}"] = stats.truncweibull_min(2, 0, 1 / scale, scale=scale)
        priors[f"w{i}"], priors[f"M{i}"] = bt.Periodic(), bt.Periodic()
    return Parts(summed(terms, 128), priors)


def pine_counts(side: int) -> tuple[Array, Array]:
    """Trees in each cell of a square grid, and the Cholesky factor of the field's covariance."""
    places = np.loadtxt(data_file("pines.csv"), delimiter=",", skiprows=1, usecols=(1, 2))
    cell, grid = np.minimum((places * side).astype(int), side - 1), np.indices((side, side)).reshape(2, -1).T
    root = np.linalg.cholesky(1.91 * np.exp(-33 * np.hypot(*(grid[:, None] - grid).T) / side))
    return np.bincount(cell @ [side, 1], minlength=side**2), root


def pines(side: int) -> Parts:
    """A whitened log-Gaussian Cox process for Finnish pines (Møller et al. 1998), without the Poisson constants."""
    counts, root = pine_counts(side)

    def field(z: Array) -> Array:
        return np.log(126) - 0.955 + z @ root.T

    def log_l(z: Array) -> Array:
        x = field(z)
        return (x * counts - np.exp(x) / side**2).sum(1)

    def both(z: Array) -> tuple[Array, Array]:
        x = field(z)
        expected = np.exp(x) / side**2
        return (x * counts - expected).sum(1), (counts - expected) @ root

    return Parts(log_l, numbered("z", stats.norm(), side**2), None, both, {"z": bt.Vector(stats.norm(), side**2)})


WIDE = (1.25, 1e4)
NARROW = [(39.8107, 44.6684), (11.4815, 12.8825)]
PROBLEMS = {
    # θ and μ analytically, τ by quadrature.
    "schools": Problem(schools, -31.31135, 1e-5),
    "schools_centred": Problem(schools_centred, -31.31135, 1e-5),
    # Importance sampling from a moment-matched Student t. For `seeds` the plates by quadrature; for `lotka` one mode.
    "german": Problem(partial(logistic, "german"), -529.1770, 7e-4),
    "sonar": Problem(partial(logistic, "sonar"), -108.384, 3e-3),
    "seeds": Problem(seeds, -63.2110, 1.5e-3),
    "lotka": Problem(lotka, -146.6856, 1.2e-3),
    # Linear coefficients analytically, the rest on a grid.
    "radon": Problem(radon, -1061.31043, 1e-5),
    "radon_centred": Problem(partial(radon, centred=True), -1061.31043, 1e-5),
    "exp3": Problem(exponentials, 7.1353, 3e-4),
    "exp3_ordered": Problem(partial(exponentials, in_order=True), 7.1353, 3e-4),
    # A grid filter inside a grid of the three other parameters.
    "volatility": Problem(volatility, -78.783, 1e-3),
    # Importance sampling from Gibbs conditionals over all labellings. Neal (1999) has −226.791.
    "galaxy3": Problem(galaxy3, -226.786, 3e-3),
    # The long importance-sampling entry of Nelson et al. (2020).
    "planet1": Problem(partial(planets, [WIDE]), -445.96, 0.015),
    "planets2_narrow": Problem(partial(planets, NARROW), -390.78, 0.015),
    # A lower bound: `planets2_narrow` in both orders, rescaled to the wide prior. Other periods can only add.
    "planets2": Problem(partial(planets, [WIDE, WIDE]), -398.80, 0.015),
    # Annealing from the best Gaussian.
    "pines32": Problem(partial(pines, 32), 503.351, 0.014),
    "pines40": Problem(partial(pines, 40), 501.784, 0.014),
} | SYNTHETIC
LOWER_BOUNDS = ("planets2",)
