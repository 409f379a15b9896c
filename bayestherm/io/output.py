"""What samplers' text files share: a root, optional files beside it, and tables that may be half written.

GetDist and anesthetic are not used to read them. The first unpickles a cache and writes one, both build whatever
Python objects a Cobaya YAML file names, and anesthetic drops points of L = 0 and merges the live with the dead.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from ..arrays import Array
from .files import decode, existing, naming, read_bytes
from .parsing import EXPONENT, TOP, Lines, count_numbers, parse
from .table import Table

HEADER_WORDS = ("weight", "minuslogpost", "logl", "nlive", "post", "like", "lp__")  # one is in every sampler's header


@dataclass(frozen=True, eq=False)
class Output:
    """A sampler's table of numbers, of which there may be no rows."""

    path: Path
    names: Sequence[str]
    values: Array
    lines: Sequence[int]
    comments: Lines

    def setting(self, name: str) -> str | None:
        """The value in the first comment of the form `name = value`."""
        matches = (re.match(rf"{name}\s*=\s*([\w.]+)", comment) for comment in self.comments.values())
        return next((match[1] for match in matches if match), None)


def beside(root: str, ending: str) -> Path:
    """The file with this ending, in whichever case it is written."""
    path = Path(root + ending)
    capitals = path.with_suffix(path.suffix.upper())
    return capitals if not path.exists() and capitals.exists() else path


def optional_text(path: Path) -> str:
    """The contents of a file, or nothing if there is none."""
    with naming(path):
        return decode(read_bytes(path)) if path.is_file() else ""


def last_number(label: str, text: str) -> float | None:
    """The number after a label. Samplers append to their files when run again, so the last counts."""
    found = re.findall(label + r"\s*([-+]?[\d.]+(?:E[-+]?\d+)?)", text, re.IGNORECASE)
    return float(found[-1]) if found else None


def read_output(path: Path, least_columns: int = 3) -> Output:
    with naming(existing(path)):
        table = Table(str(path), *parse(_whole_lines(decode(read_bytes(path))), HEADER_WORDS, numeric=True))
        if not table.lines:
            return Output(path, [], np.empty((0, least_columns)), [], table.comments)
        names, values = (table.names, table.columns.T) if isinstance(table.columns, np.ndarray) else _numbers(table)
        if values.shape[1] < least_columns:
            raise ValueError(f"It has {values.shape[1]} columns, but its format has at least {least_columns}.")
    return Output(path, names, values, table.lines, table.comments)


def _numbers(table: Table) -> tuple[Sequence[str], Array]:
    """Every column but those of remarks."""
    used = [i for i, cells in enumerate(table.columns) if re.search(r"(?i)\d|nan|inf|#|^$", "".join(cells))]
    values = np.column_stack([table.numbers(i) for i in used])
    for i, column in zip(used, values.T, strict=True):
        written_nan = np.array([cell.lower().lstrip("+-") == "nan" for cell in table.columns[i]])
        table.require(~np.isnan(column) | written_nan, i, "the value", "a number")
    return [table.names[i] for i in used if table.names], values


def _whole_lines(text: str) -> str:
    """Without a last line in the middle of which a job was killed, or is still at work."""
    *before, last = text.rsplit("\n", TOP)
    *above, cells = (re.findall(r'[^\s,;"]+', line) for line in [*before[1:], last])
    ends = [row[-1].lstrip("-") for row in [*above, cells] if count_numbers(row[-1:])]
    if not cells or len(ends) < 2 or last.endswith("\r"):
        return text
    # The last number must end its exponent, if it may have one, or else be as long as those above it.
    whole = EXPONENT.search(cells[-1]) if "e" in "".join(ends).lower() else len(ends[-1]) >= median(map(len, ends))
    return text if whole and count_numbers(cells[-1:]) and len(cells) >= len(above[-1]) else text.removesuffix(last)
