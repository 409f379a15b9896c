"""Finite-rate switching over many seeds: bias, error bars, and dissipation against steps."""

from __future__ import annotations

import time
import warnings

import click
import numpy as np

import bayestherm as bt
from bayestherm.run.display import Table

from .problems import PROBLEMS


def _model(name: str) -> tuple[bt.Model, float]:
    """A problem's model and its exact ΔG."""
    problem = PROBLEMS[name]()
    log_l = bt.likelihoods.union21(normalised=False) if name == "union21" else problem.log_likelihood
    names = getattr(log_l, "parameters", problem.distributions())
    return bt.Model(log_l, dict(zip(names, problem.distributions().values(), strict=True)), True), -problem.log_z(1.0)


def _accuracy(estimates: list[bt.Estimate], truth: float) -> list[str]:
    """The mean miss, and the root mean square of miss/error, over the estimates that converged."""
    known = np.array([(x.value - truth, x.error) for x in estimates if np.isfinite(x.value)]).reshape(-1, 2)
    if not len(known):
        return ["0", "", ""]
    miss, error = known.T
    spread = np.linalg.norm(error) / len(known)
    return [str(len(known)), f"{miss.mean():+.3f} ± {spread:.3f}", f"{np.sqrt(np.mean((miss / error) ** 2)):.2f}"]


@click.command(help=__doc__)
@click.option("--problem", "names", multiple=True, default=["union21"], type=click.Choice(list(PROBLEMS)))
@click.option("--steps", "speeds", multiple=True, default=[10, 25, 100, 400], type=click.IntRange(1))
@click.option("--trajectories", default=1000, type=click.IntRange(2))
@click.option("--seeds", default=20, type=click.IntRange(1))
def main(names: list[str], speeds: list[int], trajectories: int, seeds: int) -> None:
    warnings.simplefilter("ignore", bt.ReliabilityWarning)
    header = ["steps", "converged", "Jarzynski − exact", "pull", "converged", "Bennett − exact", "pull"]
    header += ["steps × dissipation", "calls", "CPU s"]
    for name in names:
        (model, truth), rows = _model(name), []
        for steps in speeds:
            start = time.process_time()
            results = [bt.thermo.switch(model, steps, trajectories, seed, progress=False) for seed in range(seeds)]
            seconds = (time.process_time() - start) / seeds
            row = [
                steps,
                *_accuracy([r.delta_g for r in results], truth),
                *_accuracy([r.bennett for r in results], truth),
            ]
            waste, calls = np.mean([(r.mean_work.value - truth, r.calls) for r in results], axis=0)
            rows.append([*row, f"{steps * waste:.1f}", f"{calls:,.0f}", f"{seconds:.2f}"])
        title = f"{name}: ΔG = {truth:.3f}, {seeds} seeds of {trajectories:,} trajectories"
        target = (
            "Targets: no miss beyond its error, pulls near 1, and steps × dissipation level once the switch is slow."
        )
        click.echo(f"{Table(header, rows, title, target)}\n")
