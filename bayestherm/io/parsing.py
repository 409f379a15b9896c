"""Where a text's header and rows are, and what separates their cells. NumPy and `csv` then split them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np

from ..arrays import Array

Line = tuple[int, str]  # its number from 1, and its text
FILLER = " \t\xa0\x1a,;|\"'`-=:"  # a line of only these is a blank row, a rule or a fence
COMMENT = re.compile(r"""[ \t"']*#(?!N/?[AVD]\b|[¡¿]?[A-Z/0]+[!?]|##+[,;\t])""")  # not a spreadsheet's #N/A or #DIV/0!
NUMBER = re.compile(r"[-+−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[ed][-+−]?\d+|[-+]\d{3})?|inf|infinity|nan)", re.IGNORECASE)
MISSING = re.compile(r"#.*|n/?a|null|none|\?|", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
EXPONENT = re.compile(r"[ed][-+]\d\d+$", re.IGNORECASE)  # as programs write a whole one
BARE_EXPONENT = re.compile(r"(?<=\d)(?=[-+]\d{3}$)")  # Fortran writes 1e-100 as 0.1-099
ONE_CELL = re.compile(r'"[^"]*\s[^"]*"')  # a whole row of blank-separated text, as a spreadsheet saves it
QUOTED = re.compile(r'(?<![^,;\t\r\n])"(?:[^"]|""){0,5000}+"(?![^,;\t\r\n])')
UNIT = re.compile(r"(?<=\w)\s*[(\[][^)\]]*[)\]]")
LIGHT_CURVES = ["name", "zcmb", "zhel", "dz", "mb", "dmb"]  # Pantheon's header, which names more than its rows hold


def key(name: str) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    plain = UNIT.sub("", str(name)).casefold().replace("μ", "mu").replace("σ", "sigma")
    return re.sub(r"[\W_]", "", plain)


def has_decimal_commas(cells: Iterable[str]) -> bool:
    return any("," in cell and NUMBER.fullmatch(cell) and not THOUSANDS.fullmatch(cell) for cell in cells)


def to_numbers(cells: Sequence[str], decimal_commas: bool) -> Array:
    """NaN for a cell that is no number, or that may be a thousand times another: 1,234 alone, or 1.234 beside 0,5."""
    if not decimal_commas:
        with suppress(ValueError):
            return np.array(cells, dtype=float)
    grouping = "." if decimal_commas else ","
    values = np.full(len(cells), np.nan)
    for i, cell in enumerate(cells):
        if NUMBER.fullmatch(cell) and not (grouping in cell and THOUSANDS.fullmatch(cell)):
            values[i] = BARE_EXPONENT.sub("e", cell.translate(str.maketrans(",−Dd", ".-ee")))
    return values


def content(text: str) -> tuple[list[Line], list[Line]]:
    """The lines that hold something, and the comments without their #."""
    lines, comments = [], []
    # A line break within quotes is hidden from splitlines, and still counted.
    joined = QUOTED.sub(lambda cell: re.sub(r"\r?\n", "\0", cell[0]), text) if '"' in text else text
    number = 0
    for line in joined.splitlines():
        number += 1 + line.count("\0")
        line = line.replace("\0", " ")
        if '"' in line and ONE_CELL.fullmatch(line):
            line = line[1:-1]
        if "#" in line and COMMENT.match(line):
            comments.append((number, line.replace("#", "", 1).strip()))
        elif line.strip(FILLER):
            lines.append((number, line))
    return lines, comments


def split(line: str, separator: str) -> list[str]:
    """The cells of a line. The separator " " stands for any run of white space."""
    if separator == " ":
        line = " ".join((line if '"' in line else re.sub(r"\s#\s.*|[,;](?!\d)", " ", line)).split())
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"This is not a table: {error}") from error
    return [cell.strip().strip("'") for cell in cells]


def separator_of(row: str) -> str:
    """The first mark that sets a number apart, and leaves no two in one cell."""
    for mark in ";\t|,":
        cells = split(row, mark) if mark in row else []
        crowded = any(1 < _count(cell.split()) == len(cell.split()) for cell in cells)
        if _count(cells) and not crowded:
            return mark
    return " "


