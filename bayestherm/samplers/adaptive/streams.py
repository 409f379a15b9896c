"""The sources of the final points: draws from a frozen proposal, and chains that bridge from it to its ensemble.

Every stream has 32 independent replicates, and `count` points in each of them for each of its states.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from ...evaluation import Points
from ...inference.kernels import Chains
from ...inference.qmc import Sobol
from ...inference.samples import TYPICAL
from ...inference.tuning import TUNING
from ...run.estimate import REPLICATES
from .rung import Rung, Trainer

STUCK = 0.8  # the correlation between the halves of chains that shows them not to have mixed
DRIFTING = 4.0  # standard errors between those halves
LEAST_DRIFT = 0.01  # nats
MOST_STATES = 32
UNMIXED = "the chains have not mixed: they keep to separate modes, or move too slowly. Rescale or split the model."


class Stream:
    """Quasi-random draws from a rung's proposal as it is now. This is a bridge with no rungs."""

    def __init__(self, rung: Rung, shifts: Array, inside: float = 1.0) -> None:
        self.rung, self.proposal, self.shifts, self.count = rung, rung.proposal, shifts, 0
        self.beta = np.zeros(1)  # its states are q^(1−β) p^β
        self.price = REPLICATES * inside  # the calls that one more of `count` costs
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

    def __init__(self, rung: Rung, shifts: Array, trainer: Trainer, rng: np.random.Generator) -> None:
        super().__init__(rung, shifts)
        self.rng = rng
        typical = rung.samples.draws(rung.exponents, TYPICAL, rng)
        spread = np.std(typical.log_density(rung.exponents, typical.top) - rung.proposal.log_prob(typical.z))
        states = int(np.clip(np.round(spread / TUNING.bridge_spacing), 1, MOST_STATES))
        self.beta = np.linspace(0, 1, states + 1)
        self.step = max(trainer.least_chains // (REPLICATES * states), 1)
        self.chains: Chains = trainer.chains(rung, np.repeat(self.beta[1:], REPLICATES * self.step))
        self.thin = max(rung.moves // 4, 1)
        self._history: list[Array] = []
        for _ in range(2 * rung.moves + states):
            self.chains.step(rng, tune=True)
        self.price += REPLICATES * states * self.thin * self.chains.steps

    def advance(self, count: int) -> list[Points]:
        parts, last = [], self.chains.beta == 1
        for _ in range((count - self.count) // self.step):
            for _ in range(self.thin):
                self.chains.step(self.rng)
            parts.append(self.chains.points)
            self._history.append(self.chains.marks[last])
        return parts

    @property
    def mixed(self) -> bool:
        return mixed(np.array(self._history))


def memory(marks: Array) -> Array:
    """For each mark, the correlation over chains between its means in the two halves of the moves, on axis 0."""
    early, late = (half.mean(0, dtype=float) for half in np.array_split(marks, 2))
    early, late = early - early.mean(0), late - late.mean(0)
    spread = early.std(0) * late.std(0)
    return np.divide((early * late).mean(0), spread, out=np.ones(len(spread)), where=spread > 0)


def mixed(marks: Array) -> bool:
    """Whether chains neither keep to places of their own, nor drift together."""
    if len(marks) < 4:
        return False
    early, late = (half.mean(0, dtype=float) for half in np.array_split(marks[..., :2], 2))
    change = late - early
    drifting = np.abs(change.mean(0)) > DRIFTING * change.std(0) / np.sqrt(len(change)) + LEAST_DRIFT
    stuck = memory(marks) > STUCK
    stuck[:2] &= late.std(0) > LEAST_DRIFT  # a weight or an energy that hardly varies may be anything
    return not (drifting.any() or stuck.any())
