"""What samplers record about a run: in small files beside its root, or in comments above its table."""

import re
from pathlib import Path

from .files import contents, decode
from .table import Table


def beside(root: str, ending: str) -> Path:
    """The file with this ending, in whichever case it is written."""
    path = Path(root + ending)
    capitals = path.with_suffix(path.suffix.upper())
    return capitals if not path.exists() and capitals.exists() else path


def optional_text(path: Path) -> str:
    """The contents of a file, or nothing if there is none."""
    if not path.is_file():
        return ""
    with contents(path) as raw:
        return "\n".join(decode(raw).splitlines())


def last_number(label: str, text: str) -> float | None:
    """The number after a label. Samplers append to their files when run again, so the last counts."""
    found = re.findall(label + r"""[\s"']*([-+]?[\d.]+(?:E[-+]?\d+)?)""", text, re.IGNORECASE)
    return float(found[-1]) if found else None


def setting(table: Table, name: str) -> str | None:
    """The value in the first comment of the form `name = value`."""
    matches = (re.match(rf"{name}\s*=\s*([\w.]+)", comment) for comment in table.comments.values())
    return next((match[1] for match in matches if match), None)
