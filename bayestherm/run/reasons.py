"""What a warning says of a result that is NaN: where, why, and what to do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Array
from .ensembles import Ensembles
from .reliability import Verdict

FAULT = "Every result of this run is NaN"
IMPROPER = "an improper prior has no ensemble at λ = 0. Keep λ above 0"
INFINITE = "Z is infinite, since the prior has no finite integral at that T and J. No run can give it"
NO_PRIOR = "the run does not hold ln π, which any T but 1 needs. Use bt.sample(model, start=run)"
NOT_SEPARATE = "the run holds only the product Lπ, and any λ but 1 needs L alone. Use bt.sample(model, start=run)"
DISCORD = "the runs that were merged disagree there, as they do where only some of them reach. Ask those alone"
WEIGHTS = {
    Verdict.TRUNCATED: "weight lies at the limit of what was explored. Either Z is infinite, or part of it lies beyond",
    Verdict.FEW_POINTS: "too few points carry the weight",
    Verdict.HEAVY_TAIL: "the weights have a heavy tail, so their error is unknown",
}
AVERAGES = {
    Verdict.TRUNCATED: "it is set by points at the limit of what was explored, and may be infinite",
    Verdict.FEW_POINTS: "too few points carry it, as happens if it is infinite",
    Verdict.HEAVY_TAIL: "the points that carry it have a heavy tail, and it may be infinite",
}
WIDEN = "To widen that, pass T=(low, high) and lam=(low, high) to bt.sample or bt.extend."
CONFINE = "Use a median, or a prior with lighter tails. If the run is an MCMC chain, run it for longer."
REWEIGHTED = "Its points were drawn under another prior. bt.sample(run.model, start=run) draws new ones."
RESAMPLE = "bt.sample(model, start=run) makes a run that holds all that is needed."
REFINE = "For more points, pass a smaller precision= to bt.sample or bt.extend."


def unsupported(states: Ensembles, obstacles: Mapping[str, Array]) -> str:
    """The warning for unsupported states. Each is listed under the first obstacle that holds for it."""
    if obstacles[FAULT].any():
        return f"{FAULT}: {states.record.fault}"
    sentences = []
    listed, curable = np.zeros((2, len(states.T)), dtype=bool)
    for reason, holds in obstacles.items():
        own = holds & ~listed
        if own.any():
            sentences.append(f"NaN at {_place(states, own)}: {reason}.")
        listed |= own
        curable |= own & (reason in WEIGHTS.values())
    return " ".join([*sentences, _remedy(states, curable)]).strip()


def unsound(states: Ensembles, names: Sequence[str], verdict: Array) -> str:
    """The warning for averages that failed in supported states, given verdicts of shape (states, names)."""
    first = int(verdict.any(0).argmax())
    failed = verdict[:, first] != Verdict.SOUND
    cause = Verdict(verdict[failed, first][0])
    remedy = CONFINE if cause == Verdict.TRUNCATED and states.in_range[failed].all() else _remedy(states, failed)
    return f"{names[first]} is NaN at {_place(states, failed)}: {AVERAGES[cause]}. {remedy}"


def _place(states: Ensembles, which: Array) -> str:
    first = which.argmax()
    text = f"T = {states.T[first]:g}, λ = {states.lam[first]:g}"
    if states.J[first].any():
        text += f", J = {states.J[first].tolist()}"
    return text + (f" and {which.sum() - 1} more" if which.sum() > 1 else "")


def _remedy(states: Ensembles, which: Array) -> str:
    if not which.any():
        return ""
    if states.record.reweighted:
        return REWEIGHTED
    return REFINE if states.in_range[which].all() else f"This run supports {states.record.support}. {WIDEN}"
