"""The text files that samplers write.

GetDist and anesthetic are not used to read them. The first unpickles a cache and writes one, both build whatever
Python objects a Cobaya YAML file names, and anesthetic drops points of L = 0 and merges the live with the dead.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from ..arrays import Array

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e?[-+]\d+|e\d+)?|[-+]?(inf|infinity|nan)", re.IGNORECASE)
FIELD = re.compile(r'[^\s,;"]+')
BARE_EXPONENT = re.compile(r"(?<=\d)(?=[-+]\d{3}\b)")  # Fortran writes 1e-100 as 0.1-099, without the E


def beside(root: str, ending: str) -> Path:
    return Path(root + ending)


def read_text(path: Path) -> str:
    """The contents of an optional file, or nothing."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def read_table(path: Path, least_columns: int = 3) -> tuple[list[str], Array]:
    """The words of the last line above the numbers, and the numbers, of which there may be no rows."""
    header: list[str] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            fields = FIELD.findall(line.partition("#")[0])
            if sum(bool(NUMBER.fullmatch(field)) for field in fields) > len(fields) / 2:
                table = _numbers(path, line, file, number)
                break
            header = FIELD.findall(line.lstrip("# ")) or header
        else:
            return header, np.empty((0, max(len(header), least_columns)))
    if table.shape[1] < least_columns:
        raise ValueError(f"{path} has {table.shape[1]} columns, but its format has at least {least_columns}.")
    return header, table


def _numbers(path: Path, first: str, rest: Iterable[str], number: int) -> Array:
    separator = next((mark for mark in ";," if mark in first), None)
    line = first

    def rows() -> Iterator[str]:
        nonlocal number, line
        for number, line in enumerate(chain([first], rest), number):  # noqa: B007, B020
            if not line.endswith("\n") and _cut_short(line, first):
                return
            if row := line.strip().rstrip(",; \t"):
                yield BARE_EXPONENT.sub("E", row) if fortran and _lacks_an_e(row) else row

    fortran = "E" in first
    try:
        return np.loadtxt(rows(), delimiter=separator, quotechar='"', ndmin=2)
    except ValueError as error:
        cause = re.sub(r" at row \d+|; use `usecols`.*|\.$", "", str(error))
        raise ValueError(
            f"{path}, line {number}: {cause}. Every row needs the same count of numbers, with decimal points."
        ) from error


def _lacks_an_e(row: str) -> bool:
    return row.count("E") != row.count(".")


def _cut_short(line: str, first: str) -> bool:
    """Whether a job was killed, or is still at work, in the middle of this last line."""
    fields = FIELD.findall(line)
    return len(fields) < len(FIELD.findall(first)) or not NUMBER.fullmatch(fields[-1])
