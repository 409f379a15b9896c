"""Whole analyses, described in TOML files."""

from .job import Job
from .outcome import Chapter, Figure, Outcome
from .settings import Pipeline, Section

__all__ = ["Chapter", "Figure", "Job", "Outcome", "Pipeline", "Section"]
