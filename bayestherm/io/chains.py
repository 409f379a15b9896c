"""The text files of one run's Markov chains, and which program wrote them."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from ..errors import warn
from ..run import Run
from . import cobaya, cosmosis, getdist, montepython, stan
from .output import read_output
from .settings import beside, optional_text
from .table import Table

FEWEST_ROWS = 100  # in which an order shows
STEADY_CLIMB = -0.8  # a correlation in ranks between a row's place and its −ln L


def read(root: str, suffix: str = ".txt") -> Run:
    found = [read_output(path, least_columns=2) for path in _paths(root, suffix)]
    outputs = [output for output in found if len(output.values)]
    if not outputs:
        raise ValueError(f"The chains of {root} hold no samples.")
    if len(outputs) < len(found):
        empty = ", ".join(os.path.basename(output.source) for output in found if not len(output.values))
        warn(f"There are no samples in {empty}. The other chains of {root} were read.")
    first = outputs[0]
    for output in outputs:
        if output.values.shape[1] != first.values.shape[1] or output.names != first.names:
            raise ValueError(f"{output.source} and {first.source} differ in their columns, so they are not of one run.")
    if stan.wrote(first):
        return stan.read(outputs)
    if cosmosis.wrote(first):
        return cosmosis.read(outputs)
    if first.values.shape[1] < 3:
        raise ValueError(f"{first.source} has 2 columns, but a chain has a weight, −ln(Lπ) and the parameters.")
    for output in outputs:
        _refuse_nested(root, output)
    if cobaya.wrote(first):
        return cobaya.read(root, outputs)
    return montepython.read(root, outputs) if montepython.wrote(root) else getdist.read(root, outputs)


def _paths(root: str, suffix: str) -> list[Path]:
    """The numbered chains of a root, or else its single one."""
    single = beside(root, suffix)
    pattern = re.compile(re.escape(os.path.basename(root)) + rf"[._](\d+)(?i:{re.escape(suffix)})")
    matches = ((pattern.fullmatch(path.name), path) for path in single.parent.iterdir())
    numbered = sorted((int(match[1]), path) for match, path in matches if match)
    return [path for _, path in numbered] or [single] * single.is_file()


def _refuse_nested(root: str, output: Table) -> None:
    """Nested samplers write their posterior as chains are written, some with twice the usual second column."""
    weight, energy = output.values[:, 0], output.values[:, 1]
    climbs = False
    if len(weight) > FEWEST_ROWS and np.isfinite(weight).all() and (weight % 1).any():
        ranks = np.argsort(np.argsort(energy))
        climbs = bool(np.corrcoef(np.arange(len(ranks)), ranks)[0, 1] < STEADY_CLIMB)
    declared = re.search(r"sampler *= *nested", optional_text(beside(root, ".properties.ini")))
    if climbs or declared or beside(root, ".stats").is_file() or beside(root, "stats.dat").is_file():
        raise ValueError(
            f"{output.source} is a nested sampler's posterior, not a Markov chain. Put its dead points beside it: "
            "PolyChord's _dead-birth.txt, or MultiNest's ev.dat and phys_live.points."
        )
