"""MCMC moves for many chains at once. Each leaves a proposal invariant, so only the target's ratio to it decides."""

from .chains import Chains

__all__ = ["Chains"]
