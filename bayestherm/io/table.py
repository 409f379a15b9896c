"""Tables with named columns, as surveys publish them and as people save them."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from .files import COMMENT, existing, is_number, kind_of, naming, text_of, to_number

Lines = list[tuple[int, str]]
IsHeader = Callable[[set[str]], bool]
SEPARATORS = (";", "\t", "|", ",", " ")
TOP = 500  # lines in which the header or the first row must come
LIGHT_CURVES = ["name", "zcmb", "zhel", "dz", "mb", "dmb"]  # Pantheon's header, which names more than its rows hold


def key(name: str) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    plain = re.sub(r"(?<=\w)\s*[(\[].*", "", str(name)).casefold().replace("μ", "mu").replace("σ", "sigma")
    return re.sub(r"[\W_]", "", plain)


@dataclass(frozen=True)
class Sheet:
    """Columns of cells, not yet judged. `names` is empty if there was no header, and `lines` if it was not text."""

    source: str
    names: Sequence[str]
    columns: Sequence[Any]
    lines: Sequence[int] = ()

    def find(self, aliases: Iterable[str]) -> int | None:
        """The column of the first alias that has one."""
        keys = [key(name) for name in self.names]
        for alias in aliases:
            if keys.count(alias) > 1:
                same = [name for name in self.names if key(name) == alias]
                raise ValueError(f"The columns {same} cannot be told apart. Rename one, or choose with `columns`.")
            if alias in keys:
                return keys.index(alias)
        return None

    def numbers(self, column: int) -> Array:
        """NaN for a cell that is empty or not a number."""
        cells = self.columns[column]
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
            return np.ma.filled(np.ma.array(cells, dtype=float), np.nan).view(np.ndarray)
        return np.array([to_number(cell) if is_number(cell) else np.nan for cell in map(str, cells)])

    def require(self, good: Array, column: int, what: str, rule: str) -> None:
        if not good.all():
            row = int(np.argmin(good))
            line = f" (line {self.lines[row]})" if self.lines else ""
            label = repr(self.names[column]) if self.names else f"column {column + 1}"
            cell = str(self.columns[column][row])
            raise ValueError(f"In row {row + 1}{line}, {what} ({label}) must be {rule}, not {cell!r:.40}.")


def read_sheet(table: Any, is_header: IsHeader) -> Sheet:
    """From a text, CSV, ECSV or FITS file, or from columns in memory. `is_header` judges the keys of a line."""
    if not isinstance(table, str | os.PathLike):
        return _from_columns("The table", table)
    file = existing(table)
    with naming(file):
        if (kind := kind_of(file)) in ("fits", "ecsv"):
            from astropy.table import Table

            try:
                return _from_columns(str(file), Table.read(file, format="fits" if kind == "fits" else "ascii.ecsv"))
            except (OSError, TypeError) as error:
                raise ValueError(f"This {kind.upper()} file cannot be read: {error}") from error
        numbered = enumerate(text_of(file).split("\n"), 1)
        lines = [(i, line) for i, line in numbered if line.strip(" \t\xa0\x1a,;|\"'")]
        try:
            return Sheet(str(file), *_parse(lines, is_header))
        except csv.Error as error:
            raise ValueError(f"This is not a table: {error}") from error


def _from_columns(source: str, table: Any) -> Sheet:
    if not hasattr(table, "keys"):
        raise TypeError("A table is a file's path, an astropy table, a data frame or a dict of columns.")
    names = list(table.keys())
    columns = [np.ma.array(table[name], subok=False) for name in names]
    if len({len(column) for column in columns}) != 1 or not len(columns[0]):
        raise ValueError("A table needs columns of one length, with at least one row.")
    return Sheet(source, list(map(str, names)), [c.astype(str) if c.dtype.kind == "S" else c for c in columns])


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(re.sub(r"\s#\s.*", "", line).split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().strip("'") for cell in cells]


def _parse(lines: Lines, is_header: IsHeader) -> tuple[list[str], list[Any], list[int]]:
    """The first layout in which the rows line up."""
    faults = []
    for names, separator, body in _layouts(lines, is_header):
        rows = [_split(line, separator) for _, line in body]
        try:
            return names, _align(names, rows, body, separator), [i for i, _ in body]
        except ValueError as fault:
            faults.append(fault)
    raise faults[0] if faults else ValueError("No rows of numbers were found.")


def _layouts(lines: Lines, is_header: IsHeader) -> Iterator[tuple[list[str], str, Lines]]:
    """Each header, separator and rows that the top of the file allows, likeliest first."""
    plain = [(i, line) for i, line in lines if not COMMENT.match(line)]
    comments = [(i, line.replace("#", "", 1)) for i, line in lines[:TOP] if COMMENT.match(line)]
    for candidates in (plain[:TOP], comments):
        found = False
        for at, line in reversed(candidates):
            for separator in SEPARATORS:
                if is_header(set(map(key, names := _split(line, separator)))):
                    found, body = True, [row for row in plain if row[0] > at]
                    while body and not any(map(is_number, _split(body[0][1], separator))):  # units, or a rule
                        del body[0]
                    yield names, separator, body
        if found and candidates is not comments:
            return
    for separator in SEPARATORS:
        top = [_split(line, separator) for _, line in plain[:TOP]]
        if (start := next((i for i, cells in enumerate(top) if _is_row(cells)), None)) is not None:
            above = top[start - 1] if start and sum(map(bool, top[start - 1])) == sum(map(bool, top[start])) else []
            damaged = any(map(is_number, above))  # a first row with a bad cell, and not a header of unknown names
            yield [] if damaged else above, separator, plain[start - damaged :]


def _is_row(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= max(2, sum(map(bool, cells)) - 1)


def _align(names: list[str], rows: list[list[str]], body: Lines, separator: str) -> list[Any]:
    """The columns. A row of another width has lost or gained a cell, and nobody can say where."""
    if not rows:
        raise ValueError("There are no rows below the header.")
    short = list(map(key, names[: len(LIGHT_CURVES)])) == LIGHT_CURVES and len(rows[0]) >= len(LIGHT_CURVES)
    model = rows[0] if short or not names else names
    width = max(i + 1 for i, cell in enumerate(model) if cell)
    for (line, _), row in zip(body, rows, strict=True):
        if any(row[max(width, len(model)) :]) or (len(row) < width and separator == " "):
            raise ValueError(
                f"Line {line} has {len(row)} fields, but the {'header' if model is names else 'first row'} has {width}."
            )
        row += [""] * (width - len(row))
    columns = list(zip(*(row[:width] for row in rows), strict=True))
    del names[width:]
    return columns if names else [column for column in columns if any(column)]
