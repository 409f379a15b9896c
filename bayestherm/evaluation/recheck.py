"""Evaluating points again, to find out whether a model was edited or its likelihood is noisy.

No hash of a function could tell, since its data and the code that it calls are out of sight.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import numpy as np

from ..arrays import Array, normalise
from ..model import ZERO, Model
from ..outputs import GRADIENT, Output
from ..run.record import Record, Support
from .chunks import agree

Probe = Callable[..., Array]  # (θ, regrouped=False) to values, which are never taken from a checkpoint

POSTERIOR_DRAWS = 400  # all miss 1% of the posterior with probability 0.99^400 = 2%
STATE_DRAWS = 60  # at each corner of the range; all miss 5% of it with probability 5%
REPEATS = 16  # points at which the likelihood's own scatter is measured
SCATTER = 10  # a difference is an edit if it is this many times that scatter
ROUNDING = 1e-5  # of `_scale`: a difference in ln L of 0.001 at the peak, which no result would show
EXTRAS = 1e-4  # the relative change in a gradient or by-product that counts as an edit
DEPTH = 100  # below the peak by this much ln L, twice the rounding is allowed


def model_difference(run: Record, model: Model, probe: Probe, support: Support) -> str | None:
    """How a model differs from the one that made a run, in words, wherever that matters to the states of `support`."""
    return _prior_difference(run, model) or likelihood_difference(run, model, probe, telling_points(run, support))


def likelihood_difference(run: Record, model: Model, probe: Probe, rows: Array) -> str | None:
    """How ln L differs from the run's at some of its points, in words."""
    if not len(rows):
        return None
    theta, recorded = run.theta[rows], run.log_l[rows]
    found = probe(theta)
    changed = differing(theta, recorded, found, probe, ROUNDING)
    if not len(changed):
        return None
    return describe_difference(model, theta[changed[0]], recorded[changed[0]], found[changed[0]])


def describe_difference(model: Model, theta: Array, recorded: float, found: float) -> str:
    values = f"{recorded:.12g} there but {found:.12g} here"
    return f"the likelihood or its data differ, giving {values} at {model.describe(theta)}"


def differing(theta: Array, recorded: Array, found: Array, probe: Probe, tolerance: float, name: str = "") -> Array:
    """The points whose values have changed by more than rounding and the function's own scatter explain."""
    scale = _scale(name, recorded)
    allowed = tolerance * scale + single_precision(recorded)
    suspects = ~agree(found, recorded, allowed)
    if not suspects.any():
        return np.empty(0, dtype=int)
    # A solver or a matrix product may answer differently in another batch, and a GPU at another time.
    again = np.argsort(~suspects, kind="stable")[:REPEATS]
    with np.errstate(invalid="ignore", divide="ignore"):
        scatter = np.abs(probe(theta[again], regrouped=True) - found[again]) / scale[again]
    largest = scatter[np.isfinite(scatter)].max(initial=0.0)
    return np.flatnonzero(~agree(found, recorded, allowed + SCATTER * largest * scale))


def extras_difference(
    model: Model, theta: Array, recorded: Output, found: Output, again: Callable[[Array], Output]
) -> str | None:
    """Which gradient or by-product has changed by more than rounding and its own scatter explain, in words."""
    allowed = recorded.values > ZERO
    theta, recorded, found = theta[allowed], recorded[allowed], found[allowed]
    for name in recorded.extras | found.extras:
        change = _relative_change(recorded, found, name)
        worst = np.argsort(-change)[:REPEATS]
        if not (change > EXTRAS).any():
            continue
        scatter = _relative_change(found[worst], again(theta[worst]), name).max()
        if change[worst[0]] > EXTRAS + SCATTER * scatter:
            what = "the gradient" if name == GRADIENT else f"the by-product {name!r}"
            return f"{what} differs at {model.describe(theta[worst[0]])}"
    return None


def _relative_change(first: Output, second: Output, name: str) -> Array:
    """How far one of the extras moved at each point, from 0 to 2. One that is missing is NaN."""
    missing = np.full(len(first), np.nan)
    old, new = (x.extras.get(name, missing) for x in (first, second))
    old, new = (x.reshape(len(x), x[:1].size) for x in (old, new))
    if old.shape != new.shape:
        return 2.0 * np.maximum(np.isfinite(old).any(1), np.isfinite(new).any(1))
    lost = (np.isfinite(old) != np.isfinite(new)).any(1)
    old, new = (np.where(np.isfinite(x), x, 0) for x in (old, new))
    size = np.maximum(np.abs(old), np.abs(new)).max(1, initial=1e-300)
    # A value that happens to be near 0 is still rounded like the others.
    size = np.maximum(size, np.median(size) if len(size) else 0)
    return np.where(lost, 2.0, np.abs(new - old).max(1, initial=0) / size)


def _scale(name: str, values: Array) -> Array:
    """The size that rounding is measured against. For ln L, a huge constant must not hide a difference."""
    finite = np.where(np.isfinite(values) & (values > ZERO), values, np.nan)
    if name:
        return np.full(len(values), np.fmax.reduce(np.abs(finite)))
    return DEPTH + np.fmax.reduce(finite) - finite


