"""What a switch decides before its measured trajectories: the schedule, the kernels and the starting points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, resample
from ..evaluation import Evaluator, OutOfCalls, Points, powers
from ..inference.kernels.crank_nicolson import CrankNicolson
from ..inference.proposals import Training
from ..inference.proposals.mixture import Mixture
from ..inference.samples import WeightedSamples
from ..inference.space import Space
from ..run.estimate import Estimate
from ..run.record import Support
from ..samplers import adaptive
from ..samplers.request import Request

PRECISION = 0.03  # of the pilot's ln Z
SPACING = 0.5  # thermodynamic length between ensembles that get a kernel of their own
MOST_KERNELS = 100
TRIALS, TUNING = 64, 6  # chains and moves that tune each kernel's stride
LEAPS = 0.9  # the most moves that are fresh draws. A switch must forget fast, and has no gaps to find
FIRST_FITS = 4
SETTLING = 20  # moves that make resampled starting points independent of each other and of the pilot


@dataclass(frozen=True, eq=False)
class Kernel:
    """The adaptive engine's Metropolis move, frozen. It is reversible in any ensemble, as Crooks's relation needs."""

    proposal: Mixture
    stride: float

    def move(self, space: Space, points: Points, exponents: Array, rng: np.random.Generator) -> tuple[Points, float]:
        """One step of every point in an ensemble, and the share that moved."""
        chains = CrankNicolson(space, points, exponents, self.proposal, stride=self.stride)
        chains.most_leaps = LEAPS
        chains.step(rng)
        return chains.points, float((chains.points.z != points.z).any(1).mean())


@dataclass(frozen=True, eq=False)
class Pilot:
    """A sample that covers every ensemble from λ = 0 to `lam` at temperature T."""

    space: Space
    samples: WeightedSamples
    T: float
    lam: float
    delta_g: Estimate

    @classmethod
    def draw(cls, evaluator: Evaluator, T: float, lam: float, rng: np.random.Generator) -> Pilot:
        evaluator.max_calls = adaptive.MAX_CALLS
        try:
            draws = adaptive.draw(evaluator, Request(Support((((T, T), (0.0, lam)),)), PRECISION), rng)
        except OutOfCalls:
            raise ValueError(f"The pilot run for switching had no result in {evaluator.calls:,} calls.") from None
        evaluator.max_calls = np.inf
        delta_g = draws.as_run(evaluator.model).at(T, lam, quiet=True).delta_g
        if np.isnan(delta_g.value):
            reason = draws.fault or f"at T = {T:g}, Z is infinite or could not be sampled for λ = 0 or {lam:g}."
            raise ValueError(f"The pilot run for switching gave no result: {reason}")
        # The engine may have kept to one order of exchangeable components. A switch visits them all.
        space = Space(evaluator, rng)
        points = space.placed(draws.points.theta, draws.points.log_l)
        log_volume = draws.log_weight + draws.points.log_jacobian - points.log_jacobian
        return cls(space, WeightedSamples(points, log_volume), T, lam, delta_g)

    def weights(self, lam: float) -> Array:
        return self.samples.weights(powers(self.T, lam))

    def sample(self, lam: float, size: int, rng: np.random.Generator) -> Points:
        return self.samples.points[resample(self.weights(lam), size, rng)]

    @cached_property
    def metric(self) -> tuple[Array, Array]:
        """A fine grid of λ from 0, and the length ∫ √Var(ln L) dλ/T up to each."""
        log_l = self.samples.points.log_l
        gap = np.where(log_l > -np.inf, log_l.max() - log_l, 0)
        least = 0.01 * min(self.lam, self.T / max(gap.max(), 1e-100))
        grid = np.geomspace(least, self.lam, 2 + int(20 * np.log10(self.lam / least)))
        spread = np.array([np.sqrt(w @ (gap - w @ gap) ** 2) for w in map(self.weights, grid)])
        # The constant leaves even steps for a likelihood that is flat wherever it is not 0.
        speed = np.r_[spread[0], (spread[1:] + spread[:-1]) / 2] / self.T + 1e-9 / self.lam
        return np.r_[0, grid], np.r_[0, np.cumsum(speed * np.diff(grid, prepend=0))]

    @property
    def length(self) -> float:
        return float(self.metric[1][-1])

    @property
    def ample_steps(self) -> int:
        """Enough steps to keep the dissipation near T, and so the exponential average well behaved."""
        return int(np.clip(2 * self.length**2, 100, 10_000))

    def schedule(self, steps: int) -> Array:
        """Values of λ from 0 to `lam`, equally spaced in thermodynamic length."""
        grid, length = self.metric
        return np.interp(np.linspace(0, self.length, steps + 1), length, grid)

    def kernels(self, schedule: Array, rng: np.random.Generator) -> list[Kernel]:
        """A kernel for each λ. Fits go from the posterior to the prior, so that they carry narrow modes along."""
        knots = self.schedule(min(MOST_KERNELS, int(self.length / SPACING) + 1))
        nearest = np.rint(np.interp(schedule, knots, np.arange(len(knots)))).astype(int)
        kernels: dict[int, Kernel] = {}
        samples, coordinates = self.samples, self.space.coordinates
        proposal = Mixture.standard(coordinates)
        for knot in np.unique(nearest)[::-1]:
            lam = schedule[nearest == knot].mean()
            exponents = powers(self.T, lam)
            log_target = samples.log_density(exponents)
            data = Training.of(samples.points.z, log_target, samples.log_volume, coordinates, rng, proposal.cost)
            # The first fit starts from nothing, so it is repeated until every mode can have a component.
            for _ in range(1 if kernels else FIRST_FITS):
                proposal = proposal.fit(data, rng, grow=True)
            chains = CrankNicolson(self.space, self.sample(lam, TRIALS, rng), exponents, proposal, stride=1.0)
            for _ in range(TUNING):
                chains.step(rng, tune=True)
            kernels[knot] = Kernel(proposal, chains.stride)
        return [kernels[knot] for knot in nearest]

    def starts(self, lam: float, kernel: Kernel, size: int, rng: np.random.Generator) -> Points:
        """Points in equilibrium at λ: exact draws of the prior, or else the pilot's points after some moves."""
        if lam == 0 and self.T == 1:
            return self.space.points(self.space.coordinates.from_prior(self.space.prior.draw_z(size, rng)))
        points = self.sample(lam, size, rng)
        for _ in range(SETTLING):
            points, _ = kernel.move(self.space, points, powers(self.T, lam), rng)
        return points
