"""Sample size as temperature: accuracy against exact answers, and time against ArviZ."""

import json
import warnings
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy import stats

import bayestherm as bt
from bayestherm import learning
from bayestherm.run.display import Table

from ._singular import reduced_rank, reduced_rank_coefficient
from ._solvable import LATTICE, MODELS, arviz_data, arviz_pointwise, arviz_sensitivity, normal_draws, regression_draws
from ._timing import CLI, launch, peak, seconds, timed

REFERENCE = Path(__file__).parents[2] / "tests" / "reference"
HEADER = ["case", "found", "exact", "pull", "largest error", "CPU s", "met"]
DRAWS = 4000
REDUCED_RANK = [(2, 1, 2, 1), (3, 1, 3, 1), (3, 2, 3, 0)]  # inputs, hidden units, outputs and the true rank
PARTS = ["accuracy", "arviz", "scaling", "singular", "pipeline"]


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


def race(name, ours, theirs):
    """Two jobs that give the same array of numbers, from the same draws and the same pointwise function."""
    our_time, their_time = seconds(ours), seconds(theirs)
    if their_time < 1:  # again, since a machine's pace drifts
        our_time, their_time = min(our_time, seconds(ours)), min(their_time, seconds(theirs))
    (found, our_peak), (expected, their_peak) = peak(ours), peak(theirs)
    gap = np.abs(np.asarray(found) - expected).max()
    times, peaks = f"{our_time:.3f} / {their_time:.3f}", f"{our_peak:.0f} / {their_peak:.0f}"
    return [name, f"{gap:.1g}", times, peaks, "yes" if their_time >= 2 * our_time else "NO"]


def against_arviz(quick):
    with warnings.catch_warnings(action="ignore"):
        import arviz

    def our_loo(run):
        result = learning.leave_one_out(run)
        return [result.elpd.value, result.elpd_se, result.p_loo.value, *result.pareto_k]

    def their_loo(run):
        result = arviz.loo(arviz_data(arviz, run), pointwise=True, reff=1.0)
        p_loo = result.p_loo if hasattr(result, "p_loo") else result.p
        return [arviz_pointwise(result).sum(), result.se, p_loo, *result.pareto_k.values]

    def our_weights(runs):
        return [weight.value for weight in learning.compare(runs).weight.values()]

    def their_weights(runs):
        return arviz.compare({name: arviz_data(arviz, run) for name, run in runs.items()}).weight.values

    def our_scores(run):
        result = bt.sensitivity.power_scaling(run)
        return [[score.value for score in scores.values()] for scores in (result.prior, result.likelihood)]

    for count in (50,) if quick else (50, 1000, 10_000):
        run = regression_draws(count, DRAWS)
        yield race(f"elpd, se, p_loo and k; {count:,} data", partial(our_loo, run), partial(their_loo, run))
    for count in (50,) if quick else (50, 1000):
        runs = {str(powers): regression_draws(count, DRAWS, 0, powers) for powers in [(0, 1), (0, 3), (0,)]}
        yield race(f"weights of 3 models; {count:,} data", partial(our_weights, runs), partial(their_weights, runs))
    for dim in (3,) if quick else (3, 100):
        run = normal_draws(dim, DRAWS)
        yield race(f"sensitivity; {dim} parameters", partial(our_scores, run), partial(arviz_sensitivity, arviz, run))


def many_data(count, target, seed):
    """`analyse` on a real run of a straight line, whose capacity is near 1."""
    likelihood = regression_draws(count, 64).model.log_likelihood
    run = bt.sample(bt.Model(likelihood, {"a": stats.norm(0, 3), "b": stats.norm(0, 3)}), seed=seed, lam=1)
    result, cpu = timed(learning.analyse, run)
    return [f"{count:,}", result.capacity, f"{cpu:.1f}", target, "yes" if cpu <= target else "NO"]


def singular(shape, seed, n=10_000):
    run, cpu = timed(bt.sample, reduced_rank(*shape, n), seed=seed, lam=1 / np.log(n), max_calls=400_000)
    found, limit = learning.coefficient(run, n), reduced_rank_coefficient(*shape)
    met = "yes" if abs(found.value / limit - 1) <= 0.1 else "NO"
    return [shape, len(run.names), found, limit, f"{run.calls:,}", f"{cpu:.1f}", met]


@click.command()
@click.option("--part", type=click.Choice(PARTS), multiple=True, help="Default: all.")
@click.option("--seed", default=1)
@click.option("--quick", is_flag=True, help="A few small cases.")
def main(part, seed, quick):
    """Learning capacities and coefficients against exact values, scores against ArviZ, and times."""
    if not part or "accuracy" in part:
        print(
            Table(HEADER, list(accuracy(seed, quick)), "Target: within 4 errors + 0.001, with errors as small as shown")
        )
    if not part or "arviz" in part:
        header = ["case", "largest difference", "CPU s", "peak MB", "met"]
        print(Table(header, list(against_arviz(quick)), f"Ours / ArviZ, on {DRAWS:,} draws. Target: twice as fast"))
    if not part or "scaling" in part:
        rows = [many_data(*case, seed) for case in [(1000, 3), (10_000, 3), (100_000, 30)][: 1 if quick else None]]
        print(Table(["data", "capacity", "CPU s", "target", "met"], rows, "learning.analyse"))
    if "singular" in part or not (part or quick):
        header = ["M, H, N, r", "parameters", "coefficient", "limit", "calls", "CPU s", "met"]
        rows = [singular(shape, seed) for shape in REDUCED_RANK[: 1 if quick else None]]
        print(Table(header, rows, "Reduced-rank regression on 10,000 data. Target: within 10% of the limit"))
    if "pipeline" in part or not (part or quick):
        print(f"bayestherm run learning: {launch(*CLI, 'run', 'learning', '--quiet').wall:.0f} s. Target: 120 s")
