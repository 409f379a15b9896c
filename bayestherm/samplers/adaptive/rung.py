"""A rung of the ladder, and what is asked of whatever trains it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from ...arrays import Array
from ...inference.amis import Batch, pool
from ...inference.kernels import Chains
from ...inference.proposals import Proposal
from ...inference.samples import WeightedSamples
from ...inference.space import Space

PILOT = 128  # draws that show how many are lost
WINDOW = 8  # the batches that a rung remembers


@dataclass(eq=False)
class Rung:
    exponents: Array
    proposal: Proposal
    samples: WeightedSamples
    batches: list[Batch] = field(default_factory=list)
    efficiency: float = 1.0  # the effective share of the last calls made for it
    chains: Chains | None = None  # where no proposal covers the ensemble
    moves: int = 1  # that the chains need to forget
    calls: int = 0
    mends: int = 0

    def add(self, *batches: Batch) -> None:
        self.batches = [*self.batches, *batches][-WINDOW:]
        self.samples = pool(self.batches)


@dataclass(eq=False)
class Stop:
    """An ensemble on a route, and the rung that serves it."""

    exponents: Array
    rung: Rung


def inside(space: Space, proposal: Proposal) -> float:
    """The share of a proposal's draws that cost a call."""
    if not (
        len(space.coordinates.bounded) or len(space.coordinates.periodic) or space.symmetry or space.prior.constraint
    ):
        return 1.0
    return max(space.share_inside(proposal.sample(space.rng.random((PILOT, space.dim + 1)))), 1 / PILOT)


class Trainer(Protocol):
    least_chains: int  # that make a batch worth its overhead
    work: float  # coordinates scored under a component, or the like of that: the engine's own time, without a clock

    def settle(self, rung: Rung, thorough: bool = False) -> None:
        """Give a rung points and a proposal of its own, beginning with those that it has."""

    def mend(self, rung: Rung, batches: list[Batch]) -> None:
        """Do better, after the final draws, which are these batches, did badly."""

    def refit(self, rung: Rung, thorough: bool = False) -> float:
        """Fit to the points that it has. Returns the share of the ensemble that the old proposal was seen to miss."""

    def chains(self, rung: Rung, beta: Array) -> Chains:
        """Chains on the way from its proposal to its ensemble, which begin at draws of the latter."""
