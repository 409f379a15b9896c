"""How narrow a mode the adaptive engine finds, when it holds half the evidence and lies near a wider one."""

from __future__ import annotations

import click
import numpy as np
from scipy import stats

import bayestherm as bt
from bayestherm.run.display import Table

from .problems import Array

DIMENSIONS, VOLUMES = (2, 4, 6, 10), (10, 100, 1000, 10_000)


def found(dim: int, volume: float, seed: int, search: float) -> bool:
    """Two normals, 5 to 14 widths apart in a random direction, whose volumes differ by a factor of `volume`."""
    rng, ratio = np.random.default_rng([dim, seed]), volume ** (1 / dim)
    width, centre = np.exp(rng.uniform(np.log(0.03), np.log(0.2))), rng.uniform(-1, 1, dim)
    gap = rng.uniform(5, 14) * stats.uniform_direction(dim).rvs(random_state=rng)

    def log_l(theta: Array) -> Array:
        wide = (theta - centre) / width
        narrow = (wide - gap) * ratio
        return np.logaddexp(-np.vecdot(wide, wide) / 2, np.log(volume) - np.vecdot(narrow, narrow) / 2)

    model = bt.Model(log_l, {f"x{i}": stats.uniform(-5, 10) for i in range(dim)}, vectorized=True)
    log_z = bt.sample(model, seed=seed, search=search).at().log_z
    return bool(abs(log_z.value - np.log(2) - dim * np.log(np.sqrt(2 * np.pi) * width / 10)) < 5 * log_z.error)


@click.command(help=__doc__)
@click.option("--seeds", default=10, show_default=True)
@click.option("--search", default=1.0, show_default=True, help="The engine's setting of that name.")
def main(seeds: int, search: float) -> None:
    rows = [[d, *(sum(found(d, v, seed, search) for seed in range(seeds)) for v in VOLUMES)] for d in DIMENSIONS]
    click.echo(
        Table(["parameters", *(f"{v:,}" for v in VOLUMES)], rows, f"Runs out of {seeds} that are right, by volume")
    )
