"""A sampler's table, which may be half written.

GetDist and anesthetic are not used to read them. The first unpickles a cache and writes one, both build whatever
Python objects a Cobaya YAML file names, and anesthetic drops points of L = 0 and merges the live with the dead.
"""

import re
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from .files import contents, decode
from .parsing import EXPONENT, TOP, count_numbers, parse
from .table import Table

HEADER_WORDS = ("weight", "minuslogpost", "logl", "nlive", "post", "like", "lp__")  # one is in every sampler's header


def read_output(path: Path, least_columns: int = 3) -> Table:
    """A sampler's table of numbers, without any column of remarks. There may be no rows."""
    with contents(path) as raw:
        table = Table(str(path), *parse(_whole_lines(decode(raw)), HEADER_WORDS, numeric=True))
        if not table.lines:
            return replace(table, columns=[[]] * least_columns)
        if not isinstance(table.columns, np.ndarray):
            used = [i for i, cells in enumerate(table.columns) if re.search(r"(?i)\d|nan|inf|#|^$", "".join(cells))]
            for i in used:
                written_nan = np.array([cell.lower().lstrip("+-") == "nan" for cell in table.columns[i]])
                table.require(~np.isnan(table.numbers(i)) | written_nan, i, "the value", "a number")
            names = [table.names[i] for i in used if table.names]
            table = replace(table, names=names, columns=[table.columns[i] for i in used])
        if len(table.columns) < least_columns:
            raise ValueError(f"It has {len(table.columns)} columns, but its format has at least {least_columns}.")
    return table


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
