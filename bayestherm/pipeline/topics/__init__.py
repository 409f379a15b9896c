"""The study of one model's runs, topic by topic. Each topic is left out where the runs cannot support it."""

from __future__ import annotations

from collections.abc import Callable

from ...errors import warn
from ..outcome import Chapter, Outcome
from . import data, diagnostics, evidence, sensitivity, tempering
from .study import Published, Study, run_files

__all__ = ["Published", "Study", "discuss", "run_files"]

TOPICS = (
    evidence.evidence,
    data.plausibility,
    evidence.parameters,
    sensitivity.sensitivity,
    tempering.ladders,
    evidence.gaussians,
    tempering.covolume,
    data.fit,
    data.learning,
)


def discuss(study: Study) -> Outcome:
    topics = TOPICS if study.answers and study.main.parameters else TOPICS[:1]
    return sum((_attempt(topic, study) for topic in topics), Outcome()) + diagnostics.diagnostics(study.runs)


def _attempt(topic: Callable[[Study], Outcome], study: Study) -> Outcome:
    try:
        return topic(study)
    except Exception as error:  # users' own functions run here, and one topic must not cost the others
        message = f"The topic {topic.__name__!r} is left out. {type(error).__name__}: {error}"
        warn(message)
        return Outcome(chapters=[Chapter("Left out", [message])])
