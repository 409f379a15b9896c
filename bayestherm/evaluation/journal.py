"""The checkpoint file: a line of JSON, then records that are only ever appended, each with a checksum."""

from __future__ import annotations

import json
import os
import struct
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..arrays import Array
from ..outputs import Output
from ..run import storage
from ..run.estimate import Estimate

MAGIC = b"bayestherm checkpoint "
FORMAT = 2
WRITE_SECONDS = 0.1  # what a kill may lose of the values handed in
SYNC_SECONDS = 5.0  # and what a power cut may
LOCK_SECONDS = 1.0  # a job that was just killed may not have let go yet
_FRAME = struct.Struct("<QI")  # a record's length and CRC-32
_HEAD = struct.Struct("<cQQQH")  # its kind, the batch's position, two counts of rows, and the length of a name
_POINTS, _MASKED, _VALUES, _EXTRA, _STATUS = b"P", b"M", b"V", b"X", b"S"
WIDE = 32  # from so many parameters on, the columns in which θ is z are written once


@dataclass(slots=True)
class Batch:
    """Points, and the values found so far of one function at them."""

    position: int  # among the run's batches
    name: str  # of a derived parameter or the gradient, or empty for the likelihood
    z: Array  # what the engine asked for, with no rows if it gave θ itself
    theta: Array  # those that the prior allows
    output: Output
    known: Array

    @classmethod
    def new(cls, position: int, name: str, z: Array, theta: Array) -> Batch:
        return cls(position, name, z, theta, Output(np.empty(len(theta))), np.zeros(len(theta), dtype=bool))


@dataclass(slots=True)
class Entry:
    """A batch in the file. Its points and gradients stay there until they are needed, since they can take gigabytes."""

    position: int
    name: str
    values: Array
    known: Array
    places: list[int]  # where the record of its points begins, and those of its extras


