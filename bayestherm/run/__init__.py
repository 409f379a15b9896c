"""The run, which every sampler leaves behind, and what is read from it: states, estimates and their reliability."""

from .run import Run, load

__all__ = ["Run", "load"]
