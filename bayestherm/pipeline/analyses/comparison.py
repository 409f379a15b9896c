"""Which of several models the data prefer, and whether two data sets agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, ValidationInfo, model_validator

from ... import compare, plots
from ...errors import unknown
from ...likelihoods.base import Function
from ...model import Model
from ...run import Run
from ...run.display import Table
from ..job import Job
from ..models import Plugin, build, load_all, names_in
from ..outcome import Chapter, Figure, Outcome, Part
from ..priors import Entry, Parameters
from ..sampling import Engine, Sampling
from ..settings import Code, Section, Several, blaming, folder_of, refuse
from ..topics import run_files
from ..topics.data import CONCERNS
from ..topics.diagnostics import diagnostics
from ..topics.evidence import CORNER
from ..topics.prediction import stacking

LADDER = np.geomspace(1e-3, 1, 25)
VERDICTS = {5.0: "strong", 2.5: "moderate", 1.0: "weak"}  # by ln B, on Jeffreys' scale as Trotta (2008) gives it


class Candidate(Section):
    """One model. Its `options` go to every likelihood, and its `parameters` replace or join the shared ones."""

    label: str = ""
    likelihood: Several[Plugin] = ()
    options: dict[str, Any] = Field(default_factory=dict)
    parameters: Parameters = Field(default_factory=dict)
    constraint: Code | None = None
    odds: PositiveFloat = 1.0


class Settings(Sampling):
    likelihood: Several[Plugin] = ()
    parameters: Parameters = Field(default_factory=dict)
    models: Annotated[dict[str, Candidate], Field(min_length=1)]
    engine: Engine = "adaptive"
    tension: str | None = None  # the model under which to test its two likelihoods against each other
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
            own = self.model_copy(update={"constraint": candidate.constraint or self.constraint})
            with blaming("models", name):
                self._models[name] = own._model(functions, _needed(functions, priors) | candidate.parameters)
            if name == self.tension:
                labels = [plugin.label or plugin.name for plugin in plugins]
                if len(labels) != 2 or len({*labels, *self.models}) < len(self.models) + 2:
                    refuse("Tension needs exactly two likelihoods, each with a label of its own.", "tension")
                for label, function in zip(labels, functions, strict=True):
                    if own.constraint and _needed([function], priors).keys() != _needed(functions, priors).keys():
                        refuse("Under a constraint, tension needs both likelihoods to take every parameter.", "tension")
                    self._halves[label] = own._model([function], _needed([function], priors))
        used = {name for model in self._models.values() for name in model.prior.layout.blocks}
        for key in (key for key in self.parameters if not used.intersection(names_in(key))):
            refuse(f"No model takes this. {unknown('parameter', key, sorted(used))}", "parameters", key)
        return self

    def _model(self, functions: Sequence[Function], priors: Mapping[str, Entry]) -> Model:
        model = build(functions, priors, self)
        if not model.prior.proper:
            raise ValueError("A comparison needs proper priors: an improper one's arbitrary constant would decide it.")
        return model


def _needed(functions: Sequence[Function], priors: Mapping[str, Entry]) -> dict[str, Entry]:
    """The priors of the parameters that these likelihoods take, and their parents. One that names none takes all."""
    if not all(hasattr(function, "parameters") for function in functions):
        return dict(priors)
    taken = {name for function in functions for name in function.parameters}  # type: ignore[attr-defined]
    taken |= {name.partition("[")[0] for name in taken}
    while True:
        needed = {key: entry for key, entry in priors.items() if taken.intersection(names_in(key))}
        parents = {name for entry in needed.values() for name in entry.parents}
        if parents <= taken:
            return needed
        taken |= parents


def analyse(settings: Settings, job: Job) -> Outcome:
    engine = job.engine or settings.engine
    options = settings.options(engine)

    def sample(models: Mapping[str, Model], first: int) -> dict[str, Run]:
        # Each run has a seed of its own, since their errors are combined as independent.
        seeds = np.random.SeedSequence(job.seed).generate_state(first + len(models))[first:]
        return {
            name: job.sample(model, name, engine, seed=int(seed), lam=(0, 1), **options)
            for (name, model), seed in zip(models.items(), seeds, strict=True)
        }

    runs, halves = sample(settings._models, 0), sample(settings._halves, len(settings.models))
    labels = {name: candidate.label or name for name, candidate in settings.models.items()}
    outcome = Outcome()
    if len(runs) > 1:
        outcome += _models(runs, labels, {name: candidate.odds for name, candidate in settings.models.items()})
        outcome += stacking(runs, labels)
    if settings.tension:
        outcome += _tension(halves, runs[settings.tension], labels[settings.tension])
    outcome += _concerns(runs | halves, labels)
    return outcome + _parameters(runs, labels) + diagnostics(runs | halves) + run_files(runs | halves, covolume=False)


def _concerns(runs: Mapping[str, Run], labels: Mapping[str, str]) -> Outcome:
    found = {name: run.concerns() for name, run in runs.items()}
    parts = [f"{labels.get(name, name)}: {sentence}" for name, sentences in found.items() for sentence in sentences]
    return Outcome({"concerns": found}, [Chapter(CONCERNS, parts)] if parts else [])


def _models(runs: Mapping[str, Run], labels: Mapping[str, str], odds: Mapping[str, float]) -> Outcome:
    result, path = compare.models(runs, odds=odds), compare.models(runs, lam=LADDER, odds=odds)
    keys = {"log_z": "ln Z", "fit": "fit ⟨ln L⟩", "kl": "cost KL", "log_bayes": "ln B", "probability": "probability"}
    rows = [[labels[name], *(format(getattr(result, key)[name], ".4f") for key in keys)] for name in runs]
    others = [name for name in runs if name != result.reference]
    words = [_verdict(labels[name], labels[result.reference], result.log_bayes[name]) for name in others]
    parts: list[Part] = [
        Table(["model", *keys.values()], rows, note=f"ln Z = fit − cost, and ln B is over {labels[result.reference]}."),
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
    summary = {key: getattr(result, key) for key in keys} | {"reference": result.reference}
    summary["calls"] = {name: run.calls for name, run in runs.items()}
    columns = {"lam": LADDER} | {f"log_bayes_{name}": path.log_bayes[name] for name in others}
    return Outcome(summary, [Chapter("Models", parts)], {"bayes_factors.csv": columns})


def _verdict(model: str, reference: str, log_bayes: Any) -> str:
    if np.isnan(log_bayes.value):
        return f"{model} cannot be compared with {reference}, because a run has no evidence."
    size = abs(log_bayes.value)
    strength = next((word for least, word in VERDICTS.items() if size >= least), None)
    if strength is None or size < 2 * log_bayes.error:
        return f"The data do not decide between {model} and {reference} (ln B = {log_bayes})."
    winner, loser = (model, reference) if log_bayes.value > 0 else (reference, model)
    return f"There is {strength} evidence for {winner} over {loser} (ln B = {log_bayes * np.sign(log_bayes.value)})."


def _tension(halves: Mapping[str, Run], joint: Run, model: str) -> Outcome:
    (first, a), (second, b) = halves.items()
    result = compare.tension(a, b, joint)
    parts: list[Part] = [replace(result.table(), title="")]
    if np.isfinite(result.p.value):
        parts.append(
            f"Under {model}, {first} and {second} differ by {result.sigma.value:.1f}σ: if they agreed, a worse "
            f"suspiciousness ln S would arise with probability {result.p.value:.2g}. Unlike ln R, it does not depend "
            "on the width of a wide prior."
        )
    if shared := [name for name in a.names if name in b.names][:CORNER]:
        caption = f"The parameters that both data sets constrain, under {model}."
        parts.append(Figure("tension", caption, lambda: plots.corner({**halves, "together": joint}, shared)))
    return Outcome({"tension": vars(result)}, [Chapter("Tension", parts)])


def _parameters(runs: Mapping[str, Run], labels: Mapping[str, str]) -> Outcome:
    summaries = {name: run.at().summary() for name, run in runs.items() if run.names and run.at(quiet=True).supported}
    parts: list[Part] = [replace(summary.table(), title=labels[name]) for name, summary in summaries.items()]
    if summaries:
        largest = max(summaries, key=lambda name: len(runs[name].names))
        caption = f"The posterior of {labels[largest]}. Contours hold 68% and 95%."
        parts.append(Figure("corner", caption, lambda: plots.corner(runs[largest], runs[largest].names[:CORNER])))
    entries = {model: {name: vars(x) for name, x in summary.items()} for model, summary in summaries.items()}
    return Outcome({"parameters": entries}, [Chapter("Parameters", parts, terminal=False)])
