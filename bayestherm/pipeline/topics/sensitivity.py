"""How much the posterior owes to the prior."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ... import plots
from ...priors import Conditional
from ...sensitivity import THRESHOLD, power_scaling
from ..outcome import Chapter, Figure, Outcome, Part
from .study import Study, quietly

MOST_NAMED = 8
MEANINGS = {
    "conflict": "The prior and the data both shape {}, and may conflict.",
    "weak likelihood": "The prior outweighs the data on {}.",
    "undecided": "The run has too few points to decide on {}.",
}


def sensitivity(study: Study) -> Outcome:
    run = study.main
    if run.log_prior is None or not run.separate:
        return Outcome()
    given = run.model.priors if run.model else {}
    top = [str(name) for key, prior in given.items() if not isinstance(prior, Conditional) for name in np.ravel(key)]
    free = {name.partition("[")[0] for name in run.names}
    hierarchical = bool(free & set(top) and free - set(top))
    result = power_scaling(run, top if hierarchical else None)
    with quietly():
        slopes = result.log_z_slopes
    diagnosis = result.diagnosis
    words = ["Only the priors of the top level are scaled."] if hierarchical else []
    flat = not any(score.value for score in result.prior.values())
    if flat:
        words.append("The prior is flat, so its power changes nothing. Its limits still set ln Z.")
    elif set(diagnosis.values()) == {"robust"}:
        words.append("No parameter is sensitive to the prior.")
    for kind, sentence in MEANINGS.items():
        names = [name for name in diagnosis if diagnosis[name] == kind]
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        words += [sentence.format(", ".join(names[:MOST_NAMED]) + more)] if names else []
    if np.isfinite(slopes.value[0]) and not flat:
        words.append(f"With the prior raised to a power α and normalised again, ∂ ln Z/∂α is {slopes[0]}.")
    note = f"How far each marginal moves when that factor is raised to a power. Above {THRESHOLD} is sensitive."
    caption = f"Sensitivity to the prior and to the likelihood. The dotted line is the threshold of {THRESHOLD}."
    parts: list[Part] = [" ".join(words), replace(result.table(), title="", note=note)]
    if not flat:
        parts.append(Figure("sensitivity", caption, lambda: plots.power_scaling(result)))
    summary: dict[str, Any] = {"prior": result.prior, "likelihood": result.likelihood, "diagnosis": diagnosis}
    summary["log_z_slopes"] = {"prior": slopes[0], "likelihood": slopes[1]}
    return Outcome(
        {"sensitivity": summary}, [Chapter("Sensitivity", parts, terminal=not flat)], references=["Kallioinen2024"]
    )
