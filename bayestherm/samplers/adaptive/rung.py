"""A rung of the ladder, and what is asked of whatever trains it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from ...arrays import Array
from ...inference.amis import Batch, pool
from ...inference.kernels import Chains
from ...inference.proposals import Proposal
from ...inference.samples import WeightedSamples

WINDOW = 8  # the batches that a rung remembers


@dataclass(eq=False)
class Rung:
    exponents: Array
    proposal: Proposal
    samples: WeightedSamples
    batches: list[Batch] = field(default_factory=list)
    efficiency: float = 1.0  # the effective share of the last calls made for it
    inside: float = 1.0  # the share of its draws that cost a call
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
