"""From an outcome to text for the terminal, and to files."""

from __future__ import annotations

import csv
import io
import json
import shutil
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import warn
from ..run.display import Table
from ..run.estimate import Estimate
from .outcome import Figure, Outcome

DPI = 170


def terminal_text(outcome: Outcome) -> str:
    width = min(shutil.get_terminal_size((100, 0)).columns, 110)
    blocks = []
    for chapter in (chapter for chapter in outcome.chapters if chapter.terminal):
        parts = [part for part in chapter.parts if not isinstance(part, Figure)]
        texts = [str(part) if isinstance(part, Table) else textwrap.fill(part, width) for part in parts]
        if texts:
            blocks.append(f"{chapter.title}\n{'-' * len(chapter.title)}\n" + "\n\n".join(texts))
    return "\n\n".join(blocks)


def write_json(path: Path, summary: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(_plain(summary), indent=1, allow_nan=False) + "\n")


def _plain(x: Any) -> Any:
    """What strict JSON can hold, with null for a number that is not finite."""
    if isinstance(x, Estimate):
        return x.as_dict()
    if isinstance(x, np.ndarray | np.generic):
        return _plain(x.tolist())
    if isinstance(x, Mapping):
        return {str(key): _plain(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [_plain(item) for item in x]
    return None if isinstance(x, float) and not np.isfinite(x) else x


def write_files(outcome: Outcome, folder: Path) -> list[str]:
    """Write every file, and return the names of those that failed. Only a run file's failure stops the rest."""
    failed = []
    for name, content in outcome.files.items():
        try:
            if callable(content):
                content(folder / name)
            else:
                _write_csv(folder / name, content)
        except Exception as error:  # other libraries write the exports
            if name.endswith(".h5"):
                raise  # and so the checkpoints stay
            (folder / name).unlink(missing_ok=True)
            warn(f"{name} could not be written. {type(error).__name__}: {error}")
            failed.append(name)
    return failed


def _write_csv(path: Path, columns: Mapping[str, Any]) -> None:
    plain: dict[str, Any] = {}
    for name, x in columns.items():
        plain |= {name: x.value, f"{name}_error": x.error} if isinstance(x, Estimate) else {name: x}
    rows = zip(*(x.tolist() for x in np.broadcast_arrays(*map(np.ravel, plain.values()))), strict=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(_inert, row) for row in (plain, *rows))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_figures(outcome: Outcome, folder: Path, pdf: bool) -> dict[str, bytes]:
    """Save every figure, and return the PNG images by name."""
    images = {}
    for figure in (part for chapter in outcome.chapters for part in chapter.parts if isinstance(part, Figure)):
        try:
            rendered = render(figure, ["png", "pdf"] if pdf else ["png"])
        except Exception as error:  # a picture must not cost the numbers
            warn(f"The figure {figure.name!r} could not be drawn: {error!r}")
            continue
        for suffix, content in rendered.items():
            (folder / f"{figure.name}.{suffix}").write_bytes(content)
        images[figure.name] = rendered["png"]
    return images


def render(figure: Figure, formats: list[str]) -> dict[str, bytes]:
    from matplotlib import pyplot as plt

    from ..plots.style import STYLE

    with plt.style.context(["default", STYLE]), plt.ioff():
        canvas = next(ax for ax in np.ravel(figure.draw()) if ax is not None).figure
        try:
            if layout := canvas.get_layout_engine():  # or else each save would draw twice
                canvas.set_dpi(DPI)
                layout.execute(canvas)
                canvas.set_layout_engine(None)
            streams = {suffix: io.BytesIO() for suffix in formats}
            for suffix, stream in streams.items():
                canvas.savefig(stream, format=suffix, dpi=DPI)
        finally:
            plt.close(canvas)
    return {suffix: stream.getvalue() for suffix, stream in streams.items()}
