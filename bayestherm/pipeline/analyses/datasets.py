"""One model against another, on each of several combinations of data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, ValidationInfo, model_validator

from ... import compare, plots
from ...arrays import Array
from ...compare.results import WILKS
from ...errors import unknown
from ...likelihoods.base import Function
from ...model import Model
from ...run import Run
from ...run.display import Cell, Table, probability
from ...run.summary import Summary
from ..candidates import METHODS, Candidates, concerns, optimise, verdict
from ..job import Job
from ..models import Plugin, load_all
from ..outcome import Chapter, Figure, Outcome, Part
from ..settings import Section, Several, blaming, folder_of, refuse
from ..topics import run_files
from ..topics.diagnostics import diagnostics
from ..topics.evidence import CORNER

RUNGS, LEAST_LAM = 41, 1e-3


class Data(Section):
    """One combination. Its likelihoods join the shared ones."""

    label: str = ""
    likelihood: Several[Plugin] = ()


class Settings(Candidates):
    data: Annotated[dict[str, Data], Field(min_length=1)]
    supernovae: dict[str, Annotated[Several[str], Field(min_length=1, max_length=2)]] = Field(default_factory=dict)
    lam: tuple[NonNegativeFloat, float] = (LEAST_LAM, 2.0)
    corner: Annotated[Several[str], Field(max_length=15)] = ()
    truths: dict[str, float] = Field(default_factory=dict)
    _models: dict[tuple[str, str], Model]
    _labels: dict[str, str]

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Settings:
        if len(self.models) != 2:
            refuse("Give exactly two models. Bayes factors are of the second over the first.", "models")
        if not self.lam[0] < 1 <= self.lam[1] < np.inf:
            refuse("Give the range as [low, high], from below 1 to at least 1.", "lam")
        combinations, folder = self._combinations(), folder_of(info)
        self._labels = {key: data.label or key for key, (_, data) in combinations.items()}
        self._models = {}
        for name, candidate in self.models.items():
            shared: list[Function] = []
            if candidate.likelihood or self.likelihood:
                with blaming(*(("models", name) if candidate.likelihood else ())):
                    shared = load_all(candidate.likelihood or self.likelihood, folder, candidate.options)
            for key, (place, data) in combinations.items():
                with blaming(*place):
                    own = load_all(data.likelihood, folder, candidate.options) if data.likelihood or not shared else []
                with blaming("models", name):
                    self._models[key, name] = self.model_of(candidate, shared + own)
        self.require_used(self._models.values())
        drawable = [name for model in self._models.values() for name in (*model.prior.layout.blocks, *model.derived)]
        for key in ("corner", "truths"):
            for name in {name.partition("[")[0] for name in getattr(self, key)} - set(drawable):
                refuse(unknown("parameter", name, dict.fromkeys(drawable)), key)
        return self

    def _combinations(self) -> dict[str, tuple[tuple[str, str], Data]]:
        """Each with its place in the file. Further supernovae join the first."""
        found = {key: (("data", key), data) for key, data in self.data.items()}
        first, base = next(iter(self.data.items()))
        for name, files in self.supernovae.items():
            if f"{first}_{name}" in found:
                refuse(f"There already is a data set {first}_{name}. Choose another name.", "supernovae", name)
            plugin = Plugin(name="supernovae", options=dict(zip(("table", "covariance"), files, strict=False)))
            data = Data(label=f"{base.label or first} + {name}", likelihood=(*base.likelihood, plugin))
            found[f"{first}_{name}"] = ("supernovae", name), data
        return found


def analyse(settings: Settings, job: Job) -> Outcome:
    data, models = settings._labels, settings.model_labels
    named = {f"{key}.{name}": model for (key, name), model in settings._models.items()}
    every = settings.sample(named, job, settings.lam)
    runs = {key: {name: every[f"{key}.{name}"] for name in models} for key in data}
    labels = {f"{key}.{name}": f"{models[name]} on {data[key]}" for key in data for name in models}
    outcome = _evidence(settings, runs, job) + concerns(every, labels) + _parameters(settings, runs)
    return outcome + diagnostics(every) + run_files(every, covolume=False)


def _evidence(settings: Settings, runs: Mapping[str, Mapping[str, Run]], job: Job) -> Outcome:
    data, models, (reference, model) = settings._labels, settings.model_labels, settings.models
    odds = {name: candidate.odds for name, candidate in settings.models.items()}
    results = {key: compare.models(each, odds=odds) for key, each in runs.items()}
    pairs = {key: results[key].pair(model) for key, each in runs.items() if optimise(each, job)}
    ladder = np.union1d(np.geomspace(max(settings.lam[0], LEAST_LAM), settings.lam[1], RUNGS), 1.0)
    paths = {key: compare.models(each, lam=ladder) for key, each in runs.items()}

    rows = []
    for key, result in results.items():
        fit = [pairs[key].cells()[name] if key in pairs else "none" for name in ("Δχ²", "σ", "Occam penalty")]
        rows.append([data[key], result.log_bayes[model], probability(result.log_probability[model].value), *fit])
    header = ["data", "ln B", "probability", "Δχ²", "σ", "Occam penalty"]
    note = f"ln B = −Δχ²/2 − penalty, and ± is the sampling error.\n{WILKS}"
    verdicts: list[Part] = [Table(header, rows, f"{models[model]} over {models[reference]}", note)]
    verdicts += [
        f"{data[key]}: {verdict(models[model], models[reference], x.log_bayes[model])}" for key, x in results.items()
    ]

    reasons: list[Part] = [_why(models[model], models[reference])]
    for key, pair in pairs.items():
        reasons.append(f"{data[key]}: {_budget(pair)} {_turning(ladder, paths[key].log_bayes[model].value)}")
    caption = (
        "ln B with the likelihood raised to a power λ. At λ = 2 it is what a second, identical data set would give."
    )
    curves, bars = {data[key]: x for key, x in paths.items()}, {data[key]: x for key, x in pairs.items()}
    reasons.append(Figure("bayes_factors", caption, lambda: plots.bayes_factors(curves, models)))
    caption = "Each ln B is the gain in ln L at the best fit, less the Occam penalty."
    reasons.append(Figure("fit_and_penalty", caption, lambda: plots.fit_and_penalty(bars)))

    summary: dict[str, Any] = {"model": model, "reference": reference}
    for name in ("log_bayes", "probability", "log_probability"):
        summary[name] = {key: getattr(result, name)[model] for key, result in results.items()}
    for name in ("delta_chi2", "sigma", "penalty"):
        summary[name] = {key: getattr(pair, name) for key, pair in pairs.items()}
    for name in ("log_z", "fit", "kl"):
        summary[name] = {key: getattr(result, name) for key, result in results.items()}
    summary["calls"] = {key: {name: run.calls for name, run in each.items()} for key, each in runs.items()}
    columns = {"lam": ladder} | {f"log_bayes_{key}": path.log_bayes[model] for key, path in paths.items()}
    chapters = [Chapter("Which model?", verdicts), Chapter("Why Δχ² and ln B differ", reasons)]
    return Outcome(summary, chapters, {"bayes_factors.csv": columns}, references=METHODS)


def _why(model: str, reference: str) -> str:
    return (
        f"Δχ² compares only the best point of {model} with that of {reference}, and σ says how seldom noise would gain "
        "as much. The Bayes factor averages the likelihood over each prior, so it also charges a model for the part of "
        "its prior that the data reject. That charge is the Occam penalty. It depends on the priors, and σ does not: "
        "doubling the width of a flat prior on a well-measured parameter of one model alone costs that model 0.69."
    )


def _budget(pair: compare.Pair) -> str:
    if not np.isfinite(pair.penalty.value):
        return "A best fit or an evidence is missing."
    return (
        f"The best fit gains {-pair.delta_chi2 / 2:.1f} in ln L and the penalty is {pair.penalty.value:.1f}, "
        f"which leaves ln B = {pair.log_bayes.value:.1f}."
    )


def _turning(lam: Array, log_bayes: Array) -> str:
    """Where ln B last changes its sign."""
    known = np.isfinite(log_bayes)
    lam, log_bayes = lam[known], log_bayes[known]
    changes = np.flatnonzero(log_bayes[:-1] * log_bayes[1:] < 0)
    if not len(changes):
        return f"It keeps its sign from λ = {lam[0]:g} to {lam[-1]:g}." if len(lam) else ""
    i = changes[-1]
    crossing = lam[i] + (lam[i + 1] - lam[i]) * log_bayes[i] / (log_bayes[i] - log_bayes[i + 1])
    return f"It turns {'positive' if log_bayes[i + 1] > 0 else 'negative'} where the data weigh λ = {crossing:.2g}."


def _parameters(settings: Settings, runs: Mapping[str, Mapping[str, Run]]) -> Outcome:
    data, models, (_, model) = settings._labels, settings.model_labels, settings.models
    summaries = {
        key: {name: run.at().summary() for name, run in each.items() if run.names and run.at(quiet=True).supported}
        for key, each in runs.items()
    }
    brief: list[Part] = []
    for name, label in reversed(models.items()):
        found = {data[key]: each[name] for key, each in summaries.items() if name in each}
        if found:
            brief.append(_side_by_side(found, label, settings.labels))
    shown = {data[key]: runs[key][model] for key, each in summaries.items() if model in each}
    if shown:
        names, most = (settings.corner, None) if settings.corner else (None, CORNER)
        caption = f"The posterior of {models[model]}. Contours hold 68% and 95%."
        if settings.truths:
            caption += f" Dotted lines mark {', '.join(f'{name} = {x:g}' for name, x in settings.truths.items())}."
        options: dict[str, Any] = {"truths": settings.truths, "labels": settings.labels, "most": most}
        brief.append(Figure("corner", caption, lambda: plots.corner(shown, names, **options)))
    details: list[Part] = [
        replace(summary.table(labels=settings.labels), title=f"{models[name]} on {data[key]}")
        for key, each in summaries.items()
        for name, summary in each.items()
    ]
    entries = {
        key: {name: {parameter: vars(x) for parameter, x in summary.items()} for name, summary in each.items()}
        for key, each in summaries.items()
    }
    chapters = [Chapter("Parameters", brief), Chapter("Parameters in detail", details, terminal=False)]
    return Outcome({"parameters": entries}, chapters)


def _side_by_side(summaries: Mapping[str, Summary], title: str, labels: Mapping[str, str]) -> Table:
    known = {name: labels.get(name, x.label) for summary in summaries.values() for name, x in summary.items()}
    rows = [
        [
            name if label == name else Cell(name, label),
            *(x[name].quoted() if name in x else "" for x in summaries.values()),
        ]
        for name, label in known.items()
    ]
    return Table(["parameter", *summaries], rows, title, "Medians with 68% credible intervals, or 95% limits.")
