"""A square matrix from a file, in any of the layouts in which covariances are published."""

from __future__ import annotations

import io
import re

import numpy as np

from ..arrays import Array
from .files import FITS, FilePath, decode, existing, naming, read_bytes
from .parsing import EXPONENT, NUMBER, content, to_numbers

NUMPY = (b"\x93NUMPY", b"PK")  # how .npy and .npz files begin
SEPARATORS = str.maketrans(";|\"'`\x1a", " " * 6)
HEAD = 2**16  # characters in which the numbers must begin


def read_matrix(path: FilePath, size: int) -> Array:
    """A size × size matrix from a .npy or .npz file, a FITS image, or text, which may begin with the size."""
    file, place = existing(path), ""
    with naming(file):
        raw = read_bytes(file)
        if raw.startswith(FITS):
            values = fits_image(raw).ravel()
        elif raw.startswith(NUMPY):
            values = _from_numpy(raw, size)
        else:
            values, place = _from_text(decode(raw), size)
        extra = len(values) - size**2
        if extra not in (0, 1, 2) or (values[:extra] != size).any():
            raise ValueError(
                f"The table has {size} rows, so the covariance needs {size} × {size} = {size**2:,} numbers, "
                f"after an optional line with the size. This file has {len(values):,}{place}."
            )
    return values[extra:].reshape(size, size)


def fits_image(raw: bytes) -> Array:
    from astropy.io import fits

    data = fits.getdata(io.BytesIO(raw))
    return np.array(data.tolist() if data.dtype.names else data, dtype=float)


def _from_numpy(raw: bytes, size: int) -> Array:
    stored = np.load(io.BytesIO(raw), allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return stored.astype(float).ravel()
    upper = np.triu_indices(size)
    if set(stored) >= {"nsn", "cov"} and stored["cov"].shape == upper[0].shape:  # SNANA packs the upper triangle
        matrix = np.empty((size, size))
        matrix[upper] = matrix.T[upper] = stored["cov"]
        return matrix.ravel()
    fitting = [name for name in stored if np.size(stored[name]) == size**2]
    if len(fitting) != 1:
        raise ValueError(f"Exactly one array must be {size} × {size}, but {len(fitting)} are, of {list(stored)}.")
    return stored[fitting[0]].astype(float).ravel()


def _from_text(text: str, size: int) -> tuple[Array, str]:
    """Every number below any title, and words on where they lie, for when they are too few or too many."""
    top, _ = content(text[:HEAD])
    first = next((number for number, line in top if _is_row(line)), 1)
    title = "".join(text[:HEAD].splitlines(keepends=True)[: first - 1])
    body = re.sub(r"#(?!N/A|[A-Z/0]+[!?])[^\r\n]*", "", text[len(title) :]).translate(SEPARATORS)
    # 1,0 is one number or two, and only the count can tell.
    decimal_commas = "," in body and "." not in body and len(body.split()) - size**2 in (0, 1, 2)
    comma = "." if decimal_commas else " "
    cells = body.replace(",", comma).split()
    if len(cells) > 2 and all(map(EXPONENT.search, cells[-3:-1])) and _cut_short(text, cells[-1]):
        raise ValueError(f"The file ends inside its last number, {cells[-1]!r}. If that is whole, add a line end.")
    values = to_numbers(cells, decimal_commas=False)
    place = f" from line {first} on" if title else ""
    if np.isnan(values).any() or len(values) - size**2 not in (0, 1):
        place += _faulty_line(body.replace(",", comma).splitlines(), first, size)
    return values, place


def _is_row(line: str) -> bool:
    cells = line.translate(SEPARATORS).replace(",", " ").split()
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2


def _cut_short(text: str, last: str) -> bool:
    return text.endswith(last) and not EXPONENT.search(last) and len(last) > 1


def _faulty_line(lines: list[str], first: int, size: int) -> str:
    """Refuse a line that is not all numbers. Otherwise name any that has another width than its neighbours."""
    for number, line in enumerate(lines, first):
        if not all(map(NUMBER.fullmatch, line.split())):
            raise ValueError(f"Line {number} is not all numbers: {line!r:.80}")
    widths = [len(line.split()) for line in lines]
    odd = [i for i, width in enumerate(widths) if width > 2 and width != size]
    return f", and line {first + odd[0]} has {widths[odd[0]]}" if odd and size in widths else ""
