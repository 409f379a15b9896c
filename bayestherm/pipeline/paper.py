"""tables.tex and references.bib: a pipeline's results and sources, for a paper."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..bundled import DATA
from ..run import Run, latex
from ..run.display import Table
from .models import data_sets
from .outcome import Outcome

ALWAYS = ("bayestherm", "Kuntz2024")
ENGINES = {"emcee": ("ForemanMackey2013", "Shirts2008"), "dynesty": ("Skilling2006", "Speagle2020")}
MOST_WAITING = 12  # tables between page breaks, since LaTeX can hold only so many
PREAMBLE = r"""% Compiles as it is with pdflatex. Each table needs no package, and can be pasted into a paper.
\documentclass{article}
\usepackage[landscape, margin=15mm]{geometry}
\begin{document}"""


def files(outcome: Outcome, title: str, runs: Iterable[Run]) -> Outcome:
    def write_tables(path: Path) -> None:
        path.write_text(tables(outcome, title), encoding="ascii")

    def write_references(path: Path) -> None:
        path.write_text(bibliography([*ALWAYS, *sources(runs), *outcome.references]), encoding="utf-8")

    return Outcome(files={"tables.tex": write_tables, "references.bib": write_references})


def tables(outcome: Outcome, title: str) -> str:
    blocks = [PREAMBLE, f"\\section*{{{latex.escape(title)}}}"]
    for chapter in outcome.chapters:
        for table in (part for part in chapter.parts if isinstance(part, Table)):
            blocks.append(replace(table, title=table.title or chapter.title).latex())
            if len(blocks) % MOST_WAITING == 0:
                blocks.append(r"\clearpage")
    return "\n\n".join([*blocks, "\\end{document}\n"])


def sources(runs: Iterable[Run]) -> list[str]:
    """The references of the engines and the data."""
    found: list[str] = []
    for run in runs:
        found += ENGINES.get(run.engine, ())
        for part in data_sets(run.model.log_likelihood) if run.model else []:
            own = getattr(part, "references", ())
            found += [own] if isinstance(own, str) else own
    return found


def bibliography(references: Iterable[str]) -> str:
    """Each reference is the key of a bundled entry, or a BibTeX entry of the user's own."""
    bundled = re.finditer(r"^@\w+\{(\w+),.*?^\}", (DATA / "references.bib").read_text(encoding="utf-8"), re.S | re.M)
    entries = {match[1]: match[0] for match in bundled}
    return "\n\n".join(entries.get(reference, reference).strip() for reference in dict.fromkeys(references)) + "\n"
