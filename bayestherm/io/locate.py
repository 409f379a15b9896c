"""From a root, a file or a folder to the one run that it stands for. A root is the text that its files begin with."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..run import Run, load
from . import chain_files, nested_files

HDF5 = b"\x89HDF\r\n\x1a\n"
ULTRANEST = ("chains", "results", "info", "plots", "extra", "debug.log")
Reader = Callable[[str, np.random.Generator], Run]

# The endings that show a nested run, strongest first: a MultiNest root may itself end in an underscore.
SIGNS: tuple[tuple[Reader, str], ...] = (
    (nested_files.multinest, "ev.dat"),
    (nested_files.polychord, "_dead-birth.txt"),
    (nested_files.multinest, "dead-birth.txt"),
)
NESTED_ENDING = (
    r"\.(stats|resume|prior_info|maximum)|_?(dead|phys_live|prior|equal_weights)(-birth)?\.txt|(phys_)?live\.points"
    r"|(ev|stats|resume|post_equal_weights|post_separate|post_separate_strict)\.dat|summary\.txt|params\.json|IS\.\w+"
)
ENDING = re.compile(
    r"([._]\d+)?\.txt|\.(paramnames|ranges|covmat|checkpoint|progress|logZ|log|likestats|inputparams|properties\.ini)"
    r"|\.(input|updated)\.(yaml|dill_pickle)|" + NESTED_ENDING
)


@dataclass(frozen=True)
class Found:
    root: str
    reader: Reader = field(compare=False)

    def owns(self, path: Path) -> bool:
        start = os.path.basename(self.root)
        return path.name.startswith(start) and bool(ENDING.fullmatch(path.name[len(start) :]))


def read_path(path: Path, rng: np.random.Generator) -> Run:
    runs = _candidates(path)
    if len(runs) > 1:
        raise ValueError(f"{path} stands for {len(runs)} runs. Name one: {_listing(runs)}.")
    if not runs:
        nearby = _runs_in(path.parent) if path.parent.is_dir() and not path.is_dir() else []
        raise (ValueError if path.exists() else FileNotFoundError)(
            f"Found no run of bayestherm, PolyChord, MultiNest, UltraNest, Cobaya or GetDist at {path}."
            + (f" Beside it there is: {_listing(nearby)}." if nearby else "")
        )
    return runs[0].reader(runs[0].root, rng)


def _listing(runs: list[Found]) -> str:
    return ", ".join(sorted(run.root for run in runs)[:10]) + (", …" if len(runs) > 10 else "")


def _candidates(path: Path) -> list[Found]:
    for folder in path.parents[:2] if path.exists() else ():
        if path.relative_to(folder).parts[0] in ULTRANEST and _is_ultranest(folder):
            return _runs_in(folder)
    if path.is_file() and _is_hdf5(path):
        return [Found(str(path), _own)]
    if path.is_dir():
        runs = _runs_in(path) or [run for inner in path.iterdir() if inner.is_dir() for run in _runs_in(inner)]
        return runs or _named(path)
    return _named(path) if path.parent.is_dir() else []


def _named(path: Path) -> list[Found]:
    """The run with this root, or else the one that this is a file of, or else a lone chain."""
    runs = _runs_in(path.parent)
    lone = [Path(f"{str(path).removesuffix('.txt')}.txt")]
    return (
        [run for run in runs if Path(run.root) == path]
        or sorted((run for run in runs if path.is_file() and run.owns(path)), key=lambda run: len(run.root))[-1:]
        or [run for run in runs if re.fullmatch(re.escape(path.name) + r"([-_.]|\.h5)", os.path.basename(run.root))]
        or [_chain(str(x)[:-4]) for x in lone if x.is_file() and not re.search(f"({NESTED_ENDING})$", x.name)]
    )


def _runs_in(folder: Path) -> list[Found]:
    if _is_ultranest(folder):
        return [Found(str(folder), nested_files.ultranest)]
    files = sorted(path for path in folder.iterdir() if path.is_file())
    runs = [Found(str(path), _own) for path in files if path.suffix in (".h5", ".hdf5")]
    for reader, sign in SIGNS:
        new = [Found(os.path.join(folder, x.name.removesuffix(sign)), reader) for x in files if x.name.endswith(sign)]
        files = [path for path in files if not any(run.owns(path) for run in new)]
        runs += new
    return runs + [_chain(root) for root in {_chain_root(path) for path in files if path.suffix == ".txt"} if root]


def _chain_root(path: Path) -> str | None:
    """A table in a folder counts as a chain only if it has a list of names, or is numbered."""
    if path.with_suffix(".paramnames").is_file():
        return str(path.with_suffix(""))
    numbered = re.fullmatch(r"(.+)[._]\d+\.txt", str(path))
    return numbered[1] if numbered else None


def _chain(root: str) -> Found:
    """Cobaya keeps the dead points of PolyChord in a folder beside the weighted samples."""
    raw = os.path.join(f"{root}_polychord_raw", os.path.basename(root))
    if os.path.isfile(f"{raw}_dead-birth.txt"):
        return Found(root, lambda _, rng: nested_files.polychord(raw, rng))
    return Found(root, lambda *_: chain_files.chains(root))


def _own(path: str, _: np.random.Generator) -> Run:
    return load(path)


def _is_hdf5(path: Path) -> bool:
    """By name too, so that a damaged run file is reported as one."""
    with path.open("rb") as file:
        return path.suffix in (".h5", ".hdf5") or file.read(len(HDF5)) == HDF5


def _is_ultranest(folder: Path) -> bool:
    return (folder / "chains/weighted_post.txt").is_file() or any(folder.glob("results/points.*"))
