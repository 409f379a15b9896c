"""Whole analyses, described in TOML files."""

from .job import Job
from .outcome import Chapter, Figure, Outcome
from .runner import Finished, run
from .settings import Pipeline, Section

__all__ = ["Chapter", "Figure", "Finished", "Job", "Outcome", "Pipeline", "Section", "run"]
