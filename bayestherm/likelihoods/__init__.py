"""Ready-made likelihoods, and ways to add and load others."""

from importlib import import_module
from typing import Any

from .base import Likelihood, bind, named
from .gaussian import GaussianNoise
from .plugins import installed, load

# Cosmology builds on this package, so its likelihoods are offered here by name and load on first use.
_COSMOLOGY = {
    "BAO": "bao",
    "Supernovae": "supernovae",
    "bao": "bao_table",
    "supernovae": "supernova_table",
    "bbn": "early",
    "compressed_cmb": "early",
    "desi_dr2": "surveys.desi",
    "union21": "surveys.union",
    "union3": "surveys.union",
}
__all__ = ["GaussianNoise", "Likelihood", "bind", "installed", "load", "named", *_COSMOLOGY]


def __getattr__(name: str) -> Any:
    if name not in _COSMOLOGY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"..cosmology.{_COSMOLOGY[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
