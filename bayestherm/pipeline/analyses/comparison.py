"""Which of several models the data prefer, and whether two data sets agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from pydantic import ValidationInfo, model_validator

from ... import compare, plots
from ...errors import unknown
from ...model import Model
from ...run import Run
from ...run.display import probability
from ..candidates import METHODS, Candidates, concerns, needed_by, optimise, verdict
from ..job import Job
from ..models import load_all
from ..outcome import Chapter, Figure, Outcome, Part
from ..settings import blaming, folder_of, refuse
from ..topics import run_files
from ..topics.diagnostics import diagnostics
from ..topics.evidence import CORNER
from ..topics.prediction import stacking

LADDER = np.geomspace(1e-3, 1, 25)


class Settings(Candidates):
    tension: str | None = None  # the model under which to test its two likelihoods against each other
    learning: bool = True
    _models: dict[str, Model]
    _halves: dict[str, Model]

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Settings:
        if len(self.models) < 2 and self.tension is None:
            refuse("Give at least two models, or ask for the tension under one.", "models")
        if self.tension not in (None, *self.models):
            refuse(unknown("model", str(self.tension), self.models), "tension")
        self._models, self._halves = {}, {}
        for name, candidate in self.models.items():
            plugins, priors = candidate.likelihood or self.likelihood, self.parameters | candidate.parameters
            with blaming(*(("models", name) if candidate.likelihood or candidate.options else ())):
                functions = load_all(plugins, folder_of(info), candidate.options)
            with blaming("models", name):
                self._models[name] = self.model_of(candidate, functions)
            if name == self.tension:
                labels = [plugin.label or plugin.name for plugin in plugins]
                if len(labels) != 2 or len({*labels, *self.models}) < len(self.models) + 2:
                    refuse("Tension needs exactly two likelihoods, each with a label of its own.", "tension")
                for label, function in zip(labels, functions, strict=True):
                    takes_all = needed_by([function], priors).keys() == needed_by(functions, priors).keys()
                    if (candidate.constraint or self.constraint) and not takes_all:
                        refuse("Under a constraint, tension needs both likelihoods to take every parameter.", "tension")
                    self._halves[label] = self.model_of(candidate, [function], whole=False)
        self.require_used(self._models.values())
        return self


def analyse(settings: Settings, job: Job) -> Outcome:
    every, labels = settings.sample(settings._models | settings._halves, job, (0, 1)), settings.model_labels
    runs, halves = ({name: every[name] for name in names} for names in (settings._models, settings._halves))
    outcome = Outcome()
    if len(runs) > 1:
        odds = {name: candidate.odds for name, candidate in settings.models.items()}
        outcome += _models(runs, labels, odds, optimise(runs, job))
        outcome += stacking(runs, labels) if settings.learning else Outcome()
    if settings.tension:
        outcome += _tension(halves, runs[settings.tension], labels[settings.tension])
    outcome += concerns(every, labels) + _parameters(runs, labels, settings.labels)
    return outcome + diagnostics(every) + run_files(every, covolume=False)


def _models(runs: Mapping[str, Run], labels: Mapping[str, str], odds: Mapping[str, float], optimised: bool) -> Outcome:
    result, path = compare.models(runs, odds=odds), compare.models(runs, lam=LADDER, odds=odds)
    others = [name for name in runs if name != result.reference]
    words = [verdict(labels[name], labels[result.reference], result.log_bayes[name]) for name in others]
    parts: list[Part] = [
        result.table(labels),
        result.pairs(labels),
        " ".join(words),
        Figure(
            "occam",
            "Each Bayes factor is a gain in fit less a cost in information.",
            lambda: plots.occam(result, labels),
        ),
        Figure(
            "bayes_factors",
            "The Bayes factors as the likelihood is turned on.",
            lambda: plots.bayes_factors(path, labels),
        ),
    ]
    keys = ("log_z", "fit", "kl", "log_bayes", "probability", "log_probability", "reference")
    summary = {key: getattr(result, key) for key in keys}
    summary["calls"] = {name: run.calls for name, run in runs.items()}
    if optimised:
        summary |= {"delta_chi2": result.delta_chi2, "sigma": {name: result.pair(name).sigma for name in others}}
    columns = {"lam": LADDER} | {f"log_bayes_{name}": path.log_bayes[name] for name in others}
    return Outcome(summary, [Chapter("Models", parts)], {"bayes_factors.csv": columns}, references=METHODS)


def _tension(halves: Mapping[str, Run], joint: Run, model: str) -> Outcome:
    (first, a), (second, b) = halves.items()
    result = compare.tension(a, b, joint)
    parts: list[Part] = [replace(result.table(), title="")]
    if np.isfinite(result.p.value):
        parts.append(
            f"Under {model}, {first} and {second} differ by {result.sigma.value:.1f}σ: if they agreed, a worse "
            f"suspiciousness ln S would arise with probability {probability(result.log_p.value)}. Unlike ln R, it "
            "does not depend on the width of a wide prior."
        )
    if shared := [name for name in a.names if name in b.names][:CORNER]:
        caption = f"The parameters that both data sets constrain, under {model}."
        parts.append(Figure("tension", caption, lambda: plots.corner({**halves, "together": joint}, shared)))
    return Outcome({"tension": vars(result)}, [Chapter("Tension", parts)], references=["Handley2019"])


def _parameters(runs: Mapping[str, Run], labels: Mapping[str, str], symbols: Mapping[str, str]) -> Outcome:
    summaries = {name: run.at().summary() for name, run in runs.items() if run.names and run.at(quiet=True).supported}
    parts: list[Part] = [replace(x.table(labels=symbols), title=labels[name]) for name, x in summaries.items()]
    if summaries:
        shown = {labels[name]: runs[name] for name in sorted(summaries, key=lambda name: -len(runs[name].names))}
        caption = "The posterior of each model. Contours hold 68% and 95%."
        parts.append(Figure("corner", caption, lambda: plots.corner(shown, labels=symbols, most=CORNER)))
    entries = {model: {name: vars(x) for name, x in summary.items()} for model, summary in summaries.items()}
    return Outcome({"parameters": entries}, [Chapter("Parameters", parts, terminal=False)])
