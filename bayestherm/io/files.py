"""Finding data files, and turning them into bytes and text."""

from __future__ import annotations

import difflib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile

from numpy.lib.npyio import DataSource

FilePath = str | os.PathLike[str]
LARGEST = 2**30  # bytes
UNPACKING = (EOFError, zlib.error, LZMAError, BadZipFile)  # what a damaged archive raises
FITS = b"SIMPLE  ="  # how such a file begins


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
    except (ValueError, OSError, *UNPACKING) as error:
        raise ValueError(f"{source}: {error}") from None


def read_bytes(file: Path) -> bytes:
    """The contents, unpacked if the name ends in .gz, .bz2 or .xz."""
    with DataSource().open(str(file.absolute()), "rb") as stream:
        raw = stream.read(max(LARGEST, file.stat().st_size) + 1)
        if stream.read(1):
            raise ValueError("This unpacks to more than 1 GB, the limit for a data file.")
    return raw


def decode(raw: bytes) -> str:
    """UTF-8, -16 or -32. Other encodings differ from UTF-8 only in letters that no number has."""
    text = raw.decode(json.detect_encoding(raw), errors="replace")
    if "\0" in text:
        raise ValueError("This is not a text file. Unpack it, or save it as CSV.")
    return text
