"""The emcee engine: tempered ensembles that exchange walkers, combined by MBAR and anchored at the prior."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...evaluation import Evaluator, OutOfCalls, Points
from ...run.estimate import REPLICATES
from ...run.record import Support
from ..common import first_points, floor_to_leave, restrict_support, warn_imprecise
from ..request import Draws, NoResult, Request
from .ladder import TRUNCATED_SHARE, Ladder
from .pooling import CombinedRungs, integrate
from .walkers import JACOBIAN, Anchor, Mover, Z, energy

PRECISION = 0.03
MAX_CALLS = 50_000_000
SAMPLES = 32  # per walker: in a round of burn-in, and the fewest in a result
SETTLED = 4  # the last round of burn-in lasts this many autocorrelation times
KEPT = 0.75  # the most of a history that is used, so that a long run outlasts drifts too slow for burn-in to see
LEAST_SWAPS = 0.1
LOST = 7.0  # the first draws exceed a right ln Z by this much in under 1 run of 1,000
FAR = 2.5  # in z
USUAL_POINTS, MOST_ENTRIES = 200_000, 40_000_000  # the second bounds MBAR's table of rungs × points


def draw(evaluator: Evaluator, request: Request, rng: np.random.Generator, walkers: int | None = None) -> Draws:
    """`walkers` is the size of each rung's ensemble, which is rounded up to a multiple of 32."""
    dim = evaluator.model.prior.dim
    if walkers is None:
        walkers = max(4 * dim, 128 if request.precision < 0.05 and evaluator.calls_left > 10**6 else 64)
    elif not walkers >= 2 * dim + 2:
        raise ValueError(f"{dim} parameters need at least {2 * dim + 2} walkers, not {walkers}.")
    count = REPLICATES * int(np.ceil(walkers / REPLICATES))
    ladder = _reach_posterior(evaluator, Anchor(np.zeros(dim), np.eye(dim)), count, rng)
    z = ladder.walkers[-1, :, Z]
    if not ladder.prior.proper and np.abs(z.mean(0)).max() > FAR:
        # An improper prior's start is a guess. From a bad one, the way to the posterior crosses a phase transition.
        ladder = _reach_posterior(evaluator, Anchor(z.mean(0), 4 * np.atleast_2d(np.cov(z.T))), count, rng)
    ladder.cover(request.support)
    tau = _burn_in(ladder, evaluator)
    combined, steps = _produce(ladder, evaluator, request.precision, tau)
    diagnostics = {
        "thermodynamic_integration": integrate(
            combined.chain[:, ladder.spine], ladder.powers[ladder.spine, 2]
        ).as_dict(),
        "walkers": count,
        "autocorrelation_time": tau,
        "steps": steps,
        "rungs": {key: getattr(ladder, key).tolist() for key in ("powers", "parents", "acceptance", "exchange")},
    }
    draws = replace(combined.draws(ladder.prior, request.support), diagnostics=diagnostics)
    return draws if ladder.complete else restrict_support(draws, evaluator.model, Support((((1.0, 1.0), (1.0, 1.0)),)))


def _reach_posterior(evaluator: Evaluator, anchor: Anchor, count: int, rng: np.random.Generator) -> Ladder:
    def draw(size: int) -> Points:
        return evaluator.points(anchor.draw(rng, size))

    fewest = 2 * len(anchor.centre) + 2
    first = first_points(evaluator, draw, 4 * count, 4 * count, fewest)
    return Ladder(Mover(evaluator, anchor, rng), anchor.walkers(first), count, floor_to_leave(first.log_l, fewest))


def _burn_in(ladder: Ladder, evaluator: Evaluator) -> float:
    """Run in ever longer rounds, mending the ladder, until one is long enough. Returns the autocorrelation time."""
    thin = 1
    while 2 * SAMPLES * thin * ladder.walkers[..., 0].size <= evaluator.calls_left:
        evaluator.report("burn-in")
        chain = ladder.advance(SAMPLES, thin)
        tau = thin * _autocorrelation_time(chain, ladder.powers)
        if (lost := ladder.truncated(ladder.walkers) > TRUNCATED_SHARE).any():
            ladder.drop(lost)
        elif (gaps := np.flatnonzero((ladder.exchange < LEAST_SWAPS) & ladder.bridgeable)).size:
            ladder.split(gaps)
        elif SAMPLES * thin >= SETTLED * tau:
            return tau
        else:
            thin *= 2
    raise NoResult(f"the chains had not settled within {evaluator.limit}. Raise it, or try another engine.")


