"""Ready-made likelihoods, and ways to add and load others."""

from .base import Likelihood, bind, named
from .candles import Supernovae
from .gaussian import GaussianNoise
from .plugins import installed, load
from .readers import bao, supernovae
from .rulers import BAO
from .surveys import desi_dr2, union3, union21

__all__ = [
    "BAO",
    "GaussianNoise",
    "Likelihood",
    "Supernovae",
    "bao",
    "bind",
    "desi_dr2",
    "installed",
    "load",
    "named",
    "supernovae",
    "union3",
    "union21",
]
