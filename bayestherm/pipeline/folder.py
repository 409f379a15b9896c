"""The output folder. Work in progress stays in one subfolder, and results move out of it only when all are whole."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from ..run.storage import write_whole

SUMMARY = "summary.json"  # moved last, so it marks a finished run
WORK = "bayestherm-unfinished"
WORTH_KEEPING = 5.0  # seconds; the checkpoints of a run that fails sooner would only obstruct the corrected one


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / WORK / "checkpoints"

    @property
    def resumable(self) -> bool:
        return any(self.checkpoints.glob("*.journal"))

    @property
    def draft(self) -> Path:
        return self.path / WORK / "draft"

    @property
    def finished(self) -> bool:
        return (self.path / SUMMARY).exists()

    def publish(self, overwrite: bool) -> list[str]:
        """Move the draft into place. Returns a note on each file that was in the way, and was kept."""
        notes = []
        for new in sorted(self.draft.iterdir(), key=lambda file: file.name == SUMMARY):
            target = self.path / new.name
            if target.exists() and not overwrite:
                kept = target.rename(unused(target, "earlier"))
                notes.append(f"{target} was already there, and is now {kept.name}.")
            new.replace(target)
        shutil.rmtree(self.checkpoints)
        return notes


def unused(path: Path, tag: str) -> Path:
    """The first of NAME.TAG-1.EXT, NAME.TAG-2.EXT... that is free."""
    names = (path.with_stem(f"{path.stem}.{tag}-{n}") for n in count(1))
    return next(name for name in names if not name.exists())


def default_path(name: str, overwrite: bool) -> Path:
    """results/NAME, or the first of NAME-2, NAME-3... that holds no finished run."""
    paths = (Path("results", name if n == 1 else f"{name}-{n}") for n in count(1))
    return next(path for path in paths if overwrite or not Folder(path).finished)


@contextmanager
def claim(path: str | PathLike[str], overwrite: bool, restart: bool) -> Iterator[Folder]:
    """A folder that is known to be writable, for this job alone."""
    folder = Folder(Path(path).expanduser())
    work, existed = folder.path / WORK, folder.path.exists()
    if folder.finished and not overwrite:
        raise FileExistsError(f"{path} holds a finished run. Choose another --out, or pass --overwrite to replace it.")
    with ExitStack() as held:
        try:
            work.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(work / "lock", timeout=0))
            for stale in [folder.draft, folder.checkpoints] if restart else [folder.draft]:
                shutil.rmtree(stale, ignore_errors=True)
            folder.checkpoints.mkdir(exist_ok=True)
            folder.draft.mkdir()
            write_whole(work / "README.txt", b"Work in progress. The same command continues from here.\n")
        except Timeout:
            raise OSError(f"Another job is writing to {path}. Wait for it, or choose another --out.") from None
        except OSError as error:
            raise OSError(f"Cannot write results to {path}: {error.strerror}. Choose another --out.") from error
        begun, fresh = time.monotonic(), not folder.resumable
        try:
            yield folder
        except Exception as error:
            if fresh and time.monotonic() - begun < WORTH_KEEPING:
                shutil.rmtree(folder.checkpoints, ignore_errors=True)
            elif isinstance(error, ValueError) and str(folder.checkpoints) in str(error):
                raise ValueError(f"{error} (--restart deletes it.)") from error
            raise
        finally:
            if not folder.resumable:  # finished, or stopped with nothing to continue from
                shutil.rmtree(work, ignore_errors=True)
                if not existed:
                    with suppress(OSError):  # it goes only if it is empty
                        folder.path.rmdir()
