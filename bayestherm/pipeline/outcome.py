"""What an analysis hands back. The terminal output, summary.json, the figures and the report are all made from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..run.display import Table


@dataclass(frozen=True)
class Figure:
    """Saved as NAME.png, and NAME.pdf on request. `draw` returns matplotlib axes, or an array of them."""

    name: str
    caption: str
    draw: Callable[[], Any]


Part = str | Table | Figure


@dataclass(frozen=True)
class Chapter:
    """One heading of the report, over sentences in plain words, tables and figures, in the order given.

    All text is plain, never markup. The terminal shows the sentences and tables too, unless `terminal` is False.
    """

    title: str
    parts: Sequence[Part]
    terminal: bool = True


@dataclass(frozen=True)
class Outcome:
    """The whole result of an analysis.

    Parameters
    ----------
    summary
        Entries of summary.json: nested dicts and lists of numbers, arrays, text and `Estimate` objects.
    chapters
        The report.
    files
        Other files, by name: a function that writes to a path, or for a CSV file its columns by name,
        where an `Estimate` becomes the two columns NAME and NAME_error.
    failed
        No run gave a result. The folder is written all the same, since it says why.
    references
        The keys in data/references.bib of the methods that were used. Those of the data and engines are added.
    """

    summary: Mapping[str, Any] = field(default_factory=dict)
    chapters: Sequence[Chapter] = ()
    files: Mapping[str, Callable[[Path], object] | Mapping[str, Any]] = field(default_factory=dict)
    failed: bool = False
    references: Sequence[str] = ()

    def __add__(self, other: Outcome) -> Outcome:
        summary, files = {**self.summary, **other.summary}, {**self.files, **other.files}
        chapters, references = [*self.chapters, *other.chapters], [*self.references, *other.references]
        return Outcome(summary, chapters, files, self.failed or other.failed, references)
