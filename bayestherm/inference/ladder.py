"""A ladder places its own rungs on the way from one ensemble to another, each with a proposal."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..arrays import Array, normalise
from ..evaluation import POSTERIOR, REFERENCE, Evaluator, Points, powers
from ..run.ensembles import TRUNCATED_SHARE
from .proposals.mixture import Mixture
from .proposals.triangular import TriangularMap

OVERLAP = 0.82  # the Bhattacharyya coefficient of neighbouring rungs
SAME = 0.93  # an ensemble this close to a rung needs none of its own


@dataclass(frozen=True, eq=False)
class WeightedSamples:
    """Points with volume weights, which stand for any ensemble that they cover."""

    points: Points
    log_volume: Array
    offset: float  # taken from ln L, so that a huge constant costs no digits

    @classmethod
    def of_weights(cls, points: Points, exponents: Array, weight: Array | float, offset: float) -> WeightedSamples:
        """From points that have these weights in one ensemble."""
        log_density = points.log_density(exponents, offset)
        with np.errstate(divide="ignore", invalid="ignore"):
            return cls(points, np.where(log_density > -np.inf, np.log(weight) - log_density, -np.inf), offset)

    @cached_property
    def bounded(self) -> Array:
        """The coordinates in which θ is linear in Φ(z), as it is under a flat prior."""
        inside = self.points[np.flatnonzero(self.points.log_prior > -np.inf)[:64]]
        u, theta = (x - x.mean(0) for x in (special.ndtr(inside.z), inside.theta))
        slope = (u * theta).sum(0) / ((u * u).sum(0) + 1e-300)
        return np.flatnonzero(np.abs(theta - slope * u).max(0) < 1e-5 * np.abs(theta).max(0))

    def log_weights(self, exponents: Array) -> Array:
        return self.points.log_density(exponents, self.offset) + self.log_volume

    def weights(self, exponents: Array) -> Array:
        return normalise(self.log_weights(exponents))


@dataclass(eq=False)
class Rung:
    exponents: Array
    proposal: Mixture
    efficiency: float = 1.0  # the effective share of the last draws made for it
    particles: WeightedSamples | None = None


class Ladder:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.dim = evaluator, evaluator.model.prior.dim
        self.rungs: list[Rung] = []

    def samples_for(self, rung: Rung) -> WeightedSamples:
        raise NotImplementedError

    def build(self, neighbour: Rung, exponents: Array) -> Rung:
        raise NotImplementedError

    def bottom(self) -> Rung:
        """The prior, or the reference that stands in for an improper one."""
        normal = Mixture.of(TriangularMap.normal(np.zeros(self.dim), np.eye(self.dim)))
        return Rung(powers(1, 0) if self.evaluator.model.prior.proper else REFERENCE, normal)

    def walk(self, rung: Rung, end: Array, persist: bool = False) -> list[Rung]:
        """The rungs from one to the ensemble `end`. Unless told to persist, it stops short of an infinite Z."""
        path = [rung]
        while not np.array_equal(rung.exponents, end):
            exponents = _next(self.samples_for(rung), rung.exponents, end)
            twin = self._serving(self.samples_for(rung), exponents)
            new = replace(twin, exponents=exponents) if twin else self.build(rung, exponents)
            if not (persist or self.finite(new)):
                nearer = (
                    replace(new, exponents=rung.exponents + t * (exponents - rung.exponents))
                    for t in (0.7, 0.5, 0.3, 0.15)
                )
                if (last := next(filter(self.finite, nearer), None)) is None:
                    break
                end = last.exponents
                continue
            self.rungs += [] if twin else [new]
            path.append(rung := new)
        return path

    def finite(self, rung: Rung) -> bool:
        """Whether the ensemble keeps clear of the limits of the prior's map."""
        samples = self.samples_for(rung)
        return bool(
            samples.weights(rung.exponents) @ self.evaluator.model.prior.truncated(samples.points.z)
            < TRUNCATED_SHARE / 10
        )

    def nearest(self, samples: WeightedSamples, exponents: Array) -> Rung:
        """The rung most like an ensemble, judged on a few of its points."""
        sample = samples.points[np.searchsorted(np.cumsum(samples.weights(exponents)), np.linspace(0.005, 0.995, 100))]
        others = np.array([rung.exponents for rung in self.rungs])
        gap = sample.log_density(others, samples.offset) - sample.log_density(exponents, samples.offset)
        return self.rungs[(np.maximum(gap, -1e100).std(1) - (others == exponents).all(1)).argmin()]

    def _serving(self, samples: WeightedSamples, exponents: Array) -> Rung | None:
        """A rung that already serves this ensemble. The posterior always has its own."""
        rung = self.nearest(samples, exponents)
        if np.array_equal(rung.exponents, exponents):
            return rung
        alike = np.sqrt(samples.weights(exponents)) @ np.sqrt(samples.weights(rung.exponents)) > SAME
        return rung if alike and not np.array_equal(exponents, POSTERIOR) else None


def _next(samples: WeightedSamples, start: Array, end: Array) -> Array:
    """The furthest ensemble towards `end` that still overlaps well with `start`."""
    # Just off `start`, where L = 0 already excludes points, even if `start` is the prior.
    here, there = samples.log_weights(start + 1e-100 * (end - start)), samples.log_weights(end)
    keep = np.isfinite(here)
    here, slope = here[keep], np.maximum(there[keep] - here[keep], -1e200)
    root = np.sqrt(normalise(here))

    def overlap(t: float) -> float:
        return float(root @ np.sqrt(normalise(here + t * slope)))

    if overlap(1) > OVERLAP - 0.03:
        return end
    low, high = -80.0, 0.0
    for _ in range(13):
        middle = (low + high) / 2
        low, high = (middle, high) if overlap(np.exp(middle)) > OVERLAP else (low, middle)
    return start + np.exp(low) * (end - start)
