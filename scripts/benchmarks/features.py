"""Every public feature at a small size, a usual one and about ten times that, with its time and peak memory."""

from __future__ import annotations

import pickle
import tempfile
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import click
import numpy as np
from astropy.cosmology import FlatwCDM
from scipy import stats

import bayestherm as bt
from bayestherm import compare, io, learning, likelihoods, plots, sensitivity, thermo
from bayestherm.pipeline import Figure, writing
from bayestherm.run.display import Table

from . import _inputs as inputs
from ._foreign import FRAMEWORKS, data
from ._solvable import normal_draws, regression_draws
from ._timing import CLI, launch, peak, seconds, verdict

POINTS, ROWS, STATES = (10**4, 10**5, 10**6), (10**3, 10**4, 10**5), (100, 10**3, 10**4)
PARAMETERS, USUAL = (2, 5, 50), 10**4  # the points in a run while another size varies
ELEMENTS = (5, 50, 500)  # of a vector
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
            return launch(*CLI, *given)[1:]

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
        row = [self.name, f"{', '.join(f'{size:,}' for size in sizes)} {self.unit}", *cells, growth, flag]
        click.echo(" | ".join(row), err=True)  # the whole takes minutes
        return row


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


def twice(run: bt.Run) -> bt.Run:
    """The run of two copies of the data."""
    model = bt.Model(lambda theta: 2 * run.model.log_l(theta), run.model.prior, vectorized=True)
    return replace(run, log_l=2 * run.log_l, model=model)


def narrower(width: float) -> dict[str, Any]:
    return {"x0": stats.norm(0, width)}


def prior_draws(priors: Callable[[int], dict[str, Any]], size: int) -> object:
    """Build a model, and take a batch through its prior and back."""
    prior = bt.Model(np.sum, priors(size)).prior
    return prior.inverse(prior.draw(inputs.DRAWS, np.random.default_rng(1)))


