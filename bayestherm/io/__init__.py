"""Other samplers' runs in, and ours out."""

from .export import to_anesthetic, to_arviz, to_csv, to_getdist
from .reading import read

__all__ = ["read", "to_anesthetic", "to_arviz", "to_csv", "to_getdist"]
