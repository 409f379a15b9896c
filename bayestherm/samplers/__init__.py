"""Engines turn a model into a run. Each is a module with `PRECISION`, `MAX_CALLS` and `draw`."""

from .driver import ENGINES, extend, sample

__all__ = ["ENGINES", "extend", "sample"]