def single_precision(values: Array) -> Array:
    """A few units in the last place, if the values were evidently computed in single precision."""
    with np.errstate(over="ignore", invalid="ignore"):
        single = values.astype(np.float32)
        return 4 * np.abs(np.spacing(single)) * np.array_equal(single, values, equal_nan=True)


def _prior_difference(run: Record, model: Model) -> str | None:
    prior = model.prior
    if prior.fixed != run.fixed:
        return f"the fixed values are {run.fixed} there, but {prior.fixed} here"
    for old, new in zip(run.parameters, prior.parameters, strict=True):
        if old.kind != new.kind or not np.allclose(old.bounds, new.bounds, rtol=1e-12, atol=0):
            return f"the prior of {old.name} differs"
    if run.log_prior is None or not prior.dim:
        return None
    # Close to an edge, θ has lost the digits that a steep density depends on.
    edges = np.array([parameter.bounds for parameter in run.parameters]).T[:, None]
    at_edge = np.asarray(np.isclose(run.theta, edges, rtol=1e-8, atol=1e-300).any(0))
    continuous = [parameter.kind != "discrete" for parameter in run.parameters]
    clear = ~at_edge[:, continuous].any(1)
    theta, recorded = run.theta[clear], run.log_prior[clear]
    found = prior.log_density(theta)
    changed = ~agree(found, recorded, ROUNDING * (DEPTH + np.abs(recorded)))
    if run.truncated is not None:
        changed &= ~run.truncated[clear]
    if not changed.any():
        return None
    i = changed.argmax()
    return (
        f"the prior differs, with ln π = {recorded[i]:.9g} there but {found[i]:.9g} here at {model.describe(theta[i])}"
    )


def telling_points(run: Record, support: Support) -> Array:
    """The rows of a run at which an edit would most likely show, if it matters to any state."""
    rng = np.random.default_rng(0)
    posterior = draw_rows(_log_weights(run, 1.0, 1.0), POSTERIOR_DRAWS, rng)
    corners = {corner for rectangle in support.rectangles for corner in product(*rectangle)} - {(1.0, 1.0)}
    chosen = [posterior, *(draw_rows(_log_weights(run, *corner), STATE_DRAWS, rng) for corner in sorted(corners))]
    # An engine spreads its points over the states between the corners.
    chosen.append(rng.integers(len(run.theta), size=STATE_DRAWS))
    zeros = np.flatnonzero(run.log_l == -np.inf)
    if len(zeros) and len(posterior):
        chosen.append(rng.choice(zeros, STATE_DRAWS))
        chosen.append(zeros[draw_rows(_log_weights_if_allowed(run, zeros, posterior), POSTERIOR_DRAWS, rng)])
    return np.unique(np.concatenate(chosen))


def _log_weights(run: Record, T: float, lam: float) -> Array:
    log_prior = 0.0 if run.log_prior is None else run.log_prior
    return run.log_weight + (log_prior + (lam * run.log_l if lam else 0.0)) / T


def _log_weights_if_allowed(run: Record, zeros: Array, posterior: Array) -> Array:
    """The weights that points with L = 0 would have, if the posterior fell off smoothly from where it ends."""
    from scipy.spatial import KDTree

    spread = run.theta[posterior].std(0)
    scaled = run.theta / np.where(spread > 0, spread, 1.0)
    distance, _ = KDTree(scaled[posterior]).query(scaled[zeros])
    return _log_weights(run, 1.0, 0.0)[zeros] - distance**2 / 2


def draw_rows(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Independent draws by weight, or none if no point has any."""
    if not np.isfinite(log_weights.max()):
        return np.empty(0, dtype=int)
    return rng.choice(len(log_weights), count, p=normalise(log_weights))


def posterior_rows(run: Record, count: int) -> Array:
    return np.unique(draw_rows(_log_weights(run, 1.0, 1.0), count, np.random.default_rng(0)))


def noise(model: Model, theta: Array, first: Array, second: Array, precision: float, *, far: bool) -> str | None:
    """How two evaluations of ln L at the same points disagree, in words, if by enough to bias a result.

    Noise of variance σ² raises ln Z by σ²/2, and is let pass while that is a twentieth of `precision`.
    Points that may be `far` from the posterior are allowed more, since a small error in a prediction moves a large χ².
    """
    size = np.where(np.isfinite(first), np.abs(first), 0.0)
    allowed = np.sqrt(precision / 5) + np.nan_to_num(single_precision(first))
    if far:
        allowed = allowed * np.sqrt(1 + size) + size / DEPTH
    with np.errstate(invalid="ignore"):
        excess = np.where(agree(second, first), 0.0, np.abs(second - first) / allowed)
    if np.hypot.reduce(excess, initial=0.0) <= np.sqrt(len(excess)):
        return None
    i = excess.argmax()
    return (
        f"the likelihood is not deterministic: it gave ln L = {first[i]:.9g} and then {second[i]:.9g} at "
        f"{model.describe(theta[i])}. Fix its random numbers, tighten its solver's tolerance, or make each point's "
        "value independent of the others in its batch."
    )
