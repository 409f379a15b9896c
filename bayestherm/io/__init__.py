"""Tables and other samplers' runs in, and ours out."""

from .export import to_anesthetic, to_arviz, to_csv, to_getdist
from .reading import read
from .table import Table, read_table

__all__ = ["Table", "read", "read_table", "to_anesthetic", "to_arviz", "to_csv", "to_getdist"]
