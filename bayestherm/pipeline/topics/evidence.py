"""The posterior itself: its evidence, its parameters and its Gaussian approximations."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from ... import plots, thermo
from ...errors import warn
from ...run.display import Table
from ...run.estimate import Estimate
from ..outcome import Chapter, Figure, Outcome, Part
from .study import Study, quietly

NAMES = {"log_z": "ln Z", "entropy": "entropy S", "kl": "KL", "n_eff": "n_eff"}
CORNER = 6  # parameters, unless the pipeline names them
DISAGREEMENT = 4.0  # standard errors


def evidence(study: Study) -> Outcome:
    with quietly():
        values = {name: {key: getattr(state, key) for key in NAMES} for name, state in study.posteriors.items()}
    rows = [[label, *(x[key] for x in values.values())] for key, label in NAMES.items()]
    rows.append(["likelihood calls", *(f"{run.calls:,}" if run.calls else "unknown" for run in study.runs.values())])
    parts: list[Part] = [f"No result from {name}: {run.fault}" for name, run in study.runs.items() if run.fault]
    if study.answers:
        parts.append(" ".join(_in_words(study, values[study.lead]) + _agreement(values)))
    engines = {
        name: {"calls": study.runs[name].calls, **values[name], "dimension": state.dimension}
        for name, state in study.posteriors.items()
    }
    table = Table(["at T = λ = 1", *values], rows, note="± is the sampling error.")
    return Outcome({"engines": engines, "lead": study.lead}, [Chapter("Evidence", [table, *parts])])


def _in_words(study: Study, values: dict[str, Estimate]) -> list[str]:
    run, count = study.main, len(study.main.parameters)
    known = {key: x for key, x in values.items() if np.isfinite(x.value)}
    words = []
    if "log_z" in known:
        words.append(f"The log evidence is {known['log_z']}.")
    if not run.normalised:
        words.append("An MCMC chain has no normalisation, so ln Z, S and KL are unknown. Pass --model to find them.")
    if not run.proper:
        words.append("The prior is improper, so ln Z holds its arbitrary constant and KL is undefined.")
    if "kl" in known:
        gain = known["kl"].value / np.log(2)
        words.append(f"The data add {known['kl']} nats ({gain:.1f} bits) of information to the prior.")
    if "n_eff" in known:
        words.append(f"The effective dimension is {known['n_eff']}, where a Gaussian posterior would have {count}.")
    elif run.log_prior is None:
        words.append(
            "This run does not record the prior density, which S and n_eff need. The likelihood's share of n_eff, "
            f"which is all of it under a flat prior, is {study.posterior.dimension}."
        )
    return words


def _agreement(values: dict[str, dict[str, Estimate]]) -> list[str]:
    pulls = []
    for a, b in combinations(values, 2):
        for key, label in NAMES.items():
            gap = values[a][key] - values[b][key]
            if np.isfinite(gap.value):
                pulls.append((abs(gap.value) / (gap.error + 0.001 / DISAGREEMENT), a, b, label))
    if not pulls:
        return []
    pull, a, b, label = max(pulls)
    if pull <= DISAGREEMENT:
        return [f"The engines agree: their largest difference is {pull:.1f} standard errors."]
    message = (
        f"The engines disagree: {a} and {b} differ on {label} by {pull:.1f} standard errors. "
        "One may have missed a mode. Trust neither until further runs agree."
    )
    warn(message)
    return [message]


def parameters(study: Study) -> Outcome:
    run, summary = study.main, study.posterior.summary()
    fixed = "".join(f" {name} is fixed at {value:g}." for name, value in run.fixed.items())
    table = summary.table(labels=study.labels)
    table = replace(table, note=f"From {study.lead}. {table.note}{fixed}")
    varying = [*run.names, *(name for name, x in run.derived.items() if np.ptp(x) != 0)]
    shown, most = (study.corner, None) if study.corner else (varying, CORNER)
    caption = "The posterior. Contours hold 68% and 95%; dashed is the Gaussian with the same mean and covariance."
    figures = [
        Figure("corner", caption, lambda: plots.corner(run, shown, labels=study.labels, gaussian=True, most=most))
    ]
    if (most or len(shown)) < len(varying):
        draw = partial(plots.marginals, run, varying, labels=study.labels)
        figures.append(Figure("marginals", "The posterior of every parameter.", draw))
    entries = {"parameters": {name: vars(marginal) for name, marginal in summary.items()}, "fixed": run.fixed}
    return Outcome(entries, [Chapter("Parameters", [table, *figures])])


def gaussians(study: Study) -> Outcome:
    """The posterior's entropy beside those of its Gaussian approximations, and beside published values."""
    if (gaussian := study.gaussian) is None:
        return _published(study, {})
    fits = {
        "analytic": ("same moments", gaussian.at()),
        "differenced": ("same moments, by finite differences", gaussian.differenced()),
        "cut": ("same moments, cut to the prior", gaussian.cut()),
    }
    excess = gaussian.entropy - study.posterior.entropy
    words = f"The posterior's entropy lies {excess} nats below that of the Gaussian with its mean and covariance."
    if study.main.model is not None:
        with quietly():
            laplace = thermo.laplace(study.main, **study.parallel)
        fits["laplace"] = ("Laplace", laplace.at())
        miss = f"misses ln Z by {laplace.log_z - study.posterior.log_z}"
        words += f" Laplace's approximation {f'does not apply: {laplace.declined}' if laplace.declined else miss}."
    rows = [[label, fit.log_z, fit.entropy, fit.n_eff] for label, fit in fits.values()]
    summary = {
        key: {name: getattr(fit, name) for name in ("log_z", "entropy", "n_eff")} for key, (_, fit) in fits.items()
    }
    chapter = Chapter("Against a Gaussian", [words, Table(["Gaussian", "ln Z", "S", "n_eff"], rows)], terminal=False)
    ours = {"gaussian_entropy": gaussian.entropy, "gaussian_entropy_differenced": fits["differenced"][1].entropy}
    return Outcome({"gaussian": summary}, [chapter]) + _published(study, ours)


def _published(study: Study, gaussian: dict[str, Estimate]) -> Outcome:
    if (published := study.published) is None:
        return Outcome()
    labels = NAMES | {
        "gaussian_entropy": "S of the Gaussian",
        "gaussian_entropy_differenced": "S of the Gaussian, differenced",
    }
    quoted = {key: x for key in labels if (x := getattr(published, key))}
    rows = [
        [labels[key], gaussian.get(key, getattr(study.posterior, key, np.nan)), _as_quoted(x.value, x.error)]
        for key, x in quoted.items()
    ]
    parts: list[Part] = [Table(["at T = λ = 1", study.lead, published.source], rows), published.remark]
    chapter = Chapter("Against published values", list(filter(None, parts)))
    return Outcome({"published": published.model_dump(exclude_none=True)}, [chapter])


def _as_quoted(value: float, error: float) -> str:
    digits = max(len(np.format_float_positional(x).partition(".")[2]) for x in (value, error))
    return f"{value:.{digits}f}" + f" ± {error:.{digits}f}" * (error > 0)
