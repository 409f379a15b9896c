"""Models from NumPyro, PyMC and Cobaya, and the evidence from NUTS draws. Seconds are of CPU, with compilation."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np

import bayestherm as bt
from bayestherm.run.display import Table

from .real_problems import load, signed_design

RADON, SONAR, BOX = -1061.31043, -108.384, 1.5 * np.log(2 * np.pi) + np.log(0.01 * 0.1 * 0.5) - 3 * np.log(10)
Job = Callable[[int], Callable[[], bt.Run]]  # from a seed to the work that is timed


def radon_numpyro(seed: int) -> Callable[[], bt.Run]:
    import numpyro
    from numpyro.distributions import HalfNormal, Normal

    def model(data: dict[str, Any]) -> None:
        mu, beta = numpyro.sample("mu", Normal(0, 10)), numpyro.sample("beta", Normal(0, 10))
        sigma_a, sigma_y = numpyro.sample("sigma_a", HalfNormal(1)), numpyro.sample("sigma_y", HalfNormal(1))
        with numpyro.plate("county", int(data["J"])):
            a = mu + sigma_a * numpyro.sample("z", Normal())
        mean = a[data["county_idx"] - 1] + beta * data["floor_measure"]
        numpyro.sample("y", Normal(mean, sigma_y), obs=data["log_radon"])

    return lambda: bt.sample(bt.from_numpyro(model, load("radon_mn")), seed=seed, lam=1)


def radon_pymc(seed: int) -> Callable[[], bt.Run]:
    import pymc as pm

    data = load("radon_mn")
    with pm.Model() as model:
        mu, beta = pm.Normal("mu", 0, 10), pm.Normal("beta", 0, 10)
        sigma_a, sigma_y = pm.HalfNormal("sigma_a"), pm.HalfNormal("sigma_y")
        a = mu + sigma_a * pm.Normal("z", shape=int(data["J"]))
        pm.Normal("y", a[data["county_idx"] - 1] + beta * data["floor_measure"], sigma_y, observed=data["log_radon"])
    return lambda: bt.sample(bt.from_pymc(model), seed=seed, lam=1)


def sonar_draws(seed: int) -> Callable[[], bt.Run]:
    """The 4,000 draws exist already, so they are not timed."""
    import jax
    import numpyro
    from numpyro.distributions import Bernoulli, Normal

    def model(design: Any) -> None:
        b = numpyro.sample("b", Normal().expand([len(design)]))
        numpyro.sample("y", Bernoulli(logits=b @ design), obs=np.ones(design.shape[1]))

    design = signed_design("sonar")
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(seed), design)
    jax.block_until_ready(mcmc.get_samples())
    return lambda: bt.read(mcmc, bt.from_numpyro(model, design), seed=seed, lam=1, precision=0.02)


def cobaya_box(seed: int) -> Callable[[], bt.Run]:
    """A bent Gaussian of three parameters, to precision 0.1."""
    import cobaya

    def peak(a: float, b: float, c: float) -> float:
        return -(((a - b - 0.1 * c**2) / 0.01) ** 2 + (b / 0.1) ** 2 + ((c - 1) / 0.5) ** 2) / 2

    info = {"likelihood": {"peak": peak}, "params": {name: {"prior": {"min": -5, "max": 5}} for name in "abc"}}
    return partial(bt.sample, bt.from_cobaya(cobaya.get_model(info)), seed=seed, lam=1, precision=0.1)


JOBS: dict[str, tuple[Job, float]] = {
    "radon_numpyro": (radon_numpyro, RADON),
    "radon_pymc": (radon_pymc, RADON),
    "sonar_draws": (sonar_draws, SONAR),
    "cobaya_box": (cobaya_box, BOX),
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(JOBS)))
@click.option("--seeds", default=3, show_default=True)
def main(names: tuple[str, ...], seeds: int) -> None:
    rows = []
    for name in names or JOBS:
        prepare, truth = JOBS[name]
        for seed in range(1, seeds + 1):
            work, start = prepare(seed), time.process_time()
            run = work()
            rows.append([name, seed, run.at().log_z - truth, f"{run.calls:,}", f"{time.process_time() - start:.1f}"])
    click.echo(Table(["job", "seed", "ln Z − exact", "calls", "seconds"], rows))
