"""The checkpoint file: a line of JSON, then records that are only ever appended, each with a checksum."""

from __future__ import annotations

import json
import os
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..arrays import Array
from ..run import storage

MAGIC = b"bayestherm checkpoint "
FORMAT = 1
WRITE_SECONDS = 0.1  # what a kill may lose of the values handed in
SYNC_SECONDS = 5.0  # and what a power cut may
LOCK_SECONDS = 1.0  # a job that was just killed may not have let go yet
_FRAME = struct.Struct("<QI")  # a record's length and CRC-32
_HEAD = struct.Struct("<cQQQH")  # its kind, the batch's position, two counts of rows, and the length of a name
_POINTS, _VALUES = b"P", b"V"


@dataclass(slots=True)
class Batch:
    """Points, and the values found so far of one function at them."""

    position: int  # among the run's batches
    name: str  # of a derived parameter, or empty for the likelihood
    z: Array  # what the engine asked for, with no rows if it gave θ itself
    theta: Array  # those that the prior allows
    values: Array
    known: Array

    @classmethod
    def new(cls, position: int, name: str, z: Array, theta: Array) -> Batch:
        return cls(position, name, z, theta, np.empty(len(theta)), np.zeros(len(theta), dtype=bool))


class Journal:
    """An open checkpoint, locked against other jobs. Call `begin` before adding to it.

    `batches` are those of the latest attempt, in order. `abandoned` are from attempts that took another path.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        from filelock import FileLock, Timeout

        self.path = Path(path).expanduser().resolve()
        storage.check_writable(self.path)
        self.header: dict[str, Any] = {}
        self.batches: list[Batch] = []
        self.abandoned: list[Batch] = []
        self.waiting: list[bytes] = []
        self.written = self.synced = time.monotonic()
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=LOCK_SECONDS))
            except Timeout:
                raise BlockingIOError(
                    f"The checkpoint {self.path} is in use by another job. Wait for it, or give this one its own file."
                ) from None
            if self.path.exists():
                with self.path.open("rb") as file:
                    self._read(file)
            self.stack = stack.pop_all()

    def begin(self, header: dict[str, Any] | None) -> None:
        """Start afresh under a header, or with None continue after the last whole record."""
        if header is not None:
            start = b"%s%d\n%s\n" % (MAGIC, FORMAT, json.dumps(header).encode())
            storage.write_whole(self.path, start)
            self.header, self.batches, self.abandoned, self.end = header, [], [], len(start)
        with self._writing():
            self.file = self.stack.enter_context(self.path.open("ab", buffering=0))
            self.file.truncate(self.end)
        self.stack.callback(self._write, sync=True)

    def close(self) -> None:
        self.stack.close()

    def add_points(self, batch: Batch) -> None:
        name = batch.name.encode()
        head = _HEAD.pack(_POINTS, batch.position, len(batch.z), len(batch.theta), len(name))
        self._append(head + name + _bytes(batch.z) + _bytes(batch.theta))

    def add_values(self, batch: Batch, rows: Array) -> None:
        head = _HEAD.pack(_VALUES, batch.position, len(rows), 0, 0)
        self._append(head + _bytes(rows, "<u4") + _bytes(batch.values[rows]))
        if (now := time.monotonic()) > self.written + WRITE_SECONDS:
            self._write(sync=now > self.synced + SYNC_SECONDS)

    def _append(self, record: bytes) -> None:
        self.waiting.append(_FRAME.pack(len(record), zlib.crc32(record)) + record)

    def _write(self, sync: bool) -> None:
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

    def _read(self, file: BinaryIO) -> None:
        if not (first := file.readline(100)):
            return
        try:
            version = int(first.removeprefix(MAGIC) if first.startswith(MAGIC) else b"")
            if version <= FORMAT:
                self.header = json.loads(file.readline())
                dim = self.header["dim"]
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
            self._apply(record, dim)
            self.end = file.tell()

    def _apply(self, record: bytes, dim: int) -> None:
        kind, position, count, allowed, letters = _HEAD.unpack_from(record)
        start = _HEAD.size + letters
        if kind == _POINTS:
            table = np.frombuffer(record, "<f8", offset=start).reshape(count + allowed, dim)
            self.abandoned += self.batches[position:]
            name = record[_HEAD.size : start].decode()
            self.batches[position:] = [Batch.new(position, name, table[:count], table[count:])]
        else:
            batch, rows = self.batches[position], np.frombuffer(record, "<u4", count, start)
            batch.values[rows], batch.known[rows] = np.frombuffer(record, "<f8", offset=start + 4 * count), True


def _bytes(array: Array, dtype: str = "<f8") -> bytes:
    return np.asarray(array, dtype).tobytes()
