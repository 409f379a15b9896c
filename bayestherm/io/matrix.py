"""A square matrix from a file, in any of the layouts in which covariances are published."""

import io
import re

import numpy as np

from ..arrays import Array
from .files import FITS, FilePath, contents, decode
from .parsing import EXPONENT, count_numbers, to_numbers

NUMPY = (b"\x93NUMPY", b"PK")  # how .npy and .npz files begin
SEPARATORS = str.maketrans(";|\"'`\x1a", " " * 6)


def read_matrix(path: FilePath, size: int) -> Array:
    """A size × size matrix from a .npy or .npz file, a FITS image, or text, which may begin with the size."""
    with contents(path) as raw:
        read = _from_numpy if raw.startswith(NUMPY) else _from_text
        values = (fits_image(raw) if raw.startswith(FITS) else read(raw, size)).astype(float).ravel()
        extra = len(values) - size**2
        if extra not in (0, 1, 2) or (values[:extra] != size).any():
            raise ValueError(
                f"The table has {size} rows, so the covariance needs {size} × {size} = {size**2:,} numbers, "
                f"after an optional line with the size. This file has {len(values):,}."
            )
    return values[extra:].reshape(size, size)


def fits_image(raw: bytes) -> Array:
    from astropy.io import fits

    data = fits.getdata(io.BytesIO(raw))
    return np.array(data.tolist() if data.dtype.names else data, dtype=float)


def _from_numpy(raw: bytes, size: int) -> Array:
    """An archive's one array of the right size. SNANA packs the upper triangle."""
    stored = np.load(io.BytesIO(raw), allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return stored
    upper = np.triu_indices(size)
    if "nsn" in stored and np.shape(stored.get("cov")) == upper[0].shape:
        matrix = np.empty((size, size))
        matrix[upper] = matrix.T[upper] = stored["cov"]
        return matrix
    fitting = [array for array in stored.values() if np.size(array) == size**2]
    if len(fitting) != 1:
        raise ValueError(f"Exactly one array must be {size} × {size}, but {len(fitting)} are, of {list(stored)}.")
    return fitting[0]


def _from_text(raw: bytes, size: int) -> Array:
    """Every number below any title."""
    body = re.sub(r"#(?!N/A|[A-Z/0]+[!?])[^\r\n]*", "", decode(raw)).translate(SEPARATORS)
    # 1,0 is one number or two, and only the count can tell.
    decimal_commas = "." not in body and len(body.split()) - size**2 in (0, 1, 2)
    lines = body.replace(",", "." if decimal_commas else " ").splitlines()
    first = next((i for i, line in enumerate(lines) if 2 * count_numbers(line.split()) > len(line.split())), 0)
    cells = " ".join(lines[first:]).split()
    if len(cells) > 2 and EXPONENT.search(cells[-2]) and body.endswith(cells[-1]) and not EXPONENT.search(cells[-1]):
        raise ValueError(f"The file ends inside its last number, {cells[-1]!r}. If that is whole, add a line end.")
    values = to_numbers(cells)
    for number, line in enumerate(lines[first:] if np.isnan(values).any() else [], first + 1):
        if count_numbers(line.split()) < len(line.split()):
            raise ValueError(f"Line {number} is not all numbers: {line!r:.80}")
    return values