class Contents:
    """What a checkpoint held when it was opened. Reading needs no lock, and disturbs no job that is writing.

    `batches` are those of the latest attempt, in order. `abandoned` are from attempts that took another path.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.header: dict[str, Any] = {}
        self.status: dict[str, Any] = {}  # the engine's latest report
        self.batches: list[Entry] = []
        self.abandoned: list[Entry] = []
        with ExitStack() as stack:
            self.stack = stack
            self._open()
            self.stack = stack.pop_all()

    def _open(self) -> None:
        self.source = self.stack.enter_context(self.path.open("rb"))
        self._read(self.source)

    def close(self) -> None:
        self.stack.close()

    def load(self, entry: Entry) -> Batch:
        """The whole of a batch."""
        points, *extras = map(self._record, entry.places)
        output = Output(entry.values.copy())
        for record in extras:
            _, _, count, axes, letters = _HEAD.unpack_from(record)
            start = _HEAD.size + letters
            integers = np.frombuffer(record, "<u4", count + axes, start)
            rows, shape = integers[:count], integers[count:].tolist()
            x = np.frombuffer(record, "<f8", offset=start + integers.nbytes).reshape(count, *shape)
            output[rows] = Output(entry.values[rows], {record[_HEAD.size : start].decode(): x})
        return Batch(entry.position, entry.name, *self._points(points), output, entry.known.copy())

    def _record(self, place: int) -> bytes:
        self.source.seek(place)
        return self.source.read(_FRAME.unpack(self.source.read(_FRAME.size))[0])

    def _points(self, record: bytes) -> tuple[Array, Array]:
        kind, _, count, allowed, letters = _HEAD.unpack_from(record)
        start, dim = _HEAD.size + letters, self.header["dim"]
        if kind == _POINTS:
            table = np.frombuffer(record, "<f8", offset=start).reshape(count + allowed, dim)
            return table[:count], table[count:]
        own, numbers = np.frombuffer(record, bool, dim, start), np.frombuffer(record, "<f8", offset=start + dim)
        z = numbers[: count * dim].reshape(count, dim)
        theta = z.copy()
        theta[:, own] = numbers[count * dim :].reshape(count, -1)
        return z, theta

    def _read(self, file: BinaryIO) -> None:
        if not (first := file.readline(100)):
            return
        try:
            version = int(first.removeprefix(MAGIC) if first.startswith(MAGIC) else b"")
            if version <= FORMAT:
                self.header = json.loads(file.readline())
                int(self.header["dim"])
        except (ValueError, KeyError, TypeError):
            raise ValueError(
                f"{self.path} is not a bayestherm checkpoint, or its start is damaged. Give another path or delete it."
            ) from None
        if version > FORMAT:
            raise ValueError(
                f"{self.path} has format {version}, newer than this release's {FORMAT}. Upgrade bayestherm."
            )
        self.end, size = file.tell(), os.fstat(file.fileno()).st_size
        while self.end + _FRAME.size <= size:
            length, checksum = _FRAME.unpack(file.read(_FRAME.size))
            if not _HEAD.size <= length <= size - file.tell() or zlib.crc32(record := file.read(length)) != checksum:
                return  # cut short by a kill or a full disk
            self._apply(record)
            self.end = file.tell()

    def _apply(self, record: bytes) -> None:
        kind, position, count, allowed, letters = _HEAD.unpack_from(record)
        start = _HEAD.size + letters
        if kind in (_POINTS, _MASKED):
            self.abandoned += self.batches[position:]
            name, known = record[_HEAD.size : start].decode(), np.zeros(allowed, dtype=bool)
            self.batches[position:] = [Entry(position, name, np.empty(allowed), known, [self.end])]
        elif kind == _VALUES:
            entry, rows = self.batches[position], np.frombuffer(record, "<u4", count, start)
            entry.values[rows], entry.known[rows] = np.frombuffer(record, "<f8", offset=start + 4 * count), True
        elif kind == _EXTRA:
            self.batches[position].places.append(self.end)
        else:
            self.status = json.loads(record[start:])


class Journal(Contents):
    """An open checkpoint, locked against other jobs. Call `begin` before adding to it."""

    def _open(self) -> None:
        from filelock import FileLock, Timeout

        storage.check_writable(self.path)
        self.waiting: list[bytes] = []
        self.written = self.synced = time.monotonic()
        self.reported = self.added = False
        try:
            self.stack.enter_context(FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=LOCK_SECONDS))
        except Timeout:
            raise BlockingIOError(
                f"The checkpoint {self.path} is in use by another job. Wait for it, or give this one its own file."
            ) from None
        if self.path.exists():
            super()._open()

    def begin(self, header: dict[str, Any] | None) -> None:
        """Start afresh under a header, or with None continue after the last whole record."""
        if header is not None:
            start = b"%s%d\n%s\n" % (MAGIC, FORMAT, json.dumps(header).encode())
            if hasattr(self, "source"):
                self.source.close()  # Windows replaces no open file
            storage.write_whole(self.path, start)
            self.status = {}
            self.header, self.batches, self.abandoned, self.end = header, [], [], len(start)
        with self._writing():
            self.file = self.stack.enter_context(self.path.open("ab", buffering=0))
            self.file.truncate(self.end)
        self.stack.callback(self._write, sync=True)

    def describe(self, stage: str, log_z: Estimate | float | None, total: float | None) -> None:
        """Keep the engine's report, to be written once there are new values: a mere replay leaves the file alone."""
        self.status["stage"], self.reported = stage, True
        if log_z is not None:
            self.status["log_z"] = [float(getattr(log_z, "value", log_z)), float(getattr(log_z, "error", np.nan))]
        if total is not None:
            self.status["total"] = float(total)

    def add_points(self, batch: Batch) -> None:
        name, z, theta = batch.name.encode(), batch.z, batch.theta
        counts = batch.position, len(z), len(theta), len(name)
        if z.shape[1] < WIDE or z.shape != theta.shape:
            self._append([_HEAD.pack(_POINTS, *counts), name, _bytes(z), _bytes(theta)])
        else:
            own = (theta != z).any(0)
            self._append([_HEAD.pack(_MASKED, *counts), name, own.tobytes(), _bytes(z), _bytes(theta[:, own])])

    def add_values(self, position: int, rows: Array, found: Output) -> None:
        self.added = True
        # The extras go first, so that a file cut short holds no value without them.
        for name, x in found.extras.items():
            head = _HEAD.pack(_EXTRA, position, len(rows), x.ndim - 1, len(name.encode()))
            self._append([head, name.encode(), _bytes(rows, "<u4"), _bytes(x.shape[1:], "<u4"), _bytes(x)])
        self._append([_HEAD.pack(_VALUES, position, len(rows), 0, 0), _bytes(rows, "<u4"), _bytes(found.values)])
        if (now := time.monotonic()) > self.written + WRITE_SECONDS:
            self._write(sync=now > self.synced + SYNC_SECONDS)

    def _append(self, pieces: Sequence[bytes]) -> None:
        record = b"".join(pieces)
        self.waiting += [_FRAME.pack(len(record), zlib.crc32(record)), record]

    def _write(self, sync: bool) -> None:
        if self.reported and (self.waiting or self.added):
            self._append([_HEAD.pack(_STATUS, 0, 0, 0, 0), json.dumps(self.status).encode()])
            self.reported = False
        content, self.waiting = memoryview(b"".join(self.waiting)), []
        with self._writing():
            while content:
                content = content[os.write(self.file.fileno(), content) :]
            if sync:
                os.fsync(self.file.fileno())
                self.synced = time.monotonic()
        self.written = time.monotonic()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"Could not write the checkpoint {self.path}: {error.strerror}. "
                "What it holds is whole, and the same call continues from there.",
            ) from error


class Replay(Journal):
    """Another job's checkpoint, to be continued in memory alone, and no further than it goes."""

    def _open(self) -> None:
        Contents._open(self)

    def begin(self, header: dict[str, Any] | None) -> None:
        pass

    def add_points(self, batch: Batch) -> None:
        pass

    def add_values(self, position: int, rows: Array, found: Output) -> None:
        pass


def _bytes(array: Any, dtype: str = "<f8") -> bytes:
    return np.asarray(array, dtype).tobytes()
