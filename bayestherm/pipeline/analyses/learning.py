"""The results of LaMont & Wiggins (2019), with the sample size as inverse temperature."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ... import learning, plots
from ...learning.family import LARGEST_SIZE
from ...run.display import Table
from ..job import Job
from ..outcome import Chapter, Figure, Outcome, Part
from ..settings import Pipeline, Section

Sizes = Annotated[list[Annotated[int, Field(ge=2, le=LARGEST_SIZE)]], Field(min_length=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
TITLES = {"unbounded": "A: normalised, unbounded", "bounded": "B: normalised, bounded", "gpi": "C: indifference (GPI)"}


class Paradox(Section):
    size: int = Field(default=20, ge=2, le=1000)
    sets: int = Field(default=50_000, ge=2, le=10**6)


class Conjugate(Section):
    prior_worth: Positive = 10
    precision: Positive = 0.01
    sizes: Sizes = Field(default=[2, 5, 10, 20, 50, 100, 300])


class Lattice(Section):
    variance: Positive = 15
    precision: Positive = 0.02
    sizes: Sizes = Field(default=[5, 20, 50, 100, 150, 200, 300, 500])


class Mixture(Section):
    precision: Positive = 0.03
    sizes: Sizes = Field(default=[10, 30, 100])


class Settings(Pipeline):
    lindley_bartlett: Paradox = Paradox()
    conjugate: Conjugate = Conjugate()
    discrete: Lattice = Lattice()
    mixture: Mixture = Mixture()


def analyse(settings: Settings, job: Job) -> Outcome:
    how = {"seed": job.seed, "progress": job.progress, **job.parallel}
    paradox = _paradox(settings.lindley_bartlett, job.seed)
    outcome = paradox + _freeze_out(settings, how) + _complexity() + _mixture(settings.mixture, how)
    return outcome + Outcome(references=["LaMont2019"])


def _paradox(settings: Paradox, seed: int) -> Outcome:
    panels, names = learning.lindley_bartlett(settings.size, settings.sets, seed), learning.CANDIDATES
    right = {prior: int((matrix.value.argmax(1) == np.arange(5)).sum()) for prior, matrix in panels.items()}
    diagonals = {TITLES[prior]: matrix[np.arange(5), np.arange(5)] for prior, matrix in panels.items()}
    parts: list[Part] = [
        f"Five models are compared on {settings.sets:,} sets of {settings.size} data from each. On average the true "
        f"model is the most probable in {right['unbounded']} of the five cases under normalised priors on unbounded "
        f"ranges, in {right['bounded']} once the ranges are bounded, and in {right['gpi']} under the indifference "
        "prior, which has no range to choose.",
        Table.of({"source": names, **diagonals}, "Mean probability of the true model"),
        Figure(
            "lindley_bartlett",
            "The mean probability of each candidate, given data from each source, under three kinds of prior.",
            lambda: plots.model_probabilities({TITLES[prior]: x for prior, x in panels.items()}, names),
        ),
    ]
    return Outcome({"lindley_bartlett": {"models": names, **panels}}, [Chapter("The Lindley–Bartlett paradox", parts)])


def _freeze_out(settings: Settings, how: dict[str, Any]) -> Outcome:
    hot, cold = settings.conjugate, settings.discrete
    conjugate = learning.ConjugateMean(prior_sigma=hot.prior_worth**-0.5)
    lattice = learning.DiscreteMean(np.sqrt(cold.variance))
    cases = {
        "conjugate": (
            conjugate,
            learning.curves(conjugate.family(), hot.sizes, precision=hot.precision, **how),
            f"A normal mean whose prior is worth {hot.prior_worth:g} data is frozen out at high temperature: "
            "its capacity reaches ½ only when the data outweigh the prior.",
        ),
        "discrete": (
            lattice,
            learning.curves(lattice.family(), cold.sizes, 0, precision=cold.precision, **how),
            f"A whole-number mean under noise of variance {cold.variance:g} is frozen out at low temperature: "
            "its capacity overshoots ½, then falls to 0 once the data leave only one value.",
        ),
    }
    parts: list[Part] = []
    tables = {}
    for name, (model, curve, caption) in cases.items():
        tables[name] = {"N": curve.size, "capacity": curve.capacity, "exact": model.capacity(curve.size, finite=True)}
        figure = Figure(f"freeze_out_{name}", caption, partial(plots.capacity, curve, model))
        parts += [Table.of(tables[name] | {"verdict": curve.verdict}, f"Learning capacity of the {name} mean"), figure]
    files = {f"freeze_out_{name}.csv": table for name, table in tables.items()}
    return Outcome({"freeze_out": tables}, [Chapter("Freeze-out", parts)], files)


def _complexity() -> Outcome:
    models = {
        "normal mean and variance": learning.NormalMeanVariance(),
        "uniform": learning.Uniform(),
        "normal variance": learning.NormalVariance(),
        "exponential": learning.Exponential(),
        "normal mean": learning.NormalMean(),
    }
    sizes = np.array([2, 5, 20, 100, 1000])
    table = {"N": sizes} | {name: model.effective_complexity(sizes) for name, model in models.items()}
    parts: list[Part] = [
        "The indifference prior charges each model its effective complexity. For a regular model that tends to the "
        "number of parameters, as in Akaike's criterion. The uniform has one parameter and is charged for two.",
        Table.of(table, "Effective complexity"),
        Figure("complexity", "Effective complexity against the sample size.", lambda: plots.complexity(models)),
    ]
    return Outcome({"effective_complexity": table}, [Chapter("Effective complexity", parts)], {"complexity.csv": table})


def _mixture(settings: Mixture, how: dict[str, Any]) -> Outcome:
    family, how = learning.exponential_mixture(), how | {"precision": settings.precision}
    curves = {name: learning.curves(family, settings.sizes, x, **how) for name, x in learning.MIXTURE_TRUTHS.items()}
    table: dict[str, Any] = {"N": np.array(settings.sizes)}
    for name, curve in curves.items():
        table |= {name: curve.capacity, f"{name}_verdict": curve.verdict}
    parts: list[Part] = [
        "A mixture of two exponentials has three parameters, so a regular truth (p = ½, rates 1 and 10) has a capacity "
        "near 3/2 once the data are many. At the singular truth p = 1 the second rate is not measured, and the "
        "capacity stays lower. Each rate's prior is flat in ln k from 0.1 to 100: the paper's unbounded flat prior "
        "has an infinite evidence, so its values, 0.61 and 1.5 at N = 100, cannot be reproduced as stated.",
        Table.of(table, "Learning capacity of the mixture"),
        Figure("mixture", "The mixture's capacity at a singular and a regular truth.", lambda: plots.capacity(curves)),
    ]
    return Outcome({"mixture": table}, [Chapter("The exponential mixture", parts)], {"mixture.csv": table})
