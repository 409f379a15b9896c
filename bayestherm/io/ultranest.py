"""UltraNest's log folder."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..run import Run
from .columns import Columns
from .files import naming
from .nested import compared, final_count, nested_run
from .output import read_output
from .settings import optional_text

BOOKKEEPING = 3  # columns of points.hdf5 before the unit cube's: the contour, ln L and a quality


def is_folder(folder: Path) -> bool:
    return (folder / "chains/weighted_post.txt").is_file() or any(folder.glob("results/points.*"))


def read(root: str, rng: np.random.Generator) -> Run:
    """The chains, which UltraNest writes on stopping, or else the points that it stores as it goes."""
    folder = Path(root)
    with naming(folder / "info/results.json"):
        info = json.loads(optional_text(folder / "info/results.json") or "{}")
    reader = _from_chains if (folder / "chains/run.txt").is_file() else _from_points
    run = compared(reader(folder, info, rng), info.get("logz"))
    return replace(run, calls=info.get("ncall", 0))


def _from_chains(folder: Path, info: dict[str, Any], rng: np.random.Generator) -> Run:
    posterior = read_output(folder / "chains/weighted_post.txt")
    points, live = posterior.values, read_output(folder / "chains/run.txt", 5).values[:, 3]
    if len(live) != len(points) or not len(live):
        raise ValueError(f"run.txt has {len(live)} rows and weighted_post.txt {len(points)}, in {folder / 'chains'}.")
    names = info.get("paramnames", posterior.names[2:])
    if len(names) != points.shape[1] - 2:
        raise ValueError(f"{folder} names {len(names)} parameters, but has columns for {points.shape[1] - 2}.")
    free = len(info.get("maximum_likelihood", {}).get("point_untransformed", names))
    columns = Columns(names, frozenset(names[free:]))
    return nested_run("UltraNest", columns, points[:, 2:], points[:, 1], rng, final=final_count(live), live=live)


def _from_points(folder: Path, info: dict[str, Any], rng: np.random.Generator) -> Run:
    """Each point above its contour is a fair draw from within it, whether or not UltraNest went on to use it."""
    import h5py

    try:
        with (folder / "results/points.hdf5").open("rb") as stream, h5py.File(stream, "r") as file:
            points = file["points"][...]
    except (OSError, KeyError) as error:
        raise ValueError(
            f"The UltraNest run in {folder} is unfinished: it has neither chains/run.txt nor a results/points.hdf5 "
            "that can be read."
        ) from error
    points = points[(points[:, 1] > points[:, 0]) | (points[:, 0] == -np.inf)]
    if not len(points):
        raise ValueError(f"The UltraNest run in {folder} is unfinished: it has no points yet.")
    birth, log_l, coordinates = points[:, 0], points[:, 1], points[:, BOOKKEEPING:]
    # The unit cube comes first, then the parameters, then any derived ones.
    if "paramnames" in info:
        names = info["paramnames"]
        free = coordinates.shape[1] - len(names)
        if not 0 < free <= len(names):
            raise ValueError(f"{folder} names {len(names)} parameters, which does not fit its results/points.hdf5.")
    else:
        in_cube = ((coordinates >= 0) & (coordinates <= 1)).all(0)
        free = min(int(np.cumprod(in_cube).sum()), coordinates.shape[1] // 2)
        names = Columns.numbered(coordinates.shape[1] - free).names
    columns = Columns(names, frozenset(names[free:]), named="paramnames" in info)
    final = int((log_l > birth.max()).sum())
    return nested_run("UltraNest", columns, coordinates[:, free:], log_l, rng, final=final, birth=birth)
