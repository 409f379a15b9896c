"""Every public feature at a small size, a usual one and about ten times that, with its time and peak memory."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import click
import numpy as np

import bayestherm as bt
from bayestherm import compare, io, learning, likelihoods, plots, thermo
from bayestherm.pipeline import Figure, writing
from bayestherm.run.display import Table

from . import _inputs as inputs
from ._solvable import regression_draws
from ._timing import CLI, launch, peak, seconds, verdict

POINTS, ROWS, STATES = (10**4, 10**5, 10**6), (10**3, 10**4, 10**5), (100, 10**3, 10**4)
PARAMETERS, USUAL = (2, 5, 50), 10**4  # the points in a run while another size varies
SLACK = 2.0  # on growth, for sorting and for arrays that outgrow the processor's cache
NEGLIGIBLE = (0.1, 10.0)  # seconds and MB, below which growth is not judged
LADDER = np.geomspace(0.5, 10, 20)


@dataclass(frozen=True)
class Feature:
    """`job(prepare(size))` is measured, and needs a cost of size^power. With no job, `prepare` gives a command."""

    name: str
    unit: str
    sizes: tuple[int, ...]
    prepare: Callable[[int], Any]
    job: Callable[[Any], object] | None = None
    power: float = 1.0

    def cost(self, size: int) -> tuple[float, float]:
        """CPU seconds and peak MB. A command's include Python's own."""
        given = self.prepare(size)
        if self.job is None:
            return launch(*CLI, *given, "--quiet")[1:]

        def job() -> object:
            return self.job(replace(given, columns={}) if isinstance(given, bt.Run) else given)  # with nothing cached

        # The smallest size goes first, so its first call pays for the imports and is not counted.
        if size == self.sizes[0]:
            job()
        return seconds(job, 0.02), peak(job)[1]

    def row(self, count: int) -> list[str]:
        sizes = self.sizes[:count]
        costs = np.array([self.cost(size) for size in sizes])
        cells = [f"{cpu:.3f} s, {megabytes:.0f} MB" for cpu, megabytes in costs] + [""] * (3 - len(sizes))
        needed = (sizes[-1] / sizes[-2]) ** self.power
        steep = (costs[-1] > SLACK * needed * costs[-2]) & (costs[-1] > NEGLIGIBLE)
        flag = " and ".join(np.array(["TIME", "MEMORY"])[steep])
        growth = f"×{costs[-1, 0] / costs[-2, 0]:.1f} of {needed:.0f}"
        return [self.name, f"{', '.join(f'{size:,}' for size in sizes)} {self.unit}", *cells, growth, flag]


def drawn(draw: Callable[[Any], Any]) -> Callable[[Any], object]:
    """A plot, as far as its PNG image."""
    return lambda given: writing.render(Figure("", "", partial(draw, given)), ["png"])


def errors(state: Any, *names: str) -> list[Any]:
    return [getattr(state, name).error for name in names or ("log_z", "entropy", "n_eff", "kl")]


def heated(states: int) -> tuple[bt.Run, np.ndarray]:
    return inputs.run(USUAL), np.geomspace(0.5, 10, states)


def square(states: int) -> Any:
    side = np.geomspace(0.5, 2, round(states**0.5))
    return inputs.run(USUAL).at(side[:, None], side)


def switched(trajectories: int) -> thermo.Switch:
    return thermo.switch(inputs.gaussian(4), 20, trajectories, seed=1)


def averaged(size: int) -> learning.Curves:
    return learning.curves(learning.Exponential().family(), [size // 2, size], 2, precision=0.2, seed=1)


def compared(states: int) -> compare.Comparison:
    return compare.models({"a": inputs.run(USUAL), "b": inputs.run(USUAL, 2)}, lam=np.geomspace(0.01, 1, states))


def fitted(rows: int) -> learning.LeaveOneOut:
    return learning.leave_one_out(regression_draws(rows, 500))


OF_POINTS: dict[str, Callable[[bt.Run], object]] = {
    "at: 20 states": lambda run: errors(run.at(LADDER)),
    "at: slopes in λ": lambda run: errors(run.at(lam=LADDER / 5), "dkl_dlam", "ds_dlam"),
    "at: covolume": lambda run: errors(run.at(measure="covolume"), "entropy"),
    "at: summary": lambda run: run.at().summary(),
    "at: mean, covariance": lambda run: errors(run.at(), "mean", "covariance"),
    "at: draws": lambda run: run.at().draws(seed=1),
    "save": lambda run: run.save("run.h5"),
    "thermo.differences": lambda run: thermo.differences(run, LADDER),
    "thermo.cumulants": lambda run: thermo.cumulants(run, 3),
    "thermo.moment_matched": lambda run: thermo.moment_matched(run).cut(),
    "thermo.laplace": thermo.laplace,
    "thermo.non_gaussianity": thermo.non_gaussianity,
    "thermo.maxwell": thermo.maxwell,
    "thermo.path": lambda run: thermo.path(run, T=[2, 1, 1], lam=[1, 1, 0.5]),
    "thermo: the rest": lambda run: [
        thermo.renyi(run, 2),
        thermo.surprise(run),
        thermo.grand(run, 0.0),
        thermo.instant_switch(run),
        thermo.degeneracy(run),
    ],
    "compare.tension": lambda run: compare.tension(run, replace(run), replace(run)),
    "learning.gpi_log_z": learning.gpi_log_z,
    "io.to_csv": lambda run: io.to_csv(run, "run.csv"),
    "io.to_getdist": io.to_getdist,
    "io.to_anesthetic": io.to_anesthetic,
    "io.to_arviz": io.to_arviz,
    "plots.corner": drawn(lambda run: plots.corner(run, run.names[:3], gaussian=True)),
}
POWERS_OF_PARAMETERS = {
    "at: summary": 1,
    "at: mean, covariance": 2,
    "at: covolume": 3,
    "thermo.moment_matched": 3,
    "thermo.laplace": 3,
    "thermo.non_gaussianity": 4,
    "thermo.maxwell": 2,
}
OF_STATES: dict[str, Callable[[bt.Run, np.ndarray], object]] = {
    "at": lambda run, T: errors(run.at(T)),
    "at: sources": lambda run, T: errors(run.at(J={"x0": T / 10}), "kl", "mean"),
    "thermo.differences": thermo.differences,
    "thermo.normal_posterior": lambda _, T: thermo.normal_posterior(np.eye(4), np.ones(4), np.zeros(4), np.eye(4), T),
}
OF_CURVES: dict[str, Callable[[Any], object]] = {
    "plots.entropy": lambda state: plots.entropy(state, thermo.moment_matched(state.run)),
    "plots.evidence, n_eff": lambda state: plots.n_eff(state, ax=plots.evidence(state)),
}


def features() -> list[Feature]:
    wide, quick = partial(inputs.run, USUAL), {"seed": 1, "progress": False}
    return [
        *(Feature(name, "points", POINTS, inputs.run, job) for name, job in OF_POINTS.items()),
        *(
            Feature(name, "parameters", PARAMETERS, wide, OF_POINTS[name], k)
            for name, k in POWERS_OF_PARAMETERS.items()
        ),
        *(Feature(name, "states", STATES, heated, lambda x, f=job: f(*x)) for name, job in OF_STATES.items()),
        Feature("compare.models", "states", STATES, int, compared),
        Feature("load", "points", POINTS, inputs.run_file, bt.load),
        Feature("read: emcee", "points", POINTS, inputs.walkers, bt.read),
        Feature("read: emcee", "parameters", PARAMETERS, partial(inputs.walkers, 10**5), bt.read),
        Feature("read: GetDist", "points", POINTS, inputs.chain_file, bt.read),
        Feature("read: PolyChord", "points", POINTS, inputs.polychord_file, bt.read),
        Feature("likelihoods.supernovae", "rows", ROWS, inputs.supernova_file, likelihoods.supernovae),
        Feature("sample: vectorised", "parameters", PARAMETERS, inputs.gaussian, partial(bt.sample, **quick), 3),
        Feature(
            "sample: plain",
            "parameters",
            (2, 5, 20),
            lambda d: inputs.gaussian(d, False),
            partial(bt.sample, **quick),
            3,
        ),
        Feature("sample: vectorised", "rows", ROWS, inputs.decay, partial(bt.sample, **quick, precision=0.1, lam=1)),
        Feature(
            "sample: plain",
            "rows",
            ROWS,
            lambda n: inputs.decay(n, False),
            partial(bt.sample, **quick, precision=0.1, lam=1),
        ),
        Feature("GaussianNoise.fisher", "rows", ROWS, inputs.decay, lambda model: model.fisher(np.ones((20, 2)))),
        Feature("thermo.switch", "trajectories", STATES, int, switched),
        Feature("learning.leave_one_out", "rows", ROWS, lambda n: regression_draws(n, 500), learning.leave_one_out),
        Feature(
            "learning.analyse",
            "rows",
            ROWS,
            lambda n: regression_draws(n, 500),
            partial(learning.analyse, precision=None, seed=1),
        ),
        Feature("learning.curves", "rows", (10, 100, 1000), int, averaged),
        Feature("learning.lindley_bartlett", "sets", ROWS, int, lambda n: learning.lindley_bartlett(sets=n, seed=1)),
        Feature("plots.marginals", "parameters", (2, 5, 20), wide, drawn(plots.marginals)),
        *(
            Feature(name, "states", STATES, lambda n: wide().at(heated(n)[1]), drawn(f))
            for name, f in OF_CURVES.items()
        ),
        Feature("plots.update", "states", STATES, lambda n: wide().at(lam=heated(n)[1] / 5), drawn(plots.update)),
        Feature("plots.plane", "states", STATES, square, drawn(plots.plane)),
        Feature("plots.bayes_factors", "states", STATES, compared, drawn(plots.bayes_factors)),
        Feature("plots.work", "trajectories", STATES, switched, drawn(plots.work)),
        Feature("plots.hubble", "rows", ROWS, inputs.supernova_fit, drawn(lambda fit: plots.hubble(*fit))),
        Feature("plots.influence", "rows", ROWS, fitted, drawn(plots.influence)),
        Feature("command: analyse, with report", "points", POINTS, lambda n: ["analyse", inputs.run_file(n)]),
        Feature(
            "command: analyse, with report",
            "parameters",
            PARAMETERS,
            lambda d: ["analyse", inputs.run_file(USUAL, d)],
            power=2,
        ),
        Feature("command: run, with report", "rows", ROWS, lambda n: ["run", inputs.supernova_pipeline(n)]),
    ]


def start_up() -> Table:
    commands = {
        "python": ("-c", "pass"),
        "import emcee": ("-c", "import emcee"),
        "import bayestherm": ("-c", "import bayestherm"),
        "from bayestherm import Model, sample": ("-c", "from bayestherm import Model, sample"),
        **{f"bayestherm {word}": (*CLI, word) for word in ("--help", "list", "new")},
    }
    costs = {name: min(launch(*arguments) for _ in range(3)) for name, arguments in commands.items()}
    targets = {"import bayestherm": costs["import emcee"].wall / 2, "bayestherm --help": 0.5}
    notes = {name: f"{most:.2f} s: {verdict(costs[name].wall <= most)}" for name, most in targets.items()}
    rows = [[name, f"{x.wall:.2f}", f"{x.megabytes:.0f}", notes.get(name, "")] for name, x in costs.items()]
    return Table(["start-up", "wall s", "peak MB", "target"], rows)


@click.command(help=__doc__)
@click.option("--only", "-k", multiple=True, help="Only the features whose name or unit contains this text.")
@click.option("--quick", is_flag=True, help="Leave out the largest size.")
def main(only: tuple[str, ...], quick: bool) -> None:
    def wanted(text: str) -> bool:
        return any(word in text for word in only or [""])

    if wanted("start-up"):
        click.echo(f"{start_up()}\n")
    chosen = [feature for feature in features() if wanted(f"{feature.name} {feature.unit}")]
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        rows = [feature.row(2 if quick else 3) for feature in chosen]
    header = ["feature", "sizes", "small", "usual", "large", "growth in time", "too steep"]
    note = f"CPU time and peak memory. Growth is too steep at over {SLACK:g} times what the job needs."
    click.echo(Table(header, rows, note=note))
