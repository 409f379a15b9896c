"""The sources of the final points: draws from a frozen proposal, and chains that bridge from it to its ensemble.

Every stream has 32 independent replicates, and `count` points in each of them for each of its states.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from ...evaluation import Points
from ...inference.kernels import Chains
from ...inference.qmc import Sobol
from ...inference.tuning import TUNING
from ...run.estimate import REPLICATES
from .exploration import Exploration, Rung

STUCK = 0.8  # the correlation between the halves of chains that shows them not to have mixed
DRIFTING = 4.0  # standard errors between those halves
LEAST_CHAINS = 256


class Stream:
    """Quasi-random draws from a rung's proposal as it is now. This is a bridge with no rungs."""

    def __init__(self, rung: Rung, shifts: Array) -> None:
        self.rung, self.proposal, self.shifts, self.count = rung, rung.proposal, shifts, 0
        self.beta = np.zeros(1)  # its states are q^(1−β) p^β
        self.price = REPLICATES * rung.inside  # the calls that one more of `count` costs
        self.step = 1  # `count` is a multiple of this

    def propose(self, sobol: Sobol, count: int) -> Array:
        """The draws that take the stream to `count`, one replicate after another."""
        return self.proposal.sample(sobol.points(self.shifts, self.count, count))

    def advance(self, count: int) -> list[Points]:
        """The points of its chains on the way to `count`. Point i of each part belongs to replicate i mod 32."""
        return []

    @property
    def mixed(self) -> bool:
        return True


class Bridge(Stream):
    """Also chains on a few states from the proposal to the ensemble. The proposal then need not cover its tails."""

    def __init__(self, rung: Rung, shifts: Array, exploration: Exploration) -> None:
        super().__init__(rung, shifts)
        self.rng = exploration.rng
        spread = exploration.chains(rung, np.ones(LEAST_CHAINS)).log_ratio.std()
        self.beta = np.linspace(0, 1, int(np.ceil(spread / TUNING.bridge_spacing + 1e-9)) + 1)
        self.step = max(LEAST_CHAINS // (REPLICATES * (len(self.beta) - 1)), 1)
        self.chains: Chains = exploration.chains(rung, np.repeat(self.beta[1:], REPLICATES * self.step))
        self.thin = max(rung.moves // 4, 1)
        self.price += REPLICATES * (len(self.beta) - 1) * self.thin
        self._history: list[Array] = []
        for _ in range(2 * rung.moves):
            self.chains.step(self.rng, tune=True)

    def advance(self, count: int) -> list[Points]:
        parts, last = [], self.chains.beta == 1
        for _ in range((count - self.count) // self.step):
            for _ in range(self.thin):
                self.chains.step(self.rng)
            parts.append(self.chains.points)
            marks = np.c_[self.chains.log_ratio, self.chains.points.log_l - self.chains.offset, self.chains.points.z]
            self._history.append(marks[last].astype(np.float32))
        return parts

    @property
    def mixed(self) -> bool:
        """Whether the chains at the ensemble neither keep to places of their own, nor drift together."""
        half = len(self._history) // 2
        if half < 2:
            return False
        early, late = np.mean(self._history[:half], 0), np.mean(self._history[half:], 0)
        change = (late - early)[:, :2]
        drifting = np.abs(change.mean(0)) > DRIFTING * change.std(0) / np.sqrt(len(change)) + 1e-3
        early, late = early - early.mean(0), late - late.mean(0)
        stuck = (early * late).mean(0) > STUCK * early.std(0) * late.std(0) + 1e-10
        return not (drifting.any() or stuck.any())
