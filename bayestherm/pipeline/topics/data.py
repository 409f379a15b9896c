"""The data: how they are fitted, and what each of them taught."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ... import plots
from ...cosmology.supernovae import Supernovae
from ...learning import analyse
from ...run.display import Table
from ..models import data_sets
from ..outcome import Chapter, Figure, Outcome, Part
from .prediction import leave_one_out
from .study import Study

CONCERNS = "Check the model and the data"


def plausibility(study: Study) -> Outcome:
    found = study.main.concerns()
    summary: dict[str, Any] = {"concerns": found}
    if study.main.best_fit():
        summary["best_fit"] = study.main.best_fit()
    return Outcome(summary, [Chapter(CONCERNS, found)] if found else [])


def fit(study: Study) -> Outcome:
    """A Hubble diagram for each set of supernovae."""
    caption = "The supernovae, the distance modulus at the best fit, and below it the 68% band of the posterior."
    figures = [
        Figure(f"hubble_{i + 1}" if i else "hubble", caption, partial(plots.hubble, part, study.main))
        for i, part in enumerate(part for part in _parts(study) if isinstance(part, Supernovae))
    ]
    return Outcome(chapters=[Chapter("The fit", figures)] if figures else [])


def _parts(study: Study) -> list[Any]:
    return data_sets(study.main.model.log_likelihood) if study.main.model else []


def learning(study: Study) -> Outcome:
    run = study.main
    if not study.learning or run.model is None or run.model.pointwise is None:
        return Outcome()
    result = analyse(run)
    values = {key: getattr(result, key) for key in ("free_energy", "energy", "entropy", "capacity")}
    parts: list[Part] = [
        f"With the number of data, {result.size:,}, as an inverse temperature and the likelihood normalised, the "
        f"learning capacity is {result.capacity}; well-measured parameters give ½ each. The mean leave-one-out loss "
        f"is U = {result.energy}, and the Gibbs entropy is {result.entropy}."
    ]
    columns: dict[str, Any] = {"datum": np.arange(1, result.size + 1), "influence": result.influence}
    columns |= {"log_predictive": result.log_predictive}
    if len(_parts(study)) == 1 and hasattr(_parts(study)[0], "redshift"):
        columns["redshift"] = _parts(study)[0].redshift
    top = result.most_influential()
    if np.isfinite(result.influence.value).any():
        note = "Data count from 1. Influence is the KL divergence, in nats, of the posterior from the one without it."
        parts.append(Table.of({key: x[top] for key, x in columns.items()}, "The most influential data", note))
    values["most_influential"] = [{key: x[i] for key, x in columns.items()} for i in top]
    columns["pareto_k"] = result.pareto_k
    learnt = Outcome(
        {"learning": values}, [Chapter("Learning", parts)], {"influence.csv": columns}, references=["LaMont2019"]
    )
    return learnt + leave_one_out(result)
