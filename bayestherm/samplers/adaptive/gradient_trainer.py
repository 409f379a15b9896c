"""Train a conditional normal on Hamiltonian chains and their gradients, in windows of growing length."""

from __future__ import annotations

import numpy as np
from scipy import optimize

from ...arrays import Array
from ...evaluation import POSTERIOR, Points
from ...inference.amis import Batch
from ...inference.kernels.hamiltonian import Hamiltonian
from ...inference.proposals import Training
from ...inference.proposals.conditional_normal import ConditionalNormal
from ...inference.samples import TYPICAL, WeightedSamples
from ...inference.space import Space
from ...inference.tuning import TUNING
from ..common import first_points
from ..request import NoResult
from .rung import Rung
from .streams import LEAST_DRIFT, UNMIXED, memory, mixed

STARTS = 8  # far apart, so that chains end in different modes if there are many
CLIMBS, CLIMB_STEPS = 8, 20  # rounds of L-BFGS, each with fresh scales, and their length
PROBE = 1e-4  # in z, to measure those scales
NUDGE = 0.1  # in widths, to measure the curvature
STRANDED = 4.0  # times the scatter of a rough mass
FUNNEL = 3  # chains enter a hierarchy's funnel so many times more slowly than they forget its bulk
FIRST_WINDOW, LONGEST_WINDOW = 4, 500  # moves
PROGRESS = 1.1  # the fall in the spread of the weights over a window that is not wasted
APART = 0.98  # the correlation between a window's halves that shows separate modes, and no slow drift
MOST_KEPT = 2**23  # coordinates of the points that a proposal is fitted to


class Unmixed(NoResult):
    """The chains of the warm-up never met."""