def _autocorrelation_time(chain: Array, powers: Array) -> float:
    """The longest among the coordinates, the energy and its squared deviation, in samples.

    Each is summed over the rungs, since a swap changes a rung's chain without bringing anything new. The time comes
    from the spread of the walkers' own averages, so stuck walkers and drifts make it as long as the chain.
    """
    z, log_density = chain[:, 1:, :, Z], energy(chain[:, 1:], powers[1:]) + chain[:, 1:, :, JACOBIAN]
    gap = log_density - log_density.mean((0, 2), keepdims=True)
    series = np.concatenate([z, gap[..., None], gap[..., None] ** 2], -1)
    series -= series.mean((0, 2), keepdims=True)
    total = (series / (series.std((0, 2), keepdims=True) + 1e-300)).sum(1)
    drift = total[len(chain) // 2 :].mean((0, 1)) ** 2
    return float(np.max(len(chain) * (total.mean(0).var(0) + 4 * drift) / (total.var((0, 1)) + 1e-300)))


def _produce(ladder: Ladder, evaluator: Evaluator, precision: float, tau: float) -> tuple[CombinedRungs, int]:
    """Lengthen the chains until the errors are as asked, or a limit is reached. Also returns the steps kept."""
    width, (second, posterior) = ladder.walkers[..., 0].size, ladder.spine[[1, -1]]
    allowed = np.where(np.arange(len(ladder)) == posterior, 1, 3) * precision
    thin = int(np.clip(tau / 2, 1, evaluator.calls_left // (SAMPLES * width)))
    most = max(SAMPLES, min(5 * USUAL_POINTS, MOST_ENTRIES // len(ladder)) // width)
    chain, more, guess = np.empty((0, *ladder.walkers.shape)), SAMPLES, None
    while more > 0:
        blocks = _advance(ladder, more, thin)
        if not blocks and not len(chain):
            raise OutOfCalls
        if not blocks:
            break
        chain = np.concatenate([chain, *blocks])[-int(KEPT * ladder.steps / thin) - 1 :]
        combined, steps = CombinedRungs(chain, ladder.powers, guess), len(chain) * thin
        guess = combined.fit.log_z if combined.fit.connected else None
        shortfall = np.max(combined.log_z.error / allowed) if combined.fit.connected else 2.0
        if shortfall <= 1:
            break
        wanted = int(len(chain) * min(1.15 * shortfall**2, 8)) + 1
        # Where L = 0 on most of the prior, its exact draws can be what limits the error. Thinning only wastes those.
        scarce = not ladder.bridgeable[second] and combined.log_z.error[second] > 0.8 * combined.log_z.error[posterior]
        crowded = wanted > max(USUAL_POINTS / width, 2 * SAMPLES) and thin < (4 * tau if wanted > most else tau)
        if crowded and not scarce:
            chain, thin, wanted = chain[::-2][::-1], 2 * thin, (wanted + 1) // 2
        wanted = min(wanted, most)
        more = int(max(wanted - len(chain), wanted / KEPT - ladder.steps / thin))
        more = int(min(more, evaluator.calls_left // (thin * width)))
        evaluator.report("sampling", combined.log_z[posterior], evaluator.calls + more * thin * width)
    if not combined.fit.connected:
        raise NoResult("the rungs share too few points to be compared. Raise max_calls or walkers.")
    if ladder.rough_log_z > combined.log_z.value[posterior] + LOST:
        raise NoResult("the walkers lost a peak that draws from the prior had found. Try the default engine.")
    if shortfall > 1.2:
        warn_imprecise(shortfall, evaluator.limit if len(chain) < most else "its limit of memory")
    return combined, steps


def _advance(ladder: Ladder, samples: int, thin: int) -> list[Array]:
    """More of the chains, in blocks, so that those finished are kept if the time runs out."""
    blocks = []
    with suppress(OutOfCalls):
        for block in np.array_split(np.arange(samples), max(samples // SAMPLES, 1)):
            blocks.append(ladder.advance(len(block), thin))
    return blocks
