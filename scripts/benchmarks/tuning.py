"""What a change to the default engine's tuning is worth, on a quick set of problems."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any, get_type_hints

import click
import numpy as np
from pydantic import TypeAdapter, ValidationError
from scipy import stats

from bayestherm.errors import unknown
from bayestherm.inference.tuning import TUNING
from bayestherm.run.display import Table

from ._outcomes import Seeds, largest, pooled_pulls
from .trial import EXACT, REAL, Trial, perform, rms, where_and_how

QUICK = {
    "synthetic": ["union21", "eggbox", "rosenbrock10", "funnel10", "spike10", "modes6"],
    "unseen": ["parabola8", "cauchy3", "labels3", "sinusoid"],
    "real": ["schools", "german", "seeds", "galaxy3", "exp3"],
}


def change(text: str) -> tuple[str, Any]:
    """NAME=VALUE, checked against the type of that field."""
    name, _, value = text.partition("=")
    types = get_type_hints(type(TUNING))
    if name not in types:
        raise click.BadParameter(unknown("field of TUNING", name, types))
    try:
        return name, TypeAdapter(types[name]).validate_python(ast.literal_eval(value))
    except (SyntaxError, ValueError, ValidationError) as error:
        raise click.BadParameter(f"{text!r} needs a value like the default, {getattr(TUNING, name)}.") from error


def comparison(title: str, before: list[Seeds], after: list[Seeds]) -> Table:
    def cells(seeds: Seeds) -> list[object]:
        costs = [seeds.cost("calls", ",.0f"), seeds.cost("cpu", ".1f")]
        errors = [f"{largest(seeds.errors):.3f}", f"{largest(seeds.pulls):+.1f}"]
        return [*costs, *errors, *seeds.reached(), seeds.failures]

    rows, ratios = [], []
    for old, new in zip(before, after, strict=True):
        ratios.append([new.mean(key) / old.mean(key) for key in ("calls", "cpu")])
        pairs = [a if a == b else f"{a} → {b}" for a, b in zip(cells(old), cells(new), strict=True)]
        rows.append([old.problem, *(f"{x:.2f}" for x in ratios[-1]), *pairs])
    calls, cpu = stats.gmean(np.array(ratios))
    failures = " → ".join(str(sum(seeds.failures for seeds in side)) for side in (before, after))
    pulls = " → ".join(f"{rms(pooled_pulls(side)):.2f}" for side in (before, after))
    note = f"Calls ×{calls:.2f} and CPU time ×{cpu:.2f}, as geometric means. rms pull {pulls}. No result: {failures}."
    header = ["problem", "calls ×", "CPU ×", "calls", "CPU s", "quoted", "worst pull", "λ", "T", "no result"]
    return Table(header, rows, f"The defaults → {title}", note)


@click.command()
@click.argument("changes", metavar="NAME=VALUE...", nargs=-1, required=True)
@click.option("--each", is_flag=True, help="Try the changes one at a time, and not together.")
@click.option("--problem", "-p", "names", multiple=True, type=click.Choice([*QUICK, *EXACT, *REAL]))
@click.option("--seeds", default=3, type=click.IntRange(1), show_default=True)
@click.option("--limit", default=60.0, show_default=True, help="CPU seconds after which a run is stopped.")
@where_and_how
def main(
    changes: tuple[str, ...], each: bool, names: tuple[str, ...], seeds: int, limit: float, jobs: int, out: Path
) -> None:
    """Run the default engine with fields of bayestherm.inference.tuning.TUNING changed, beside the defaults.

    The real problems read their data from real/ in the folder that BAYESTHERM_TEST_DATA names.
    """
    parsed = tuple(map(change, changes))
    variants = [(one,) for one in parsed] if each else [parsed]
    problems = list(dict.fromkeys(name for given in names or QUICK for name in QUICK.get(given, [given])))
    trials = [
        Trial(name, seed=seed, limit=limit, tuning=tuning)
        for tuning in [(), *variants]
        for name in problems
        for seed in range(1, seeds + 1)
    ]
    groups = perform(trials, jobs, out)
    for variant in variants:
        before, after = (
            [Seeds(groups[Trial(name, limit=limit, tuning=tuning)]) for name in problems] for tuning in ((), variant)
        )
        click.echo(f"{comparison(', '.join(f'{name}={value}' for name, value in variant), before, after)}\n")
