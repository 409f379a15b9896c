"""Chains in GetDist's format, which CosmoMC, MontePython and Cobaya write: weight, −ln(Lπ), then the parameters."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..run import Run
from .columns import Columns
from .mcmc import Chain, chain_run
from .text import beside, read_table, read_text

BOOKKEEPING = re.compile(r"(minuslogprior|chi2)(__.*)?", re.IGNORECASE)


def _chain_paths(root: str) -> list[Path]:
    """The numbered chains of a root, or else its single one."""
    pattern = re.compile(re.escape(os.path.basename(root)) + r"[._](\d+)\.txt")
    files = beside(root, ".txt").parent.iterdir()
    numbered = sorted((int(m[1]), path) for path in files if (m := pattern.fullmatch(path.name)))
    return [path for _, path in numbered] or [path for path in [beside(root, ".txt")] if path.is_file()]


def chains(root: str) -> Run:
    read = {path: read_table(path) for path in _chain_paths(root)}
    tables = {path: table for path, (_, table) in read.items() if len(table)}
    if not tables:
        raise ValueError(f"The chains of {root} hold no samples.")
    if empty := [path.name for path in read if path not in tables]:
        warn(f"There are no samples in {', '.join(empty)}. The other chains of {root} were read.")
    first = next(iter(tables))
    header, width = read[first][0], tables[first].shape[1]
    for path, table in tables.items():
        if table.shape[1] != width or (len(header) == width and read[path][0] != header):
            raise ValueError(f"{path} and {first} differ in their columns, so they are not of one run.")
        _refuse_nested(root, path, table)
    if "minuslogpost" in map(str.lower, header):
        return _cobaya(root, header, tables)
    columns = Columns.from_paramnames(root, width - 2)
    if not columns.named and len(header) == width and header[0].lower() == "weight":
        columns = Columns(header[2:])
    elif not columns.named and header:
        raise ValueError(f"{first} is not a GetDist chain: its header does not begin with a weight.")
    # CosmoMC records the prior's share of the second column.
    split = [2 + i for i, name in enumerate(columns.names) if name == "chi2_prior"]
    found = []
    for path, x in tables.items():
        log_prior = -x[:, split].sum(1) / 2
        found.append(Chain(path.name, x[:, 2:], -x[:, 1] - log_prior, log_prior, x[:, 0]))
    return chain_run("GetDist", columns, found, separate=bool(split))


def _refuse_nested(root: str, path: Path, table: Array) -> None:
    """Nested samplers write their posterior in this format too, some with twice the usual second column."""
    ordered = len(table) > 100 and np.mean(np.diff(table[:, 1]) < 0) > 0.9 and (table[:, 0] % 1).any()
    if ordered or beside(root, ".stats").is_file() or beside(root, "stats.dat").is_file():
        raise ValueError(
            f"{path} is a nested sampler's posterior, not a Markov chain. Put the run's dead points beside it: "
            "PolyChord's _dead-birth.txt, or MultiNest's ev.dat and phys_live.points."
        )


def _cobaya(root: str, header: list[str], tables: dict[Path, Array]) -> Run:
    first, table = next(iter(tables.items()))
    place = {name.lower(): i for i, name in enumerate(header)}
    if len(header) != table.shape[1] or not {"weight", "minuslogprior", "chi2"} <= set(place):
        raise ValueError(
            f"The header of {first} must name each of its {table.shape[1]} columns, with weight, minuslogprior "
            f"and chi2 among them. It has {len(header)} names."
        )
    own = [i for i, x in enumerate(header) if x.lower() not in ("weight", "minuslogpost", "minuslogprior", "chi2")]
    found = [
        Chain(path.name, x[:, own], -x[:, place["chi2"]] / 2, -x[:, place["minuslogprior"]], x[:, place["weight"]])
        for path, x in tables.items()
    ]
    # A heated chain divides minuslogpost, and nothing else, by its temperature.
    with np.errstate(all="ignore"):
        ratio = -(found[0].log_l + found[0].log_prior) / table[:, place["minuslogpost"]]
    ratio = ratio[np.isfinite(ratio)]
    T = float(f"{np.median(ratio):.5g}") if len(ratio) else 1.0
    if not T > 0 or np.mean(np.abs(ratio - T) > 0.01 * T) > 0.1:
        raise ValueError(f"In {first}, minuslogpost does not follow from minuslogprior and chi2.")
    return chain_run("Cobaya", _cobaya_columns(root, [header[i] for i in own]), found, separate=True, T=T)


def _cobaya_columns(root: str, names: list[str]) -> Columns:
    """Sampled parameters are those with a prior. Without the YAML file, all are taken to be."""
    settings = _parameter_settings(beside(root, ".updated.yaml"))
    given = {name: x for name, x in settings.items() if name in names and isinstance(x, dict)}
    derived = {name for name in names if BOOKKEEPING.fullmatch(name)}
    derived |= {name for name, x in given.items() if "prior" not in x}
    return Columns(names, frozenset(derived), {name: f"${x['latex']}$" for name, x in given.items() if "latex" in x})


def _parameter_settings(path: Path) -> dict[str, Any]:
    import yaml

    try:
        # Cobaya writes tags for Python objects. This loader ignores them, and builds only strings, lists and dicts.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from error
    return settings["params"] if isinstance(settings, dict) and isinstance(settings.get("params"), dict) else {}
