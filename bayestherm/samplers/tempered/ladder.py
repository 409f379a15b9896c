"""A ladder that places its own rungs: a tree of ensembles, rooted at exact draws from the prior."""

from __future__ import annotations

import numpy as np

from ...arrays import Array, effective_size, log_sum_exp, normalise, resample
from ...evaluation import POSTERIOR, REFERENCE, powers
from ...inference.samples import largest_step
from ...run.record import Support
from ..request import NoResult
from .walkers import ZERO, Mover, Z, energy

OVERLAP = 0.5  # the effective share of a rung's points that the next rung keeps
# Weights cannot show what a wider ensemble holds, nor can a quadrature follow a long step. So no power changes more.
HEATING, COOLING = 2.0, 4.0
MOST_RUNGS = 400
TRUNCATED_SHARE = 0.02
FLOOR_LEFT = 1e-9  # the share of the first rung that may stay on a floor


class Ladder:
    """Rung k has the ensemble `powers[k]` and the walkers `walkers[k]`, and exchanges with `parents[k]`."""

    def __init__(self, mover: Mover, first: Array, count: int, floor: float) -> None:
        self.mover, self.prior = mover, mover.evaluator.model.prior
        self.powers, self.parents, self.walkers = REFERENCE[None], np.array([0]), first[None, :count].copy()
        self.floor = max(floor, ZERO)  # a ln L that stands for L = 0. The first step leaves it behind
        self.complete = True  # False once a rung is given up because its Z is infinite
        self.steps = 0
        self.acceptance = self.exchange = np.zeros(1)  # each rung's latest rates of moves, and of swaps with its parent
        self._recent = [first]  # a sample of each rung, from which the next one is placed and started
        # The exact draws give Z without bias. However noisy, that is rarely far above the truth (Markov's inequality).
        self.rough_log_z = float(log_sum_exp(energy(first, POSTERIOR - REFERENCE)) - np.log(len(first)))
        self._walk(0, POSTERIOR)
        self._require_posterior()

    def __len__(self) -> int:
        return len(self.powers)

    @property
    def spine(self) -> Array:
        """The rungs from the prior to the posterior, in order."""
        on = np.flatnonzero(np.isclose(self.powers[:, 0] + self.powers[:, 1], 1, 0, 1e-12))
        on = on[self.powers[on, 1] == self.powers[on, 2]]
        return on[np.argsort(self.powers[on, 2])]

    @property
    def bridgeable(self) -> Array:
        """The rungs that one between would bring closer to their parent. None can, on the step off the floor."""
        on_floor = (self.walkers[..., -2] <= self.floor).mean(1) > 0.5
        return (on_floor | ~on_floor[self.parents]) & (np.arange(len(self)) > 0)

    def cover(self, support: Support) -> None:
        """Place rungs from the posterior, or from the prior, to every state of the support."""
        posterior = self.spine[-1]
        if self.prior.flat:  # only λ/T matters, and the way from a proper prior has passed all that is hotter
            ratios = [lam / T for Ts, lams in support.rectangles for T in Ts for lam in lams]
            if max(ratios) > 1:
                self._walk(posterior, powers(1, max(ratios)))
            if min(ratios) < 1 and not self.prior.proper:
                self._walk(posterior, powers(1, min(ratios)))
            return
        for temperatures, (low, high) in support.rectangles:
            self._cover_rectangle(posterior, temperatures, low, high)

    def _cover_rectangle(self, posterior: int, temperatures: tuple[float, float], low: float, high: float) -> None:
        """Rungs along T at the lowest λ, where ensembles are widest, and from each of those along λ."""
        cold, hot = temperatures
        if cold / HEATING < 1 < hot * HEATING and high > max(low, 1):
            self._walk(posterior, powers(1, high))
        if cold == hot == 1 and self.prior.proper and (low < high or high <= 1):
            return
        base = 0 if low < 1 and self.prior.proper else posterior
        start = self._walk(base, powers(1, low))[-1] if low else 0
        for T in (min(cold, 1), max(hot, 1)):
            for rung in self._walk(start, powers(T, low), powers(1, low))[1:]:
                here = 1 / self.powers[rung, 1]
                if cold / HEATING < here < hot * HEATING and low < high:
                    self._walk(rung, self.powers[rung, 1] * np.array([0, 1, high]))
            if not self.complete and low < high and T > 1:  # the data may keep Z finite where the hot prior's is not
                self._walk(posterior, powers(T, high))

    def _walk(self, rung: int, end: Array, start: Array | None = None) -> list[int]:
        """Add rungs on the straight line to the powers `end`, from the rung's own or their equal, `start`."""
        path, here = [rung], self.powers[rung] if start is None else start
        while not np.array_equal(here, end):
            sample = self._recent[path[-1]]
            here = _next_powers(sample, here, end, self.floor if here[2] == 0 else ZERO)
            log_weight = energy(sample, here - self.powers[path[-1]])
            chosen = resample(normalise(log_weight), self.walkers.shape[1], self.mover.rng)
            walkers, recent = self._settle(sample[chosen], here)
            if self.truncated(walkers[None])[0] > TRUNCATED_SHARE:
                self.complete = False
                break
            self._add(here, path[-1], walkers)
            self._recent.append(recent)
            path.append(len(self) - 1)
            self.mover.evaluator.report("placing rungs")
        return path

    def _settle(self, walkers: Array, exponents: Array) -> tuple[Array, Array]:
        """Let resampled walkers move apart. Returns them, and a larger sample from their last steps."""
        recent = []
        for _ in range(8):
            for _ in range(2 + self.mover.dim // 2):
                self.mover.step(walkers[None], exponents[None])
            recent.append(walkers.copy())
        return walkers, np.concatenate(recent[3:])

    def _add(self, exponents: Array, parent: int, walkers: Array) -> None:
        if len(self) == MOST_RUNGS:
            raise NoResult(f"the ladder needs more than {MOST_RUNGS} rungs. Ask for a narrower range of T and λ.")
        self.powers, self.parents = np.vstack([self.powers, exponents]), np.append(self.parents, parent)
        self.walkers = np.concatenate([self.walkers, walkers[None]])

    def truncated(self, walkers: Array) -> Array:
        """The share of each rung's walkers that have run off towards infinity."""
        return self.prior.truncated(walkers[..., Z].reshape(-1, self.mover.dim)).reshape(len(walkers), -1).mean(1)

    def split(self, rungs: Array) -> None:
        """Put a new rung halfway between each of these and its parent."""
        for rung in rungs:
            parent = self.parents[rung]
            self._add((self.powers[rung] + self.powers[parent]) / 2, parent, self.walkers[rung])
            self.parents[rung] = len(self) - 1

    def drop(self, lost: Array) -> None:
        """Give up the rungs of a mask, and all that hang on them."""
        while (lost[self.parents] > lost).any():
            lost = lost | lost[self.parents]
        self.parents = (np.cumsum(~lost) - 1)[self.parents[~lost]]
        self.powers, self.walkers, self.complete = self.powers[~lost], self.walkers[~lost], False
        self._require_posterior()

    def _require_posterior(self) -> None:
        if self.powers[self.spine[-1], 2] != 1:
            raise NoResult("the walkers ran off to infinity, so the posterior cannot be normalised.")

    def advance(self, samples: int, thin: int) -> Array:
        """Move and exchange, and return every `thin`-th state of the walkers."""
        chain, moved, swapped = np.empty((samples, *self.walkers.shape)), np.zeros(len(self)), np.zeros(len(self))
        rounds = _disjoint_pairs(self.parents)
        for state in chain:
            for _ in range(thin):
                moved += self.mover.step(self.walkers, self.powers)
                for rungs in rounds:
                    swapped[rungs] += self.mover.exchange(self.walkers, self.powers, rungs, self.parents[rungs])
            state[:] = self.walkers
        self.steps += samples * thin
        self.acceptance, self.exchange = moved / (samples * thin), swapped / (samples * thin)
        return chain


def _next_powers(sample: Array, here: Array, end: Array, floor: float) -> Array:
    """The furthest powers towards `end` that a sample of the ensemble `here` still describes above the floor."""
    with np.errstate(divide="ignore", invalid="ignore"):
        room = np.where(end > here, COOLING - 1, 1 / HEATING - 1) * here / (end - here)
    share = room[1:][(here[1:] > 0) & (end[1:] != here[1:])].min(initial=1.0)
    slope = energy(sample, end - here)
    above = sample[:, -2] > floor
    kept = slope[above] if end[2] > 0 and above.any() else slope
    step = largest_step(lambda t: effective_size(normalise(t * share * kept)) >= OVERLAP * len(kept))
    if floor > ZERO and end[2] > 0 and above.any():
        # A rung that the floor still held would lose the few walkers above it, and never find the way back.
        step = max(step, largest_step(lambda t: normalise(t * share * slope)[~above].sum() >= FLOOR_LEFT))
    share *= step
    # Two even steps are better than a full one and a sliver.
    return end if share >= 1 - 1e-9 else here + (min(share, 0.5) if share > 0.9 else share) * (end - here)


def _disjoint_pairs(parents: Array) -> list[Array]:
    """The rungs, in rounds within which no rung or parent is used twice."""
    rounds: list[list[int]] = []
    for rung in range(1, len(parents)):
        free = (x for x in rounds if not {rung, parents[rung]} & {*x, *parents[x]})
        if (chosen := next(free, None)) is None:
            rounds.append([rung])
        else:
            chosen.append(rung)
    return [np.array(x) for x in rounds]
