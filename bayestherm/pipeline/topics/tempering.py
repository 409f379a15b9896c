"""Away from the posterior: along T, along λ, and under Jeffreys' covolume."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import plots, thermo
from ...arrays import Array
from ...errors import LikelihoodError, warn
from ...evaluation import spread
from ...run.display import Table
from ...run.estimate import Estimate
from ...run.record import Support
from ...run.state import State
from ...samplers.request import requested_support
from ..outcome import Chapter, Figure, Outcome, Part
from .study import Study, quietly

BANDS = "Bands are one standard error, and gaps are states that a run does not support."
ALPHAS = np.array([0.5, 2.0, 4.0])
COVOLUME_SECONDS = 30.0  # on one core; more is spent only on request
PLANE = 22  # states along each side
PLAIN = ("log_z", "free_energy", "kl", "dkl_dlam", "ds_dlam", "delta_g", "mean_log_l")
TWO_WAYS = ("enthalpy", "entropy", "heat_capacity", "n_eff")


def ladders(study: Study) -> Outcome:
    """Every run along T at λ = 1, then along λ at T = 1."""
    with quietly():
        heated = {name: thermo.differences(run, study.T) for name, run in study.answers.items()}
        updated = {name: thermo.differences(run, 1.0, study.lam) for name, run in study.answers.items()}
        blocks = [_columns(name, along[name]) for name in heated for along in (heated, updated)]
    for name, run in study.answers.items():
        _warn_of_gaps(name, study.asked or run.support, T=heated[name].state, lam=updated[name].state)
    ladder = {key: _stack([block[key] for block in blocks]) for key in blocks[0]}
    outcome = Outcome(files={"ladder.csv": ladder}) + _shortfall(study)
    return outcome + _temperature(study, heated) + _update(study, _states(updated))


def _shortfall(study: Study) -> Outcome:
    """Where a run that was asked for no range stopped short of the usual one."""
    run = study.main
    usual = requested_support(None, None, run.proper)
    aimed_at_it = np.array_equal(run.settings.get("support", ()), usual.rectangles)
    if not aimed_at_it or np.allclose(run.support.through_posterior(), usual.through_posterior()):
        return Outcome()
    words = (
        f"The run supports {run.support}. Unasked, it goes only as far as is cheap and has a finite Z. "
        "To go further, set T = [low, high] or lam = [low, high] in a pipeline."
    )
    return Outcome(chapters=[Chapter("Range", [words])])


def _warn_of_gaps(name: str, expected: Support, T: State, lam: State) -> None:
    def missing(state: State) -> Array:
        return expected.contains(state.T, state.lam) & ~state.supported

    rungs = {"T": T.T[missing(T)], "λ": lam.lam[missing(lam)]}
    if gaps := [f"{len(x)} of {axis} from {x.min():.3g} to {x.max():.3g}" for axis, x in rungs.items() if len(x)]:
        warn(
            f"{name} gives NaN on some rungs ({' and '.join(gaps)}): "
            "too few effective points, heavy-tailed weights, or an infinite Z."
        )


def _states(ladders: dict[str, thermo.Differences]) -> dict[str, State]:
    """By label. The engine's name matters only where there are several."""
    return {name if len(ladders) > 1 else "posterior": ladder.state for name, ladder in ladders.items()}


def _columns(engine: str, ladder: thermo.Differences) -> dict[str, Any]:
    state = ladder.state
    columns = {"engine": np.full(state.shape, engine), "T": state.T, "lam": state.lam, "ess": state.ess}
    columns |= {key: getattr(state, key) for key in PLAIN}
    for key in TWO_WAYS:
        columns |= {key: getattr(state, key), f"{key}_differenced": getattr(ladder, key)}
    return columns


def _stack(blocks: list[Any]) -> Any:
    if not isinstance(blocks[0], Estimate):
        return np.concatenate(blocks)
    return Estimate.quoted(np.concatenate([x.value for x in blocks]), np.concatenate([x.error for x in blocks]))


def _landmarks(x: Any) -> Any:
    """The few rungs of a ladder that a table shows."""
    return np.isin(x, [x[0], 0.1, 0.5, 1, 2, 5, 10, 100, x[-1]])


