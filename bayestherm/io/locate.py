"""From a root, a file or a folder to the one run that it stands for. A root is the text that its files begin with."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..run import Run, load
from . import bilby, chains, draws, emcee, multinest, polychord, ultranest

HDF5 = b"\x89HDF\r\n\x1a\n"
ULTRANEST = ("chains", "results", "info", "plots", "extra", "debug.log")
BILBY = ("_result.json", "_result.json.gz")
BESIDE_COBAYA = ".bayestherm.h5"  # the run that Cobaya's weighted samples were written from
SIGNATURE = re.compile(rb"(?m)^(# stan_version|lp__,|#n_varied=)")  # of CmdStan or CosmoSIS
HEAD = 2**16  # bytes in which it must come
Reader = Callable[[str, np.random.Generator], Run]

# The endings that show a nested run, strongest first: a MultiNest root may itself end in an underscore.
SIGNS: tuple[tuple[Reader, str], ...] = (
    (multinest.read, "ev.dat"),
    (polychord.read, "_dead-birth.txt"),
    (multinest.read, "dead-birth.txt"),
)
NESTED_ENDING = (
    r"\.(stats|resume|prior_info|maximum)|_?(dead|phys_live|prior|equal_weights)(-birth)?\.txt|(phys_)?live\.points"
    r"|(ev|stats|resume|post_equal_weights|post_separate|post_separate_strict)\.dat|summary\.txt|params\.json|IS\.\w+"
)
ENDING = re.compile(
    r"([._]\d+)?\.(txt|csv)|\.(paramnames|ranges|covmat|checkpoint|progress|logZ|log|likestats|inputparams)"
    r"|\.properties\.ini|\.(input|updated)\.(yaml|dill_pickle)|" + NESTED_ENDING,
    re.IGNORECASE,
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
            f"Found no run of bayestherm, or of a sampler that it reads, at {path}."
            + (f" Beside it there is: {_listing(nearby)}." if nearby else "")
        )
    return runs[0].reader(runs[0].root, rng)


def _listing(runs: list[Found]) -> str:
    return ", ".join(sorted(run.root for run in runs)[:10]) + (", …" if len(runs) > 10 else "")


def _candidates(path: Path) -> list[Found]:
    for folder in path.parents[:2] if path.exists() else ():
        if path.relative_to(folder).parts[0] in ULTRANEST and ultranest.is_folder(folder):
            return _runs_in(folder)
    if path.is_file() and _is_hdf5(path):
        return [Found(str(path), _hdf5)]
    if path.is_file() and path.name.endswith(BILBY):
        return [Found(str(path), bilby.read_json)]
    if path.is_file() and path.name == "log.param":  # MontePython's
        return _runs_in(path.parent)
    if path.is_dir():
        runs = _runs_in(path) or [run for inner in path.iterdir() if inner.is_dir() for run in _runs_in(inner)]
        return runs or _named(path)
    return _named(path) if path.parent.is_dir() else []


def _named(path: Path) -> list[Found]:
    """The run with this root, or else the one that this is a file of, or else a lone chain."""
    runs = _runs_in(path.parent)
    lone = path if path.is_file() else Path(f"{path}.txt")
    is_chain = lone.is_file() and not re.search(f"({NESTED_ENDING})$", lone.name)
    return (
        [run for run in runs if Path(run.root) == path]
        or sorted((run for run in runs if path.is_file() and run.owns(path)), key=lambda run: len(run.root))[-1:]
        or [run for run in runs if re.fullmatch(re.escape(path.name) + r"([-_.]|\.h5)", os.path.basename(run.root))]
        or ([_chain(str(lone.with_suffix("")), lone.suffix)] if is_chain else [])
    )


def _runs_in(folder: Path) -> list[Found]:
    if ultranest.is_folder(folder):
        return [Found(str(folder), ultranest.read)]
    files = sorted(path for path in folder.iterdir() if path.is_file())
    binary = [path for path in files if path.suffix in (".h5", ".hdf5")]
    runs = [Found(str(path), _hdf5) for path in binary if not path.name.endswith(BESIDE_COBAYA)]
    runs += [Found(str(path), bilby.read_json) for path in files if path.name.endswith(BILBY)]
    for reader, sign in SIGNS:
        names = [path.stem + path.suffix.lower() for path in files]
        new = [Found(os.path.join(folder, name.removesuffix(sign)), reader) for name in names if name.endswith(sign)]
        files = [path for path in files if not any(run.owns(path) for run in new)]
        runs += new
    roots = {(_chain_root(path), path.suffix.lower()) for path in files if path.suffix.lower() in (".txt", ".csv")}
    return runs + [_chain(root, suffix) for root, suffix in roots if root]


def _chain_root(path: Path) -> str | None:
    """A table in a folder counts as a chain only if it has a list of names, names its sampler, or is numbered text."""
    with path.open("rb") as file:
        signed = SIGNATURE.search(file.read(HEAD))
    if path.suffix.lower() == ".csv" and not signed:
        return None
    if path.with_suffix(".paramnames").is_file():
        return str(path.with_suffix(""))
    numbered = re.fullmatch(r"(.+)[._]\d+\.\w+", str(path))
    if numbered:
        return numbered[1]
    return str(path.with_suffix("")) if signed else None


def _chain(root: str, suffix: str) -> Found:
    """Cobaya keeps the dead points of PolyChord in a folder beside the weighted samples."""
    if os.path.isfile(root + BESIDE_COBAYA):
        return Found(root, lambda *_: load(root + BESIDE_COBAYA))
    raw = os.path.join(f"{root}_polychord_raw", os.path.basename(root))
    if os.path.isfile(f"{raw}_dead-birth.txt"):
        return Found(root, lambda _, rng: polychord.read(raw, rng))
    return Found(root, lambda *_: chains.read(root, suffix))


def _hdf5(path: str, _: np.random.Generator) -> Run:
    """Our own run file, or that of ArviZ, bilby or emcee."""
    import h5py

    # What cannot be opened is left to `load`, which reports the damage. A plain stream takes no HDF5 lock.
    with open(path, "rb") as stream, suppress(OSError, RuntimeError), h5py.File(stream, "r") as file:
        if "bayestherm_format" not in file.attrs:
            if draws.is_netcdf(file):
                return draws.read_netcdf(file)
            if bilby.is_hdf5(file):
                return bilby.read_hdf5(file)
            backends = emcee.backends_in(file)
            if len(backends) == 1:
                return emcee.read_group(file[backends[0]])
            if backends:
                raise ValueError(f"{path} holds the emcee runs {backends}. Pass HDFBackend(path, name) for one.")
            raise ValueError(
                f"{path} is another program's HDF5 file, which holds {', '.join(list(file)[:10]) or 'nothing'}. "
                "Load it with that program, and pass its sampler, or the pair (chain, log_prob), to bt.read."
            )
    return load(path)


def _is_hdf5(path: Path) -> bool:
    """By name too, so that a damaged run file is reported as one."""
    with path.open("rb") as file:
        return path.suffix in (".h5", ".hdf5") or file.read(len(HDF5)) == HDF5
