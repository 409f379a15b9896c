"""Sample size as temperature: accuracy against exact answers, and time against ArviZ."""

import json
import warnings
from pathlib import Path

import click
import numpy as np
from scipy import stats

import bayestherm as bt
from bayestherm import learning
from bayestherm.run.display import Table

from ._solvable import LATTICE, MODELS, arviz_loo, regression_draws
from ._timing import CLI, launch, peak, seconds, timed

REFERENCE = Path(__file__).parents[2] / "tests" / "reference"
HEADER = ["case", "found", "exact", "pull", "largest error", "CPU s", "met"]


def row(name, found, exact, most, cpu, exact_error=0.0):
    """For an array, the entry that is furthest off."""
    error = np.hypot(found.error, exact_error)
    excess = np.abs(found.value - exact) / (4 * error + 0.001)
    worst = np.unravel_index(np.argmax(excess), found.shape)
    pull = np.asarray((found.value - exact) / np.maximum(error, 1e-300))[worst]
    met = np.all(excess <= 1) and np.all(found.error <= most)
    shown = found[worst] if found.shape else found
    return [
        name,
        shown,
        f"{np.asarray(exact)[worst]:.6g}",
        f"{pull:+.1f}",
        most,
        f"{cpu:.1f}",
        "yes" if met else "NO",
    ]


def accuracy(seed, quick):
    exact = json.loads((REFERENCE / "learning.json").read_text())
    cases = [(name, *MODELS[name], exact["closed_form"][name]) for name in MODELS]
    for name, model, truth, table in [*cases, ("discrete_mean", LATTICE, 0, exact["discrete_mean"])][
        :: 6 if quick else 1
    ]:
        for entry in (x for x in table["values"] if 5 <= x["N"] <= (5 if quick else 300)):
            curve, cpu = timed(learning.curves, model.family(), entry["N"], truth, precision=0.05, seed=seed)
            yield row(f"{name}, N = {entry['N']}", curve.capacity, entry["C_finite_difference"], 0.05, cpu)
    panels, cpu = timed(learning.lindley_bartlett, sets=2000 if quick else 200_000, seed=seed)
    for key, found in zip("ABC", panels.values(), strict=True):
        table = exact["lindley_bartlett"][key]
        yield row(f"Lindley–Bartlett {key}", found, table["mean_posterior"], 0.01, cpu, table.get("standard_error", 0))
    for name, truth in () if quick else learning.MIXTURE_TRUTHS.items():
        curve, cpu = timed(learning.curves, learning.exponential_mixture(), 100, truth, seed=seed)
        entry = exact["exponential_mixture"]["values"][1][name]
        yield row(f"mixture, {name}", curve.capacity, entry["C"], 0.03, cpu, entry["standard_error"])
    exact = json.loads((REFERENCE / "union21.json").read_text())["learning"]
    model = bt.Model(bt.likelihoods.union21(), {"omega_m": stats.uniform(0, 1), "w0": stats.uniform(-3, 3)})
    result, cpu = timed(learning.analyse, bt.sample(model, seed=seed))
    yield row("Union2.1, U", result.energy, exact["loo_energy"], 0.0001, cpu)
    yield row("Union2.1, S", result.entropy, exact["gibbs_entropy"], 0.03, cpu)
    yield row("Union2.1, capacity", result.capacity, exact["capacity"], 0.03, cpu)


def against_arviz(count, draws):
    """Both start from the same posterior draws and the same pointwise function."""
    with warnings.catch_warnings(action="ignore"):
        import arviz
    run = regression_draws(count, draws)
    jobs = (lambda: -count * learning.leave_one_out(run).energy, lambda: arviz_loo(arviz, run).sum())
    our_time, their_time = map(seconds, jobs)
    (ours, our_peak), (elpd, their_peak) = map(peak, jobs)
    whole = timed(learning.analyse, run, precision=None)[1]
    met = their_time >= 2 * our_time and our_peak <= their_peak
    times, peaks = f"{our_time:.3f} / {their_time:.3f}", f"{our_peak:.0f} / {their_peak:.0f}"
    return [count, draws, f"{ours} / {elpd:.3f}", times, peaks, f"{whole:.2f}", "yes" if met else "NO"]


@click.command()
@click.option("--part", type=click.Choice(["accuracy", "arviz", "pipeline"]), multiple=True, help="Default: all.")
@click.option("--seed", default=1)
@click.option("--quick", is_flag=True, help="A few small cases.")
def main(part, seed, quick):
    """Learning capacities against exact values, leave-one-out against ArviZ, and the pipeline's time."""
    if not part or "accuracy" in part:
        print(
            Table(HEADER, list(accuracy(seed, quick)), "Target: within 4 errors + 0.001, with errors as small as shown")
        )
    if not part or "arviz" in part:
        rows = [against_arviz(count, 4000) for count in ((50, 500) if quick else (50, 1000, 10_000))]
        header = ["data", "draws", "elpd", "CPU s", "peak MB", "analyse, CPU s", "met"]
        print(Table(header, rows, "Leave-one-out, ours / ArviZ. Target: twice as fast, in no more memory"))
    if "pipeline" in part or not (part or quick):
        print(f"bayestherm run learning: {launch(*CLI, 'run', 'learning', '--quiet').wall:.0f} s. Target: 120 s")
