"""Ready-made likelihoods."""

from .gaussian import GaussianNoise

__all__ = ["GaussianNoise"]
