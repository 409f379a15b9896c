"""Small tables that print readably in a terminal, in Jupyter, in a report and in a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import Any

import numpy as np

from . import latex

SMALL = 1e-3


@dataclass(frozen=True)
class Cell:
    """Text that a paper would set otherwise: as `typeset`, in which `$...$` is mathematics."""

    text: str
    typeset: str

    def __str__(self) -> str:
        return self.text


def probability(log_p: float) -> Cell:
    """To two digits, and as a power of ten where it is tiny or nearly 1, so that it never reads as 0 or 1."""
    if -SMALL < log_p < 0:
        rest = probability(np.log(-np.expm1(log_p)))
        return Cell(f"1 − {rest.text}", f"1 − {rest.typeset}")
    if not -np.inf < log_p < np.log(SMALL):
        text = f"{np.exp(log_p):.3f}" if log_p > np.log(0.1) else f"{np.exp(log_p):#.2g}"
        return Cell(text, text)
    exponent = f"{log_p / np.log(10):.1f}"
    return Cell(f"10^{exponent}", f"$10^{{{exponent}}}$")


@dataclass(frozen=True)
class Table:
    """Cells are anything that `format` can write, and are always treated as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    note: str = ""

    @classmethod
    def of(cls, columns: Mapping[str, Any], title: str = "", note: str = "") -> Table:
        """From named arrays or estimates that broadcast together, with a row for each of the first 20 elements."""
        shape = np.broadcast_shapes(*map(np.shape, columns.values()))
        full = [x + np.zeros(shape) if hasattr(x, "error") else np.broadcast_to(x, shape) for x in columns.values()]
        rows = [[f"{x[i]:g}" if isinstance(x[i], float) else x[i] for x in full] for i in islice(np.ndindex(shape), 20)]
        more = int(np.prod(shape)) - len(rows)
        return cls(list(columns), rows, title, f"and {more:,} more rows\n{note}".strip() if more else note)

    def _cells(self) -> list[list[str]]:
        return [[format(cell) for cell in row] for row in (self.header, *self.rows)]

    def __str__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join(filter(None, [self.title, *lines, self.note]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        head, *body = (
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for row, tag in zip(self._cells(), ["th"] + ["td"] * len(self.rows), strict=True)
        )
        caption = f"<caption>{escape(self.title)}</caption>" if self.title else ""
        note = f"<p>{escape(self.note)}</p>" if self.note else ""
        return f"<table>{caption}<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>{note}"

    def latex(self) -> str:
        """A `table` environment that needs no package. The title and the note are its caption."""
        head, *body = (
            " & ".join(latex.label(x.typeset) if isinstance(x, Cell) else latex.escape(format(x)) for x in row) + r" \\"
            for row in (self.header, *self.rows)
        )
        caption = latex.escape(" ".join(filter(None, [self.title and f"{self.title.rstrip('.')}.", self.note])))
        lines = [r"\begin{table}[htbp]", r"\centering", *[f"\\caption{{{caption}}}\\smallskip"] * bool(caption)]
        lines += [r"\renewcommand{\arraystretch}{1.3}", f"\\begin{{tabular}}{{{'l' * len(self.header)}}}"]
        return "\n".join([*lines, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}"])


class Printable:
    """A result that shows itself as its `table()`. A dataclass that inherits this needs `repr=False`."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def latex(self) -> str:
        return self.table().latex()
