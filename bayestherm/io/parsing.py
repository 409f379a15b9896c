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
UNIT = re.compile(r"(?<=\w)\s*[(\[][^)\]]*[)\]]")


def key(name: str) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    plain = UNIT.sub("", str(name)).casefold().replace("μ", "mu").replace("σ", "sigma")
    return re.sub(r"[\W_]", "", plain)


def to_numbers(cells: Sequence[str], decimal: str = ".") -> Array:
    """NaN for a cell that is no number, or that may be a thousand times another: 1,234 alone, or 1.234 beside 0,5."""
    if decimal == ".":
        with suppress(ValueError):
            return np.array(cells, dtype=float)
    values = np.full(len(cells), np.nan)
    for i, cell in enumerate(cells):
        if NUMBER.fullmatch(cell) and (decimal in cell or not GROUPED.fullmatch(cell)):
            plain = cell.translate(str.maketrans(",−Dd", ".-ee"))
            values[i] = re.sub(r"(?<=\d)(?=[-+])", "e", plain)  # Fortran writes 1e-100 as 0.1-099
    return values


def count_numbers(cells: Iterable[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def parse(text: str, expect: Iterable[str], numeric: bool = False) -> tuple[list[str], Any, list[int], Lines, str]:
    """The fields of a `Table` after its source. If `numeric`, the columns may come as numbers, which is fast."""
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(FILLER)}
    marked = [number for number, line in lines.items() if "#" in line and COMMENT.match(line)]
    comments = {number: lines.pop(number).replace("#", "", 1).strip() for number in marked}
    sample = dict([*islice(comments.items(), 1), *islice(lines.items(), TOP)])  # the header may be the first comment
    separator = max(";\t|, ", key=lambda mark: sum(map(count_numbers, _split_each(sample, mark).values())))
    top = {number: cells for number, cells in _split_each(sample, separator).items() if number in lines}
    if not _usual_length(top):
        return [], [], [], comments, "."
    names, first = _header(top, _split_each(comments, separator), set(map(key, expect)))
    body = {number: line for number, line in lines.items() if number >= first}
    width = len(names) or _usual_length(top)
    if numeric:
        with suppress(ValueError):
            values = np.loadtxt(list(body.values()), delimiter=separator.strip(" ") or None, comments=None)
            return names, values.reshape(len(body), width).T, list(body), comments, "."
    rows = _split(body, separator)
    # Between marks, a last column of remarks may be left off. Any other short row has lost a cell, nobody knows which.
    optional = separator != " " and not any(count_numbers(cells[width - 1 :]) for cells in top.values())
    for number, cells in rows.items():
        if len(cells) < width - optional or any(cells[width:]):
            raise ValueError(f"Line {number} has {len(cells)} fields, but the table has {width}.")
    columns = [[cells[i] if i < len(cells) else "" for cells in rows.values()] for i in range(width)]
    columns = [cells for cells in columns if names or any(cells)]
    commas = [cell for cells in columns for cell in cells if "," in cell and not GROUPED.fullmatch(cell)]
    return names, columns, list(rows), comments, "," if count_numbers(commas) else "."


def _split(lines: Lines, separator: str, strict: bool = True) -> Rows:
    """The separator " " stands for any run of white space."""
    numbers, texts = list(lines), list(lines.values())
    if separator == " ":  # without a remark, a stray mark, a unit, or a spreadsheet's quotes around the whole line
        texts = [" ".join(re.sub(r'\s#\s.*|[,;](?!\d)|^"([^"]*)"$', r" \1", UNIT.sub("", x)).split()) for x in texts]
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
    rows = {}
    for cells in reader:
        rows[numbers[reader.line_num - 1]] = [cell.strip().strip("'") for cell in cells]
    return rows


def _split_each(lines: Lines, separator: str) -> Rows:
    """Line by line, so that a stray quote in a title or a comment swallows no other."""
    return {number: _split({number: line}, separator, strict=False)[number] for number, line in lines.items()}


def _length(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _usual_length(rows: Rows) -> int:
    return mode([_length(cells) for cells in reversed(rows.values()) if count_numbers(cells)] or [0])


def _header(top: Rows, comments: Rows, expected: set[str]) -> tuple[list[str], int]:
    """The names, from the line above the numbers that fits them best, and the line on which the rows begin."""
    usual = _usual_length(top)
    start = next(n for n, x in top.items() if count_numbers(x) > (0 if _length(x) == usual else _length(x) / 2))
    candidates = []
    for number, names in (top | comments).items():
        if list(map(key, names[:6])) == ["name", "zcmb", "zhel", "dz", "mb", "dmb"]:
            names = names[: max(usual, 6)]  # Pantheon's header names more than its rows hold
        known = len(expected.intersection(map(key, names)))
        fits = usual <= _length(names) <= len(top[start])
        if number < start and ((fits or known > 1) if number in top else (fits and (known or not expected))):
            candidates.append((known, number in top, len(set(names)), number, names[: _length(names)]))
    *_, header, names = max(candidates, default=(start, []))
    for number in (number for number in top if header < number < start):
        under = [cell for cell, below in zip(top[number], top[start], strict=False) if NUMBER.fullmatch(below)]
        if count_numbers(under) or all(re.fullmatch(r"(?i)#.*|n/?a|null|none|\?|", cell) for cell in under):
            return names, number  # a damaged row, and not one of units
    return names, start