def _temperature(study: Study, ladders: dict[str, thermo.Differences]) -> Outcome:
    states, lead = _states(ladders), ladders[study.lead]
    if lead.state.supported.sum() < 2:
        return Outcome()
    with quietly():
        renyi = thermo.renyi(study.main, ALPHAS)
    columns = {"ln Z": lead.log_z, "S": lead.state.entropy, "S, differenced": lead.entropy}
    columns |= {"n_eff": lead.state.n_eff, "n_eff, differenced": lead.n_eff}
    against = f", and its difference from {study.lead}'s" * (len(ladders) > 1)
    parts: list[Part] = [
        "Heating flattens likelihood and prior alike. Each derivative of ln Z is found in two ways, "
        "as a cumulant and by finite differences in T; ladder.csv has both at every rung.",
        Table.of({key: x[_landmarks(study.T)] for key, x in ({"T": study.T} | columns).items()}),
        Figure("log_z", f"The partition function at λ = 1{against}. {BANDS}", lambda: plots.evidence(states)),
        Figure("n_eff", "The effective dimension, twice the heat capacity.", lambda: plots.n_eff(states, lead)),
    ]
    if study.main.normalised:
        caption = "The entropy, beside that of the Gaussian with the posterior's covariance times T."
        parts.append(Figure("entropy", caption, lambda: plots.entropy(states, study.gaussian)))
    known = np.isfinite(renyi.value)
    if known.any():
        parts.append(Table.of({"order α": ALPHAS[known], "Rényi entropy": renyi[known]}))
    summary = {"renyi": {f"{alpha:g}": x for alpha, x in zip(ALPHAS, renyi, strict=True)}}
    return Outcome(summary, [Chapter("Temperature", parts, terminal=False)])


def _update(study: Study, states: dict[str, State]) -> Outcome:
    run, summary = study.main, {}
    parts: list[Part] = []
    if run.proper and run.normalised:
        with quietly():
            switch = thermo.instant_switch(run)
        summary["work"] = {key: getattr(switch, key) for key in ("delta_g", "mean_work", "dissipation")}
        parts.append(_work_in_words(switch))
    if next(iter(states.values())).supported.sum() > 1:
        caption = f"Entropy and information gain as the likelihood is turned on, and their slopes. {BANDS}"
        draw = plots.update if run.normalised else plots.evidence
        parts.append(Figure("update", caption if run.normalised else "ln Z along λ.", lambda: draw(states)))
    if len(study.support.rectangles) == 1 and len(study.T) > 1 and len(study.lam) > 1:
        T, lam = (np.geomspace(x[x > 0][0], x[-1], PLANE) for x in (study.T, study.lam))
        caption = "Entropy and effective dimension over T and λ. The star is the posterior; grey is unsupported."
        parts.append(Figure("plane", caption, lambda: plots.plane(run.at(T[:, None], lam, quiet=True))))
    return Outcome(summary, [Chapter("From prior to posterior", parts, terminal=False)] if parts else [])


def _work_in_words(switch: thermo.InstantSwitch) -> str:
    words = f"Turning the prior into the posterior takes work of at least ΔG = {switch.delta_g}. "
    if np.isfinite(switch.mean_work.value):
        return (
            words + f"Done at once it takes {switch.mean_work} on average, of which {switch.dissipation} is dissipated."
        )
    if np.isinf(switch.mean_work.value):
        return words + "Done at once it takes infinite work, because the data rule out part of the prior."
    return words + "The mean work of doing it at once is set by tails of the prior that this run does not cover."


def _evaluate_covolume(study: Study) -> str | None:
    """Fill in the main run's covolume on the job's workers, or say why not. A failure must not cost the run."""
    run, model = study.main, study.main.require_model(None, "The covolume")
    try:
        if run.covolume_within(1.0):  # not worth sending to workers
            run.log_covolume()
        elif study.covolume or run.covolume_by_default or run.covolume_within(COVOLUME_SECONDS):
            chunks = np.array_split(run.theta, min(len(run.theta), 256))
            found = spread(model.log_covolume, chunks, unit="batches of Fisher matrices", **study.parallel)
            run.columns["log_covolume"] = np.concatenate(found)
        else:
            return "Left out, because the Fisher matrix is slow. To evaluate it at every point, set covolume = true."
    except (LikelihoodError, ValueError) as error:
        warn(message := f"The covolume is left out. {error}")
        return message
    return None


def covolume(study: Study) -> Outcome:
    run = study.main
    if study.covolume is False or not ("log_covolume" in run.columns or run.covolume_pending):
        return Outcome()
    title = "Jeffreys' covolume"
    if run.covolume_pending and (obstacle := _evaluate_covolume(study)):
        return Outcome(chapters=[Chapter(title, [obstacle])])
    if not np.isfinite(run.log_covolume()).any():
        words = "The Fisher matrix is singular everywhere, so the covolume vanishes: some direction is unconstrained."
        return Outcome(chapters=[Chapter(title, [words])])
    posterior = run.at(measure="covolume", quiet=True)
    values = {key: getattr(posterior, key) for key in ("log_z", "entropy", "n_eff")}
    parts: list[Part] = [
        "Measured by √det F in place of the flat measure, the entropy does not depend on the choice of parameters. "
        "Then ln Z = {log_z}, S = {entropy} and n_eff = {n_eff}.".format(**values)
    ]
    states = {"flat": run.at(study.T, quiet=True), "covolume": run.at(study.T, measure="covolume", quiet=True)}
    if len(study.T) > 1:
        caption = "Entropy and effective dimension under the two measures."
        parts.append(Figure("covolume", caption, lambda: plots.curves(states, ["entropy", "n_eff"])))
    columns = {"T": study.T} | {key: getattr(states["covolume"], key) for key in values}
    return Outcome({"covolume": values}, [Chapter(title, parts, terminal=False)], {"covolume.csv": columns})
