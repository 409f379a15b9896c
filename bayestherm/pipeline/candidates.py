"""What the analyses of several models share: their settings, their runs, and the words for a Bayes factor."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from ..errors import LikelihoodError, unknown, warn
from ..likelihoods.base import Function
from ..model import Model
from ..run import Run
from ..run.record import Range
from .job import Job
from .models import Plugin, build, names_in
from .outcome import Chapter, Outcome
from .priors import Entry, Parameters
from .sampling import Engine, Sampling
from .settings import Code, Section, Several, refuse
from .topics.data import CONCERNS

VERDICTS = {5.0: "strong", 2.5: "moderate", 1.0: "weak"}  # by ln B, on Jeffreys' scale as Trotta (2008) gives it
METHODS = ("Trotta2008", "Wilks1938")


class Candidate(Section):
    """One model. Its `options` go to every likelihood, and its `parameters` replace or join the shared ones."""

    label: str = ""
    likelihood: Several[Plugin] = ()
    options: dict[str, Any] = Field(default_factory=dict)
    parameters: Parameters = Field(default_factory=dict)
    constraint: Code | None = None
    odds: PositiveFloat = 1.0


class Candidates(Sampling):
    likelihood: Several[Plugin] = ()
    parameters: Parameters = Field(default_factory=dict)
    derived: dict[str, Code] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)
    models: Annotated[dict[str, Candidate], Field(min_length=1)]
    engine: Engine = "adaptive"

    @property
    def model_labels(self) -> dict[str, str]:
        return {name: candidate.label or name for name, candidate in self.models.items()}

    def model_of(self, candidate: Candidate, functions: Sequence[Function], whole: bool = True) -> Model:
        """The candidate on these likelihoods. Unless `whole`, it leaves out its own priors that they do not take."""
        priors = needed_by(functions, self.parameters | candidate.parameters) | (candidate.parameters if whole else {})
        names = {name for key in priors for name in names_in(key)}
        derived = {key: f for key, f in self.derived.items() if whole and names >= set(getattr(f, "parameters", ()))}
        own = self.model_copy(update={"constraint": candidate.constraint or self.constraint})
        model = build(functions, priors, own, derived)
        if not model.prior.proper:
            raise ValueError("A comparison needs proper priors: an improper one's arbitrary constant would decide it.")
        return model

    def require_used(self, models: Collection[Model]) -> None:
        used = {name for model in models for name in model.prior.layout.blocks}
        for key in (key for key in self.parameters if not used.intersection(names_in(key))):
            refuse(f"No model takes this. {unknown('parameter', key, sorted(used))}", "parameters", key)
        for key in set(self.derived).difference(*(model.derived for model in models)):
            refuse("No model has the parameters that this takes.", "derived", key)

    def sample(self, models: Mapping[str, Model], job: Job, lam: Range) -> dict[str, Run]:
        engine = job.engine or self.engine
        # Each run has a seed of its own, since their errors are combined as independent.
        seeds = np.random.SeedSequence(job.seed).generate_state(len(models))
        return {
            name: job.sample(model, name, engine, seed=int(seed), lam=lam, **self.options(engine))
            for (name, model), seed in zip(models.items(), seeds, strict=True)
        }


def needed_by(functions: Sequence[Function], priors: Mapping[str, Entry]) -> dict[str, Entry]:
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


def optimise(runs: Mapping[str, Run], job: Job) -> bool:
    """Find each run's highest likelihood, on the job's workers. Returns whether Δχ² can be asked for."""
    try:
        for run in runs.values():
            run.best.refine("likelihood", **job.parallel)
    except (LikelihoodError, ValueError) as error:  # the search may go where sampling did not
        warn(f"Δχ² is left out. {error}")
    return all("likelihood" in run.optima for run in runs.values())


def verdict(model: str, reference: str, log_bayes: Any) -> str:
    if np.isnan(log_bayes.value):
        return f"{model} cannot be compared with {reference}, because a run has no evidence."
    size = abs(log_bayes.value)
    strength = next((word for least, word in VERDICTS.items() if size >= least), None)
    if strength is None or size < 2 * log_bayes.error:
        return f"The data do not decide between {model} and {reference} (ln B = {log_bayes})."
    winner, loser = (model, reference) if log_bayes.value > 0 else (reference, model)
    return f"There is {strength} evidence for {winner} over {loser} (ln B = {log_bayes * np.sign(log_bayes.value)})."


def concerns(runs: Mapping[str, Run], labels: Mapping[str, str]) -> Outcome:
    found = {name: run.concerns() for name, run in runs.items()}
    parts = [f"{labels.get(name, name)}: {sentence}" for name, sentences in found.items() for sentence in sentences]
    return Outcome({"concerns": found}, [Chapter(CONCERNS, parts)] if parts else [])
