"""report.html: one page that needs no other file and no network."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ..run.display import Table
from .outcome import Figure, Outcome
from .writing import DPI

_SCREEN_DPI = 125


def write_report(path: Path, outcome: Outcome, images: Mapping[str, bytes], about: Mapping[str, Any]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests |= {"table": lambda x: isinstance(x, Table), "figure": lambda x: isinstance(x, Figure)}
    pictures = {
        # A PNG's width is at byte 16. One scale for all keeps their lettering the same size.
        name: {"data": base64.b64encode(png).decode(), "width": int.from_bytes(png[16:20]) * _SCREEN_DPI // DPI}
        for name, png in images.items()
    }
    page = environment.get_template("report.html.jinja").render(chapters=outcome.chapters, pictures=pictures, **about)
    path.write_text(page, encoding="utf-8")
