"""A text as columns. The `csv` module splits it, or NumPy if it is all numbers. This only says where the rows begin."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np

from ..arrays import Array

Lines = dict[int, str]  # by their number from 1
Rows = dict[int, list[str]]
TOP = 100  # lines that show the layout
FILLER = " \t\xa0\x1a,;|\"'`-=:"  # a line of only these is a blank row, a rule or a fence
COMMENT = re.compile(r"""[ \t"']*#(?!N/?[AVD]\b|[¡¿]?[A-Z/0]+[!?]|##+[,;\t])""")  # not a spreadsheet's #N/A or #DIV/0!
NUMBER = re.compile(r"(?i)[-+−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[ed][-+−]?\d+|[-+]\d{3})?|inf|infinity|nan)")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,' ]\d{3}")  # as by a thousands separator
EXPONENT = re.compile(r"(?i)[ed][-+]\d\d+$")  # as programs write a whole one
MISSING = re.compile(r"(?i)#.*|n/?a|null|none|\?|")
UNIT = re.compile(r"(?<=\w)\s*[(\[][^)\]]*[)\]]")
LIGHT_CURVES = ["name", "zcmb", "zhel", "dz", "mb", "dmb"]  # Pantheon's header, which names more than its rows hold


def key(name: str) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name).casefold().replace("μ", "mu").replace("σ", "sigma"))


def to_numbers(cells: Sequence[str], decimal: str = ".") -> Array:
    """NaN for a cell that is no number, or that may be a thousand times another: 1,234 alone, or 1.234 beside 0,5."""
    if decimal == ".":
        with suppress(ValueError):
            return np.array(cells, dtype=float)
    sure = (x if NUMBER.fullmatch(x) and (decimal in x or not GROUPED.fullmatch(x)) else "nan" for x in cells)
    plain = " ".join(sure).translate(str.maketrans(",−Dd", ".-ee"))
    return np.array(re.sub(r"(?<=\d)(?=[-+])", "e", plain).split(), dtype=float)  # Fortran writes 1e-100 as 0.1-099


def count_numbers(cells: Iterable[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def parse(text: str, expect: Iterable[str], numeric: bool = False) -> tuple[list[str], Any, list[int], Lines, str]:
    """The fields of a `Table` after its source. If `numeric`, the columns may come as numbers, which is fast."""
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(FILLER)}
    comments = {n: lines.pop(n).replace("#", "", 1).strip() for n in list(lines) if COMMENT.match(lines[n])}
    separator, names, width, first = _layout(dict(islice(lines.items(), TOP)), comments, set(map(key, expect)))
    body = {number: line for number, line in lines.items() if number >= first > 0}
    if numeric and body:
        with suppress(ValueError):
            values = np.loadtxt(list(body.values()), delimiter=separator.strip(" ") or None, comments=None)
            return names, values.reshape(len(body), width).T, list(body), comments, "."
    rows = _split(body, separator, strict=True)
    # Between marks, a last column of remarks may be left off. Any other short row has lost a cell, nobody knows which.
    optional = separator != " " and not any(count_numbers(cells[width - 1 :]) for cells in rows.values())
    for number, cells in rows.items():
        if len(cells) < width - optional or any(cells[width:]):
            raise ValueError(f"Line {number} has {len(cells)} fields, but the table has {width}.")
    columns = [x for x in zip(*([*cells, ""][:width] for cells in rows.values()), strict=True) if names or any(x)]
    commas = [cell for cells in columns for cell in cells if "," in cell and not GROUPED.fullmatch(cell)]
    return names, columns, list(rows), comments, "," if count_numbers(commas) else "."


def _split(lines: Lines, separator: str, strict: bool = False) -> Rows:
    """The separator " " stands for any run of white space."""
    numbers, texts = list(lines), list(lines.values())
    if separator == " ":  # without a remark, a stray mark, a unit, or a spreadsheet's quotes around the whole line
        texts = [" ".join(re.sub(r'\s#\s.*|[,;](?!\d)|^"([^"]*)"$', r" \1", UNIT.sub("", x)).split()) for x in texts]
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
    rows = ((numbers[reader.line_num - 1], cells) for cells in reader)  # a quoted cell may span lines
    return {number: [cell.strip().strip("'") for cell in cells] for number, cells in rows}


def _layout(top: Lines, comments: Lines, expected: set[str]) -> tuple[str, list[str], int, int]:
    """The separator, the names, the count of columns, and the line on which the rows begin."""
    lines = dict(islice(comments.items(), 1)) | top  # the header may be the first comment
    # Decimal commas split rows as evenly as a separator does, but into fewer numbers. Blanks may make numbers of names.
    mark = max(";\t|,", key=lambda separator: _fit(lines, separator)[1])
    separator = max(mark + " ", key=lambda separator: _fit(lines, separator))
    rows, width = _split_each(comments | top, separator), _fit(top, separator)[2]
    numeric = (n for n in top if count_numbers(rows[n]) > (0 if _length(rows[n]) == width else _length(rows[n]) / 2))
    start, headers = next(numeric, 0), []
    for number, names in ((n, cells) for n, cells in rows.items() if n < start):
        names = names[: max(width, len(LIGHT_CURVES))] if list(map(key, names[:6])) == LIGHT_CURVES else names
        known = len(expected.intersection(map(key, names)))
        fits = width <= _length(names) <= len(rows[start])
        if (fits or known > 1) if number in top else (fits and (known or not expected)):
            headers.append((known, number in top, len(set(names)), number, names[: _length(names)]))
    *_, header, names = max(headers, default=(start, []))
    for number in (n for n in top if header < n < start):
        under = [cell for cell, below in zip(rows[number], rows[start], strict=False) if NUMBER.fullmatch(below)]
        if count_numbers(under) or all(map(MISSING.fullmatch, under)):  # a damaged row, and not one of units
            return separator, names, len(names), number
    return separator, names, len(names) or width, start


def _fit(lines: Lines, separator: str) -> tuple[int, int, int]:
    """How many lines have the usual count of cells, how many cells are numbers, and that count."""
    rows = _split_each(lines, separator).values()
    width = mode([_length(cells) for cells in reversed(rows) if count_numbers(cells)] or [0])
    return sum(_length(cells) == width > 1 for cells in rows), sum(map(count_numbers, rows)), width


def _split_each(lines: Lines, separator: str) -> Rows:
    """Line by line, so that a stray quote in a title or a comment swallows no other."""
    return {number: _split({number: line}, separator)[number] for number, line in lines.items()}


def _length(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)