class GradientTrainer:
    least_chains = 2 * TUNING.hamiltonian_chains
    work = 0.0

    def __init__(self, space: Space, precision: float) -> None:
        self.space, self.rng, self.evaluator, self.dim = space, space.rng, space.evaluator, space.dim
        self.precision = max(precision, TUNING.usual_precision)

    def first_rung(self, samples: WeightedSamples | None = None) -> Rung:
        """For the posterior: from someone else's draws of it, or else from points near its peaks."""
        self.evaluator.report("searching for modes")
        ends, scale = self._climb()
        if samples is not None:
            rung = self._fitted(samples)
            both = Points.join([samples.draws(POSTERIOR, TYPICAL, self.rng), ends])
            usual, own = np.split(both.log_density(POSTERIOR) - rung.proposal.log_prob(both.z), [TYPICAL])
            # Draws that leave out a peak are no start.
            if own.max() < usual.max() + STRANDED * (np.sqrt(self.dim) + 1):
                return rung
        # It must reach every end, or the chains that begin there could not move.
        proposal = ConditionalNormal.diagonal(ends.z.mean(0), np.maximum(scale, ends.z.std(0) / STRANDED))
        return Rung(POSTERIOR, proposal, WeightedSamples.of_weights(ends, POSTERIOR))

    def _fitted(self, samples: WeightedSamples) -> Rung:
        size = min(samples.ess(POSTERIOR), 2 * TUNING.least_ess(self.dim), MOST_KEPT / self.dim)
        points, gradient = self.space.slopes(samples.draws(POSTERIOR, int(size), self.rng).z, POSTERIOR)
        proposal = ConditionalNormal.diagonal(points.z.mean(0), points.z.std(0) + PROBE)
        proposal = proposal.fit(self._training(points, gradient, POSTERIOR), self.rng, grow=True)
        return Rung(POSTERIOR, proposal, samples)

    def _climb(self) -> tuple[Points, Array]:
        """Points near the middle of the posterior, and the width along each axis there.

        What is maximised is the density's average over those widths. A hierarchy's peak lies far from its bulk.
        """
        space, shape = self.space, (STARTS, self.dim)

        def from_prior(size: int) -> Points:
            return space.points(self.rng.normal(size=(size, self.dim)))

        def depth(x: Array, start: Array, scale: Array, blur: Array, floor: float) -> tuple[float, Array]:
            centre = start + scale * x.reshape(shape)
            points, gradient = space.slopes(np.vstack([centre + blur, centre - blur]), POSTERIOR)
            height = np.maximum(points.log_density(POSTERIOR), floor)
            return -height.sum() / 2, -(scale * (gradient[:STARTS] + gradient[STARTS:])).ravel() / 2

        points = first_points(self.evaluator, from_prior, STARTS, STARTS, STARTS)
        z, gain = points.z[np.argsort(-points.log_l)[:STARTS]], np.inf
        for climb in range(CLIMBS + 1):
            points, gradient = space.slopes(z, POSTERIOR)
            signs = self.rng.choice([-1, 1], shape)
            curvature = np.abs(space.slopes(z + PROBE * signs, POSTERIOR)[1] - gradient) / PROBE
            scale, height = 1 / np.sqrt(np.maximum(np.median(curvature, 0), 1)), points.log_density(POSTERIOR)
            if climb == CLIMBS or gain < STARTS * np.sqrt(self.dim / 2):
                break
            lowest = height.min(where=height > -np.inf, initial=height.max())
            floor = 3 * lowest - 2 * height.max() - 10 * self.dim  # for L = 0, so that a line search can step back
            settings = (z, scale, scale * signs, floor)
            limits = {"maxfun": CLIMB_STEPS, "maxiter": CLIMB_STEPS}
            found = optimize.minimize(depth, np.zeros(z.size), settings, "L-BFGS-B", True, options=limits)
            gain = depth(np.zeros(z.size), *settings)[0] - found.fun
            z = z + scale * found.x.reshape(shape)
        return points[self._with_mass(height, curvature + 1)], scale

    def chains(self, rung: Rung, beta: Array) -> Hamiltonian:
        assert isinstance(rung.proposal, ConditionalNormal)
        points = rung.samples.draws(rung.exponents, len(beta), self.rng)
        stride = 0.5 if rung.chains is None else rung.chains.stride
        return Hamiltonian(self.space, points, rung.exponents, rung.proposal, beta, stride)

    def refit(self, rung: Rung, thorough: bool = False) -> float:
        return 0.0  # every window ends with a fit

    def mend(self, rung: Rung, batches: list[Batch]) -> None:
        self.settle(rung, thorough=True)

    def settle(self, rung: Rung, thorough: bool = False) -> None:
        """Windows of moves, each followed by a fit, until the chains mix and a better fit would not repay its cost."""
        if thorough and not rung.mends:
            return
        self.evaluator.report("warming up")
        before, inherited = self.evaluator.calls, rung.chains is not None and not rung.mends
        rung.chains = chains = self.chains(rung, np.ones(TUNING.hamiltonian_chains))
        tolerance = TUNING.tolerance(self.precision, rung.exponents)
        length, spread = max(FIRST_WINDOW, 4 * rung.moves * rung.mends), np.inf
        while True:
            points, gradient, marks = self._window(chains, length, prune=not (inherited or rung.mends))
            earlier, spread = spread, float(marks[len(marks) // 2 :, :, 0].std())
            grow = not inherited or length > FIRST_WINDOW
            if len(np.unique(points.z[:, 0])) > len(chains.points):  # or the stride has yet to shrink
                chains.use(chains.proposal.fit(self._training(points, gradient, rung.exponents), self.rng, grow))
            final_calls = (1 + chains.steps) * spread**2 / tolerance**2
            repaid = self.evaluator.calls - before > TUNING.training_share * final_calls
            stalled = spread * PROGRESS > earlier and length > 3 * FIRST_WINDOW
            # A hierarchy's leading parameters are the slowest, and their tails hold what a fit is likeliest to miss.
            slow = np.r_[0, 1, 2 + chains.proposal.leading]
            if mixed(marks) and memory(marks[..., slow])[2:].max(initial=0) < TUNING.memory:
                if repaid or stalled or not grow:
                    break
            elif length > LONGEST_WINDOW or (length > TUNING.most_moves / 2 and memory(marks)[2:].max() > APART):
                raise Unmixed(UNMIXED)
            length = int(1.5 * length)
        rung.proposal, rung.moves = chains.proposal, _moves(marks[..., slow])
        rung.moves *= FUNNEL if len(chains.proposal.leading) else 1
        rung.samples = chains.samples(points[-TUNING.particles // 2 :])
        rung.efficiency = 1 / (1 + spread**2) / (1 + chains.steps)
        rung.calls += self.evaluator.calls - before

    def _window(self, chains: Hamiltonian, length: int, prune: bool) -> tuple[Points, Array, Array]:
        """Points to fit to and their gradients, and the chains' `marks` at each move."""
        every = int(length * chains.gradient.size // MOST_KEPT) + 1
        kept, marks = [], []
        for move in range(length):
            chains.step(self.rng, tune=True)
            marks.append(chains.marks)
            if (length - 1 - move) % every == 0:
                kept.append((chains.points, chains.gradient))
        points, gradient = Points.join([points for points, _ in kept]), np.vstack([slope for _, slope in kept])
        if prune:
            late = gradient.reshape(len(kept), -1, self.dim)[len(kept) // 2 :]
            curvature = np.square(late).mean(0) + 1
            sound = np.flatnonzero(self._with_mass(chains.points.log_density(chains.exponents), curvature))
            source = np.resize(sound, len(chains.points))
            source[sound] = sound
            chains.copy(source)
            rows = (source + len(source) * np.arange(len(kept))[:, None]).ravel()
            return points[rows], gradient[rows], np.array(marks)[:, source]
        return points, gradient, np.array(marks)

    def _with_mass(self, height: Array, curvature: Array) -> Array:
        """Which points are not stranded, on a low peak or in a funnel's neck, by a rough Laplace approximation."""
        log_mass = height - np.log(curvature).sum(1) / 2
        return log_mass >= np.quantile(log_mass, 0.75, method="higher") - STRANDED * (np.sqrt(self.dim) + 1)

    def _training(self, points: Points, gradient: Array, exponents: Array) -> Training:
        centre = points.z.mean(0, keepdims=True)

        def curvature(rows: Array) -> Array:
            slopes = self.space.slopes(np.vstack([centre, centre + NUDGE * rows]), exponents)[1]
            return (slopes[0] - slopes[1:]) / NUDGE

        weight, log_target = np.full(len(points), 1 / len(points)), points.log_density(exponents, points.top)
        return Training(weight, log_target, points.z, self.space.coordinates, gradient, curvature)


def _moves(marks: Array) -> int:
    """In which all of these marks are forgotten."""
    gap = marks - marks.mean((0, 1))
    floor = np.where(np.arange(marks.shape[2]) < 2, LEAST_DRIFT, 1e-30)  # a weight that hardly varies has no memory
    correlation = ((gap[1:] * gap[:-1]).mean((0, 1)) / (np.square(gap).mean((0, 1)) + floor)).max()
    return int(np.ceil(np.log(TUNING.memory) / np.log(np.clip(correlation, TUNING.memory, 0.98))))
