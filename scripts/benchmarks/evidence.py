"""Calls, time, memory and errors of our engines and of other samplers, on problems with known answers."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import click
import numpy as np

from bayestherm.run.display import Table
from bayestherm.samplers import ENGINES

from .peers import PEERS, installed
from .problems import LAMBDAS, PROBLEMS, TARGETS, Array
from .trial import EXACT, Row, Trial, perform, rms, where_and_how
from .unseen import UNSEEN

QUANTITIES = ("log_z", "kl", "n_eff")
ONE = LAMBDAS.index(1)


@cache
def truth(name: str) -> dict[str, Array]:
    """Exact values at each λ. n_eff is known only for Gaussians and under flat priors."""
    problem = EXACT[name]()
    exact = {"log_z": problem.log_z, "kl": problem.kl, "n_eff": lambda _: np.nan}
    if all(kind == "uniform" for kind, *_ in problem.priors):
        exact["n_eff"] = problem.dimension
    elif name.startswith(("gauss", "far_tail")):
        exact["n_eff"] = lambda _: len(problem.priors)
    return {key: np.array([f(lam) for lam in LAMBDAS]) for key, f in exact.items()}


def misses(rows: list[Row], key: str = "log_z") -> tuple[Array, Array]:
    """Estimate − truth, and the quoted error: shape (runs, λ), with NaN where a sampler gives none."""
    gap, error = np.full((2, len(rows), len(LAMBDAS)), np.nan)
    for i, row in enumerate(rows):
        if key in row:
            where = [LAMBDAS.index(lam) for lam in row["lam"]]
            gap[i, where], error[i, where] = row[key][0] - truth(row["problem"])[key][where], row[key][1]
    return gap, error


def costs(groups: dict[tuple[str, str], list[Row]]) -> Table:
    lines = []
    for (name, sampler), rows in groups.items():
        gap, error = misses(rows)
        more = "" if all(row["finished"] for row in rows) else ">"
        calls, cpu = (np.mean([row[key] for row in rows]) for key in ("calls", "cpu"))
        others = np.delete(np.arange(len(LAMBDAS)), ONE)
        figures = [rms(gap[:, ONE]), error[:, ONE].max(), max(map(rms, gap.T[others])), error[:, others].max()]
        worst = np.fmax.reduce(np.abs(gap / error), axis=None)
        target = TARGETS.get(name, "") if sampler == "adaptive" else ""
        lines.append(
            [
                *(name, sampler, len(rows), f"{more}{calls:,.0f}", target),
                *(f"{more}{cpu:.1f}", f"{max(row['mb'] for row in rows):.0f}"),
                *(f"{x:.3f}" for x in figures),
                *(f"{worst:.1f}", int(np.isnan(gap[:, ONE] if sampler in PEERS else gap).sum())),
            ]
        )
    header = ["problem", "sampler", "runs", "calls", "target", "CPU s", "MB", "rms", "quoted", "rms*", "quoted*"]
    note = (
        "Errors of ln Z: the true rms and the largest quoted, at λ = 1 and (*) at the worst other λ. > is unfinished."
    )
    return Table([*header, "worst pull", "NaN"], lines, note=note)


def calibration(rows: list[Row]) -> Table:
    lines = []
    for engine in ENGINES:
        if own := [row for row in rows if row["sampler"] == engine]:
            for key in QUANTITIES:
                pulls = np.divide(*misses(own, key))
                lines.append([engine, key, *(f"{rms(column):.2f}" for column in pulls.T)])
    return Table(["engine", "quantity", *(f"λ = {lam:g}" for lam in LAMBDAS)], lines, "rms of (estimate − truth)/error")


def draw(groups: dict[tuple[str, str], list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for sampler, marker in zip(dict.fromkeys(sampler for _, sampler in groups), "os^Dvx", strict=False):
        own = [rows for (_, which), rows in groups.items() if which == sampler]
        calls = [np.mean([row["calls"] for row in rows]) for rows in own]
        axes.loglog(calls, [rms(misses(rows)[0][:, ONE]) for rows in own], marker, label=sampler)
    axes.axhline(0.01, color="0.6", linewidth=0.8)
    axes.set(xlabel="likelihood calls", ylabel=r"true error of $\ln Z$", title="One point for each problem")
    axes.legend()
    figure.savefig(path, dpi=110)


@click.command()
@click.option("--problem", "-p", "names", multiple=True, type=click.Choice([*EXACT, "standard", "unseen"]))
@click.option("--sampler", "-s", "samplers", multiple=True, type=click.Choice([*ENGINES, *PEERS]))
@click.option("--seeds", default=20, show_default=True, help="For the adaptive engine.")
@click.option("--other-seeds", default=1, show_default=True, help="For every other sampler; they are slow.")
@click.option("--limit", default=200.0, show_default=True, help="CPU seconds after which a run is stopped.")
@where_and_how
def main(
    names: tuple[str, ...], samplers: tuple[str, ...], seeds: int, other_seeds: int, limit: float, jobs: int, out: Path
) -> None:
    """Compare samplers at their defaults: by default all that are installed, on the ten standard problems."""
    sets = {"standard": list(PROBLEMS), "unseen": list(UNSEEN)}
    problems = [name for given in names or ["standard"] for name in sets.get(given, [given])]
    samplers = samplers or (*ENGINES, *installed(PEERS))
    trials = [
        Trial(name, sampler, seed, limit)
        for name in problems
        for sampler in samplers
        for seed in range(1, 1 + (seeds if sampler == "adaptive" else other_seeds))
    ]
    groups = perform(trials, jobs, out)
    table = {(trial.problem, trial.sampler): rows for trial, rows in groups.items()}
    click.echo(f"{costs(table)}\n\n{calibration([row for rows in groups.values() for row in rows])}")
    draw(table, out / "error_against_calls.png")
