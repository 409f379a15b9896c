"""Tables and covariance matrices, as surveys publish them and as people save them."""

from __future__ import annotations

import difflib
import os
from pathlib import Path


def existing(path: str | os.PathLike[str]) -> Path:
    """The path of a file, or an error that suggests its likeliest neighbour."""
    file = Path(path).expanduser()
    if file.is_file():
        return file
    nearby = difflib.get_close_matches(file.name, [other.name for other in file.parent.glob("*")], n=1)
    raise FileNotFoundError(f"No such file: {file}." + "".join(f" Did you mean {name!r}?" for name in nearby))
