"""The study of one model's runs, topic by topic. Each topic is left out where the runs cannot support it."""

from __future__ import annotations

from ..outcome import Outcome
from . import data, diagnostics, evidence, tempering
from .study import Published, Study, run_files

__all__ = ["Published", "Study", "discuss", "run_files"]

TOPICS = (
    evidence.evidence,
    evidence.parameters,
    tempering.ladders,
    evidence.gaussians,
    tempering.covolume,
    data.fit,
    data.learning,
)


def discuss(study: Study) -> Outcome:
    topics = TOPICS if study.answers and study.main.parameters else TOPICS[:1]
    return sum((topic(study) for topic in topics), Outcome()) + diagnostics.diagnostics(study.runs)
