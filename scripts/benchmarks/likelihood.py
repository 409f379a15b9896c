"""The speed and accuracy of the distance likelihoods."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from astropy.cosmology import FlatwCDM

from bayestherm import likelihoods
from bayestherm.arrays import Array, normalise
from bayestherm.cosmology.expansion import SPEED_OF_LIGHT
from bayestherm.run.display import Table

from ._timing import seconds

BOX = {"omega_m": (0, 1), "w0": (-3, 0), "wa": (-3, 2), "omega_k": (-0.5, 0.5), "hr_d": (50, 150)}
BOX |= {"H0": (60, 80), "ombh2": (0.005, 0.1), "omch2": (0.001, 0.25)}


def by_quadrature(like: likelihoods.Supernovae, order: int) -> Callable[[Array], Array]:
    """Flat wCDM as one would first write it: a Gauss–Legendre rule from 0 to each supernova, a point at a time."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    z = like.redshift
    growth = 1 + z[:, None] * (1 + nodes) / 2
    matter, factor = growth**3, (1 + z) * z / 2 * SPEED_OF_LIGHT / like.h0

    def log_l(omega_m: float, w0: float) -> float:
        rate = np.sqrt(omega_m * matter + (1 - omega_m) * growth ** (3 * (1 + w0)))
        pull = (like.data - 25 - 5 * np.log10(factor * (1 / rate @ weights))) / like.sigma
        return -pull @ pull / 2

    return lambda theta: np.array([log_l(*point) for point in theta])


def wcdm(z: Array, omega_m: Array, w0: Array) -> Array:
    return np.sqrt(omega_m * (1 + z) ** 3 + (1 - omega_m) * (1 + z) ** (3 * (1 + w0)))


def draws(like: likelihoods.Likelihood, count: int) -> Array:
    low, high = np.array([BOX[name] for name in like.parameters]).T
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))


def cost(function: Callable[[Array], Array], theta: Array, repeats: int = 1) -> float:
    """CPU microseconds a point."""
    best = seconds(lambda: [function(theta) for _ in range(repeats)])
    return 1e6 * best / repeats / len(theta)


def costs(name: str, like: likelihoods.GaussianNoise, points: int) -> list[object]:
    theta = draws(like, points)
    times = [cost(like, theta), cost(like, theta[:32], 100), cost(like, theta[:1], 100), cost(like.fisher, theta)]
    return [name, len(like.data), getattr(like, "nodes", ""), *(f"{t:.3g}" for t in times)]


@click.command(help=__doc__)
@click.option("--points", default=100_000, show_default=True, help="The size of a batch.")
@click.option(
    "--pantheon-plus",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder with Pantheon+SH0ES.dat and Pantheon+SH0ES_STAT+SYS.cov.",
)
def main(points: int, pantheon_plus: Path | None) -> None:
    union = likelihoods.union21(normalised=False)
    theta = draws(union, points)
    fast, slow = cost(union, theta), cost(by_quadrature(union, 8), theta[:200])
    error = np.abs(union(theta[:2000]) - by_quadrature(union, 48)(theta[:2000])).max()
    checks = [
        ["Union2.1: speed-up over 8-point quadrature", f"{slow / fast:.0f} ({slow:.3g} µs a point)", "at least 100"],
        ["Union2.1: largest error in ln L", f"{error:.1e}", "at most 1e-4"],
    ]
    each = {
        "Union2.1 wCDM": union,
        "Union3 w0waCDM": likelihoods.union3(cosmology="w0wa"),
        "Union3 curved w0waCDM": likelihoods.union3(cosmology="w0wa", curvature=True),
        "DESI DR2 w0waCDM": likelihoods.desi_dr2(cosmology="w0wa"),
        "DESI DR2 physical w0waCDM": likelihoods.desi_dr2(cosmology="w0wa", physical=True),
        "Compressed CMB w0waCDM": likelihoods.compressed_cmb(cosmology="w0wa"),
        "Union3, a function E(z)": likelihoods.union3(cosmology=wcdm),
        "Union3, astropy's FlatwCDM": likelihoods.union3(cosmology=FlatwCDM),
    }
    if pantheon_plus is not None:
        files = pantheon_plus / "Pantheon+SH0ES.dat", pantheon_plus / "Pantheon+SH0ES_STAT+SYS.cov"
        each["Pantheon+ wCDM"] = likelihoods.supernovae(*files, cosmology="wcdm")
        omega_m = np.linspace(0.01, 0.99, 2000)
        weight = normalise(likelihoods.supernovae(*files)(omega_m[:, None]))
        mean, spread = weight @ omega_m, np.sqrt(np.cov(omega_m, aweights=weight, ddof=0))
        checks += [
            ["Pantheon+: cost over Union2.1's", f"{cost(each['Pantheon+ wCDM'], theta) / fast:.2f}", "at most 2"],
            ["Pantheon+: Ω_m in ΛCDM", f"{mean:.4f} ± {spread:.4f}", "0.332 ± 0.018"],
        ]
    header = ["likelihood", "data", "nodes", f"batch of {points:,}", "batch of 32", "one point", "Fisher matrix"]
    click.echo(Table(header, [costs(name, like, points) for name, like in each.items()], "CPU µs a point"))
    click.echo(f"\n{Table(['check', 'measured', 'target'], checks)}")