def with_by_products(size: int) -> bt.Run:
    def log_l(x: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return -np.vecdot(x, x) / 2, {"curve": x[:, :1] * np.arange(size)}

    return bt.sample(bt.Model(log_l, dict.fromkeys("ab", stats.norm(0, 2)), vectorized=True), seed=1, lam=1)


def foreign(framework: str, rows: int) -> bt.Run:
    return bt.sample(FRAMEWORKS[framework](*data(rows)), seed=1, lam=1, precision=0.1)


def own_expansion(z: np.ndarray, omega_m: np.ndarray, w0: np.ndarray) -> np.ndarray:
    return np.sqrt(omega_m * (1 + z) ** 3 + (1 - omega_m) * (1 + z) ** (3 + 3 * w0))


OF_POINTS: dict[str, Callable[[bt.Run], object]] = {
    "at: 20 states": lambda run: errors(run.at(LADDER)),
    "at: slopes in λ": lambda run: errors(run.at(lam=LADDER / 5), "dkl_dlam", "ds_dlam"),
    "at: covolume": lambda run: errors(run.at(measure="covolume"), "entropy"),
    "at: summary": lambda run: run.at().summary(),
    "at: mean, covariance": lambda run: errors(run.at(), "mean", "covariance"),
    "at: draws": lambda run: run.at().draws(seed=1),
    "save": lambda run: run.save("run.h5"),
    "print": str,
    "pickle": pickle.dumps,
    "best: points": lambda run: run.best.refine("likelihood", "posterior"),
    "best: modes": lambda run: run.best.modes,
    "with_prior": lambda run: errors(run.with_prior(narrower(1.5)).at(), "log_z"),
    "Posterior": lambda run: bt.Model(np.sum, {run.names: bt.Posterior(run)}),
    "sensitivity.power_scaling": sensitivity.power_scaling,
    "sensitivity.prior_scan": lambda run: sensitivity.prior_scan(run, narrower, np.linspace(1, 2, 10)),
    "learning.coefficient, wbic": lambda run: [learning.coefficient(run, 100), learning.wbic(run, 100)],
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
    "compare.tension": lambda run: compare.tension(run, replace(run), twice(run)),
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
    "best: points": 2,
    "best: modes": 2,
    "with_prior": 1,
}
OF_VECTORS: dict[str, Callable[[bt.Run], object]] = {
    "print": str,
    "at: summary, as LaTeX": lambda run: run.at().summary().latex(),
    "sensitivity.power_scaling": sensitivity.power_scaling,
    "io.to_arviz": io.to_arviz,
    "plots.corner": drawn(plots.corner),
    "plots.marginals": drawn(plots.marginals),
}
PRIORS: dict[str, Callable[[int], dict[str, Any]]] = {
    "Vector": lambda n: {"x": bt.Vector(stats.gamma(2), n)},
    "Conditional": lambda n: {"s": stats.halfnorm(), "x": bt.Conditional(lambda s: stats.norm(0, s), n)},
    "Ordered": lambda n: {"x": bt.Ordered(stats.norm(), n)},
    "dirichlet": lambda n: {"x": stats.dirichlet(np.full(n, 2.0))},
    "LKJ": lambda n: {"x": bt.LKJ(round((2 * n) ** 0.5))},
    # New shapes each time, since a distribution's table is cached.
    "many scalars": lambda n: {f"x{i}": stats.gamma(2 + np.random.default_rng().random()) for i in range(n)},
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
    early = {"cosmology": "w0wa", "physical": True}
    return [
        *(Feature(name, "points", POINTS, inputs.run, job) for name, job in OF_POINTS.items()),
        *(
            Feature(name, "parameters", PARAMETERS, wide, OF_POINTS[name], k)
            for name, k in POWERS_OF_PARAMETERS.items()
        ),
        *(Feature(name, "states", STATES, heated, lambda x, f=job: f(*x)) for name, job in OF_STATES.items()),
        *(
            Feature(name, "elements", ELEMENTS, partial(normal_draws, draws=inputs.DRAWS), job)
            for name, job in OF_VECTORS.items()
        ),
        *(Feature(f"priors: {name}", "elements", ELEMENTS, int, partial(prior_draws, f)) for name, f in PRIORS.items()),
        Feature("merge", "points", POINTS, lambda n: [inputs.run(n), inputs.run(n + 1)], bt.merge),
        Feature("peek", "calls", POINTS, inputs.checkpoint_file, bt.peek),
        Feature("compare.models", "states", STATES, int, compared),
        Feature("load", "points", POINTS, inputs.run_file, bt.load),
        Feature("read: emcee", "points", POINTS, inputs.walkers, bt.read),
        Feature("read: emcee", "parameters", PARAMETERS, partial(inputs.walkers, 10**5), bt.read),
        Feature("read: GetDist", "points", POINTS, inputs.chain_file, bt.read),
        Feature("read: PolyChord", "points", POINTS, inputs.polychord_file, bt.read),
        Feature("read: CmdStan", "points", POINTS, inputs.stan_file, bt.read),
        Feature("io.read_table", "rows", POINTS, inputs.supernova_file, io.read_table),
        Feature("likelihoods.supernovae", "rows", ROWS, inputs.supernova_file, likelihoods.supernovae),
        Feature(
            "likelihoods.supernovae: covariance",
            "rows",
            (50, 500, 1600),
            inputs.correlated_supernovae,
            lambda files: likelihoods.supernovae(*files),
            3,
        ),
        *(
            Feature(f"cosmology: {name}", "points", sizes, partial(inputs.universes, physical=physical), likelihood)
            for name, sizes, physical, likelihood in [
                ("DESI and the CMB", ROWS, True, likelihoods.desi_dr2(**early) + likelihoods.compressed_cmb(**early)),
                ("an own E(z)", ROWS, False, likelihoods.union3(cosmology=own_expansion)),
                ("an astropy class", STATES, False, likelihoods.union3(cosmology=FlatwCDM)),
            ]
        ),
        *(
            Feature(f"from_{name}, and sample", "rows", ROWS, int, partial(foreign, name))
            for name in FRAMEWORKS
            if find_spec(name)
        ),
        Feature(
            "sample: gradients",
            "elements",
            (10, 100, 1000),
            partial(inputs.shifted, gradient=True),
            partial(bt.sample, **quick, precision=0.1, lam=1),
            2,
        ),
        Feature("sample: by-products", "elements", ELEMENTS, int, with_by_products),
        Feature(
            "extend: to half the error",
            "parameters",
            (2, 5, 20),
            lambda d: bt.sample(inputs.gaussian(d), **quick, lam=1),
            lambda run: bt.extend(run, precision=run.at().log_z.error / 2),
            2,
        ),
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
        Feature(
            "learning.compare",
            "rows",
            ROWS,
            lambda n: {"line": fitted(n), "parabola": learning.leave_one_out(regression_draws(n, 500, 0, (0, 1, 2)))},
            learning.compare,
        ),
        Feature(
            "learning.local_coefficient",
            "parameters",
            (2, 5, 20),
            inputs.gaussian,
            lambda model: learning.local_coefficient(model, np.zeros(model.prior.dim), 100, 1.0, seed=1),
            3,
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
        Feature(
            "command: run, a hierarchy", "elements", (2, 5, 50), lambda n: ["run", inputs.vector_pipeline(n)], power=2
        ),
        Feature("command: analyse, a vector", "elements", ELEMENTS, lambda n: ["analyse", inputs.vector_file(n)]),
        Feature("command: analyse, CmdStan", "points", POINTS, lambda n: ["analyse", inputs.stan_file(n)]),
        Feature("command: peek", "calls", POINTS, lambda n: ["peek", inputs.checkpoint_file(n)]),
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
    rows = [
        [name, f"{x.wall:.2f}", f"{x.cpu:.2f}", f"{x.megabytes:.0f}", notes.get(name, "")] for name, x in costs.items()
    ]
    return Table(["start-up", "wall s", "CPU s", "peak MB", "target"], rows)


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
