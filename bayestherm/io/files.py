"""Finding and decoding data files, and reading covariance matrices."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from ..arrays import Array

FilePath = str | os.PathLike[str]
LARGEST = 2**30  # bytes
COMMENT = re.compile(r"""(?m)^[ \t"']*#(?!N/A|[A-Z/0]+[!?]).*""")  # but not a spreadsheet's #N/A or #VALUE!
NUMERIC_LINE = re.compile(r"""(?mi)^[ \t"';,|]*[-+]?(?:[\d.]|nan|inf)(?:[-+\d.ed \t"';,|]|nan|inf)*+$""")


def existing(path: FilePath) -> Path:
    """The path of a file, or an error that suggests its likeliest neighbour."""
    file = Path(path).expanduser()
    if not file.is_file():
        nearby = difflib.get_close_matches(file.name, [x.name for x in file.parent.glob("*") if x.is_file()], n=1)
        raise FileNotFoundError(f"No such file: {file}." + "".join(f" Did you mean {name!r}?" for name in nearby))
    if file.stat().st_size > LARGEST:
        raise ValueError(f"{file} is larger than 1 GB, the limit for a data file.")
    return file


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name in front of any complaint about its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def kind_of(file: Path) -> str:
    """The format, by the first bytes."""
    with file.open("rb") as stream:
        head = stream.read(16)
    marks = {b"SIMPLE  =": "fits", b"%ECSV": "ecsv", b"\x93NUMPY": "npy"}
    return next((kind for mark, kind in marks.items() if mark in head), "text")


def text_of(file: Path) -> str:
    raw = file.read_bytes()
    text = raw.decode(json.detect_encoding(raw), errors="replace")
    if "\0" in text:
        raise ValueError("This is not a text file. Unpack it, or save it as CSV.")
    return text.replace("−", "-").replace("\r\n", "\n").replace("\r", "\n")


def is_number(text: str) -> bool:
    try:
        to_number(text)
    except ValueError:
        return False
    return True


def to_number(text: str) -> float:
    """A comma is a decimal point: no redshift, magnitude or variance here reaches the thousands."""
    return float(text.replace(",", ".").replace("D", "e").replace("d", "e"))


def read_covariance(path: FilePath, size: int) -> Array:
    """A size × size matrix from a .npy file, a FITS image, or text in any layout, which may begin with the size."""
    file, place = existing(path), ""
    with naming(file):
        if (kind := kind_of(file)) == "fits":
            from astropy.io import fits

            values = np.array(fits.getdata(file, memmap=False).tolist(), dtype=float).ravel()
        elif kind == "npy":
            values = np.load(file, allow_pickle=False).astype(float).ravel()
        else:
            values, place = _numbers(text_of(file), size)
        extra = len(values) - size**2
        if extra not in (0, 1, 2) or (values[:extra] != size).any():
            raise ValueError(
                f"The table has {size} rows, so the covariance needs {size} × {size} = {size**2:,} numbers, "
                f"after an optional line with the size. This file has {len(values):,}{place}."
            )
        return values[extra:].reshape(size, size)


def _numbers(text: str, size: int) -> tuple[Array, str]:
    """Every number below any title, and words on where they lie, for when they are too few or too many."""
    text = COMMENT.sub("", text) if "#" in text else text
    top = NUMERIC_LINE.search(text)
    body, title = (text[top.start() :], text.count("\n", 0, top.start())) if top else ("", 0)
    decimal_commas = "." not in body and not re.search(r",[-+\deE]*,|[eE][-+]?\d+,|, ", body)
    lines = body.translate(str.maketrans(""",;|"'Dd""", ("." if decimal_commas else " ") + "    ee")).split("\n")
    try:
        values = np.fromiter(map(float, chain.from_iterable(map(str.split, lines))), float)
    except ValueError:
        line = title + next(i for i, words in enumerate(map(str.split, lines)) if not all(map(is_number, words)))
        raise ValueError(f"Line {line + 1} is not all numbers: {text.splitlines()[line]!r:.80}") from None
    place = f" from line {title + 1} on" if title else ""
    widths = [len(line.split()) for line in lines] if len(lines) <= 3 * size else []
    if size in widths and (odd := [i for i, width in enumerate(widths) if width > 2 and width != size]):
        place += f", and line {title + odd[0] + 1} has {widths[odd[0]]}"
    return values, place
