"""Calls, time and errors on real models, beside their targets and other samplers."""

from __future__ import annotations

import json
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from bayestherm.run.display import Table

from ._outcomes import Seeds, largest, pooled_pulls
from ._timing import seconds
from .peers import PEERS, installed
from .problems import HERE
from .real_problems import LOWER_BOUNDS
from .trial import REAL, Trial, perform, rms, where_and_how

TARGETS = json.loads((HERE / "targets.json").read_text())
SEEDS, FEWER_SEEDS, SLOW = 5, 2, 60  # fewer for a problem that may take over so many seconds
MOST_ERROR, MOST_PULL = 0.01, 4.0
NOTE = (
    "Costs are means, and > marks an unfinished trial. λ and T are the ranges that every seed reached.\n"
    "The miss of ln Z is a mean, and the quoted error the largest. A pull counts the answer's own error too."
)


def slowness() -> float:
    """This machine's time for the yardstick, over that of the machine that the targets are for."""
    x = np.random.default_rng(0).normal(size=(4000, 10))

    def yardstick() -> None:
        for _ in range(1500):
            np.linalg.solve(x.T @ x, np.exp(x).sum(0))

    with threadpool_limits(1):
        return seconds(yardstick) / TARGETS["yardstick_s"]


def shortfalls(seeds: Seeds, most_calls: float, most_cpu: float) -> str:
    missed = {
        "result": seeds.failures,
        "calls": seeds.mean("calls") > most_calls,
        "time": seeds.mean("cpu") > most_cpu,
        "error": largest(seeds.errors) > MOST_ERROR,
        "pull": abs(largest(seeds.pulls)) > MOST_PULL,
    }
    return "MISSED " + ", ".join(key for key in missed if missed[key]) if any(missed.values()) else "met"


def line(trial: Trial, seeds: Seeds, scale: float) -> dict[str, str]:
    most_calls = TARGETS["real_calls"].get(trial.problem, np.inf)
    most_cpu = TARGETS["real_cpu_s"].get(trial.problem, np.inf) * scale
    has_targets = trial.sampler not in PEERS and most_cpu < np.inf
    at_defaults = trial.precision is None and not trial.gradient
    known = seeds.misses[np.isfinite(seeds.misses)]
    cells = {
        "problem": trial.problem,
        "sampler": trial.sampler,
        "results": f"{len(known)} of {len(seeds.rows)}",
        "calls": seeds.cost("calls", ",.0f"),
        "target": f"{most_calls:,}" * (has_targets and most_calls < np.inf),
        "CPU s": seeds.cost("cpu", ".1f"),
        "target s": f"{most_cpu:.1f}" * has_targets,
        "in ln L": f"{seeds.mean('likelihood'):.1f}",
        "MB": f"{max(row['mb'] for row in seeds.rows):.0f}",
        "miss": f"{known.mean():+.3f}" if len(known) else "",
        "quoted": f"{largest(seeds.errors):.3f}" * bool(len(known)),
        "rms pull": f"{rms(seeds.pulls):.2f}" * bool(len(known)),
        "worst": f"{largest(seeds.pulls):+.1f}" * bool(len(known)),
    }
    cells["λ"], cells["T"] = seeds.reached()
    return cells | {"": shortfalls(seeds, most_calls, most_cpu) * (has_targets and at_defaults)}


def report(groups: dict[Trial, Seeds], scale: float) -> str:
    lines = [line(trial, seeds, scale) for trial, seeds in groups.items()]
    notes = [NOTE, f"The targets are for default settings. Their times are scaled by {scale:.2f} for this machine."]
    ours = [seeds for trial, seeds in groups.items() if trial.sampler not in PEERS]
    for seeds in ours:
        if seeds.problem in LOWER_BOUNDS:
            above = ", ".join(f"{miss:+.3f}" for miss in seeds.misses)
            notes.append(f"The answer of {seeds.problem} is a lower bound. Its seeds are at {above} from it.")
    pulls = pooled_pulls(ours)
    if np.isfinite(pulls).any():
        count = np.isfinite(pulls).sum()
        notes.append(f"Over our {count} results the rms pull is {rms(pulls):.2f}, and the worst {largest(pulls):+.1f}.")
    for trial, seeds in groups.items():
        faults = dict.fromkeys(row["fault"] for row in seeds.rows if row.get("fault"))
        notes += [f"{trial.problem}, {trial.sampler}: {fault}" for fault in faults]
    return str(Table(list(lines[0]), [list(cells.values()) for cells in lines], note="\n".join(notes)))


@click.command()
@click.option(
    "--problem", "-p", "names", multiple=True, type=click.Choice(list(REAL)), help="Default: all with targets."
)
@click.option(
    "--seeds", type=click.IntRange(0), help=f"Default: {SEEDS}, or {FEWER_SEEDS} for a slow one. 0: only peers."
)
@click.option("--precision", type=click.FloatRange(0, min_open=True), help="In place of the default.")
@click.option("--gradients", is_flag=True, help="Give our engine the gradient. Problems without one are left out.")
@click.option("--peer", "peers", multiple=True, type=click.Choice(list(PEERS)), help="Default: nautilus and pocomc.")
@click.option("--no-peers", is_flag=True, help="Run our engine alone.")
@click.option("--limit", default=600.0, show_default=True, help="CPU seconds after which our engine is stopped.")
@click.option("--peer-limit", default=360.0, show_default=True, help="The same for a peer, which has one seed.")
@where_and_how
def main(
    names: tuple[str, ...],
    seeds: int | None,
    precision: float | None,
    gradients: bool,
    peers: tuple[str, ...],
    no_peers: bool,
    limit: float,
    peer_limit: float,
    jobs: int,
    out: Path,
) -> None:
    """Time the default engine on real models, beside the peers that are installed.

    The data are read from real/ in the folder that BAYESTHERM_TEST_DATA names.
    """
    try:
        parts = {name: REAL[name].parts for name in names or TARGETS["real_cpu_s"]}
    except OSError as error:
        raise click.ClickException(str(error)) from error
    problems = [name for name in parts if parts[name].value_and_grad or not gradients]
    samplers = [] if no_peers else peers or installed(["nautilus", "pocomc"])
    trials = []
    for name in problems:
        usual = FEWER_SEEDS if TARGETS["real_cpu_s"].get(name, 0) > SLOW else SEEDS
        count = usual if seeds is None else seeds
        trials += [Trial(name, "adaptive", seed, limit, precision, gradients) for seed in range(1, count + 1)]
    trials += [Trial(name, peer, 1, peer_limit) for name in problems for peer in samplers]
    if not trials:
        raise click.UsageError("That leaves nothing to run.")
    scale = slowness()
    groups = {trial: Seeds(rows) for trial, rows in perform(trials, jobs, out).items()}
    click.echo(report(dict(sorted(groups.items(), key=lambda item: problems.index(item[0].problem))), scale))
