"""MontePython's chains: GetDist's format, with each parameter's scale and role in log.param."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path

import numpy as np

from ..run import Run
from .columns import Columns
from .mcmc import Chain, chain_run
from .settings import beside, optional_text
from .table import Table

ENTRY = re.compile(r"""(?m)^[ \t]*data\.parameters\[\s*['"](.+?)['"]\s*\]\s*=\s*(\[.*?\])""")
SCALE_IN_LABEL = re.compile(r"^\$\s*10\^\{[-+]?\d+\}\s*")


def _log_file(root: str) -> Path:
    return beside(os.path.join(os.path.dirname(root), "log"), ".param")


def wrote(root: str) -> bool:
    return _log_file(root).is_file()


def read(root: str, outputs: list[Table]) -> Run:
    entries = _entries(_log_file(root))
    count = outputs[0].values.shape[1] - 2
    if len(entries) != count:
        raise ValueError(
            f"{_log_file(root)} has {len(entries)} varied and derived parameters, but {outputs[0].source} has "
            f"columns for {count}."
        )
    listed = Columns.from_paramnames(root, count)
    names = listed.names if listed.named else list(entries)
    # MontePython respells some names in its list, so these are matched by their place.
    in_order = [entries[name] for name in names] if set(names) == set(entries) else list(entries.values())
    scales = np.array([scale for scale, _ in in_order])
    derived = frozenset(name for name, (_, role) in zip(names, in_order, strict=True) if role.startswith("derived"))
    labels = {name: SCALE_IN_LABEL.sub("$", label) for name, label in listed.labels.items()}
    chains = []
    for output in outputs:
        weight, log_p, values = output.values[:, 0], -output.values[:, 1], output.values[:, 2:]
        chains.append(Chain(output.source, values * scales, log_p, np.zeros(len(weight)), weight))
    return chain_run("MontePython", Columns(names, derived, labels), chains, separate=False)


def _entries(path: Path) -> dict[str, tuple[float, str]]:
    """The scale and role of each parameter that has a column, the derived last. The file is Python, but is not run."""
    entries = {}
    for name, text in ENTRY.findall(optional_text(path)):
        try:
            _, _, _, step, scale, role, *_ = ast.literal_eval(text)
            if step or role.startswith("derived"):
                entries[name] = float(scale), role
        except (ValueError, SyntaxError, TypeError, AttributeError) as error:
            raise ValueError(f"{path}: {name!r} needs five plain numbers and a role, not {text}.") from error
    return dict(sorted(entries.items(), key=lambda item: item[1][1].startswith("derived")))
