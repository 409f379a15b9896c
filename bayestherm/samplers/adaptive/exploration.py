"""Temper and fit: a ladder of ensembles, each with a proposal that was trained on it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...arrays import Array
from ...evaluation import POSTERIOR
from ...inference.amis import Batch
from ...inference.ladder import next_step
from ...inference.samples import TYPICAL
from ...inference.space import Space
from ...inference.tuning import TUNING
from ...run.reliability import TRUNCATED_SHARE
from .rung import Rung, Stop, Trainer

SAME = 0.7  # the spread of log weights within which a rung serves another ensemble: half their spacing


class Exploration:
    def __init__(self, space: Space, trainer: Trainer) -> None:
        self.space, self.trainer, self.rng, self.evaluator = space, trainer, space.rng, space.evaluator
        self.rungs: list[Rung] = []

    def walk(self, stop: Stop, end: Array, persist: bool = False) -> Iterator[Stop]:
        """The stops after one, up to the ensemble `end`. Unless told to persist, it stops short of an infinite Z."""
        while not np.array_equal(stop.exponents, end):
            exponents = self._towards(stop, end)
            ahead = self._serving(stop, exponents) or self.build(stop.rung, exponents)
            if not (persist or self.finite(ahead)):
                nearer = (Stop(stop.exponents + t * (exponents - stop.exponents), ahead.rung) for t in (0.6, 0.3))
                yield from list(filter(self.finite, nearer))[:1]
                return
            yield ahead
            stop = ahead

    def _towards(self, stop: Stop, end: Array) -> Array:
        start, samples = stop.exponents, stop.rung.samples
        # Just off the start, where L = 0 already excludes points even if the start is the prior.
        here, there = samples.log_weights(start + 1e-100 * (end - start)), samples.log_weights(end)
        keep = np.isfinite(here)
        step = next_step(here[keep], np.maximum(there[keep] - here[keep], -1e200), TUNING.overlap)
        return end if step == 1 else start + step * (end - start)

    def _serving(self, stop: Stop, exponents: Array) -> Stop | None:
        """The stop at an ensemble, if a rung serves it already. The posterior always has its own."""
        others = np.array([rung.exponents for rung in self.rungs])
        same = (others == exponents).all(1)
        if same.any():
            return Stop(exponents, self.rungs[same.argmax()])
        if np.array_equal(exponents, POSTERIOR):
            return None
        samples = stop.rung.samples
        # Each must be typical of the other, or a narrow phase would seem to serve a wide one.
        gap = (others - exponents) @ _centred(samples.draws(exponents, TYPICAL, self.rng).features)
        rung = self.rungs[gap.std(1).argmin()]
        if gap.std(1).min() > SAME:
            return None
        own = (rung.exponents - exponents) @ _centred(rung.samples.draws(rung.exponents, TYPICAL, self.rng).features)
        alike = own.std() < SAME and (rung.exponents[2] > 0) == (exponents[2] > 0)
        return Stop(exponents, rung) if alike else None

    def finite(self, stop: Stop) -> bool:
        """Whether the ensemble keeps clear of the limits of the prior's map."""
        samples = stop.rung.samples
        truncated = self.space.prior.truncated(samples.points.z)
        return not truncated.any() or bool(samples.weights(stop.exponents) @ truncated < TRUNCATED_SHARE / 10)

    def build(self, neighbour: Rung, exponents: Array, *batches: Batch) -> Stop:
        self.evaluator.report("exploring")
        rung = Rung(exponents, neighbour.proposal, neighbour.samples, neighbour.batches[-2:], neighbour.efficiency)
        rung.chains = neighbour.chains
        if batches and rung.chains is None:
            rung.add(*batches)
        return self.settled(rung)

    def settled(self, rung: Rung) -> Stop:
        self.trainer.settle(rung)
        self.rungs.append(rung)
        return Stop(rung.exponents, rung)

    def mend(self, stop: Stop, batches: list[Batch]) -> None:
        """Work again on an ensemble for which the final draws did badly, and learn from those."""
        self.evaluator.report("refitting")
        if np.array_equal(stop.exponents, stop.rung.exponents):
            stop.rung.mends += 1
            stop.rung.calls += sum(len(batch.points) for batch in batches)
            self.trainer.mend(stop.rung, batches)
        else:
            stop.rung = self.build(stop.rung, stop.exponents, *batches).rung


def _centred(features: Array) -> Array:
    return features - features[:, :1]
