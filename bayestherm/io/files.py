"""Finding data files, and turning them into bytes and text."""

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes
from numpy.lib.npyio import DataSource

FilePath = str | os.PathLike[str]
LARGEST, BLOCK = 2**30, 2**20  # bytes
ENCODINGS = ["utf_8", "utf_16", "utf_32", "latin_1"]  # any other differs from the last only in its letters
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
    """Put the file's name in front of any complaint about its contents, or about a damaged archive."""
    try:
        yield
    except Exception as error:  # each parser and unpacker has errors of its own
        raise ValueError(f"{source}: {error}") from error


@contextmanager
def contents(path: FilePath) -> Iterator[bytes]:
    """A file's bytes, unpacked if its name ends in .gz, .bz2 or .xz. Any complaint within the block names it."""
    file = existing(path)
    with naming(file), DataSource().open(str(file.absolute()), "rb") as stream:
        # In blocks, since one read would reserve all of LARGEST, which a job's memory limit may refuse.
        raw = b"".join(stream.read(BLOCK) for _ in range(LARGEST // BLOCK))
        if stream.read(1):
            raise ValueError("This unpacks to more than 1 GB, the limit for a data file.")
        yield raw


def decode(raw: bytes) -> str:
    """The text, in whichever encoding it was saved. A table is mostly marks and digits, so none counts as too messy."""
    match = from_bytes(raw, cp_isolation=ENCODINGS, threshold=float("inf")).best()
    if match is None or "\0" in str(match):
        raise ValueError("This is not a text file. Unpack it, or save it as CSV.")
    return str(match)
