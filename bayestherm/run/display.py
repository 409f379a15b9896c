"""Small tables that print readably in a terminal, in Jupyter and in a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import Any

import numpy as np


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


class Printable:
    """A result that shows itself as its `table()`. A dataclass that inherits this needs `repr=False`."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
