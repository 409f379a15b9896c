"""The ways to a first rung at the posterior. Each returns the stem: the stops that lead there."""

from __future__ import annotations

from itertools import takewhile

import numpy as np
from scipy import special

from ...arrays import log_sum_exp
from ...evaluation import POSTERIOR, REFERENCE, powers
from ...inference.amis import Batch, pool
from ...inference.proposals.mixture import Mixture
from ...inference.samples import WeightedSamples, thin
from ...inference.space import Space
from ...inference.tuning import TUNING
from ...run import Run
from ..request import NoResult
from .exploration import Exploration
from .map_trainer import MapTrainer
from .rung import Rung, Stop

INFINITE = "Z is infinite: the weight runs off to the limits of the prior."


def from_survey(exploration: Exploration, trainer: MapTrainer, survey: Batch) -> list[Stop]:
    """Cool from the prior, or with many parameters go straight to a lone mode if its Laplace approximation fits."""
    space, modes = exploration.space, trainer.search.modes
    bottom = Rung(powers(1, 0) if space.prior.proper else REFERENCE, survey.proposal, pool([survey]), [survey])
    exploration.rungs.append(bottom)
    if space.dim > TUNING.most_cooled and len(modes) == 1:
        rung = Rung(POSTERIOR, modes.posterior.mixture(space.coordinates, np.arange(1)), bottom.samples)
        trainer.draw(rung, 2 * TUNING.least_ess(space.dim))
        # It fits if its upper log weights spread well within what ln L does, which is √(d/2).
        middle, high = np.quantile(rung.samples.log_weights(POSTERIOR).clip(-1e300), [0.5, 0.975])
        if high - middle < np.sqrt(space.dim / 2):
            return finite_end(exploration, [exploration.settled(rung)])
    first = Stop(bottom.exponents, bottom)
    return finite_end(exploration, [first, *exploration.walk(first, POSTERIOR, persist=True)])


def finite_end(exploration: Exploration, stem: list[Stop]) -> list[Stop]:
    """A very vague prior can have mass beyond floating point, and yet a posterior that does not."""
    stem = list(takewhile(exploration.finite, stem[::-1]))[::-1]
    if not stem:
        raise NoResult(INFINITE)
    return stem


def hint(run: Run | None, space: Space) -> WeightedSamples | None:
    """Points of another run's posterior, if it has one that this prior can place."""
    if run is None:
        return None
    run.require_model(space.evaluator.model, "Starting from a run")
    state = run.at(quiet=True)
    if not state.supported:
        return None
    index, weight = thin(state.weights, 2 * TUNING.most_training_points, space.rng)
    log_l = run.log_l[index] - (0 if run.separate else space.prior.log_density(run.theta[index]))
    points = space.placed(run.theta[index], log_l)
    return WeightedSamples.of_weights(points, POSTERIOR, weight) if np.isfinite(points.log_l).any() else None


def from_hint(exploration: Exploration, trainer: MapTrainer, samples: WeightedSamples) -> list[Stop]:
    """Fit to someone else's draws, which serve for nothing more. The stem is empty if L = 0 all around them."""
    rung = Rung(POSTERIOR, Mixture.standard(exploration.space.coordinates), samples, efficiency=0.0)
    for _ in range(2):
        trainer.refit(rung)
    trainer.draw(rung, 2 * TUNING.least_ess(exploration.space.dim))
    return [exploration.settled(rung)] if rung.samples.ess(POSTERIOR) else []


def lacking(exploration: Exploration, trainer: MapTrainer, first: int) -> float:
    """The largest share of a rung that it leaves out, in the modes from index `first`. Narrow ones count when cold."""
    worst = 0.0
    for rung in exploration.rungs:
        if rung.exponents[2] >= 1:
            log_z = float(log_sum_exp(rung.samples.log_weights(rung.exponents)))
            log_mass = trainer.search.modes.laplace(rung.exponents, rung.samples.offset).log_mass
            heavy = np.flatnonzero(log_mass > log_z + np.log(TUNING.leeway * TUNING.least_mode_share))
            heavy = heavy[heavy >= first]
            lost = heavy[trainer.left_out(rung, heavy, log_z, TUNING.gap_weights[1])]
            worst = max(worst, float(special.expit(log_sum_exp(log_mass[lost]) - log_z)))
    return worst
