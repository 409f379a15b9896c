"""Densities that can be fitted to weighted points, drawn from and evaluated."""

from .interface import Proposal
from .training import Training

__all__ = ["Proposal", "Training"]
