"""Whether the emcee and dynesty engines' error bars are the size of their true errors."""

from __future__ import annotations

import time

import click
import numpy as np
from scipy import special, stats

import bayestherm as bt

from .problems import LAMBDAS, PROBLEMS, Problem

QUANTITIES = ("log_z", "kl", "n_eff")
BAND = (0.7, 1.3)


def gauss3() -> Problem:
    return Problem(
        [("uniform", -10.0, 10.0)] * 3,
        lambda t: -0.5 * (t**2).sum(1),
        lambda lam: 3 * np.log(np.sqrt(2 * np.pi / lam) * special.erf(10 * np.sqrt(lam / 2)) / 20),
    )


@click.command()
@click.option("--seeds", default=150, show_default=True)
@click.option("--engine", "engines", multiple=True, default=("emcee", "dynesty"), show_default=True)
@click.option("--precision", type=float, help="Instead of each engine's default.")
def main(seeds: int, engines: tuple[str, ...], precision: float | None) -> None:
    """The rms (and mean) of (estimate − truth)/error on Union2.1 and a 3-D Gaussian."""
    problems = {"union21": PROBLEMS["union21"](), "gauss3": gauss3()}
    fast = {"union21": bt.likelihoods.union21(normalised=False)}
    click.echo(f"Target: every rms from {BAND[0]} to {BAND[1]}. Noise in an rms: {(2 * seeds) ** -0.5:.2f}.")
    for name, problem in problems.items():
        log_l = fast.get(name, problem.log_likelihood)
        names = getattr(log_l, "parameters", problem.distributions())
        priors = {key: stats.uniform(a, b - a) for key, (_, a, b) in zip(names, problem.priors, strict=True)}
        model = bt.Model(log_l, priors, vectorized=True)
        truth = np.array([[f(lam) for lam in LAMBDAS] for f in (problem.log_z, problem.kl, problem.dimension)])
        for engine in engines:
            start, found, calls = time.process_time(), [], 0
            for seed in range(seeds):
                run = bt.sample(model, engine, seed, precision=precision)
                state, calls = run.at(lam=LAMBDAS), calls + run.calls
                found.append([(getattr(state, key).value, getattr(state, key).error) for key in QUANTITIES])
            value, error = np.moveaxis(found, 2, 0)
            pulls, cpu = (value - truth) / error, (time.process_time() - start) / seeds
            click.echo(f"\n{engine} on {name}: {calls // seeds:,} calls and {cpu:.1f} CPU s a run")
            click.echo(f"{'λ':8}" + "".join(f"{lam:<15g}" for lam in LAMBDAS) + "largest error at λ = 1")
            for i, key in enumerate(QUANTITIES):
                rms, mean = np.sqrt(np.mean(pulls[:, i] ** 2, 0)), pulls[:, i].mean(0)
                cells = "".join(f"{a:.2f} ({b:+.2f})   " for a, b in zip(rms, mean, strict=True))
                verdict = "" if np.all((rms >= BAND[0]) & (rms <= BAND[1])) else "  MISSED"
                click.echo(f"{key:8}{cells}{error[:, i, LAMBDAS.index(1)].max():.3f}{verdict}")
