"""The one reader of tables: surveys', samplers' and users' own."""

import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import unknown
from .files import FITS, contents, decode, naming
from .parsing import GROUPED, Lines, key, parse, to_numbers


@dataclass(frozen=True)
class Table:
    """Columns by name or by number from 0. `table["x"]` is an array of finite numbers, or an error that names the row.

    Attributes
    ----------
    names
        The header, which is empty if there was none. Case, punctuation and a unit in brackets need not be repeated.
    lines, comments
        For a text file: the line of each row, and the `#` comments by their lines.
    decimal
        The decimal mark.
    reparse
        Parses the file again as text, where `columns` were read straight into numbers.
    """

    source: str
    names: Sequence[str]
    columns: Sequence[Any]
    lines: Sequence[int] = ()
    comments: Lines = field(default_factory=dict)
    decimal: str = "."
    reparse: Callable[[], Any] | None = field(default=None, repr=False)

    def __getitem__(self, name: str | int) -> Array:
        with naming(self.source):
            column = self.index(name)
            values = self.numbers(column)
            self.require(np.isfinite(values), column, "the value", "a finite number")
        return values

    @cached_property
    def values(self) -> Array:
        """Every cell, with shape (rows, columns). One that is empty or not a number is NaN."""
        return np.column_stack([self.numbers(column) for column in range(len(self.columns))])

    @cached_property
    def _written(self) -> Sequence[Any]:
        return self.reparse()[1] if self.reparse and isinstance(self.columns, np.ndarray) else self.columns

    def text(self, name: str | int) -> list[str]:
        """The cells of a column, as they are written."""
        with naming(self.source):
            return list(map(str, self._written[self.index(name)]))

    def index(self, name: str | int) -> int:
        if not isinstance(name, str):
            return range(len(self.columns))[name]
        column = self.names.index(name) if self.names.count(name) == 1 else self.find([key(name)])
        if column is None:
            headless = f"No header names {name!r}. Add a first line that names the columns."
            raise ValueError(unknown("column", name, self.names) if self.names else headless)
        return column

    def find(self, aliases: Iterable[str]) -> int | None:
        """The column of the first alias, as a `key`, that has one."""
        for alias in aliases:
            same = [name for name in self.names if key(name) == alias]
            if len(same) > 1:
                raise ValueError(f"The columns {same} cannot be told apart. Rename one.")
            if same:
                return self.names.index(same[0])
        return None

    def numbers(self, column: int) -> Array:
        """NaN for a cell that is empty or not a number."""
        return to_numbers(self.columns[column], self.decimal)

    def require(self, good: Array, column: int, what: str, rule: str) -> None:
        """Raise a ValueError that names the first row where `good` fails."""
        if not good.all():
            row = int(np.argmin(good))
            line = f" (line {self.lines[row]})" if self.lines else ""
            label = repr(self.names[column]) if self.names else f"column {column + 1}"
            cell = str(self._written[column][row])
            hint = " Write numbers without thousands separators." if GROUPED.match(cell) else ""
            raise ValueError(f"In row {row + 1}{line}, {what} ({label}) must be {rule}, not {cell!r:.40}.{hint}")


def read_table(source: Any, expect: Iterable[str] = ()) -> Table:
    """Read a table, however it was saved. No row is dropped, and no cell is guessed.

    Parameters
    ----------
    source
        A text, CSV, ECSV or FITS file, which may be packed as .gz, .bz2 or .xz. Or an astropy table, a data frame
        or a dict of columns.
    expect
        Names that the header may have. They tell it from a title or a row of units.

    Returns
    -------
    Table
        `table["x"]` is a column of numbers, `table.text("name")` one of text, and `table.names` the header.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_columns("The table", source)
    with contents(source) as raw:
        if raw.startswith((FITS, b"# %ECSV")):
            from astropy.table import Table as AstropyTable

            kind = "fits" if raw.startswith(FITS) else "ascii.ecsv"
            return _from_columns(str(source), AstropyTable.read(io.BytesIO(raw), format=kind))
        parse_it = partial(parse, decode(raw), tuple(expect))
        table = Table(str(source), *parse_it(numeric=True), reparse=parse_it)
        if not table.lines:
            raise ValueError("No rows of numbers were found.")
    return table


def _from_columns(source: str, table: Any) -> Table:
    if not hasattr(table, "keys"):
        raise TypeError("A table is a file's path, an astropy table, a data frame or a dict of columns.")
    columns = [list(map(str, table[name])) for name in table.keys()]  # noqa: SIM118 (astropy iterates over rows)
    if len(set(map(len, columns))) != 1 or not columns[0]:
        raise ValueError("A table needs columns of one length, with at least one row.")
    return Table(source, list(map(str, table.keys())), columns)