def parse(text: str, expect: Iterable[str], numeric: bool = False) -> tuple[list[str], Any, list[int], list[Line]]:
    """The names, columns, lines of the rows, and comments. If `numeric`, columns may come as numbers, which is fast."""
    lines, comments = content(text)
    with_numbers = (line for _, line in reversed(lines) if any(_count(split(line, mark)) for mark in " ,;|"))
    tail = list(islice(with_numbers, 3))  # far from any title, and enough to outvote one bad row
    if not tail:
        return [], [], [], comments
    separator = mode(map(separator_of, tail))
    # Tabs that only line the columns up differ in number from line to line, but the words do not.
    if separator == "\t" and len({line.count("\t") for _, line in lines}) > 1:
        separator = " " if len({len(line.split()) for _, line in lines}) == 1 else separator
    typical = sorted((split(line, separator) for line in tail), key=_count)[len(tail) // 2]
    names, body = _header_and_body(lines, comments, separator, typical, set(map(key, expect)))
    width, numbers = len(names or typical), [number for number, _ in body]
    if numeric:
        with suppress(ValueError):
            rows = [line for _, line in body]
            values = np.loadtxt(rows, delimiter=separator.strip(" ") or None, quotechar='"', comments=None, ndmin=2)
            if values.shape[1] == width:
                return names, values.T, numbers, comments
    # Only remarks after the last number may be left off. Any other short row has lost a cell, and nobody knows which.
    least = width if separator == " " else max(i + 1 for i, cell in enumerate(typical) if i == 0 or _count([cell]))
    table = []
    for number, line in body:
        row = split(line, separator)
        if len(row) < least or any(row[width:]):
            model = "the header has" if names else "other rows have"
            raise ValueError(f"Line {number} has {len(row)} fields, but {model} {width}.")
        table.append((row + [""] * width)[:width])
    columns = list(zip(*table, strict=True))
    used = [i for i in range(width) if any(columns[i]) or (names and names[i])]
    return [names[i] for i in used if names], [columns[i] for i in used], numbers, comments


def _header_and_body(
    lines: list[Line], comments: list[Line], separator: str, typical: list[str], expected: set[str]
) -> tuple[list[str], list[Line]]:
    """The header is the line above the numbers that fits them best. Below it, every line but one of units is a row."""
    enough = min(_count(typical), max(2, _count(typical) // 2))
    start = next(i for i, (_, line) in enumerate(lines) if _count(split(line, separator)) >= enough)
    top = [(number, split(line, separator)) for number, line in lines[:start]]
    candidates = []
    for is_comment, group in ((False, lines[:start]), (True, [line for line in comments if line < lines[start]])):
        for number, line in group:
            names = split(line, separator)
            if is_comment and not typical[0] and any(names[:1]):  # the # stands over a column that is empty
                names = ["", *names]
            if separator == " " and len(names) > len(typical):
                names = split(UNIT.sub("", line), separator)
            if [key(name) for name in names[: len(LIGHT_CURVES)]] == LIGHT_CURVES:
                names = names[: max(len(typical), len(LIGHT_CURVES))]
            known = len(expected.intersection(map(key, names)))
            fits = _width(names) in (_width(typical), len(typical)) and 2 * sum(map(bool, names)) >= _width(typical)
            plausible = fits and not _has_values(names) and not (is_comment and expected)
            if plausible or (fits and known) or (known > 1 and not is_comment):
                candidates.append((known * fits, known, not is_comment, len(set(names) - {""}), number, names))
    *_, header_line, names = max(candidates, default=(0, []))
    for i, (number, cells) in enumerate(top):
        units = any(_count([x]) and not MISSING.fullmatch(cell) for x, cell in zip(typical, cells, strict=False))
        units &= len(cells) >= _width(typical)
        is_row = (_count(cells) or not units) if names else (_has_values(cells) and _width(cells) == _width(typical))
        if number > header_line and is_row:
            return names, lines[i:]
    return names, lines[start:]


def _count(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _has_values(cells: list[str]) -> bool:
    return bool(_count(cells)) or all(map(MISSING.fullmatch, cells))


def _width(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)
